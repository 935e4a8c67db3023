"""Trees as read from files, made fit for the kernels."""

from collections.abc import Sequence

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.trees.topology import canonical_trees, edge_list
from mdtree_cli.trees.tree import Tree


def resolved(trees: Sequence[Tree]) -> tuple[Ints, Floats]:
    """Canonical topologies and their lengths. Polytomies gain branches of length zero."""
    binary = [tree if tree.is_binary else _resolve(tree) for tree in trees]
    parents = np.array([tree.parents for tree in binary])
    return canonical_trees(edge_list(parents), np.array([tree.lengths for tree in binary]))


def _resolve(tree: Tree) -> Tree:
    """Parents need not lie above their children in the result."""
    root = len(tree.parents)
    last = 2 * tree.n_taxa - 3
    parents = [last if parent == root else parent for parent in tree.parents.tolist()]
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(parents):
        children.setdefault(parent, []).append(node)
    for parent, nodes in children.items():
        while len(nodes) > 2 + (parent == last):
            parents[nodes.pop()] = parents[nodes.pop()] = len(parents)
            nodes.append(len(parents))
            parents.append(parent)
    return Tree(np.array(parents, np.int32), np.pad(tree.lengths, (0, last - root)))
