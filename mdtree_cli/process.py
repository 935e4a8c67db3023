"""Settings for a process that is mdtree's alone: the command's, or a worker's."""

import ctypes
import gc
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager

ONE_BLAS_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")
"""Idle BLAS threads spin, which costs CPU time. These are read when numpy is imported."""


def tune_process() -> None:
    os.environ.update(ONE_BLAS_THREAD)
    gc.set_threshold(500_000)  # Imports and tree files make many objects, and few cycles.
    # glibc would give back each batch's arrays and fault them in again, a tenth of a small fit.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def end_with_the_reader() -> None:
    """A closed pipe means that the reader, such as `head`, has all that it wants."""
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, lambda *_: os._exit(0))


@contextmanager
def surviving_broken_pipes() -> Iterator[None]:
    """A worker that dies also closes a pipe, and that must not pass for success."""
    before = signal.signal(signal.SIGPIPE, signal.SIG_IGN) if hasattr(signal, "SIGPIPE") else None
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGPIPE, before)
