"""q(topology): the builder, with the order in which it inserts the taxa."""

import numpy as np
from torch import nn

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.networks.builder import Builder
from mdtree_cli.networks.ordering import OrderingNetwork, farthest_first
from mdtree_cli.networks.settings import ModelSettings


class Inserter(nn.Module):
    def __init__(
        self, guide: StateSets, points: Floats, settings: ModelSettings, batch_scale: float = 1.0
    ) -> None:
        """`points` are the embeddings' `principal_coordinates`."""
        super().__init__()
        n_taxa, self.guide = len(points), guide
        points = points if settings.embeddings else np.eye(n_taxa)
        points = points / (np.sqrt((points**2).sum(axis=1).mean()) or 1.0)
        norms = (points**2).sum(axis=1)
        distances = np.sqrt(np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0))
        self.features = 2 * points[:, : settings.embedding_width]
        """What the networks read of each taxon."""
        self.builder = Builder(self.features, settings, batch_scale)
        self.ordering = (
            OrderingNetwork(self.features, distances, self.builder.blocks, settings.ordering_width)
            if settings.ordering == "network"
            else None
        )
        is_given = settings.ordering == "input"
        self.order = np.arange(n_taxa) if is_given else farthest_first(distances)

    def adopt_order(self) -> None:
        """Fix the order at the ordering network's most probable one."""
        if self.ordering is not None:
            self.order = self.ordering.draw(1, None)[0]

    def draw(self, n_trees: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        return self.builder.draw(self.guide, self.order, n_trees, rng)

    def log_prob(self, parents: Ints) -> Floats:
        return self.builder.log_prob(self.guide, self.order, parents)
