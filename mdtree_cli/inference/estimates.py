"""What a fit says of the evidence and the parameters, from fresh draws and fresh steps."""

import numpy as np

from mdtree_cli.inference.chains import ChainSegment, run_chains
from mdtree_cli.inference.draws import BATCH, Draws, draw_in_batches, draw_mixture
from mdtree_cli.inference.evidence import Evidence, estimate_evidence
from mdtree_cli.inference.fitted import Fitted
from mdtree_cli.inference.weights import Interval, normalised, weighted_interval

_MOST_KEPT, _MOST_EDGES_KEPT = 200_000, 20_000_000
_DRAWS_PER_ARRIVAL, _LEAST_STEPS = 10, 4


def estimate(
    fitted: Fitted, n_draws: int, rng: np.random.Generator
) -> tuple[Evidence, dict[str, Interval]]:
    log_weights = []
    kept: list[Draws] = []
    most_kept = min(_MOST_KEPT, _MOST_EDGES_KEPT // fitted.chains.parents.shape[1])
    for draws in draw_in_batches(fitted.mixture, n_draws, rng):
        log_weights.append(draws.log_weights)
        kept += [draws] * (len(kept) * BATCH < most_kept)
    segment = _run_chains_on(fitted, Draws.join(kept), rng)
    shares = normalised(segment.log_probabilities)
    columns = fitted.posterior.columns(segment.candidates.trees)
    intervals = {name: weighted_interval(values, shares) for name, values in columns.items()}
    # The first step may start from trees that were trained on.
    walked = segment.moved_states.log_weights.reshape(-1, len(fitted.chains))[1:]
    return estimate_evidence(np.concatenate(log_weights), walked), intervals


def _run_chains_on(fitted: Fitted, draws: Draws, rng: np.random.Generator) -> ChainSegment:
    """Use up the draws, in a few steps even if they are few."""
    count = len(fitted.chains)
    each = min(
        max(fitted.schedule.proposal_count, _DRAWS_PER_ARRIVAL),
        len(draws) // (_LEAST_STEPS * count),
    )
    if not each:
        draws, each = draw_mixture(fitted.mixture, _LEAST_STEPS * count, rng), 1
    schedule = fitted.schedule._replace(proposal_count=each)
    return run_chains(fitted.mixture, fitted.chains, draws, schedule, rng)
