"""The criteria that a fit must meet to be called converged.

Weights cannot show a mode that q never visits, nor can a chain that never gets there. So the
criteria ask both that the chains of the sampling phase agree, and that an independent search
reaches the same posterior and nothing else.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.evidence import Estimate
from mdtree_cli.inference.rank_diagnostics import compute_bulk_ess, compute_r_hat, compute_tail_ess
from mdtree_cli.summaries.precision import agreement

MAX_SPLIT_DIFFERENCE, MAX_SPLIT_ERROR = 0.05, 0.015
MAX_PARAMETER_DIFFERENCE, MAX_PARAMETER_ERROR = 0.2, 0.05
MAX_DISCOVERED_MASS = 0.02
MAX_R_HAT, MIN_ESS, MAX_ASDSF = 1.01, 400, 0.01
_MAX_STUCK_FRACTION = 0.03
"""The largest variance of a split's frequency between chains: the fraction that may be stuck."""
_EVIDENCE_TOLERANCE, _EVIDENCE_ERROR_COUNT = 0.1, 3


class Criterion(NamedTuple):
    value: float
    limit: float
    template: str
    """A format string with one field, for the value."""
    is_minimum: bool = False

    @property
    def is_met(self) -> bool:
        """False for NaN too."""
        return self.value >= self.limit if self.is_minimum else self.value <= self.limit

    @property
    def finding(self) -> str:
        return self.template.format(self.value)

    @property
    def failure(self) -> str:
        return f"{self.finding}, {'under' if self.is_minimum else 'over'} {self.limit:.3g}"


@dataclass(frozen=True)
class SearchStatus:
    """What the mode search has shown of the chains' posterior."""

    topology_search_count: int
    parameter_search_count: int
    hit_count: int
    """The topology searches that reached the least reached part of that posterior."""
    required_hit_count: int
    unresolved_count: int
    """The searches that ended in a mode that may matter, which neither q nor the chains cover."""

    @property
    def is_complete(self) -> bool:
        return all(criterion.is_met for criterion in self.criteria)

    @property
    def criteria(self) -> list[Criterion]:
        return [
            Criterion(
                self.hit_count,
                self.required_hit_count,
                "the least reached part of the posterior was reached by {} of "
                f"{self.topology_search_count} independent searches",
                is_minimum=True,
            ),
            Criterion(self.unresolved_count, 0, "{} searches ended in modes that are not sampled"),
        ]


@dataclass(frozen=True)
class ParameterDiagnostics:
    """Of a parameter, or of the log posterior."""

    name: str
    r_hat: float
    ess_bulk: float
    ess_tail: float

    @staticmethod
    def from_draws(name: str, draws: Floats) -> "ParameterDiagnostics":
        """`draws` is (replicates, chains, steps).

        The chains are many and short, so a replicate's are joined into one series. For R-hat it
        runs step by step, so that splitting it compares early with late draws. For the effective
        sample sizes it runs chain by chain, so that it has the chains' autocorrelation.
        """
        by_step, by_chain = (x.reshape(len(draws), -1) for x in (draws.swapaxes(1, 2), draws))
        return ParameterDiagnostics(
            name, compute_r_hat(by_step), compute_bulk_ess(by_chain), compute_tail_ess(by_chain)
        )


