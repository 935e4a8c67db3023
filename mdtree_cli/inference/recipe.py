"""Training by a published recipe: a fixed schedule of gradient steps on the model's own draws.

The chains teach the model nothing here. They only test it and correct it, as they do the default.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from torch import nn

from mdtree_cli.arrays import Arrays, group_of, nested
from mdtree_cli.deadline import Deadline, paced
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.adam import Adam
from mdtree_cli.inference.chains import ChainSegment
from mdtree_cli.inference.component import LAPLACE_TREES, Component, RoundBudget
from mdtree_cli.inference.exploration import optimise_trees
from mdtree_cli.inference.history import ProposalMetrics
from mdtree_cli.inference.laplace import place_parameters
from mdtree_cli.inference.settings import ScheduleSettings, TrainingSettings
from mdtree_cli.networks.tree_model import TreeModel

_MIN_TRAINING_FRACTION, _MAX_TRAINING_FRACTION, _SPARE_ROUNDS = 0.2, 0.85, 3
"""Of a round's time under a time limit, with that of some spare rounds set aside."""
_SAMPLING_ROUNDS = 25
"""The mode search and the sampling phase cost about as much as the chains of so many rounds."""
_ADAM_MEMORY = 0.999
_CALMING = 0.2
"""Over this last share of a schedule the learning rate falls to 0, or q would keep its jitter."""


@dataclass(frozen=True)
class Moment:
    """A point in a schedule."""

    settings: ScheduleSettings
    progress: float
    """From 0 to 1."""
    haste: float
    """How many of the schedule's steps each real one stands for."""

    @property
    def annealed(self) -> float:
        """From 0 to 1."""
        settings = self.settings
        return min(1.0, (self.progress * settings.steps + 1) / (settings.annealing_steps + 1))

    def rate(self, eagerness: float = 1.0) -> float:
        """Fewer steps must be longer ones: by `haste` to the power `eagerness`, up to a limit."""
        settings = self.settings
        boost = min(self.haste**eagerness, settings.most_learning_rate / settings.learning_rate)
        calm = min(1.0, (1 - self.progress) / _CALMING)
        decay = settings.decay ** (self.progress * settings.steps // settings.decay_steps)
        return float(settings.learning_rate * boost * calm * decay)


class Stepper(ABC):
    """A recipe's own part: one gradient step."""

    def __init__(self, settings: ScheduleSettings, networks: dict[str, nn.Module]) -> None:
        self.schedule = settings
        self._optimisers = {
            name: Adam(network.parameters(), clip=settings.clip, memory=_ADAM_MEMORY)
            for name, network in networks.items()
        }
        self.steps, self._haste = 0, 1.0

    @abstractmethod
    def step(self, moment: Moment, rng: np.random.Generator) -> None: ...

    def train(self, round_index: int, seconds: float, rng: np.random.Generator) -> None:
        """One round's part of the schedule, in fewer steps if they would take over `seconds`."""
        rounds, steps_before = self.schedule.rounds, self.steps
        planned = -(-self.schedule.steps // rounds)
        for within in paced(planned, seconds):
            self.step(Moment(self.schedule, (round_index + within) / rounds, self._haste), rng)
            self.steps += 1
        self._haste = planned / (self.steps - steps_before)

    def export(self) -> Arrays:
        groups = {name: optimiser.export() for name, optimiser in self._optimisers.items()}
        return nested(groups) | {"steps": np.array(self.steps), "haste": np.array(self._haste)}

    def restore(self, arrays: Arrays) -> None:
        for name, optimiser in self._optimisers.items():
            optimiser.restore(group_of(arrays, name))
        self.steps, self._haste = arrays["steps"].item(), arrays["haste"].item()


class Recipe(Component[TreeModel, Stepper]):
    def __init__(self, model: TreeModel, stepper: Stepper, settings: TrainingSettings) -> None:
        super().__init__(model, stepper, settings)
        self.scheduled_rounds = stepper.schedule.rounds
        self._chain_seconds = 0.0

    def start(self, use_parsimony: bool, rng: np.random.Generator) -> None:
        """Every chain is optimised from a random tree."""
        self.start_at(optimise_trees(self.model.posterior, self.draw_chains(rng), rng), rng)

    def start_at(self, chains: Trees, rng: np.random.Generator) -> None:
        """Neither paper has substitution parameters, so q(parameters) is not trained further."""
        model, posterior = self.model, self.model.posterior
        self.chains = chains
        if posterior.n_parameters:
            best = np.argsort(-posterior.log_joint(chains))[:LAPLACE_TREES]
            place_parameters(model, chains[best])
            moved = model.with_parameters(chains.parents, chains.lengths, rng)[0]
            self.chains = optimise_trees(posterior, moved, rng)

    def adapt(
        self, budget: RoundBudget, rng: np.random.Generator
    ) -> tuple[ProposalMetrics, ChainSegment]:
        if (rounds_left := self.scheduled_rounds - self.round_count) > 0:
            reserved = (rounds_left + _SAMPLING_ROUNDS) * self._chain_seconds
            available = (budget.seconds_left - reserved) / rounds_left
            round_seconds = budget.seconds_left / (rounds_left + _SPARE_ROUNDS)
            seconds = max(available, _MIN_TRAINING_FRACTION * round_seconds)
            seconds = min(seconds, _MAX_TRAINING_FRACTION * round_seconds)
            self.trainer.train(self.round_count, seconds, rng)
        clock = Deadline()
        draws, segment = self._run_round(budget, 1, rng)
        self._chain_seconds = clock.elapsed
        return self._get_metrics(draws), segment
