"""Rank-normalised split R-hat, and bulk and tail effective sample sizes (Vehtari and others, 2021).

Each function takes one quantity's draws, of shape (chains, draws). It returns NaN where a chain
has under `_MIN_DRAW_COUNT` draws, or all draws are equal.
"""

import math

import numpy as np
from scipy.special import ndtri

from mdtree_cli.arrays import Floats

_MIN_DRAW_COUNT = 8
_TAIL_PROBABILITY = 0.05
_RANK_OFFSET = 3 / 8


def compute_r_hat(draws: Floats) -> float:
    """The greater of the R-hats of the draws and of their distances from the median."""
    if not _is_estimable(draws):
        return math.nan
    halves = _split_chains(draws)
    folded = np.abs(halves - np.median(halves))
    variances = [_compute_variances(_normalise_ranks(values)) for values in (halves, folded)]
    return max(math.sqrt(total / within) if within else math.inf for within, total in variances)


def compute_bulk_ess(draws: Floats) -> float:
    if not _is_estimable(draws):
        return math.nan
    return _compute_ess(_normalise_ranks(_split_chains(draws)))


def compute_tail_ess(draws: Floats) -> float:
    """The lesser of the effective sample sizes of the 5% and 95% quantiles."""
    if not _is_estimable(draws):
        return math.nan
    bounds = np.quantile(draws, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    return min(_compute_ess(_split_chains(1.0 * (draws <= bound))) for bound in bounds)


def _is_estimable(draws: Floats) -> bool:
    return draws.shape[1] >= _MIN_DRAW_COUNT and bool(np.ptp(draws) > 0)


def _split_chains(draws: Floats) -> Floats:
    half_length = draws.shape[1] // 2
    return np.vstack([draws[:, :half_length], draws[:, -half_length:]])


def _normalise_ranks(draws: Floats) -> Floats:
    """Normal scores of the pooled ranks. Ties get their mean rank."""
    _, indices, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    scores = ndtri((ranks - _RANK_OFFSET) / (draws.size + 1 - 2 * _RANK_OFFSET))
    return np.asarray(scores[indices].reshape(draws.shape))


def _compute_variances(draws: Floats) -> tuple[float, float]:
    """The within-chain variance, and the estimate of the marginal variance."""
    between = draws.mean(axis=1).var(ddof=1)
    return float(draws.var(axis=1, ddof=1).mean()), float(draws.var(axis=1).mean() + between)


def _compute_ess(draws: Floats) -> float:
    """By Geyer's (1992) initial monotone sequence, with the autocorrelations of all chains."""
    length = draws.shape[1]
    within, total = _compute_variances(draws)
    if not total:
        return float(draws.size)
    spectra = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft((np.abs(spectra) ** 2).mean(axis=0))[:length] / length
    correlations = np.append(1, 1 - (within - covariances[1:]) / total)
    pair_sums = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    pair_count = int(np.append(pair_sums[:-1] <= 0, True).argmax())
    # The first lag after the truncation is counted once, which suits antithetic chains.
    time = 2 * np.minimum.accumulate(pair_sums[:pair_count]).sum() - 1
    time += max(correlations[2 * pair_count], 0)
    return float(draws.size / max(time, 1 / math.log10(draws.size)))
