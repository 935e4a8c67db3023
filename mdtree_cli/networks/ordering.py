"""The dynamic ordering network (DON): a relational GCN that absorbs one taxon a step.

Absorbing masks a taxon, so insertion runs in the reverse order. Untrained, the network absorbs
first the taxa with a close relative left, which makes insertion about farthest-first. It also
keeps relatives out of one block, since the taxa of a block choose their edges independently.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.networks.layers import as_array, as_tensor, time_encoding

_LAYERS = 2
_NEIGHBOURS = 8
_SHARPNESS = 12.0
"""How strongly the untrained network follows the distances."""
_NEGLIGIBLE_DISTANCE = 0.01


class OrderingNetwork(nn.Module):
    """Each taxon listens to its nearest neighbours, by two relations: absorbed, and not yet."""

    features: Tensor
    neighbours: Tensor

    def __init__(
        self, features: Floats, distances: Floats, blocks: Sequence[range], width: int
    ) -> None:
        super().__init__()
        self._log_distances = np.log(distances + _NEGLIGIBLE_DISTANCE).astype(np.float32)
        np.fill_diagonal(self._log_distances, np.inf)
        self._block_ends = [3] * 3 + [block.stop for block in blocks for _ in block]
        nearest = np.argsort(self._log_distances, axis=1, kind="stable")[:, :-1][:, :_NEIGHBOURS]
        self.register_buffer("features", torch.tensor(features).float(), persistent=False)
        self.register_buffer("neighbours", torch.tensor(nearest), persistent=False)
        self.read = nn.Linear(features.shape[1], width)
        self.layers = nn.ModuleList(nn.Linear(3 * width, width) for _ in range(_LAYERS))
        self.score = nn.Linear(width, 1, bias=False)

    @torch.no_grad()
    def draw(self, n_orders: int, rng: np.random.Generator | None) -> Ints:
        """(orders, taxa), as inserted. With no `rng`, each step takes its most probable taxon."""
        n_taxa = len(self.features)
        orders = np.empty((n_orders, n_taxa), np.int64)
        absorbed = np.zeros((n_orders, n_taxa), bool)
        for rank in range(n_taxa - 1, -1, -1):
            leanings = [self._leanings(order, rank) for order in orders]
            logits = as_array(self._logits(absorbed, np.array(leanings)))
            noise = 0.0 if rng is None else rng.gumbel(size=logits.shape)
            orders[:, rank] = chosen = (logits + noise).argmax(axis=1)
            absorbed[np.arange(n_orders), chosen] = True
        return orders

    def log_prob(self, order: Ints) -> Tensor:
        """The log probability of drawing one order, all of its steps at once."""
        ranks = np.arange(len(order))
        leanings = np.array([self._leanings(order, rank) for rank in range(len(order))])
        logits = self._logits(np.argsort(order) > ranks[:, None], leanings)
        return logits.log_softmax(dim=1).gather(1, as_tensor(order[:, None], logits)).sum()

    def _leanings(self, order: Ints, rank: int) -> Floats:
        """Each taxon's untrained logit for taking `rank`, given the order's later ranks."""
        to_those_left = np.delete(self._log_distances, order[rank + 1 :], axis=0)
        to_block = self._log_distances[order[rank + 1 : self._block_ends[rank]]]
        farthest = np.float32(2)  # Distances are scaled so that a typical one is about 1.
        crowding = to_block.min(axis=0, initial=farthest) - to_those_left.min(0, initial=farthest)
        return np.asarray(_SHARPNESS * crowding)

    def _logits(self, absorbed: Bools, leanings: Floats) -> Tensor:
        """(states, taxa) twice -> the same."""
        is_absorbed = as_tensor(absorbed, self.features)
        share = is_absorbed.T[..., None].to(self.features.dtype)
        times = time_encoding(share.mean(dim=0)[:, 0], self.read.out_features)
        hidden = self.read(self.features)[:, None] + times  # (taxa, states, width)
        for layer in self.layers:
            sent = torch.cat([hidden * share, hidden * (1 - share)], dim=2)
            heard = nn.functional.embedding_bag(self.neighbours, sent.flatten(1)).view_as(sent)
            hidden = layer(torch.cat([hidden, heard], dim=2)).relu()
        logits: Tensor = self.score(hidden)[..., 0].T + as_tensor(leanings, hidden)
        return logits.masked_fill(is_absorbed, -torch.inf)


def farthest_first(distances: Floats) -> Ints:
    """Each next taxon is the farthest from those before it."""
    order = [int(distances.mean(axis=1).argmax())]
    gaps = distances[order[0]].copy()
    while len(order) < len(distances):
        gaps[order[-1]] = -1
        order.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, distances[order[-1]])
    return np.array(order)
