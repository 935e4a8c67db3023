"""Searches for modes in topology, which use neither q nor the chains, nor each other.

Each starts from a tree of its own, and optimises it greedily. It then runs a short Markov chain of
local moves, whose topologies, its *trace*, show which splits are fixed in the mode that it reached.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints, Words
from mdtree_cli.evolution.parsimony_search import search_parsimony
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.settling import approximate_log_masses
from mdtree_cli.threads import in_parallel
from mdtree_cli.trees.insertion import draw_uniform_topologies
from mdtree_cli.trees.keys import split_keys
from mdtree_cli.trees.topology import count_taxa

TRACE_LENGTH = 8
_PARSIMONY_REPEATS = (4, 1, 0, 4)
"""By turns, a search starts from the best of so many parsimony trees. With 0 it starts from a
random tree, since parsimony could mislead all the others alike."""
_SWEEPS_PER_STAGE, _MAX_STAGE_COUNT = 3, 30
_MAX_FAILED_STAGES, _MIN_GAIN = 2, 1.0


@dataclass(frozen=True)
class SearchTraces:
    parents: Ints
    """(searches, `TRACE_LENGTH`, edges)"""
    lengths: Floats
    """(searches, edges): those of each trace's last topology."""
    parameters: Floats
    """(searches, coordinates). The substitution model's stay fixed during a search."""
    log_masses: Floats
    """(searches,): the mean of `approximate_log_masses` over a trace."""

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, which: Ints | Bools) -> "SearchTraces":
        return SearchTraces(**{name: values[which] for name, values in vars(self).items()})

    def append(self, other: "SearchTraces") -> "SearchTraces":
        return SearchTraces(
            **{name: np.concatenate([x, vars(other)[name]]) for name, x in vars(self).items()}
        )

    @property
    def last_trees(self) -> Trees:
        return Trees(self.parents[:, -1], self.lengths, self.parameters)

    def count_splits(self, keys: Words) -> tuple[Words, Floats]:
        """The sorted union of `keys` and the traces' splits, and frequencies (searches, keys)."""
        topologies = self.parents.reshape(-1, self.parents.shape[2])
        own_keys = split_keys(topologies)[:, count_taxa(topologies) :]
        all_keys = np.union1d(keys, own_keys)
        frequencies = np.zeros((len(self), len(all_keys)), np.float32)
        rows = np.arange(len(topologies))[:, None] // TRACE_LENGTH
        np.add.at(frequencies, (rows, np.searchsorted(all_keys, own_keys)), 1 / TRACE_LENGTH)
        return all_keys, frequencies


def run_searches(
    posterior: Posterior, references: Trees, count: int, rng: np.random.Generator
) -> SearchTraces:
    """Each search takes its parameters and its tree length from one of `references`."""
    rngs = rng.spawn(count)

    def draw_start(index: int) -> Ints:
        if repeats := _PARSIMONY_REPEATS[index % len(_PARSIMONY_REPEATS)]:
            return search_parsimony(posterior.guide, repeats, rngs[index]).parents
        topology: Ints = draw_uniform_topologies(posterior.n_taxa, 1, rngs[index])[0]
        return topology

    parents = np.array(in_parallel(draw_start, range(count)))
    chosen = references[rng.integers(len(references), size=count)]
    lengths = np.ones(parents.shape) * chosen.lengths.mean(axis=1, keepdims=True)
    lengths = posterior.match(parents, lengths, chosen.parameters).mean
    trees = Trees(parents, lengths, chosen.parameters)
    return _record_traces(posterior, _optimise_each(posterior, trees, rng), rng)


def extend_searches(
    posterior: Posterior, traces: SearchTraces, rng: np.random.Generator
) -> SearchTraces:
    """Run the Markov chains further. Each new trace spans the old one and the new steps."""
    later = _record_traces(posterior, traces.last_trees, rng)
    parents = np.concatenate([traces.parents[:, ::2], later.parents[:, 1::2]], axis=1)
    return replace(later, parents=parents, log_masses=(traces.log_masses + later.log_masses) / 2)


def _optimise_each(posterior: Posterior, trees: Trees, rng: np.random.Generator) -> Trees:
    """Greedy sweeps, until each tree's mass has stopped setting records."""
    records, failure_counts = np.full(len(trees), -np.inf), np.zeros(len(trees), int)
    for _ in range(_MAX_STAGE_COUNT):
        active = np.flatnonzero(failure_counts < _MAX_FAILED_STAGES)
        if not len(active):
            break
        moved = posterior.move(trees[active], _SWEEPS_PER_STAGE, rng, np.zeros_like(active))
        log_masses = approximate_log_masses(posterior, moved)
        has_gained = log_masses > records[active] + _MIN_GAIN
        failure_counts[active] = np.where(has_gained, 0, failure_counts[active] + 1)
        records[active] = np.fmax(records[active], log_masses)
        chosen = np.arange(len(trees))
        chosen[active] = len(trees) + np.arange(len(active))
        trees = Trees.join([trees, moved])[chosen]
    return trees


def _record_traces(posterior: Posterior, trees: Trees, rng: np.random.Generator) -> SearchTraces:
    states = []
    for _ in range(TRACE_LENGTH):
        states.append(trees := posterior.move(trees, 1, rng))
    log_masses = approximate_log_masses(posterior, Trees.join(states[1::2]))
    parents = np.stack([state.parents for state in states], axis=1)
    means = log_masses.reshape(-1, len(trees)).mean(axis=0)
    return SearchTraces(parents, trees.lengths, trees.parameters, means)
