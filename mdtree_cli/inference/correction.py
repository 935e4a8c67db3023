"""From a fit to the posterior: equally weighted trees."""

import math
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.chains import run_chains
from mdtree_cli.inference.draws import draw_in_batches, draw_mixture
from mdtree_cli.inference.fitted import Fitted
from mdtree_cli.inference.weights import resample, thinned

_ENOUGH_DISTINCT, _ENOUGH_EFFECTIVE = 0.8, 0.5
"""The share of a sample that must be left after allowing for repeats, and for all likeness."""
_SWEEPS_PER_TREE = {True: 200, False: 10}
"""The most work for each tree asked for, by whether the run has converged."""
_EDGES_AT_ONCE = 3_000_000
"""Large batches match fewer topologies for each draw."""
_POOL_PER_TREE, _LEAST_STEPS = 8, 2
_CAUTION, _LEAST_GROWTH, _MOST_GROWTH = 0.6, 1.15, 3.0


@dataclass(frozen=True)
class Picked:
    """Equally weighted trees, in random order."""

    trees: Trees
    effective_size: float


def pick_raw(fitted: Fitted, n_trees: int, rng: np.random.Generator) -> Picked:
    trees = Trees.join([draws.trees for draws in draw_in_batches(fitted.mixture, n_trees, rng)])
    return Picked(trees[rng.permutation(n_trees)], n_trees)


def pick_corrected(
    fitted: Fitted, n_trees: int, converged: bool, rng: np.random.Generator
) -> Picked:
    """Run the chains until `n_trees`, resampled from their candidates, are worth about that.

    Candidates too light to matter are thinned as they come, so memory follows `n_trees`.
    """
    chains, schedule, count = fitted.chains, fitted.schedule, len(fitted.chains)
    most_steps = _SWEEPS_PER_TREE[converged] * n_trees / (count * schedule.cost)
    steps_at_once = _EDGES_AT_ONCE / (
        count * (schedule.proposal_count + 1) * chains.parents.shape[1]
    )
    pool, n_steps, wanted = (
        chains[:0],
        0,
        max(_LEAST_STEPS, n_trees / count / schedule.proposal_count),
    )
    log_weights: Floats = np.empty(0)
    chain_indices: Ints = np.empty(0, int)
    while True:
        steps = math.ceil(min(wanted - n_steps, steps_at_once))
        draws = draw_mixture(fitted.mixture, steps * count * schedule.proposal_count, rng)
        segment = run_chains(fitted.mixture, chains, draws, schedule, rng)
        chains, n_steps = segment.final_states.trees, n_steps + steps
        floor = math.log(n_steps * count / (_POOL_PER_TREE * n_trees))
        kept, log_weights = thinned(np.append(log_weights, segment.log_probabilities), floor, rng)
        pool = Trees.join([pool, segment.candidates.trees])[kept]
        chain_indices = np.append(chain_indices, segment.chain_indices)[kept]
        if n_steps < wanted:
            continue
        # Each chain's picks are spread evenly over its time.
        by_chain = np.argsort(chain_indices, kind="stable")
        picks = by_chain[resample(log_weights[by_chain], n_trees, rng)]
        distinct = size = n_trees**2 / float((np.bincount(picks) ** 2).sum())
        if n_trees > count:
            statistics = ChainStatistics.from_trees(
                fitted.posterior, pool[picks], np.ones(n_trees), chain_indices[picks], count
            )
            size = min(distinct, statistics.effective_size())
        shortfall = max(
            _excess(distinct / n_trees) / _excess(_ENOUGH_DISTINCT),
            _excess(size / n_trees) / _excess(_ENOUGH_EFFECTIVE),
        )
        if shortfall <= 1 or n_steps >= most_steps:
            return Picked(pool[rng.permutation(picks)], size)
        wanted = n_steps * min(max(_CAUTION * shortfall, _LEAST_GROWTH), _MOST_GROWTH)
        wanted = min(wanted, most_steps)


def _excess(effective_share: float) -> float:
    """The variance beyond that of independent trees, which falls about as one over the steps."""
    return 1 / effective_share - 1
