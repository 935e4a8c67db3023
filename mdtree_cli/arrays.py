"""Names for the array types in signatures, and named arrays. Docstrings give the shapes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Words: TypeAlias = NDArray[np.uint64]
"""Bit masks, or 64-bit hashes."""
Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Named arrays: the form in which anything is saved."""


def map_arrays(function: Callable[[NDArray[Any]], Any], value: Any) -> Any:
    """Replace each array in a nest of tuples, named or not, of arrays and integers."""
    if isinstance(value, tuple):
        make = getattr(value, "_make", tuple)
        return make(map_arrays(function, item) for item in value)
    return value if isinstance(value, int) else function(value)


def list_arrays(value: Any) -> list[NDArray[Any]]:
    arrays: list[NDArray[Any]] = []
    map_arrays(arrays.append, value)
    return arrays


def nested(groups: dict[str, Arrays]) -> Arrays:
    """Put several groups of arrays under one set of names."""
    return {f"{name}/{key}": group[key] for name, group in groups.items() for key in group}


def group_of(arrays: Arrays, name: str) -> Arrays:
    """One of the groups that `nested` was given."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
