"""The published branch head: a log-normal for each branch, from the topology alone."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.networks.dgcnn import EdgeConvolutions, node_neighbours
from mdtree_cli.networks.dual_pass import dual_pass
from mdtree_cli.networks.layers import as_array, as_tensor, quiet_linear
from mdtree_cli.networks.settings import ModelSettings
from mdtree_cli.trees.topology import child_pairs

_FIRST_LOG_MEDIAN, _FIRST_LOG_SPREAD = -3.5, -0.5
_MEDIAN_REACH, _SPREAD_REACH = 12.0, 4.0
"""How far the network can move either, so that no length overflows."""


class LogNormals(NamedTuple):
    """The mean and the log deviation of each log length."""

    log_median: Tensor
    log_spread: Tensor

    @staticmethod
    def of(raw_median: Tensor, raw_spread: Tensor) -> "LogNormals":
        """From a network's outputs, which start near zero."""
        return LogNormals(
            _FIRST_LOG_MEDIAN + _MEDIAN_REACH * (raw_median / _MEDIAN_REACH).tanh(),
            _FIRST_LOG_SPREAD + _SPREAD_REACH * (raw_spread / _SPREAD_REACH).tanh(),
        )

    def for_trees(self, trees: Tensor) -> "LogNormals":
        return LogNormals(self.log_median[trees], self.log_spread[trees])

    def log_densities(self, lengths: Tensor) -> Tensor:
        """Of the lengths themselves, so with the Jacobian of the logarithm."""
        logs = lengths.log()
        squares = ((logs - self.log_median) * (-self.log_spread).exp()).square()
        return -0.5 * (squares + math.log(2 * math.pi)) - self.log_spread - logs

    def log_prob(self, lengths: Tensor) -> Tensor:
        """(trees, edges) -> (trees,)."""
        return self.log_densities(lengths).sum(dim=-1)

    def draw_logs(self, rng: np.random.Generator) -> Tensor:
        """Gradients pass through these to the two parameters."""
        noise = as_tensor(rng.standard_normal(self.log_median.shape), self.log_median)
        return self.log_median + self.log_spread.exp() * noise

    def draw(self, rng: np.random.Generator) -> Floats:
        return as_array(self.draw_logs(rng).double().exp())


class LogNormalHead(nn.Module):
    embeddings: Tensor

    def __init__(self, features: Floats, settings: ModelSettings) -> None:
        super().__init__()
        n_taxa, width = len(features), settings.branch_width
        self._has_dual_pass, self._tips = settings.dual_pass, np.eye(n_taxa, dtype=np.float32)
        self.register_buffer("embeddings", torch.tensor(features).float(), persistent=False)
        self.read = nn.Linear(features.shape[1], width)
        self.identity = nn.Parameter(torch.randn(n_taxa, width))
        self.convolutions = EdgeConvolutions(width, settings.dgcnn)
        self.decide = nn.Sequential(nn.Linear(width, width), nn.ReLU(), quiet_linear(width, 2))

    def forward(self, parents: Ints) -> LogNormals:
        # The dual pass is linear, so it is run on unit vectors and learned ones are mixed after.
        shares = dual_pass(parents, self._tips)
        if not self._has_dual_pass:
            shares[:, len(self._tips) :] = 0
        nodes = as_tensor(shares, self.identity) @ (self.read(self.embeddings) + self.identity)
        neighbours = as_tensor(node_neighbours(parents, child_pairs(parents)), nodes)
        return LogNormals.of(*self.decide(self.convolutions(nodes, neighbours)).unbind(dim=2))
