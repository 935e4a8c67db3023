"""Markov chains that correct the proposal q to the posterior.

Each chain alternates local moves with iterated sampling importance resampling (i-SIR): it is
resampled by weight among its own state and fresh draws from q. Both kernels leave the posterior
invariant. Where q is good, i-SIR does the work, and this is importance sampling. Where q is too
small, a state's weight is large, so the chain stays and goes on by local moves. So a poor q costs
time, but biases nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.draws import Draws, Mixture, draw_mixture, weigh
from mdtree_cli.inference.moves import move
from mdtree_cli.inference.settings import TrainingSettings

HIGH_LOG_WEIGHT = 4.5
"""A tree is *undercovered* if q gives it less than exp(-this) of its posterior density. Local
moves then leave it sooner than i-SIR does."""
_DRAWS_PER_SWEEP = 3
"""About how many draws cost as much as a sweep."""
_MIN_LOCAL_FRACTION, _MAX_EXTRA_SWEEPS = 0.25, 7


class KernelSchedule(NamedTuple):
    """What each chain gets in a step."""

    sweep_count: int
    proposal_count: int

    @staticmethod
    def choose(undercovered_fraction: float, min_sweep_count: int) -> "KernelSchedule":
        """The more of the posterior is undercovered, the more of the work goes to local moves."""
        local = max(math.sqrt(undercovered_fraction), _MIN_LOCAL_FRACTION)
        sweep_count = round(min_sweep_count + _MAX_EXTRA_SWEEPS * undercovered_fraction**3)
        proposal_count = round(_DRAWS_PER_SWEEP * sweep_count * (1 - local) / local)
        return KernelSchedule(sweep_count, max(1, proposal_count))

    @property
    def cost(self) -> float:
        """In sweeps."""
        return self.sweep_count + (self.proposal_count + 1) / _DRAWS_PER_SWEEP

    def limit_cost(self, cost: float) -> "KernelSchedule":
        """Reduce the proposals, down to one, until a step costs about `cost` sweeps."""
        max_count = int(_DRAWS_PER_SWEEP * (cost - self.sweep_count))
        return self._replace(proposal_count=max(1, min(self.proposal_count, max_count)))


@dataclass(frozen=True)
class ChainSegment:
    """Some steps of every chain. In each batch, tree i belongs to chain i modulo `chain_count`."""

    candidates: Draws
    """In each i-SIR step, the chain's state and the draws from q."""
    log_probabilities: Floats
    """Each candidate's probability of selection. With these weights they are the posterior."""
    moved_states: Draws
    """The states after each step's local moves: the posterior, equally weighted."""
    states: Draws
    """The states after each step's i-SIR."""
    chain_count: int

    @property
    def chain_indices(self) -> Ints:
        """Of the candidates."""
        return np.arange(len(self.candidates)) % self.chain_count

    @property
    def final_states(self) -> Draws:
        return self.states[-self.chain_count :]

    def select_undercovered(self, log_evidence: float) -> Draws:
        return self.moved_states[self.moved_states.log_weights > log_evidence + HIGH_LOG_WEIGHT]


def run_chains(
    mixture: Mixture,
    chains: Trees,
    draws: Draws,
    schedule: KernelSchedule,
    rng: np.random.Generator,
) -> ChainSegment:
    """Take as many steps as `draws` allow, which are from `mixture`."""
    candidates, log_probabilities, moved_states, states = [], [], [], []
    chain_count, components = len(chains), mixture.components
    first = int(rng.integers(len(components)))
    batches = _shuffle_into_batches(draws, chain_count * schedule.proposal_count, rng)
    for step, proposals in enumerate(batches):
        component = components[(first + step) % len(components)]
        moved_states.append(weigh(mixture, move(component, chains, schedule.sweep_count, rng), rng))
        candidates.append(Draws.join([moved_states[-1], proposals]))
        scores = candidates[-1].log_weights.reshape(-1, chain_count)
        log_probabilities.append((scores - np.logaddexp.reduce(scores, axis=0)).ravel())
        rows = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
        states.append(candidates[-1][rows * chain_count + np.arange(chain_count)])
        chains = states[-1].trees
    return ChainSegment(
        Draws.join(candidates),
        np.concatenate(log_probabilities),
        Draws.join(moved_states),
        Draws.join(states),
        chain_count,
    )


def run_round(
    mixture: Mixture,
    chains: Trees,
    settings: TrainingSettings,
    relative_length: float,
    undercovered_fraction: float,
    rng: np.random.Generator,
) -> tuple[Draws, ChainSegment]:
    """Run the chains for `relative_length` times the first round's work. Returns q's draws too."""
    schedule = KernelSchedule.choose(undercovered_fraction, settings.sweeps)
    cost = relative_length * settings.effort / settings.walkers
    step_count = max(1, round(cost / schedule.cost))
    schedule = schedule.limit_cost(cost / step_count)
    draws = draw_mixture(mixture, step_count * len(chains) * schedule.proposal_count, rng)
    return draws, run_chains(mixture, chains, draws, schedule, rng)


def _shuffle_into_batches(draws: Draws, size: int, rng: np.random.Generator) -> Iterator[Draws]:
    order = rng.permutation(len(draws))
    return (draws[order[stop - size : stop]] for stop in range(size, len(draws) + 1, size))