@dataclass(frozen=True)
class Diagnostics:
    """What a sampling phase shows. Means are of the parameters' logs, in standard deviations."""

    evidence: tuple[Estimate, ...]
    """Of each replicate."""
    discovered_mass: float
    """The posterior probability of the undercovered topologies that the last round visited."""
    max_split_difference: float
    """Between two replicates, in any split's frequency."""
    max_split_error: float
    """The largest standard error of a split's frequency, from all the chains."""
    max_parameter_difference: float
    max_parameter_error: float
    chain_count: int
    asdsf: float | None
    """None, and `parameters` empty, in a round that was recorded in format 1."""
    parameters: tuple[ParameterDiagnostics, ...]

    @staticmethod
    def from_statistics(
        pooled: ChainStatistics,
        evidence: Sequence[Estimate],
        discovered_mass: float,
        parameters: Sequence[ParameterDiagnostics],
    ) -> "Diagnostics":
        """`evidence` has an estimate for each replicate, whose chains are consecutive."""
        replicates = pooled.divided(len(evidence))
        supports = np.array([replicate.supports for replicate in replicates])
        shifts = np.ptp([replicate.means for replicate in replicates], axis=0) / pooled.deviations
        return Diagnostics(
            evidence=tuple(evidence),
            discovered_mass=discovered_mass,
            max_split_difference=float(np.ptp(supports, axis=0).max(initial=0)),
            max_split_error=float(pooled.support_errors.max(initial=0)),
            max_parameter_difference=float(shifts.max()),
            max_parameter_error=float(pooled.mean_errors.max()),
            chain_count=len(pooled.totals),
            asdsf=agreement(supports).average,
            parameters=tuple(parameters),
        )

    @property
    def log_evidence(self) -> float:
        return float(np.mean([each.log_evidence for each in self.evidence]))

    @property
    def standard_error(self) -> float:
        return math.hypot(*(each.standard_error for each in self.evidence)) / len(self.evidence)

    @property
    def split_error_limit(self) -> float:
        return min(MAX_SPLIT_ERROR, math.sqrt(_MAX_STUCK_FRACTION / self.chain_count))

    @property
    def max_r_hat(self) -> float:
        return float(np.max([each.r_hat for each in self.parameters] or math.nan))

    @property
    def min_ess_bulk(self) -> float:
        return float(np.min([each.ess_bulk for each in self.parameters] or math.nan))

    @property
    def min_ess_tail(self) -> float:
        return float(np.min([each.ess_tail for each in self.parameters] or math.nan))

    def describe_mixing(self) -> str:
        """The diagnostics that a paper reports, over the log posterior and all parameters."""
        difference = f"max split difference {self.max_split_difference:.3f}"
        if self.asdsf is None:
            return difference
        return (
            f"max R-hat {self.max_r_hat:.3f}, min bulk ESS {self.min_ess_bulk:.0f}, "
            f"min tail ESS {self.min_ess_tail:.0f}, ASDSF {self.asdsf:.4f}, {difference}"
        )

    @property
    def criteria(self) -> list[Criterion]:
        low, *_, high = sorted(self.evidence)
        noise = math.hypot(low.standard_error, high.standard_error)
        criteria = [
            Criterion(
                self.discovered_mass,
                MAX_DISCOVERED_MASS,
                "the proposal misses topologies with posterior probability {:.3f}",
            ),
            Criterion(
                self.max_split_difference,
                MAX_SPLIT_DIFFERENCE,
                "replicates differ by {:.3f} on a split",
            ),
            Criterion(
                self.max_split_error, self.split_error_limit, "a split's standard error is {:.3f}"
            ),
            Criterion(
                self.max_parameter_difference,
                MAX_PARAMETER_DIFFERENCE,
                "replicates differ by {:.3f} standard deviations on a parameter",
            ),
            Criterion(
                self.max_parameter_error,
                MAX_PARAMETER_ERROR,
                "a parameter's standard error is {:.3f} standard deviations",
            ),
            Criterion(
                high.log_evidence - low.log_evidence,
                max(_EVIDENCE_TOLERANCE, _EVIDENCE_ERROR_COUNT * noise),
                "replicates differ by {:.3f} in log marginal likelihood",
            ),
        ]
        if self.asdsf is None:
            return criteria
        return [
            *criteria,
            Criterion(self.asdsf, MAX_ASDSF, "the ASDSF is {:.4f}"),
            Criterion(self.max_r_hat, MAX_R_HAT, "the largest R-hat is {:.4f}"),
            Criterion(self.min_ess_bulk, MIN_ESS, "the least bulk ESS is {:.0f}", is_minimum=True),
            Criterion(self.min_ess_tail, MIN_ESS, "the least tail ESS is {:.0f}", is_minimum=True),
        ]
