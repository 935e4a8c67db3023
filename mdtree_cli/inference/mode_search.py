"""The mode search: its results, how they compare with the chains' posterior, and when it stops.

A search's trace is *separate* from the chains if it always has a split that they almost never
have, or the reverse. One that is separate, of comparable mass, and undercovered by q is in an
*unresolved* mode. The search is complete when there is none, and every likely split, and the
absence of every split that is not certain, has been reached by enough searches. That is a test on
splits, so it can fail on a posterior whose every topology is improbable.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdtree_cli.arrays import Arrays, Bools, Floats, Ints, Words, group_of, nested
from mdtree_cli.evolution.parsimony_search import search_parsimony
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.chains import HIGH_LOG_WEIGHT
from mdtree_cli.inference.diagnostics import SearchStatus
from mdtree_cli.inference.draws import Mixture, weigh
from mdtree_cli.inference.moves import move
from mdtree_cli.inference.parameter_search import MIN_MODE_DISTANCE, ParameterSearch
from mdtree_cli.inference.settling import approximate_log_masses, settled
from mdtree_cli.inference.topology_search import (
    TRACE_LENGTH,
    SearchTraces,
    extend_searches,
    run_searches,
)
from mdtree_cli.inference.weights import resample
from mdtree_cli.networks.tree_model import TreeModel

REQUIRED_HIT_COUNT = 14
"""For a certain split. One of probability p needs this times the square root of p."""
MIN_REQUIRED_PROBABILITY = 0.1
BATCH_SIZE = 16
_BORDERLINE_LOG_WEIGHT, _MAX_BORDERLINE_FRACTION = HIGH_LOG_WEIGHT + 3, 0.05
"""q nearly covers a mode below this weight. Weights are noisy, so among the many minor modes of a
rugged posterior a few always look borderline. They count if over this fraction of searches do."""
_RARE_FREQUENCY = 0.05
_NEGLIGIBLE_LOG_MASS = 6.0
"""Beyond a standard deviation of the chains' own log masses, which allows for a wider mode."""
_REFERENCE_TREE_COUNT, _COPY_COUNT = 24, 3
_MAX_EXTENSION_COUNT, _MAX_EXTENDED_SEARCHES = 3, 8
_PARSIMONY_REPEATS, _FIRST_LENGTH = 8, 0.02
_MAX_PARAMETER_SEARCHES = 3
_MAX_STANDARDISED_DISTANCE = 4.5


@dataclass(frozen=True)
class TopologyMode:
    """An unresolved mode."""

    search_indices: Ints
    """The searches that ended in it, the highest first."""
    trees: Trees
    """Their last states."""
    log_mass_ratio: float
    """Of a typical topology in it, to one of the chains'."""
    log_weight: float
    """log(posterior / q) at a typical state in it."""


@dataclass(frozen=True)
class SearchReview:
    status: SearchStatus
    topology_modes: list[TopologyMode]
    parameter_modes: Ints
    """The indices, in `ModeSearch.parameter_modes`, of those that no component covers."""


