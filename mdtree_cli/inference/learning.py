"""Fitting a model's networks to trees from about the posterior."""

import numpy as np

from mdtree_cli.arrays import Arrays, group_of, nested
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.adam import Adam
from mdtree_cli.inference.draws import Draws
from mdtree_cli.inference.objectives import CompletionLoss, TopologyLoss, ordering_loss
from mdtree_cli.inference.replay import ReplayBuffer
from mdtree_cli.inference.settings import TrainingSettings
from mdtree_cli.networks.model import MDTree

_SETTLED_DECAY, _CLIMBING_DECAY, _CLIMBING_ROUNDS = 0.8, 0.3, 3
_BUILDER_GAIN, _BUILDER_SLOWING = 2.0, 0.8
_BRANCH_TREES = 32
_ORDERING_TREES = 32


class Learner:
    def __init__(self, model: MDTree, settings: TrainingSettings) -> None:
        self._model, self._settings = model, settings
        self._buffer = self._drawn = ReplayBuffer.empty(2 * model.posterior.n_taxa - 3)
        self._log_evidence = 0.0
        self._optimisers = {
            "builder": Adam(model.inserter.builder.parameters(), floor=1e-4),
            "completion": Adam(
                [*model.branch_head.parameters(), *model.parameter_flow.parameters()]
            ),
        }
        if model.inserter.ordering is not None:
            self._optimisers["ordering"] = Adam(model.inserter.ordering.parameters())

    def remember(
        self,
        lessons: Draws,
        draws: Draws,
        log_evidence: float,
        rounds: int,
        rng: np.random.Generator,
    ) -> None:
        """`draws` are the model's own. At first the chains are climbing, so lessons age fast."""
        decay = _CLIMBING_DECAY if rounds <= _CLIMBING_ROUNDS else _SETTLED_DECAY
        self._buffer = self._buffer.extended(lessons, decay, rng)
        self._drawn = ReplayBuffer.of(draws[: self._buffer.capacity // 4])
        self._log_evidence = log_evidence

    def learn(self, chains: Trees, rounds: int, rng: np.random.Generator) -> None:
        settings, model, rate = self._settings, self._model, self._settings.learning_rate
        if model.inserter.ordering is not None and rounds < settings.ordering_rounds:
            loss = ordering_loss(model.inserter, chains.parents[:_ORDERING_TREES], rng)
            self._optimisers["ordering"].descend(loss, rate)
            model.inserter.adopt_order()
        topology_loss = TopologyLoss(
            model.inserter, self._buffer, self._drawn, self._log_evidence, rng
        )
        for step in range(settings.builder_steps):
            slowing = 1 - _BUILDER_SLOWING * step / settings.builder_steps
            self._optimisers["builder"].descend(topology_loss(), _BUILDER_GAIN * rate * slowing)

        model.learn_branches(chains.parents)
        completion_loss = CompletionLoss(
            model, rng.permutation(chains.parents)[:_BRANCH_TREES], rng
        )
        # Without substitution parameters there is no flow to learn, and the head needs fewer steps.
        steps = settings.branch_steps // (1 if model.posterior.model.n_coordinates else 2)
        for step in range(steps):
            slowing = (1 - step / steps) / (1 + rounds / 5)
            self._optimisers["completion"].descend(completion_loss(), rate * slowing)

    def export(self) -> Arrays:
        groups = {name: optimiser.export() for name, optimiser in self._optimisers.items()}
        groups |= {"buffer": vars(self._buffer), "drawn": vars(self._drawn)}
        return nested(groups) | {"log_evidence": np.array(self._log_evidence)}

    def restore(self, arrays: Arrays) -> None:
        for name, optimiser in self._optimisers.items():
            optimiser.restore(group_of(arrays, name))
        self._buffer = ReplayBuffer(**group_of(arrays, "buffer"))
        self._drawn = ReplayBuffer(**group_of(arrays, "drawn"))
        self._log_evidence = arrays["log_evidence"].item()
