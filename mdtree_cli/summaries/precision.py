"""How well a sample pins its supports down: Monte Carlo errors, and agreement between files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.summaries.sample import TreeSample
from mdtree_cli.summaries.splits import ROUNDING, SplitTable

_MOST_BINS = 1024
_LEAST_COMPARED = 0.1
"""As in MrBayes, files are compared on the splits that have this support in at least one."""


class Agreement(NamedTuple):
    """The standard deviations of split frequencies between files."""

    average: float
    largest: float


def support_errors(sample: TreeSample, table: SplitTable, rows: Sequence[int]) -> Floats | None:
    """The standard error of each support, unless the trees are weighted or there is only one.

    Our own samples record their effective size. Others are taken as one series, file after file,
    so that both slow mixing and chains that disagree show as autocorrelation.
    """
    n_trees, support = len(sample.trees), table.support[rows]
    if sample.is_weighted or n_trees == 1:
        return None
    variances = support * (1 - support) / (sample.effective_size or n_trees)
    if sample.effective_size is None:
        bins = np.arange(n_trees) * min(n_trees, _MOST_BINS) // n_trees
        sizes = np.bincount(bins)
        for k in np.flatnonzero(variances).tolist():
            series = np.bincount(bins[table.holders(rows[k])], minlength=len(sizes)) / sizes
            variances[k] = max(variances[k], _variance_of_mean(series))
    return np.asarray(np.sqrt(variances))


def supports_by_file(sample: TreeSample, table: SplitTable) -> Floats:
    """(files, splits)"""
    supports = []
    for trees in sample.files.values():
        weights = np.zeros(len(sample.trees))
        weights[trees] = sample.weights[trees] / sample.weights[trees].sum()
        supports.append(table.support_under(weights))
    return np.array(supports)


def agreement(inner_supports: Floats) -> Agreement:
    """From the (files, splits) supports of the inner splits of several files."""
    compared = inner_supports[:, inner_supports.max(axis=0) >= _LEAST_COMPARED - ROUNDING]
    deviations = compared.std(axis=0, ddof=1) if compared.size else np.zeros(1)
    return Agreement(float(deviations.mean()), float(deviations.max()))


def _variance_of_mean(series: Floats) -> float:
    """By Geyer's (1992) initial monotone sequence."""
    size = len(series)
    spectrum = np.abs(np.fft.rfft(series - series.mean(), 2 * size)) ** 2
    covariances = np.fft.irfft(spectrum)[: size - size % 2] / size
    pairs = np.minimum.accumulate(covariances.reshape(-1, 2).sum(axis=1)).clip(0)
    return float(2 * pairs.sum() - covariances[0]) / size