class ModeSearch:
    """Its state between rounds is all in `export`."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, edge_count = posterior, 2 * posterior.n_taxa - 3
        lengths, parameters = np.empty((0, edge_count)), np.empty((0, posterior.n_parameters))
        self.parameter_modes = Trees(lengths.astype(np.int32), lengths, parameters)
        """One tree for each, the highest first. The topology searches use their parameters."""
        parents = np.empty((0, TRACE_LENGTH, edge_count), np.int32)
        self._traces = SearchTraces(parents, lengths, parameters, np.empty(0))
        self.response_counts = np.zeros(0, int)
        """How often adaptation has acted on each search; -1 if its mode proved negligible."""
        self._parameter_search_counts: list[int] = []
        """The starts of each time that the parameters were searched."""

    def review(
        self,
        summary: ChainSummary,
        mixture: Mixture,
        log_evidence: float,
        max_batch_count: int,
        rng: np.random.Generator,
    ) -> SearchReview:
        """Compare the searches with the chains, and add batches while too few reach them."""
        trees = summary.trees[resample(summary.log_weights, _REFERENCE_TREE_COUNT, rng)]
        if not len(self._traces):
            self._start(rng)
        self._search_parameters(trees, mixture, rng)
        chain_masses = self._measure_chains(trees)
        log_weights: dict[int, float] = {}

        def weigh_searches(indices: Ints) -> Floats:
            """Each search is weighed once, until it is extended."""
            if new := [index for index in indices.tolist() if index not in log_weights]:
                found = self._weigh_searches(np.array(new), mixture, rng) - log_evidence
                log_weights.update(zip(new, found.tolist(), strict=True))
            return np.array([log_weights[index] for index in indices.tolist()])

        for batches_left in range(max_batch_count, -1, -1):
            for extensions_left in range(_MAX_EXTENSION_COUNT, -1, -1):
                ratios, is_relevant = _compare_masses(self._traces.log_masses, chain_masses)
                is_relevant &= self.response_counts >= 0
                separate = np.flatnonzero(is_relevant & self._find_separate(summary))
                pending = separate[_find_undercovered(weigh_searches(separate), is_relevant.sum())]
                pending = pending[np.argsort(-ratios[pending])]
                if not (len(pending) and extensions_left):
                    break
                self._extend(extended := pending[:_MAX_EXTENDED_SEARCHES], rng)
                for index in extended.tolist():
                    del log_weights[index]
            is_relevant[pending] = False
            hits, required = _count_hits(self._traces[is_relevant], summary)
            if hits >= required or len(pending) or not batches_left:
                break
            self._add_batch(rng)
        is_covered = [covers_parameters(x, self.parameter_modes) for x in mixture.components]
        uncovered = np.flatnonzero(~np.any(is_covered, axis=0))
        counts = len(self._traces), sum(self._parameter_search_counts), hits, required
        status = SearchStatus(*counts, len(pending) + len(uncovered))
        return SearchReview(status, self._group_into_modes(pending, ratios, log_weights), uncovered)

    def dismiss(
        self, model: TreeModel, statistics: ChainStatistics, kept: ChainSummary, mixture: Mixture
    ) -> None:
        """Set aside the modes of a negligible component that the other components are not in.

        `model` and `statistics` are its own. `kept` and `mixture` are those of the others.
        """
        is_own = ~_find_separate(self._traces, statistics, _RARE_FREQUENCY)
        self.response_counts[is_own & self._find_separate(kept)] = -1
        modes = self.parameter_modes
        is_shared = np.any([covers_parameters(x, modes) for x in mixture.components], axis=0)
        self.parameter_modes = modes[is_shared | ~covers_parameters(model, modes)]

    def _start(self, rng: np.random.Generator) -> None:
        """Optimise parameters and topology by turns, from a parsimony tree."""
        posterior = self._posterior
        parents = search_parsimony(posterior.guide, _PARSIMONY_REPEATS, rng).parents[None]
        lengths = np.full(parents.shape, _FIRST_LENGTH)
        tree = Trees(parents, lengths, np.zeros((1, posterior.n_parameters)))
        tree = posterior.with_prior_rates_drawn(tree, rng)
        self.parameter_modes = replace(tree, lengths=settled(posterior, tree))
        if not posterior.model.parameters:
            self._add_batch(rng)
            return
        search = ParameterSearch(posterior, tree[:0], rng)
        search.optimise(self.parameter_modes)
        self.parameter_modes = search.list_modes()
        self._add_batch(rng)
        search.optimise(self._traces.last_trees[self._traces.log_masses.argmax(0, keepdims=True)])
        self.parameter_modes = search.list_modes()

    def _search_parameters(self, trees: Trees, mixture: Mixture, rng: np.random.Generator) -> None:
        """On the best topology of `trees`: at first, and again if q has left all known modes."""
        posterior, counts = self._posterior, self._parameter_search_counts
        is_known = covers_parameters(mixture.main_component, self.parameter_modes).any()
        is_due = not counts or (not is_known and len(counts) < _MAX_PARAMETER_SEARCHES)
        if posterior.model.parameters and (is_due or not len(self.parameter_modes)):
            search = ParameterSearch(posterior, self.parameter_modes, rng)
            search.disperse(
                trees[approximate_log_masses(posterior, trees).argmax(0, keepdims=True)]
            )
            self.parameter_modes = search.list_modes()
            counts.append(search.search_count)

    def _measure_chains(self, trees: Trees) -> Floats:
        """Their topologies' log masses, like the searches': at the best of the parameter modes."""
        log_masses = []
        for index in range(len(self.parameter_modes)):
            mode = self.parameter_modes[np.full(len(trees), index)]
            scales = mode.lengths.sum(axis=1) / trees.lengths.sum(axis=1)
            scaled = Trees(trees.parents, trees.lengths * scales[:, None], mode.parameters)
            log_masses.append(approximate_log_masses(self._posterior, scaled))
        return np.asarray(np.max(log_masses, axis=0))

    def _add_batch(self, rng: np.random.Generator) -> None:
        added = run_searches(self._posterior, self.parameter_modes, BATCH_SIZE, rng)
        self._traces = self._traces.append(added)
        self.response_counts = np.pad(self.response_counts, (0, len(added)))

    def _find_separate(self, summary: ChainSummary) -> Bools:
        """A mode that one group of chains is in counts as sampled, whatever its mass."""
        rare_frequency = min(_RARE_FREQUENCY, 0.5 / len(summary.group_weights))
        return _find_separate(self._traces, summary.pool_groups(by_mass=False), rare_frequency)

    def _weigh_searches(self, indices: Ints, mixture: Mixture, rng: np.random.Generator) -> Floats:
        """The log weight of a typical state in each search's mode, with free parameters."""
        traces = self._traces[indices.repeat(_COPY_COUNT)]
        copies = move(mixture.main_component, traces.last_trees, 1, rng)
        log_weights = weigh(mixture, copies, rng).log_weights
        return np.asarray(np.median(log_weights.reshape(-1, _COPY_COUNT), axis=1))

    def _extend(self, indices: Ints, rng: np.random.Generator) -> None:
        """A trace that is only slow to mix then stops being separate."""
        chosen = np.arange(len(self._traces))
        extended = extend_searches(self._posterior, self._traces[indices], rng)
        chosen[indices] = len(chosen) + np.arange(len(indices))
        self._traces = self._traces.append(extended)[chosen]

    def _group_into_modes(
        self, indices: Ints, log_mass_ratios: Floats, log_weights: dict[int, float]
    ) -> list[TopologyMode]:
        modes, frequencies = [], self._traces[indices].count_splits(np.empty(0, np.uint64))[1]
        while len(indices):
            is_member = (np.abs(frequencies - frequencies[0]) < 1).all(axis=1)
            trees = self._traces[indices[is_member]].last_trees
            figures = log_mass_ratios[indices[0]], log_weights[indices[0]]
            modes.append(TopologyMode(indices[is_member], trees, *figures))
            indices, frequencies = indices[~is_member], frequencies[~is_member]
        return modes

    def export(self) -> Arrays:
        groups = {
            "search_traces": vars(self._traces),
            "parameter_modes": vars(self.parameter_modes),
        }
        return nested(groups) | {
            "response_counts": self.response_counts.copy(),
            "parameter_search_counts": np.array(self._parameter_search_counts, int),
        }

    @staticmethod
    def from_arrays(posterior: Posterior, arrays: Arrays) -> "ModeSearch":
        """`arrays` is empty for a run that was written in format 1."""
        search = ModeSearch(posterior)
        if arrays:
            search._traces = SearchTraces(**group_of(arrays, "search_traces"))
            search.parameter_modes = Trees(**group_of(arrays, "parameter_modes"))
            search.response_counts = arrays["response_counts"].copy()
            search._parameter_search_counts = arrays["parameter_search_counts"].tolist()
        return search


