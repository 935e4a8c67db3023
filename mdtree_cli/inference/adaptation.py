"""The adaptation phase: training the components of q, and keeping one for each mode that matters.

Nothing that its chains see is reported as the posterior of a converged fit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from mdtree_cli.arrays import Arrays, Bools, Floats, group_of, nested
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.chains import HIGH_LOG_WEIGHT, ChainSegment
from mdtree_cli.inference.component import AnyComponent, RoundBudget
from mdtree_cli.inference.diagnostics import MAX_DISCOVERED_MASS
from mdtree_cli.inference.draws import Mixture, weigh
from mdtree_cli.inference.exploration import estimate_discovered_mass
from mdtree_cli.inference.history import MIN_ADAPTATION_ROUNDS, ProposalMetrics
from mdtree_cli.inference.mode_search import (
    ModeSearch,
    SearchReview,
    TopologyMode,
    covers_parameters,
)
from mdtree_cli.networks.torch_threads import in_torch_threads

NewComponent = Callable[[np.random.Generator], AnyComponent]

MAX_ADDED_COMPONENTS = 10
_MAX_ADDED_PER_ROUND, _MAX_MODES_PER_ROUND = 2, 4
_NEGLIGIBLE_LOG_MASS, _EVIDENCE_ERROR_COUNT = 6.0, 3
_MAJOR_LOG_MASS_RATIO, _DISTANT_LOG_WEIGHT = -3.0, 20.0
"""A mode above both gets a component at once. Any other first gets a few chains."""
_MAX_INJECTION_COUNT = 3
_MINOR_INJECTED_FRACTION, _MAJOR_INJECTED_FRACTION = 1 / 32, 1 / 16
_MIN_RELATIVE_WEIGHT = 0.15
_CLIMBING_ROUNDS, _NEGLIGIBLE_DENSITY_GAP = 6, 10.0
_TARGET_SPLIT_ERROR, _TARGET_PARAMETER_ERROR = 0.011, 0.04
_ADAPTATION_PER_SAMPLING_ROUND = 0.5
_SAMPLING_INTERVAL = 8
"""Sampling is tried this often even if q misses mass, so that a failure has its diagnostics."""


class Adaptation:
    """The first components are the replicates, which start independently."""

    def __init__(
        self, new_component: NewComponent, replicate_count: int, rng: np.random.Generator
    ) -> None:
        self._new_component, self.replicate_count = new_component, replicate_count
        self.components = list(map(new_component, rng.spawn(replicate_count)))
        self._segments: Sequence[ChainSegment] = ()
        """Of the round in progress."""

    @property
    def has_started(self) -> bool:
        return all(component.has_started for component in self.components)

    @property
    def log_evidence(self) -> float:
        """That of the component with the most mass, which may not cover every mode."""
        return max(component.evidence.log_evidence for component in self.components)

    def start(self, rng: np.random.Generator) -> None:
        """Every second replicate starts from random trees, since parsimony could mislead all."""
        rngs = rng.spawn(len(self.components))
        in_torch_threads(lambda k: self.components[k].start(k % 2 == 0, rngs[k]), range(len(rngs)))

    def get_mixture(self) -> Mixture:
        """Weights follow the square roots of the masses, with a floor, so no mode is lost."""
        weights = np.maximum(np.exp(self._bound_log_masses() / 2), _MIN_RELATIVE_WEIGHT)
        return Mixture([each.model for each in self.components], np.log(weights / weights.sum()))

    def run_round(
        self, budget: RoundBudget, parameter_modes: Trees, rng: np.random.Generator
    ) -> tuple[tuple[ProposalMetrics, ...], list[ChainSummary]]:
        """Each component's metrics, and the summary of its chains in this round.

        A component that alone covers one of `parameter_modes` stays there.
        """
        is_covered = np.array(
            [covers_parameters(x.model, parameter_modes) for x in self.components]
        )
        for component, own in zip(self.components, is_covered, strict=True):
            component.keeps_parameter_mode = bool((own & (is_covered.sum(axis=0) == 1)).any())
        rngs = rng.spawn(len(self.components))
        results = in_torch_threads(
            lambda index: self.components[index].adapt(budget, rngs[index]), range(len(rngs))
        )
        metrics, self._segments = zip(*results, strict=True)
        posterior = self.components[0].model.posterior
        return metrics, [ChainSummary.from_segment(posterior, x, 1, rng) for x in self._segments]

    def join_summaries(
        self, summaries: list[ChainSummary], rng: np.random.Generator
    ) -> ChainSummary:
        return ChainSummary.join_groups(summaries, self._bound_log_masses(), rng)

    def is_finished(self, summaries: Sequence[ChainSummary], rng: np.random.Generator) -> bool:
        """Whether q covers its chains, and more training would cost more than it would save."""
        components = self.components
        round_count = min(component.round_count for component in components)
        if components[0].scheduled_rounds:
            return round_count >= components[0].scheduled_rounds
        errors = [
            max(
                each.statistics.support_errors.max(initial=0) / _TARGET_SPLIT_ERROR,
                each.statistics.mean_errors.max() / _TARGET_PARAMETER_ERROR,
            )
            for each in summaries
        ]
        sampling_round_count = np.square(errors).mean() / self.replicate_count
        needed = max(MIN_ADAPTATION_ROUNDS, _ADAPTATION_PER_SAMPLING_ROUND * sampling_round_count)
        if round_count < needed:
            return False
        if round_count % _SAMPLING_INTERVAL == 0:
            return True
        mixture, log_evidence = self.get_mixture(), self.log_evidence
        visited = [segment.select_undercovered(log_evidence).trees for segment in self._segments]
        states = weigh(mixture, Trees.join([*visited, *(x.chains for x in components)]), rng)
        states = states[states.log_weights > log_evidence + HIGH_LOG_WEIGHT]
        return estimate_discovered_mass(mixture, states, log_evidence, rng) <= MAX_DISCOVERED_MASS

    def remove_negligible(
        self, summaries: list[ChainSummary], search: ModeSearch, rng: np.random.Generator
    ) -> list[str]:
        """Delete such components, and their entries in `summaries`. Returns the events.

        The mass of one that fits poorly is not known, so it is judged by its chains' densities.
        """
        events = []
        log_masses = self._bound_log_masses(_EVIDENCE_ERROR_COUNT)
        is_negligible = np.where(
            [each.fits_poorly for each in self.components],
            _find_far_below(self.components, self._segments),
            log_masses < -_NEGLIGIBLE_LOG_MASS,
        )
        is_negligible &= [
            each.round_count >= MIN_ADAPTATION_ROUNDS and not each.scheduled_rounds
            for each in self.components
        ]
        if is_negligible.all():
            return []
        log_evidence = self.log_evidence
        for index in reversed(np.flatnonzero(is_negligible).tolist()):
            component, summary = self.components.pop(index), summaries.pop(index)
            kept = self.join_summaries(summaries, rng)
            search.dismiss(component.model, summary.statistics, kept, self.get_mixture())
            gap = log_evidence - component.evidence.log_evidence
            events.append(f"removed a component whose log mass was {gap:.1f} below the largest")
        return events

    def respond(
        self, review: SearchReview, search: ModeSearch, rng: np.random.Generator
    ) -> list[str]:
        """Bring unresolved modes into q, and replace removed replicates. Returns the events."""
        events: list[str] = []
        best = self.components[int(self._bound_log_masses().argmax())]
        capacity = self.replicate_count + MAX_ADDED_COMPONENTS - len(self.components)
        capacity = min(capacity, _MAX_ADDED_PER_ROUND)
        for index in review.parameter_modes:
            if len(events) < capacity and self._add_parameter_mode(search, index, rng):
                events.append("added a component for a mode in the parameters")
        for mode in review.topology_modes[:_MAX_MODES_PER_ROUND]:
            response_count = search.response_counts[mode.search_indices].max()
            is_major = mode.log_mass_ratio > _MAJOR_LOG_MASS_RATIO
            is_distant = is_major and mode.log_weight > _DISTANT_LOG_WEIGHT
            is_needed = is_distant or response_count >= _MAX_INJECTION_COUNT
            can_learn = not (best.fits_poorly or best.scheduled_rounds)
            if is_needed and can_learn and len(events) < capacity:
                self.components.append(self._start_component(mode.trees, rng))
                events.append("added a component for a mode in topology")
            else:
                fraction = _MAJOR_INJECTED_FRACTION if is_major else _MINOR_INJECTED_FRACTION
                _inject(mode, best, fraction, rng)
            search.response_counts[mode.search_indices] = response_count + 1
        while len(self.components) < self.replicate_count:
            self.components.append(self._start_component(best.chains, rng))
            events.append("restarted a replicate in the mode with the most mass")
        return events

    def _add_parameter_mode(self, search: ModeSearch, index: int, rng: np.random.Generator) -> bool:
        """The search's position is replaced by the Laplace fit's, which may be a covered mode's."""
        component = self._start_component(search.parameter_modes[index : index + 1], rng)
        modes = search.parameter_modes[np.arange(len(search.parameter_modes))]
        modes.parameters[index] = component.model.parameter_flow.peak[0]
        search.parameter_modes = modes
        if any(covers_parameters(each.model, modes)[index] for each in self.components):
            return False
        self.components.append(component)
        return True

    def _start_component(self, trees: Trees, rng: np.random.Generator) -> AnyComponent:
        component = self._new_component(rng)
        component.start_at(trees[np.arange(component.settings.walkers) % len(trees)], rng)
        return component

    def _bound_log_masses(self, error_count: float = 2) -> Floats:
        """Each component's log mass relative to the largest, with errors counted in its favour."""
        log_masses, errors = np.array([each.evidence for each in self.components]).T
        lower_bound = (log_masses - error_count * errors).max()
        return np.asarray(np.fmin(log_masses + error_count * errors - lower_bound, 0))

    def export(self) -> Arrays:
        return nested({str(index): each.export() for index, each in enumerate(self.components)})

    def restore(self, arrays: Arrays) -> None:
        count = len({key.partition("/")[0] for key in arrays})
        del self.components[count:]
        while len(self.components) < count:
            self.components.append(self._new_component(np.random.default_rng(0)))
        for index, component in enumerate(self.components):
            component.restore(group_of(arrays, str(index)))


def _find_far_below(components: Sequence[AnyComponent], segments: Sequence[ChainSegment]) -> Bools:
    """The components whose chains all lie far below another's, once they have had time to climb."""
    log_masses = [segment.moved_states.log_topology_mass for segment in segments]
    highest = max(np.quantile(values, 0.1) for values in log_masses)
    maxima = np.array([values.max() for values in log_masses])
    is_judged = [each.round_count >= _CLIMBING_ROUNDS for each in components]
    return np.asarray((maxima < highest - _NEGLIGIBLE_DENSITY_GAP) & is_judged)


def _inject(
    mode: TopologyMode, component: AnyComponent, fraction: float, rng: np.random.Generator
) -> None:
    """Overwrite a fraction of the component's chains with states in `mode`."""
    chain_count = len(component.chains)
    replaced = rng.permutation(chain_count)[: max(1, int(fraction * chain_count))]
    chosen = np.arange(chain_count)
    chosen[replaced] = chain_count + np.arange(len(replaced)) % len(mode.trees)
    component.chains = Trees.join([component.chains, mode.trees])[chosen]
