"""Topology density estimation: maximum likelihood on a weighted sample of topologies."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.deadline import paced
from mdtree_cli.inference.adam import Adam
from mdtree_cli.inference.replay import most_replayed
from mdtree_cli.inference.settings import DensitySettings
from mdtree_cli.inference.weights import normalised, thinned
from mdtree_cli.networks.recall import RecallingBuilder, RecallScores, choice_keys
from mdtree_cli.networks.replay_scores import ReplayScores
from mdtree_cli.trees.topology import count_taxa

_FLATTENING = 0.7
"""The builder learns from weights to this power, since it must speak for the trees not seen."""
_BUILDER_RATE, _RECALL_RATE, _WARM_UP = 0.02, 0.05, 0.03
_BIAS_DECAY, _RECALL_DECAY = 0.01, 0.02
_LEAST_WEIGHT = 1e-6


def learn_density(
    model: RecallingBuilder,
    parents: Ints,
    weights: Floats,
    settings: DensitySettings,
    seconds: float,
    rng: np.random.Generator,
) -> None:
    """The topologies are distinct, and their weights positive with a sum of 1."""
    parents, weights = _within_reach(parents, weights, rng)
    made, inserter = model.replay(parents), model.inserter
    builder, scores = inserter.builder, ReplayScores(inserter.builder, made)
    flattened = torch.tensor(normalised(_FLATTENING * np.log(weights))).float()

    def builder_loss() -> Tensor:
        log_q = scores(builder.read_taxa(inserter.order))[1][:, 0]
        return _BIAS_DECAY * builder.biases.square().sum() - flattened @ log_q

    steps = paced(settings.builder_steps, seconds / 2)
    _minimise(builder_loss, Adam(builder.parameters(), floor=1e-4), _BUILDER_RATE, steps)

    model.know(choice_keys(made.decisions)[made.choice_row], rng)
    recall, shares = model.recall, torch.tensor(weights)
    with_recall = RecallScores(inserter, recall, made)
    # The least weight is about one over the size of the sample, which tells how noisy the rest are.
    decay = _RECALL_DECAY * max(float(weights.min()), _LEAST_WEIGHT) ** 0.5

    def recall_loss() -> Tensor:
        size = recall.traces.square().sum() + recall.readings.square().sum()
        return size.mul(decay).sub(shares @ with_recall())

    steps = paced(settings.recall_steps, seconds / 2)
    _minimise(recall_loss, Adam(recall.parameters(), floor=1e-6), _RECALL_RATE, steps)


def _minimise(
    loss: Callable[[], Tensor], optimiser: Adam, rate: float, steps: Iterable[float]
) -> None:
    for progress in steps:
        optimiser.descend(loss(), rate * min(1, 0.1 + progress / _WARM_UP, 2 * (1 - progress)))


def _within_reach(parents: Ints, weights: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Thin the lightest topologies, without bias, to as many as can be replayed at once."""
    most, floor = most_replayed(count_taxa(parents)), float(weights.min())
    while np.minimum(weights / floor, 1).sum() > most:
        floor *= 1.1
    kept, log_weights = thinned(np.log(weights), np.log(floor), rng)
    return parents[kept], normalised(log_weights)
