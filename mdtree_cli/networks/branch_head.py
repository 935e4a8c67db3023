"""The branch head: a DGCNN over dual-pass features that corrects the matched Gammas."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.matching import Matched
from mdtree_cli.networks.branch_lengths import BranchLengths
from mdtree_cli.networks.dgcnn import EdgeConvolutions, node_neighbours
from mdtree_cli.networks.dual_pass import dual_pass
from mdtree_cli.networks.layers import as_tensor, quiet_linear
from mdtree_cli.networks.settings import ModelSettings
from mdtree_cli.trees.topology import child_pairs

_DUAL_PASS_WIDTH = 8
_N_FEATURES = 10
_N_CORRECTIONS = 6


class Branches(NamedTuple):
    """A batch of topologies, as the head reads them."""

    start: BranchLengths
    """The uncorrected distribution."""
    features: Tensor
    """(trees, edges, features)"""
    node_features: Tensor
    """(trees, nodes, width)"""
    neighbours: Tensor

    def for_trees(self, trees: Tensor) -> "Branches":
        return Branches(self.start.for_trees(trees), *(field[trees] for field in self[1:]))


class BranchHead(nn.Module):
    def __init__(self, features: Floats, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.branch_width
        self.tip_features = np.ascontiguousarray(features[:, :_DUAL_PASS_WIDTH], np.float32)
        self.read_edges = nn.Linear(_N_FEATURES, width)
        self.read_nodes = (
            quiet_linear(self.tip_features.shape[1], width, 0.5) if settings.dual_pass else None
        )
        self.convolutions = EdgeConvolutions(width, settings.dgcnn)
        self.combine = nn.Linear(width + _N_FEATURES, 2 * width)
        self.correct = quiet_linear(2 * width, _N_CORRECTIONS, 0.02)
        self.stretch = nn.Parameter(torch.zeros(()))

    def prepare(self, parents: Ints, matched: Matched) -> Branches:
        like = self.correct.weight
        n_edges, children = parents.shape[1], child_pairs(parents)
        siblings = np.zeros(parents.shape, np.int64)
        np.put_along_axis(siblings, children[..., 0], children[..., 1], axis=1)
        np.put_along_axis(siblings, children[..., 1], children[..., 0], axis=1)
        start, features = _start_from(
            [as_tensor(values, like) for values in matched],
            as_tensor(parents.astype(np.int64) % n_edges, like),
            as_tensor(siblings, like),
        )
        nodes = as_tensor(dual_pass(parents, self.tip_features), like)
        return Branches(start, features, nodes, as_tensor(node_neighbours(parents, children), like))

    def forward(self, branches: Branches) -> BranchLengths:
        start, features, node_features, neighbours = branches
        # Each node carries the edge above it, and the root carries edge 0.
        hidden = self.read_edges(torch.cat([features, features[:, :1]], dim=1))
        if self.read_nodes is not None:
            hidden = hidden + self.read_nodes(node_features)
        edges = self.convolutions(hidden.relu(), neighbours)
        raw = self.correct(self.combine(torch.cat([edges, features], dim=2)).relu())
        shape, mean, logit, ratio, parent, sibling = raw.permute(2, 0, 1).contiguous().tanh()
        spread = (-0.5 * start.log_shape).exp()
        edge = torch.arange(edges.shape[1], device=raw.device)
        return start._replace(
            log_shape=start.log_shape + 1.5 * shape,
            log_mean=start.log_mean + spread * mean,
            exponential_logit=start.exponential_logit + 5 * logit,
            exponential_log_ratio=1.5 * ratio,
            parent_pull=start.parent_pull + 0.5 * spread * parent * (edge > 0),
            sibling_pull=start.sibling_pull + 0.5 * spread * sibling * (start.sibling > edge),
            log_stretch=start.log_stretch + 1.5 * (3 * self.stretch).tanh(),
        )


def _start_from(
    matched: list[Tensor], parent: Tensor, sibling: Tensor
) -> tuple[BranchLengths, Tensor]:
    """From the fields of `Matched`: the uncorrected distribution, and the network's features."""
    shape, mean, at_zero, with_parent, with_sibling = matched
    with_parent, with_sibling = with_parent.clamp(-0.7, 0.7), with_sibling.clamp(-0.7, 0.7)
    at_zero = at_zero.nan_to_num().clamp(-12, 1)
    follows = sibling > torch.arange(shape.shape[1], device=shape.device)
    spread = shape.rsqrt()
    # The leading sibling is drawn first, so its pull must allow for the follower's freedom.
    sibling_on_parent = with_parent.gather(1, sibling)
    direct = torch.where(follows, with_parent, with_parent - with_sibling * sibling_on_parent)
    start = BranchLengths(
        log_shape=shape.log(),
        log_mean=mean.log(),
        exponential_logit=at_zero - 0.7,
        exponential_log_ratio=torch.zeros_like(shape),
        parent_pull=-direct * spread,
        sibling_pull=-with_sibling * spread * follows,
        parent=parent,
        sibling=sibling,
        log_stretch=torch.zeros_like(shape[:, :1]),
    )
    features = [
        start.log_shape - 1,
        2 * spread - 1,
        0.5 * (start.log_mean - math.log(0.01)),
        at_zero / 3 + 1,
        2 * at_zero.exp(),
        4 * with_parent,
        4 * with_sibling,
        4 * sibling_on_parent,
        2 * spread.gather(1, parent) - 1,
        2.0 * follows - 1,
    ]
    return start, torch.stack(features, dim=2)
