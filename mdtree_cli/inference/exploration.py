"""Moving a component's chains towards posterior mass that it has missed.

None of it keeps the posterior invariant, so it belongs to adaptation.
"""

import numpy as np

from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.chains import HIGH_LOG_WEIGHT, ChainSegment
from mdtree_cli.inference.draws import Draws, Mixture, weigh
from mdtree_cli.inference.moves import metropolis
from mdtree_cli.networks.model import MDTree
from mdtree_cli.trees.keys import first_of_each_topology

_MAX_OPTIMISATION_SWEEPS, _MIN_RELATIVE_GAIN = 60, 0.25
_MAX_PERTURBATION_COUNT, _SEARCH_SWEEPS = 6, 3
_MAX_MEASURED_COUNT, _COMPLETION_COUNT, _NEGLIGIBLE_LOG_MASS = 16, 3, 10.0
_OUTLIER_SPREADS, _MIN_SPREAD = 3.0, 3.0


def optimise_trees(posterior: Posterior, trees: Trees, rng: np.random.Generator) -> Trees:
    """Move trees until their log densities rise by little beside how much they differ."""
    log_densities, done = posterior.log_joint(trees), 0
    while done < _MAX_OPTIMISATION_SWEEPS:
        sweeps = max(2, done // 4)
        trees, done = posterior.move(trees, sweeps, rng, np.zeros(len(trees), int)), done + sweeps
        before, log_densities = log_densities, posterior.log_joint(trees)
        if np.median(log_densities - before) < _MIN_RELATIVE_GAIN * log_densities.std():
            break
    return trees


def search_near_chains(
    mixture: Mixture, states: Draws, count: int, log_evidence: float, rng: np.random.Generator
) -> tuple[Trees, Draws]:
    """Apply random SPR moves to copies of `count` chain states, and optimise each greedily.

    One that ends at an undercovered tree of about its chain's mass replaces that chain's state.
    Returns the chains, and those discovered states.
    """
    origins = rng.permutation(len(states))[:count]
    perturbation_counts = rng.integers(1, _MAX_PERTURBATION_COUNT, count, endpoint=True)
    trees = mixture.posterior.move(states.trees[origins], _SEARCH_SWEEPS, rng, perturbation_counts)
    ends = weigh(mixture, trees, rng)
    is_high = metropolis(ends.log_topology_mass - states.log_topology_mass[origins], rng) >= count
    discovered = np.flatnonzero(is_high & (ends.log_weights > log_evidence + HIGH_LOG_WEIGHT))
    chosen = np.arange(len(states))
    chosen[origins[discovered]] = len(states) + discovered
    return Trees.join([states.trees, trees])[chosen], ends[discovered]


def estimate_discovered_mass(
    mixture: Mixture, states: Draws, log_evidence: float, rng: np.random.Generator
) -> float:
    """The posterior probability of the best undercovered topologies among `states`.

    Lengths are drawn afresh, since a tree may have had a high weight only for its lengths. The
    published recipes get 0: they do not learn from the chains, which only correct them.
    """
    states = states[first_of_each_topology(states.trees.parents)[0]]
    best = np.argsort(-states.log_topology_mass)[:_MAX_MEASURED_COUNT]
    states = states[best[states.log_topology_mass[best] > log_evidence - _NEGLIGIBLE_LOG_MASS]]
    model = mixture.main_component
    if not len(states) or not isinstance(model, MDTree):
        return 0.0
    trees, log_q = model.complete(states.trees.parents.repeat(_COMPLETION_COUNT, axis=0), rng)
    masses = (model.posterior.log_joint(trees) - log_q).reshape(-1, _COMPLETION_COUNT)
    log_p = np.median(masses, axis=1) - log_evidence
    is_undercovered = log_p - states.log_q_topology > HIGH_LOG_WEIGHT
    return min(float(np.exp(log_p[is_undercovered].clip(max=0)).sum()), 1.0)


def replace_outlier_chains(segment: ChainSegment, rng: np.random.Generator) -> Trees:
    """The final states, with copies of others for chains that stayed far below the rest."""
    log_masses = segment.moved_states.log_topology_mass.reshape(-1, segment.chain_count)
    median, upper = np.quantile(log_masses, [0.5, 0.9])
    threshold = median - _OUTLIER_SPREADS * max(upper - median, _MIN_SPREAD)
    is_outlier = log_masses.max(axis=0) < threshold
    chosen = np.arange(segment.chain_count)
    chosen[is_outlier] = rng.choice(chosen[~is_outlier], is_outlier.sum())
    return segment.final_states.trees[chosen]
