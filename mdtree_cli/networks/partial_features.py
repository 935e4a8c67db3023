"""What PhyloGFN sees of a subtree: its partial likelihoods, scaled to add up to 1 at each site.

They are those of the Jukes-Cantor model on the commonest variable patterns, whatever the model and
the data. Like embeddings, they affect only how well q fits.
"""

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.evolution.patterns import distinct_columns

_GAIN = 2.0


class PartialFeatures(nn.Module):
    tips: Tensor
    """(taxa, states, patterns)"""

    def __init__(self, alignment: Alignment, most_patterns: int, width: int) -> None:
        super().__init__()
        columns, counts = distinct_columns(alignment.states)
        is_variable = np.bitwise_and.reduce(columns) == 0
        columns = columns[:, np.lexsort((-counts, ~is_variable))[:most_patterns]]
        largest = columns.max(initial=2, where=columns != DataType.STANDARD.missing)
        allowed = columns[:, None] >> np.arange(int(largest).bit_length())[:, None] & 1
        tips = torch.tensor(allowed / allowed.sum(axis=1, keepdims=True)).float()
        self.register_buffer("tips", tips, persistent=False)
        self.read = nn.Linear(tips[0].numel(), width)
        # What the taxa share says nothing of the tree, so it is taken out and the rest scaled up.
        self._scale = _GAIN / (float(tips.std(dim=0).square().mean().sqrt()) + 1e-3)

    def forward(self, partials: Tensor) -> Tensor:
        """(..., states, patterns) -> (..., width)."""
        centred = (partials - self.tips.mean(dim=0)).flatten(-2)
        vectors: Tensor = nn.functional.linear(centred, self.read.weight) * self._scale
        return vectors + self.read.bias

    def joined(self, pairs: Tensor, lengths: Tensor) -> Tensor:
        """Felsenstein's step: (trees, 2, states, patterns), and the two edges -> their parent's."""
        n_states = pairs.shape[2]
        changed = -(-lengths * n_states / (n_states - 1)).expm1().clamp(max=-1e-9)[..., None, None]
        carried = pairs * (1 - changed) + changed / n_states
        both = carried[:, 0] * carried[:, 1]
        return both / both.sum(dim=1, keepdim=True)

    def of_every_node(self, joined: Tensor, lengths: Tensor) -> Tensor:
        """Trajectories -> (trees, nodes, width)."""
        n_trees, n_taxa = len(joined), len(self.tips)
        partials = self.tips.new_empty(n_trees, 2 * n_taxa - 2, *self.tips.shape[1:])
        partials[:, :n_taxa] = self.tips
        rows = torch.arange(n_trees, device=joined.device)[:, None]
        for step in range(n_taxa - 2):
            partials[:, n_taxa + step] = self.joined(
                partials[rows, joined[:, step]], lengths[:, step]
            )
        return torch.cat(
            [self(self.tips).expand(n_trees, -1, -1), self(partials[:, n_taxa:])], dim=1
        )
