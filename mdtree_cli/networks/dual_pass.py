"""Dual-pass features: each internal node's is the mean of its three neighbours'."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import kernel


@kernel
def dual_pass(parents: Ints, tip_features: Floats) -> Floats:
    """Canonical (trees, edges) and (taxa, width) -> (trees, nodes, width), in linear time.

    The pass up writes each node as `share` times its parent plus an offset. The root has no
    parent, so the pass down can then fill in every node.
    """
    n_trees, n_edges = parents.shape
    n_taxa, width = tip_features.shape
    features = np.zeros((n_trees, n_edges + 1, width), np.float32)
    shares = np.zeros((n_trees, n_edges + 1), np.float32)
    for tree in range(n_trees):
        nodes, share = features[tree], shares[tree]
        for node in range(n_edges + 1):
            if node >= n_taxa:
                share[node] = 1 / (3 - share[node])
            for axis in range(width):
                is_tip = node < n_taxa
                nodes[node, axis] = (
                    tip_features[node, axis] if is_tip else nodes[node, axis] * share[node]
                )
            if node < n_edges:
                share[parents[tree, node]] += share[node]
                for axis in range(width):
                    nodes[parents[tree, node], axis] += nodes[node, axis]
        for node in range(n_edges - 1, n_taxa - 1, -1):
            for axis in range(width):
                nodes[node, axis] += share[node] * nodes[parents[tree, node], axis]
    return features
