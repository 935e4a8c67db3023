"""The CPU's kernels, compiled for a GPU from the same source.

A function's *twin* has its code but other globals: the GPU's lanes and team in place of the
CPU's, and the twins of the functions that it calls.
"""

import dis
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numba_cuda
import numpy as np
from numba import cuda

from mdtree_cli.compiled import caching
from mdtree_cli.evolution.gpu import entries, lanes, loops, team
from mdtree_cli.evolution.patterns import SitePatterns

BLOCKS_PER_MULTIPROCESSOR = 2
"""The compiler leaves enough registers for this many to run at once."""
COMMON_CATEGORIES = (1, 4)
_N_CATEGORIES = 0
_PROJECT = __name__.partition(".")[0]


@dataclass(frozen=True)
class Variant:
    """What a set of kernels is compiled for."""

    real: type[np.floating]
    n_categories: int
    """Of four states, in every partition; or 0 for any sites. Knowing it halves the code."""

    @staticmethod
    def suited_to(sites: SitePatterns) -> "Variant":
        layouts = {(states, count) for states, count in sites.partitions[:, 3:5].tolist()}
        known = [count for count in COMMON_CATEGORIES if layouts == {(4, count)}]
        return Variant(sites.weights.dtype.type, max(known, default=0))


class Twins:
    def __init__(self, variant: Variant, changes: Mapping[str, Any]) -> None:
        """`changes` replaces further globals by name, wherever they are used."""
        self._variant = variant
        self._globals = {
            name: value
            for module in (lanes, team)
            for name, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__ and name[0] != "_"
        }
        self._globals |= {"range": loops.steps, **lanes.constants_for(variant.real), **changes}
        if variant.n_categories:
            self._globals |= {"layout_of": _known_layout, "_N_CATEGORIES": variant.n_categories}
        self._twins: dict[Callable[..., Any], Any] = {}

    def launcher(self, kernel: Callable[..., None]) -> Any:
        """For a `Job`'s kernel. It is compiled, or read from the cache, at its first launch."""
        entry = entries.ENTRIES[kernel]
        if entry not in self._twins:
            self._twins[entry] = self.compile_entry(self._rebound(entry))
        return self._twins[entry]

    def compile_entry(self, function: Callable[..., None]) -> Any:
        bounds = self._globals["SITES_PER_BLOCK"], BLOCKS_PER_MULTIPROCESSOR
        with caching(__name__, f"{numba_cuda.__version__}-{self._variant.n_categories}"):
            return cuda.jit(function, cache=True, launch_bounds=bounds)

    def compile_callee(self, function: Callable[..., Any]) -> Any:
        return cuda.jit(function, device=True, forceinline=True)

    def _rebound(self, function: Callable[..., Any]) -> Callable[..., Any]:
        names = dict(function.__globals__)
        steps = dis.get_instructions(function)
        for name in names.keys() & {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}:
            names[name] = self._twin(self._globals.get(name, names[name]))
        # Numba refuses any other function under the name `range`.
        used = tuple("_range" if name == "range" else name for name in function.__code__.co_names)
        names["_range"] = self._globals["range"]
        return FunctionType(function.__code__.replace(co_names=used), names)

    def _twin(self, value: Any) -> Any:
        function = getattr(value, "py_func", value)
        if not (isinstance(function, FunctionType) and function.__module__.startswith(_PROJECT)):
            return value
        if function not in self._twins:
            self._twins[function] = self.compile_callee(self._rebound(function))
        return self._twins[function]


def _known_layout(sites: SitePatterns, partition: int) -> tuple[int, int, int, int, int]:
    table = sites.partitions[partition]
    return table[0], table[1], table[2], 4, _N_CATEGORIES
