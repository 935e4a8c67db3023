"""The replay buffer: recent topologies from about the posterior, which the builder learns from."""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.inference.draws import Draws
from mdtree_cli.inference.weights import thinned
from mdtree_cli.trees.keys import distinct_topologies
from mdtree_cli.trees.topology import count_taxa

_LEAST_TOPOLOGIES, _MOST_TOPOLOGIES = 32, 1536
_MOST_OPTIONS = 8_000_000
"""Replaying a topology lists about taxa squared options, so larger trees get a smaller buffer."""


def most_replayed(n_taxa: int) -> int:
    return max(_MOST_OPTIONS // n_taxa**2, _LEAST_TOPOLOGIES)


@dataclass(frozen=True)
class ReplayBuffer:
    parents: Ints
    """(topologies, edges), all distinct."""
    weights: Floats
    log_masses: Floats
    """An estimate of each topology's unnormalised posterior."""

    @staticmethod
    def empty(n_edges: int) -> "ReplayBuffer":
        return ReplayBuffer(np.empty((0, n_edges), np.int32), np.empty(0), np.empty(0))

    @staticmethod
    def of(draws: Draws) -> "ReplayBuffer":
        return _merged(draws.trees.parents, np.ones(len(draws)), draws.log_topology_mass)

    @property
    def capacity(self) -> int:
        return min(most_replayed(count_taxa(self.parents)), _MOST_TOPOLOGIES)

    def extended(self, draws: Draws, decay: float, rng: np.random.Generator) -> "ReplayBuffer":
        """Add topologies at weight 1, after multiplying the old weights by `decay`."""
        whole = _merged(
            np.concatenate([self.parents, draws.trees.parents]),
            np.append(decay * self.weights, np.ones(len(draws))),
            np.append(self.log_masses, draws.log_topology_mass),
        )
        floor = max(1, whole.weights.sum() / self.capacity)
        kept, log_weights = thinned(np.log(whole.weights), np.log(floor), rng)
        return ReplayBuffer(whole.parents[kept], np.exp(log_weights), whole.log_masses[kept])


def _merged(parents: Ints, weights: Floats, log_masses: Floats) -> ReplayBuffer:
    topologies, which = distinct_topologies(parents)
    totals = np.bincount(which, weights).astype(float)
    return ReplayBuffer(topologies, totals, np.bincount(which, weights * log_masses) / totals)
