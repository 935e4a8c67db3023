"""A fit's loop: rounds of adaptation, then of sampling, until the criteria are met or it stalls."""

from collections.abc import Callable

import numpy as np

from mdtree_cli.arrays import Arrays, group_of, nested
from mdtree_cli.deadline import Deadline, OutOfTime
from mdtree_cli.inference.adaptation import Adaptation, NewComponent
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.chains import KernelSchedule
from mdtree_cli.inference.component import RoundBudget, compute_round_length
from mdtree_cli.inference.diagnostics import (
    MAX_DISCOVERED_MASS,
    MAX_PARAMETER_ERROR,
    MAX_R_HAT,
    Diagnostics,
)
from mdtree_cli.inference.fitted import Fitted
from mdtree_cli.inference.history import MIN_ADAPTATION_ROUNDS, History, Outcome, Round
from mdtree_cli.inference.mode_search import ModeSearch, SearchReview
from mdtree_cli.inference.sampling import Sampling, gather_chains
from mdtree_cli.inference.seeds import Purpose, generator
from mdtree_cli.inference.settings import TrainingSettings
from mdtree_cli.threads import turns_for

_ROUND_TIME_MARGIN = 1.5
"""The next round may take this many times as long as the last."""
_SWEEPS_PER_SEARCH_BATCH = 150
"""A round may run a batch of searches for each so many sweeps of one replicate's chains."""
_MIN_SAMPLING_ROUNDS, _MAX_REMAINING_WORK = 3, 2.0
"""Adaptation resumes if sampling still needs this many times the work of the whole fit so far."""


