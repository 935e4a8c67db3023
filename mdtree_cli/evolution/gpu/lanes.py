"""`evolution.lanes` on a GPU. Each thread of a block is one lane, so `Lanes` are plain numbers."""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from mdtree_cli.evolution.gpu.team import member_total
from mdtree_cli.evolution.lanes import Lanes

Real: TypeAlias = np.float32
Bits: TypeAlias = np.int32
MANTISSA_BITS, BIAS, LEAST_LOGGED = 0, 0, 0.0
"""`Twins` sets these five for the precision in hand, from `constants_for`."""
SITES_PER_BLOCK = 256
Word = np.uint16
"""With this many sites a lane, one block holds the largest guide."""
_WORD_MASK = np.iinfo(Word).max


def constants_for(real: type[np.floating]) -> dict[str, Any]:
    limits, is_single = np.finfo(real), real is np.float32
    return {
        "Real": real,
        "Bits": np.int32 if is_single else np.int64,
        "MANTISSA_BITS": limits.nmant,
        "BIAS": limits.maxexp - 1,
        "LEAST_LOGGED": float(limits.tiny) if is_single else 0.0,
    }


def load(array: NDArray[Any], row: int) -> Lanes:
    return element(array, row * SITES_PER_BLOCK + cuda.threadIdx.x)


def store(array: NDArray[Any], row: int, lanes: Lanes) -> None:
    set_element(array, row * SITES_PER_BLOCK + cuda.threadIdx.x, lanes)


def element(array: NDArray[Any], index: int) -> Any:
    return array.flat[index]


def set_element(array: NDArray[Any], index: int, value: float) -> None:
    array.flat[index] = value


def widened(lanes: Lanes) -> Lanes:
    return np.float64(lanes)


def zeros_like(array: NDArray[Any]) -> Lanes:
    return array.dtype.type(0)


def full_like(array: NDArray[Any], value: float) -> Lanes:
    return array.dtype.type(value)


def has_bit(masks: Lanes, bit: int, like: NDArray[Any]) -> Lanes:
    return full_like(like, 1) if masks >> bit & 1 else full_like(like, 0)


def count_clear_bits(lanes: Lanes) -> int:
    return int(member_total(cuda.popc(np.uint32(~lanes & _WORD_MASK))))


def binary_scale(lanes: Lanes) -> tuple[Lanes, Lanes]:
    biased = Real(lanes).view(Bits) >> MANTISSA_BITS
    return Real(Bits(biased - BIAS)), Bits((2 * BIAS - biased) << MANTISSA_BITS).view(Real)


def power_of_two(lanes: Lanes) -> Lanes:
    return Bits(Bits(maximum(lanes + Real(BIAS), 0)) << MANTISSA_BITS).view(Real)


def log(lanes: Lanes) -> Lanes:
    """Finite at 0 in float32, as on the CPU."""
    return Real(math.log(maximum(lanes, LEAST_LOGGED)))


def expm1(lanes: Lanes) -> Lanes:
    return Real(math.expm1(lanes))


def maximum(left: Lanes, right: Lanes) -> Lanes:
    return max(Real(right), left)


def and_not(left: Lanes, right: Lanes) -> Lanes:
    return left & ~right
