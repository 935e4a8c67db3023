"""Roots, which unrooted trees have only for display."""

import numpy as np

from mdtree_cli.trees.tree import Root, Tree


def hung_from_root(tree: Tree) -> tuple[list[int], list[int], list[float]]:
    """Each node's parent, the edge of `tree` that lies above it, and its share of that edge.

    Nodes keep their numbers and a root comes last, so a parent may be numbered below its children.
    """
    parents = tree.parents.tolist()
    if tree.root is None:
        return parents, list(range(len(parents))), [1.0] * len(parents)
    edge, share = tree.root
    old_root, new_root = len(parents), len(parents) + 1
    new_parents, edges, shares = [*parents, new_root], list(range(new_root)), [1.0] * new_root
    new_parents[edge], shares[edge], shares[parents[edge]] = new_root, share, 1 - share
    node, above = edge, new_root
    while node != old_root:
        parent = parents[node]
        new_parents[parent], edges[parent] = above, node
        node = above = parent
    return new_parents, edges, shares


def midpoint_of(tree: Tree) -> Root:
    """The middle of the longest path between two tips. A negative length counts as 0."""
    lengths = np.maximum(tree.lengths, 0).tolist()
    heights, farthest = [0.0] * (len(lengths) + 1), [-1] * (len(lengths) + 1)
    longest, top = -1.0, 0
    for node, parent in enumerate(tree.parents.tolist()):
        reach = heights[node] + lengths[node]
        if farthest[parent] >= 0 and reach + heights[parent] > longest:
            longest, top = reach + heights[parent], parent
        if farthest[parent] < 0 or reach > heights[parent]:
            heights[parent], farthest[parent] = reach, node
    edge = farthest[top]
    while heights[edge] > longest / 2:
        edge = farthest[edge]
    return Root(edge, min((longest / 2 - heights[edge]) / lengths[edge], 1) if lengths[edge] else 0)
