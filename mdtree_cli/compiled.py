"""The one place that sets numba's options.

Numba's cache notices an edit to a kernel's own file, but not to a callee in another. So each
module's compiled code goes in a folder named after its source and that of the modules it uses.
"""

import functools
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

as_index = cast(Callable[[Any], int], np.intp)
"""Gives a literal or a narrow integer the usual type, so that its callee is compiled only once."""


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the interpreter lock."""
    with caching(function.__module__):
        return _compile(function, cache=True, nogil=True)


def subkernel(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers.

    A call would pass every field of every array, and spill the vectors in registers. It cannot
    allocate, and so need not count references to its arrays.
    """
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


@contextmanager
def caching(module_name: str, compiler: str = "") -> Iterator[None]:
    """Functions that are declared inside this are cached in that module's folder."""
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("mdtree")
    configured = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(root, _fingerprint(module_name), compiler))
    try:
        yield
    finally:
        numba.config.CACHE_DIR = configured


def _compile(function: Function, **options: bool) -> Function:
    compiler = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)
    return cast(Function, compiler(function))


@functools.cache
def _fingerprint(module_name: str) -> str:
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    origins = {
        value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", ""))
        for value in vars(module).values()
    }
    for origin in sorted(origins - {module_name}):
        if origin.startswith(f"{__package__}."):
            digest.update(_fingerprint(origin).encode())
    return digest.hexdigest()[:16]
