"""Importance weights and what they say. Every function takes log weights."""

import math
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints


@dataclass(frozen=True)
class Interval:
    """A parameter's posterior. The bounds are its 2.5% and 97.5% quantiles."""

    mean: float
    standard_deviation: float
    median: float
    lower: float
    upper: float


def weighted_interval(values: Floats, shares: Floats) -> Interval:
    """`shares` are `normalised` weights."""
    mean = float(shares @ values)
    quantiles = np.quantile(values, [0.5, 0.025, 0.975], weights=shares, method="inverted_cdf")
    return Interval(mean, math.sqrt(shares @ (values - mean) ** 2), *quantiles.tolist())


def log_mean(log_weights: Floats) -> float:
    largest = log_weights.max()
    return float(largest + np.log(np.exp(log_weights - largest).mean()))


def normalised(log_weights: Floats) -> Floats:
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(log_weights: Floats) -> float:
    return float(1 / (normalised(log_weights) ** 2).sum())


def resample(log_weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic resampling: each draw is taken its expected number of times, rounded."""
    cumulative = normalised(log_weights).cumsum()
    return np.searchsorted(cumulative[:-1], (np.arange(count) + rng.random()) / count, "right")


def thinned(log_weights: Floats, log_floor: float, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Raise each weight below a floor to it, or drop it, without bias. Returns those kept."""
    chances = np.exp(np.minimum(log_weights - log_floor, 0))
    kept = np.flatnonzero(np.diff(np.floor(chances.cumsum() + rng.random()), prepend=0))
    return kept, np.maximum(log_weights[kept], log_floor)


def pareto_k(log_weights: Floats) -> float:
    """The shape of a generalised Pareto distribution fitted to the largest weights.

    The estimator is Zhang and Stephens' (2009), with the tail size and the weak prior of
    Pareto-smoothed importance sampling (Vehtari and others, 2024). No weight is altered.
    """
    n_tail = int(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    tail = np.sort(log_weights)[-n_tail - 1 :]
    excess = np.exp(tail[1:] - tail[-1]) - np.exp(tail[0] - tail[-1])
    if tail[-1] - tail[0] < 1e-9:
        return 0.0
    excess = np.maximum(excess, 1e-100)
    grid = np.arange(30 + int(math.sqrt(n_tail))) + 0.5
    quartile = excess[int(n_tail / 4 + 0.5) - 1]
    ratios = 1 / excess[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * quartile)
    shapes = np.log1p(-ratios[:, None] * excess).mean(axis=1)
    ratio = ratios @ normalised(n_tail * (np.log(-ratios / shapes) - shapes - 1))
    shape = np.log1p(-ratio * excess).mean()
    return float((n_tail * shape + 10 * 0.5) / (n_tail + 10))
