"""The figures of each round of a fit, and the outcome that they imply."""

import math
from dataclasses import dataclass, field
from enum import StrEnum

from mdtree_cli.inference.diagnostics import Criterion, Diagnostics, SearchStatus
from mdtree_cli.inference.evidence import Estimate

MIN_ADAPTATION_ROUNDS = 3
NO_SEARCH_WARNING = (
    "converged under older criteria, with no independent search for modes; "
    "'fit --resume' applies the present ones"
)
_STALL_GAIN = 0.9


class Outcome(StrEnum):
    UNFINISHED = "unfinished"
    CONVERGED = "converged"
    STALLED = "stalled"
    OUT_OF_TIME = "out of time"


@dataclass(frozen=True)
class ProposalMetrics:
    """How one component of q, or in sampling the whole mixture, fitted its chains in a round."""

    evidence: Estimate
    """For a component, the mass of the modes that it covers."""
    elbo: float
    undercovered_fraction: float
    """Of the chains' states after local moves."""


@dataclass
class Round:
    number: int
    metrics: tuple[ProposalMetrics, ...]
    diagnostics: Diagnostics | None
    """None in adaptation."""
    search: SearchStatus | None
    """None until the search has been compared with the chains."""
    events: tuple[str, ...] = ()
    """Each change to the components of q or to the phase, in words."""
    seconds: float = 0.0
    """From the start of the fit to the end of this round."""

    @property
    def criteria(self) -> list[Criterion]:
        return [x for part in (self.search, self.diagnostics) if part for x in part.criteria]

    @property
    def error_ratio(self) -> float:
        """The largest factor by which a criterion fails. It is infinite in adaptation."""
        if not self.diagnostics:
            return math.inf
        failed = [(x.limit, x.value) if x.is_minimum else x[:2] for x in self.criteria]
        return max(high / low if low else math.inf if high else 0.0 for high, low in failed)


@dataclass
class History:
    rounds: list[Round] = field(default_factory=list)
    outcome: Outcome = Outcome.UNFINISHED
    stall_start: int = 0
    """The rounds that had run when a stalled fit was last resumed. They count towards no stall."""
    scheduled_rounds: int = 0
    """Those that a published recipe trains for. Sampling starts after them."""

    @property
    def converged(self) -> bool:
        return self.outcome is Outcome.CONVERGED

    @property
    def diagnostics(self) -> Diagnostics | None:
        """Of the present sampling phase. None in adaptation."""
        return self.rounds[-1].diagnostics if self.rounds else None

    @property
    def search(self) -> SearchStatus | None:
        return self.rounds[-1].search if self.rounds else None

    @property
    def lacks_search(self) -> bool:
        """Whether it converged under the criteria of format 1, which had no mode search."""
        return self.converged and not self.search

    @property
    def seconds(self) -> float:
        return self.rounds[-1].seconds if self.rounds else 0.0

    @property
    def faults(self) -> tuple[str, ...]:
        """Why the fit has not converged, in words."""
        if self.converged:
            return ()
        if len(self.rounds) < (minimum := max(MIN_ADAPTATION_ROUNDS, self.scheduled_rounds)):
            return (f"it has had {len(self.rounds)} of at least {minimum} rounds",)
        faults = [] if self.search else ["the mode search has not been applied"]
        faults += [] if self.diagnostics else ["the proposal is still being adapted"]
        # In adaptation, the last sampling phase shows why it was resumed.
        last = next((x.diagnostics for x in reversed(self.rounds) if x.diagnostics), None)
        criteria = [x for part in (self.search, last) if part for x in part.criteria]
        return (*faults, *(x.failure for x in criteria if not x.is_met))

    def update_outcome(self, stall_round_count: int) -> None:
        """Set the outcome, if the latest round has decided it."""
        if not self.faults:
            self.outcome = Outcome.CONVERGED
        elif self.has_stalled(stall_round_count):
            self.outcome = Outcome.STALLED

    def has_stalled(self, round_count: int) -> bool:
        """Whether doubling the rounds, from `round_count` or more, left the errors as large."""
        rounds = self.rounds[max(self.stall_start, self.scheduled_rounds) :]
        if len(rounds) < 2 * round_count or len(rounds) % round_count:
            return False
        ratios, half = [each.error_ratio for each in rounds], len(rounds) // 2
        return not min(ratios[half:]) < _STALL_GAIN * min(ratios[:half])