class Training:
    """Each round's random numbers come from the seed and the round's number alone."""

    def __init__(self, new_component: NewComponent, settings: TrainingSettings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self.adaptation = Adaptation(new_component, settings.replicates, self._get_rng(0))
        first = self.adaptation.components[0]
        self.search = ModeSearch(first.model.posterior)
        self._sampling: Sampling | None = None
        self._summary: ChainSummary | None = None
        """Of the sampling phase so far or, in adaptation, of the last round."""
        self.history = History(scheduled_rounds=first.scheduled_rounds)

    def fitted(self) -> Fitted:
        if self._sampling:
            chains, fraction = self._sampling.chains, self._sampling.undercovered_fraction
        else:
            chains, fraction = gather_chains(self.adaptation, self._get_rng(0))
        schedule = KernelSchedule.choose(fraction, self._settings.sweeps)
        return Fitted(self.adaptation.get_mixture(), chains, schedule)

    def export(self) -> Arrays:
        parts = {"components": self.adaptation.export(), "search": self.search.export()}
        if self._sampling:
            parts["sampling"] = self._sampling.export()
        if self._summary:
            parts["summary"] = self._summary.export()
        return nested(parts)

    def restore(self, arrays: Arrays, history: History) -> None:
        self.history = history
        self.adaptation.restore(group_of(arrays, "components"))
        posterior = self.adaptation.components[0].model.posterior
        self.search = ModeSearch.from_arrays(posterior, group_of(arrays, "search"))
        sampling, summary = group_of(arrays, "sampling"), group_of(arrays, "summary")
        self._sampling = Sampling.from_arrays(sampling) if sampling else None
        self._summary = ChainSummary.from_arrays(summary) if summary else None

    def run(
        self,
        deadline: Deadline,
        save: Callable[[Arrays, History], None],
        show: Callable[[Round], None],
    ) -> None:
        """Go on until there is an outcome.

        A round shrinks to the time left. One that runs out of it all the same is given up whole.
        """
        history, arrays = self.history, self.export()
        if history.outcome is Outcome.STALLED:
            history.stall_start = len(history.rounds)
        history.outcome, seconds = Outcome.UNFINISHED, history.seconds
        round_seconds = 0.0
        while history.outcome is Outcome.UNFINISHED:
            save(arrays, history)
            began, remaining = deadline.elapsed, deadline.remaining
            expected_seconds = _ROUND_TIME_MARGIN * round_seconds
            fraction = min(1.0, remaining / expected_seconds) if expected_seconds else 1.0
            budget = RoundBudget(fraction, remaining / turns_for(len(self.adaptation.components)))
            try:
                with deadline.enforced():
                    latest = self._advance(budget)
            except OutOfTime:
                history.outcome = Outcome.OUT_OF_TIME
                self.restore(arrays, history)
                break
            arrays = self.export()
            if latest:
                latest.seconds = seconds = seconds + deadline.lap()
                round_seconds = (deadline.elapsed - began) / max(fraction, 0.01)
                history.rounds.append(latest)
                history.update_outcome(self._settings.patience)
                show(latest)
        save(arrays, history)

    def _get_rng(self, round_number: int) -> np.random.Generator:
        return generator(self._seed, Purpose.TRAIN, round_number)

    def _advance(self, budget: RoundBudget) -> Round | None:
        """Start the components, or else do one round."""
        number = len(self.history.rounds) + 1
        component_rng, round_rng = self._get_rng(number).spawn(2)
        if not self.adaptation.has_started:
            self.adaptation.start(component_rng)
            return None
        if self._sampling:
            return self._sample(self._sampling, number, budget, round_rng)
        return self._adapt(number, budget, round_rng)

    def _adapt(self, number: int, budget: RoundBudget, rng: np.random.Generator) -> Round:
        adaptation = self.adaptation
        metrics, summaries = adaptation.run_round(budget, self.search.parameter_modes, rng)
        # The search is compared with the chains only once they have left their starting trees.
        if number < max(MIN_ADAPTATION_ROUNDS, self.history.scheduled_rounds):
            self._summary = adaptation.join_summaries(summaries, rng)
            return Round(number, metrics, None, None)
        is_finished = adaptation.is_finished(summaries, rng)
        events = adaptation.remove_negligible(summaries, self.search, rng)
        self._summary = summary = adaptation.join_summaries(summaries, rng)
        review = self._review_search(summary, adaptation.log_evidence, number, budget, rng)
        events += adaptation.respond(review, self.search, rng)
        if is_finished and not (events or review.status.unresolved_count):
            self._sampling = Sampling.start(adaptation, self._get_length(number, budget), rng)
        return Round(number, metrics, None, review.status, tuple(events))

    def _sample(
        self, sampling: Sampling, number: int, budget: RoundBudget, rng: np.random.Generator
    ) -> Round:
        adaptation, last = self.adaptation, self.history.rounds[-1]
        metrics, diagnostics = last.metrics[0], last.diagnostics
        # Where only the search has more to do, it gets the whole round.
        if not (self._summary and diagnostics and all(x.is_met for x in diagnostics.criteria)):
            earlier = self._summary if sampling.step_count else None
            length = self._get_length(number, budget)
            metrics, diagnostics, self._summary = sampling.run_round(
                adaptation, earlier, length, rng
            )
        review = self._review_search(self._summary, diagnostics.log_evidence, number, budget, rng)
        events = []
        if cause := self._find_cause_to_adapt(diagnostics, review):
            sampling.return_chains(adaptation, diagnostics.log_evidence, rng)
            self._sampling = None
            events = [f"resumed adaptation, since {cause}"]
        return Round(number, (metrics,), diagnostics, review.status, tuple(events))

    def _find_cause_to_adapt(self, diagnostics: Diagnostics, review: SearchReview) -> str | None:
        if review.status.unresolved_count:
            return "the search found a mode"
        if diagnostics.discovered_mass > MAX_DISCOVERED_MASS:
            return "the chains found trees that the proposal misses"
        rounds = self.history.rounds
        start = max(index for index, each in enumerate(rounds) if not each.diagnostics) + 1
        lengths = [self._get_length(number + 1) for number in range(len(rounds) + 1)]
        work_factor = max(
            (diagnostics.max_split_error / diagnostics.split_error_limit) ** 2,
            (diagnostics.max_parameter_error / MAX_PARAMETER_ERROR) ** 2,
            (diagnostics.max_r_hat - 1) / (MAX_R_HAT - 1) / 2,
        )
        is_slow = (work_factor - 1) * sum(lengths[start:]) > _MAX_REMAINING_WORK * sum(lengths)
        has_enough_rounds = len(lengths) - start >= _MIN_SAMPLING_ROUNDS
        return "the chains mix slowly" if is_slow and has_enough_rounds else None

    def _review_search(
        self,
        summary: ChainSummary,
        log_evidence: float,
        number: int,
        budget: RoundBudget,
        rng: np.random.Generator,
    ) -> SearchReview:
        sweep_count = (
            self._get_length(number, budget) * self.adaptation.components[0].settings.effort
        )
        batch_count = max(1, round(sweep_count / _SWEEPS_PER_SEARCH_BATCH))
        mixture = self.adaptation.get_mixture()
        return self.search.review(summary, mixture, log_evidence, batch_count, rng)

    def _get_length(self, number: int, budget: RoundBudget | None = None) -> float:
        length = compute_round_length(number - 1 - self.history.scheduled_rounds)
        return length * (budget.fraction if budget else 1)
