"""Seeds, and the random numbers that come of them."""

import secrets
from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """One seed gives each purpose its own numbers, so no estimate reuses a training draw."""

    TRAIN = 0
    SAMPLE = 1
    SCORE = 2


def fresh_seed() -> int:
    """Short enough to type again."""
    return secrets.randbelow(2**31)


def generator(seed: int, purpose: Purpose, round_number: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, round_number)))
