"""The DGCNN: edge convolutions over a tree's nodes, pooled into features for its edges."""

import numpy as np
import torch
from torch import Tensor, nn

from mdtree_cli.arrays import Ints

_LAYERS = 2


def node_neighbours(parents: Ints, children: Ints) -> Ints:
    """(trees, nodes, 3): the parent, then the `child_pairs`. A tip repeats its parent."""
    above = np.append(parents, np.zeros((len(parents), 1), int), axis=1)
    neighbours = above[..., None].repeat(3, 2)
    neighbours[:, -children.shape[1] :, 1:] = children
    return neighbours


class EdgeConvolutions(nn.ModuleList):
    def __init__(self, width: int, is_on: bool) -> None:
        super().__init__(nn.Linear(width, 2 * width) for _ in range(_LAYERS if is_on else 0))

    def forward(self, nodes: Tensor, neighbours: Tensor) -> Tensor:
        """(trees, nodes, width) -> (trees, edges, width): the larger of each edge's two ends."""
        n_trees, n_nodes, _ = neighbours.shape
        firsts = n_nodes * torch.arange(n_trees, device=neighbours.device)
        around = (neighbours + firsts[:, None, None]).view(-1, 3).T.contiguous()
        hidden = nodes.flatten(0, 1)
        for convolution in self:
            # An edge convolution, max_j relu(A h_i + B (h_j - h_i)), with the max moved inside.
            own, sent = convolution(hidden).chunk(2, dim=1)
            heard = sent.contiguous().index_select(0, around.view(-1)).view(3, *sent.shape)
            hidden = (own + heard.amax(dim=0)).relu()
        edges = torch.maximum(hidden, hidden.index_select(0, around[0]))
        return edges.view(n_trees, n_nodes, -1)[:, :-1]
