"""MCMC on whole trees, parameters included, that leaves the posterior exactly invariant."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.parameters import compute_simplex_coordinates
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.networks.tree_model import TreeModel

_PARAMETER_STEPS = 3
_SMALLEST_STEP = 0.2
_MAX_LOG_RATE_STEP, _MIN_RATE_SHARE = 3.0, 1e-10


def move(model: TreeModel, trees: Trees, sweeps: int, rng: np.random.Generator) -> Trees:
    """Sweep each tree's branches and topology, and then move its parameters, again and again."""
    for _ in range(sweeps):
        trees = model.posterior.move(trees, 1, rng)
        if model.posterior.model.rate_parameter:
            trees = move_partition_rate(model.posterior, trees, rng)
        if model.posterior.model.n_coordinates:
            trees = _move_parameters(model, trees, rng)
    return trees


def metropolis(log_ratios: Floats, rng: np.random.Generator) -> Ints:
    """Each survivor's place in a batch of the present trees followed by the proposed ones."""
    count = len(log_ratios)
    return np.asarray(np.arange(count) + count * (-rng.standard_exponential(count) < log_ratios))


def move_partition_rate(posterior: Posterior, trees: Trees, rng: np.random.Generator) -> Trees:
    """Scale one partition's branch lengths, and keep those of the others that have own rates.

    That changes every rate and the tree length together, along a ridge that is too curved for
    q(parameters) where a partition has few variable sites. Such partitions are chosen most often.
    The branch prior's own parameter is integrated out, and then drawn again.
    """
    model, count = posterior.model, len(trees)
    parameter, indices = model.rate_parameter, model.rate_coordinates
    assert parameter is not None
    variances = 1 / (1 + model.variable_site_counts[list(parameter.partitions)])
    chosen = rng.choice(parameter.size, count, p=variances / variances.sum())
    log_spreads = rng.uniform(np.log(variances[chosen]) / 2, np.log(_MAX_LOG_RATE_STEP))
    shares = parameter.from_coordinates(trees.parameters[:, indices])
    scaled = shares.copy()
    scaled[np.arange(count), chosen] *= np.exp(np.exp(log_spreads) * rng.standard_normal(count))
    totals = scaled.sum(axis=1, keepdims=True)
    coordinates = trees.parameters.copy()
    coordinates[:, indices] = compute_simplex_coordinates(scaled / totals)
    both = Trees.join([trees, Trees(trees.parents, trees.lengths * totals, coordinates)])
    shares = np.vstack([shares, scaled / totals])
    log_densities = posterior.log_likelihood(both) + posterior.branch_prior.log_density(
        both.lengths
    )
    log_densities += np.log(both.lengths).sum(axis=1) + np.log(shares).sum(axis=1)
    is_interior = (shares > _MIN_RATE_SHARE).all(axis=1).reshape(2, count).all(axis=0)
    log_ratios = np.where(is_interior, log_densities[count:] - log_densities[:count], -np.inf)
    return posterior.with_prior_rates_drawn(both[metropolis(log_ratios, rng)], rng)


def _move_parameters(model: TreeModel, trees: Trees, rng: np.random.Generator) -> Trees:
    """Steps that are reversible under q(parameters), with the branches carried along."""
    flow = model.parameter_flow

    def log_ratio(trees: Trees) -> Floats:
        log_jacobian = np.log(trees.lengths).sum(axis=1)
        density = model.posterior.log_joint(trees) + log_jacobian
        return np.asarray(density - flow.log_prob(trees.parameters))

    unshifted = trees.lengths * np.exp(-model.length_shifts(trees.parents, trees.parameters))
    here = log_ratio(trees)
    for _ in range(_PARAMETER_STEPS):
        sizes = np.minimum(_SMALLEST_STEP ** rng.uniform(-0.5, 1, len(trees)), 1)
        parameters = flow.step(trees.parameters, sizes, rng)
        lengths = unshifted * np.exp(model.length_shifts(trees.parents, parameters))
        proposed = Trees(trees.parents, lengths, parameters)
        there = log_ratio(proposed)
        survivors = metropolis(there - here, rng)
        trees, here = Trees.join([trees, proposed])[survivors], np.append(here, there)[survivors]
    return trees
