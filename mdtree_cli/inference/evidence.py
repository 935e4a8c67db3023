"""The marginal likelihood, by bridge sampling between q and the posterior (Meng and Wong, 1996).

For any positive function a, the evidence is E_q[w a] / E_posterior[a]. With a = 1 that is
importance sampling, whose variance is ruled by trees that q all but misses. With
a = 1 / (1 + w / c), both means are of bounded terms: the draws measure the mass that q covers,
and the chains measure what share of the posterior that is.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.inference.weights import effective_size, log_mean, pareto_k

MAX_USABLE_ERROR = 0.5
"""Past this standard error, the error itself is unreliable."""
TOO_UNCERTAIN = "too uncertain to use"

_BISECTIONS = 50
_STEPS_PER_INDEPENDENT = 2
_LEAST_OVERLAP = 5


class Estimate(NamedTuple):
    log_evidence: float
    standard_error: float


def is_usable(standard_error: float) -> bool:
    """Whether a log marginal likelihood is precise enough to report. False for NaN."""
    return standard_error <= MAX_USABLE_ERROR


def format_log_evidence(log_evidence: float, standard_error: float, digits: int = 3) -> str:
    """An estimate with its standard error, marked if it is not usable."""
    text = f"{log_evidence:.{digits}f} +/- {standard_error:.{digits}f}"
    return text if is_usable(standard_error) else f"{text} ({TOO_UNCERTAIN})"


@dataclass(frozen=True)
class Evidence:
    """The marginal likelihood, and how close q's raw draws are to the posterior."""

    log_marginal_likelihood: float
    standard_error: float
    raw_log_marginal_likelihood: float
    """The log of the raw draws' mean weight: plain importance sampling."""
    elbo: float
    """Their mean log weight: a lower bound on the log marginal likelihood."""
    ess: float
    pareto_k: float
    """Their weights' tail index. Above 0.7, plain importance sampling is unreliable."""
    draws: int


def estimate_evidence(drawn: Floats, walked: Floats) -> Evidence:
    raw = (log_mean(drawn), float(drawn.mean()), effective_size(drawn), pareto_k(drawn))
    return Evidence(*bridge(drawn, walked), *raw, len(drawn))


def bridge(drawn: Floats, walked: Floats) -> Estimate:
    """From the log weights of draws from q, and of the chains (steps, chains)."""
    log_ratio = math.log(len(drawn) * _STEPS_PER_INDEPENDENT / walked.size)

    def terms(log_evidence: float) -> tuple[Floats, Floats]:
        """The logs of w a / evidence at the draws, and of a at the chains."""
        log_c = log_evidence + log_ratio
        above = drawn - log_evidence - np.logaddexp(0, drawn - log_c)
        return above, -np.logaddexp(0, walked - log_c)

    low, high = np.median(drawn) - 50, max(drawn.max(), walked.max()) + 50
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        above, below = terms(middle)
        low, high = (middle, high) if log_mean(above) > log_mean(below) else (low, middle)
    by_draw, by_step = (np.exp(x - log_mean(x)) for x in (above, below))
    variance = by_draw.var() / len(drawn) + by_step.mean(axis=0).var(ddof=1) / walked.shape[1]
    # Where the two sets of weights barely meet, the evidence could be anywhere between them.
    gap = np.sort(walked, axis=None)[:_LEAST_OVERLAP][-1] - np.sort(drawn)[-_LEAST_OVERLAP:][0]
    return Estimate(float(middle), math.sqrt(variance + max(gap / 2, 0) ** 2))