def covers_parameters(model: TreeModel, trees: Trees) -> Bools:
    """Whether the substitution parameters of each tree are in the mode of q(parameters)."""
    flow, size = model.parameter_flow, model.posterior.model.n_coordinates
    distances = np.abs(trees.parameters - flow.peak)[:, :size]
    standardised = np.abs(flow.standardise(trees.parameters))[:, :size]
    is_near = (distances < MIN_MODE_DISTANCE).all(axis=1)
    return np.asarray(is_near | (standardised < _MAX_STANDARDISED_DISTANCE).all(axis=1))


def _compare_masses(search_masses: Floats, chain_masses: Floats) -> tuple[Floats, Bools]:
    """Each search's log mass relative to the chains' or the best search's, and if it may matter."""
    median, upper = np.quantile(chain_masses, [0.5, 0.84])
    spread = upper - median
    ratios = search_masses - max(median, search_masses.max() - 2 * spread - 1)
    return ratios, ratios > -_NEGLIGIBLE_LOG_MASS - spread


def _find_undercovered(log_weights: Floats, relevant_count: int) -> Bools:
    """Of the separate searches' `log_weights`, among `relevant_count` of comparable mass."""
    is_high, is_far = (~(log_weights < x) for x in (HIGH_LOG_WEIGHT, _BORDERLINE_LOG_WEIGHT))
    is_common = (is_high & ~is_far).sum() > _MAX_BORDERLINE_FRACTION * relevant_count
    return is_high if is_common else is_far


def _align_supports(traces: SearchTraces, statistics: ChainStatistics) -> tuple[Floats, Floats]:
    """The traces' split frequencies (searches, splits), and the chains' (splits,)."""
    keys: Words = statistics.keys
    all_keys, frequencies = traces.count_splits(keys)
    supports = np.zeros(len(all_keys))
    supports[np.searchsorted(all_keys, keys)] = statistics.supports
    return frequencies, supports


def _find_separate(
    traces: SearchTraces, statistics: ChainStatistics, rare_frequency: float
) -> Bools:
    frequencies, supports = _align_supports(traces, statistics)
    return np.asarray((np.abs(frequencies - supports) > 1 - rare_frequency).any(axis=1))


def _count_hits(traces: SearchTraces, summary: ChainSummary) -> tuple[int, int]:
    """The hits, and those required, of the split or absence that has the least of its quota."""
    frequencies, supports = _align_supports(traces, summary.pool_groups())
    probabilities = np.concatenate([[1], supports, 1 - supports]).clip(0, 1)
    hits = np.concatenate([[len(traces)], (frequencies > 0).sum(0), (frequencies < 1).sum(0)])
    is_required = probabilities >= MIN_REQUIRED_PROBABILITY
    required = np.rint(REQUIRED_HIT_COUNT * np.sqrt(probabilities[is_required]))
    worst = (hits[is_required] / required).argmin()
    return int(hits[is_required][worst]), int(required[worst])
