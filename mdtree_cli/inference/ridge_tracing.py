"""Finding the ridge between an invariant share and its gamma shape, on one tree."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, ndtr, softmax

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.settling import rescaled
from mdtree_cli.networks.ridges import KNOTS, Ridges

_NEAR = np.array([-6, -4, -2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5, 4, 6])
"""Shares are tried at these deviations from the peak, and all along the prior's range."""
_FAR = np.array([-4, -3, -2.2, -1.6, -1.2, -0.8, -0.4, 0, 0.4, 0.8, 1.3, 2, 4])
_SHAPES = np.linspace(-3, 3, 7)
_ZOOMS = 6


def trace_ridges(posterior: Posterior, peak: Trees, deviations: Floats) -> Ridges:
    """`peak` is one tree, and `deviations` its coordinates' rough posterior deviations."""
    pairs = posterior.model.ridges
    curves = [_trace(posterior, peak, share, shape, deviations[share]) for share, shape in pairs]
    return Ridges(pairs, np.array(curves))


def _trace(posterior: Posterior, peak: Trees, share: int, shape: int, deviation: float) -> Floats:
    shares = np.unique(np.append(peak.parameters[0, share] + deviation * _NEAR, _FAR).clip(-4, 4))
    trees = peak[np.zeros(len(shares), int)]
    trees.parameters[:, share] = shares
    means, spreads = np.zeros(len(shares)), np.ones(len(shares))
    for zoom in range(_ZOOMS):
        grid = trees[np.arange(len(shares)).repeat(len(_SHAPES))]
        shapes = means[:, None] + spreads[:, None] * _SHAPES
        grid.parameters[:, shape] = shapes.ravel()
        values = posterior.log_joint(grid) + np.log(grid.lengths).sum(axis=1)
        values = np.nan_to_num(values, nan=-np.inf).reshape(shapes.shape)
        heights, weights = logsumexp(values, axis=1) + np.log(spreads), softmax(values, axis=1)
        means = (weights * shapes).sum(axis=1)
        found = np.sqrt((weights * (shapes - means[:, None]) ** 2).sum(axis=1))
        spreads = np.clip(1.1 * found, 0.35 * spreads, 1)
        if 0 < zoom < _ZOOMS - 1:
            trees.parameters[:, shape] = means
            trees = replace(trees, lengths=rescaled(posterior, trees))
    quantiles = _quantiles(shares, heights)
    return np.array([quantiles, *(np.interp(quantiles, shares, x) for x in (means, spreads))])


def _quantiles(points: Floats, log_densities: Floats) -> Floats:
    """At a standard normal's probabilities at `KNOTS`. The last piece at each end goes on."""
    fine = np.interp(np.linspace(0, len(points) - 1, 4000), np.arange(len(points)), points)
    density = np.exp(np.interp(fine, points, log_densities - log_densities.max()).clip(-30))
    masses = np.append(0, ((density[1:] + density[:-1]) * np.diff(fine)).cumsum())
    inner = np.interp(ndtr(KNOTS[1:-1]), masses / masses[-1], fine)
    reach = (inner[-1] - inner[0]) / (KNOTS[-2] - KNOTS[1]) * KNOTS[-1]
    return np.concatenate([[inner[0] - reach], inner, [inner[-1] + reach]])
