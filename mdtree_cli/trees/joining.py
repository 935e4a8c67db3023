"""Trees as sequences of joins, from a forest of tips to one tree.

With N taxa, step s joins two trees under the new node N + s. The last of the N - 1 steps makes no
node, and joins its two by one edge. A tree comes from many such *trajectories*.
"""

from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.compiled import as_index, kernel
from mdtree_cli.trees.topology import (
    canonical_trees,
    edge_list,
    far_end,
    list_edges_at_nodes,
    other_edges,
)


class Trajectories(NamedTuple):
    joined: Ints
    """(trees, steps, 2): the nodes that each step joins."""
    lengths: Floats
    """The edge above each of them. In the last step, both are the one edge."""

    @staticmethod
    def join(batches: list["Trajectories"]) -> "Trajectories":
        return Trajectories(*map(np.concatenate, zip(*batches, strict=True)))

    def trees(self) -> tuple[Ints, Floats]:
        """Canonical topologies and their lengths."""
        n_trees, n_steps, _ = self.joined.shape
        children = self.joined.reshape(n_trees, -1)
        above = np.tile(n_steps + 1 + np.arange(2 * n_steps - 1) // 2, (n_trees, 1))
        above[:, -1] = children[:, -1]
        ends = np.stack([children[:, :-1], above], axis=2).astype(np.int32)
        return canonical_trees(ends, self.lengths.reshape(n_trees, -1)[:, :-1])

    def forests(self) -> Bools:
        """(trees, steps, nodes): the tops of the trees that there are before each step."""
        n_trees, n_steps, _ = self.joined.shape
        used_at = np.argsort(self.joined.reshape(n_trees, -1), axis=1) // 2
        steps = np.arange(n_steps)[:, None]
        return np.asarray(
            (np.arange(2 * n_steps) - n_steps - 1 < steps) & (steps <= used_at[:, None])
        )

    def log_prob_backward(self) -> Floats:
        """Under the uniform backward policy, given the tree. See `taken_apart`."""
        n_taxa = self.joined.shape[1] + 1
        splittable = (1 - (self.joined[:, :-1] >= n_taxa).sum(axis=2)).cumsum(axis=1)
        return np.asarray(-np.log(splittable).sum(axis=1) - np.log(2 * n_taxa - 3))


def taken_apart(parents: Ints, lengths: Floats, rng: np.random.Generator) -> Trajectories:
    """Cut any edge, and then again and again split any tree that is not a tip."""
    n_steps = (parents.shape[1] + 1) // 2
    joined, edges = _take_apart(edge_list(parents), rng.random((len(parents), n_steps)))
    return Trajectories(joined, lengths[np.arange(len(parents))[:, None, None], edges])


@kernel
def _take_apart(ends: Ints, uniforms: Floats) -> tuple[Ints, Ints]:
    """The nodes that each step joins, and the edges above them."""
    (n_trees, n_steps), n_edges = uniforms.shape, ends.shape[1]
    joined, edges = (
        np.empty((n_trees, n_steps, 2), np.int64),
        np.empty((n_trees, n_steps, 2), np.int64),
    )
    edges_at, waiting = np.empty((n_edges + 1, 3), np.int32), np.empty(n_edges, np.int64)
    for tree in range(n_trees):
        list_edges_at_nodes(ends[tree], edges_at)
        nodes, above, n_waiting = joined[tree].reshape(-1), edges[tree].reshape(-1), 0
        for step in range(n_steps - 1, -1, -1):
            if step == n_steps - 1:
                cut = int(uniforms[tree, step] * n_edges)
                for side in range(2):
                    nodes[2 * step + side], above[2 * step + side] = ends[tree, cut, side], cut
            else:
                pick = int(uniforms[tree, step] * n_waiting)
                place, n_waiting = waiting[pick], n_waiting - 1
                waiting[pick], node = waiting[n_waiting], as_index(nodes[place])
                for side, edge in enumerate(other_edges(edges_at, node, above[place])):
                    nodes[2 * step + side] = far_end(ends[tree], edge, node)
                    above[2 * step + side] = edge
                nodes[place] = n_steps + 1 + step
            for place in (2 * step, 2 * step + 1):
                if nodes[place] > n_steps:
                    waiting[n_waiting] = place
                    n_waiting += 1
    return joined, edges
