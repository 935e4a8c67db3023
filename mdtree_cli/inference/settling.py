"""The branch lengths that suit a topology best at given parameters, and the mass around them."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.posterior import Posterior, Trees

_RESCALINGS = 2
_SCALE_STEP = 0.05


def settled(posterior: Posterior, trees: Trees) -> Floats:
    """Matched means. Matching moves one branch at a time, so in between all are rescaled."""
    for _ in range(_RESCALINGS):
        matched = posterior.match(trees.parents, trees.lengths, trees.parameters)
        trees = replace(trees, lengths=rescaled(posterior, replace(trees, lengths=matched.mean)))
    return posterior.match(trees.parents, trees.lengths, trees.parameters).mean


def rescaled(posterior: Posterior, trees: Trees) -> Floats:
    """The lengths after one Newton step on the log of their common scale."""
    low, middle, high = (
        posterior.log_joint(replace(trees, lengths=trees.lengths * np.exp(step)))
        + step * trees.lengths.shape[1]
        for step in (-_SCALE_STEP, 0.0, _SCALE_STEP)
    )
    steps = _SCALE_STEP * (high - low) / 2 / np.maximum(2 * middle - low - high, 1e-3)
    return np.asarray(trees.lengths * np.exp(np.nan_to_num(steps).clip(-0.5, 0.5))[:, None])


def approximate_log_masses(posterior: Posterior, trees: Trees) -> Floats:
    """Each tree's log likelihood plus log prior, with the branch lengths integrated out.

    The integral is that of the matched Gammas, so it needs no proposal. Constants are left out.
    """
    shape, mean, *_ = posterior.match(trees.parents, trees.lengths, trees.parameters)
    log_gammas = shape * (np.log(shape) - 1) - gammaln(shape) - np.log(mean)
    log_likelihoods = posterior.log_likelihood(replace(trees, lengths=mean))
    log_priors = posterior.branch_prior.log_density(mean)
    log_priors += posterior.model.compute_mode_log_prior(trees.parameters)
    return np.asarray(log_likelihoods + log_priors - log_gammas.sum(axis=1))
