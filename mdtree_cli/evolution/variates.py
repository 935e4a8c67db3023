"""Random numbers inside kernels. Unlike numba's own, they are the same on every device."""

import math
from typing import TypeAlias

import numpy as np

from mdtree_cli.arrays import Words
from mdtree_cli.compiled import subkernel
from mdtree_cli.trees.keys import scramble

Stream: TypeAlias = Words
"""(1,): the state of a SplitMix64 generator. Any value will do as a seed."""


@subkernel
def uniform(stream: Stream) -> float:
    """Strictly between 0 and 1."""
    state = stream[0]
    stream[0] = state + np.uint64(0x9E3779B97F4A7C15)
    return (float(scramble(state) >> np.uint64(12)) + 0.5) * 2.0**-52


@subkernel
def below(stream: Stream, count: int) -> int:
    return int(uniform(stream) * count)


@subkernel
def standard_gamma(stream: Stream, shape: float) -> float:
    """For a shape of at least 1 (Marsaglia and Tsang, 2000). A NaN is returned, not retried."""
    offset = shape - 1 / 3
    while True:
        normal = _standard_normal(stream)
        cube = (1 + normal / math.sqrt(9 * offset)) ** 3
        if cube <= 0:
            continue
        if not math.log(uniform(stream)) > normal**2 / 2 + offset * (1 - cube + math.log(cube)):
            return offset * cube


@subkernel
def _standard_normal(stream: Stream) -> float:
    """From a point in the unit disc."""
    while True:
        x, y = 2 * uniform(stream) - 1, 2 * uniform(stream) - 1
        square = x * x + y * y
        if square < 1:
            return x * math.sqrt(-2 * math.log(square) / square)
