"""Topologies as sequences of insertions.

Taxa are named here by their rank in the order of insertion. The tree hangs from taxon 0 and
starts as taxon 1 alone, node 0. Taxon k >= 2 brings a tip, node 2k-3, and a joint, node 2k-2,
which it puts on the edge above node `places[k]`. So a tree of k taxa has edges 0..2k-4,
`places[:3]` is always 0, and each topology has exactly one row of places.
"""

import numpy as np

from mdtree_cli.arrays import Ints
from mdtree_cli.compiled import kernel, subkernel
from mdtree_cli.trees.topology import edge_list, relabel


def topologies_from_places(places: Ints, order: Ints) -> Ints:
    """(trees, taxa) -> canonical topologies, where rank k is the taxon `order[k]`."""
    return relabel(_edge_lists(places), order)


def places_from_topologies(parents: Ints, order: Ints) -> Ints:
    """The inverse of `topologies_from_places`."""
    return _take_apart(relabel(edge_list(parents), np.argsort(order)))


@subkernel
def taxon_at(tip: int) -> int:
    return (tip + 3) // 2


@subkernel
def grow(places: Ints, n_taxa: int, parents: Ints, children: Ints) -> int:
    """Overwrite `parents` and `children` with the tree of the first taxa. Returns its top node.

    A tip's children and the top's parent are -1. The child with the earliest taxon comes first.
    """
    top = 0
    parents[0] = children[0, 0] = children[0, 1] = -1
    for taxon in range(2, n_taxa):
        tip, joint, place = 2 * taxon - 3, 2 * taxon - 2, places[taxon]
        upper = parents[place]
        if upper < 0:
            top = joint
        else:
            children[upper, int(children[upper, 1] == place)] = joint
        parents[joint], parents[place], parents[tip] = upper, joint, joint
        children[joint, 0], children[joint, 1] = place, tip
        children[tip, 0] = children[tip, 1] = -1
    return top


@kernel
def _edge_lists(places: Ints) -> Ints:
    n_trees, n_taxa = places.shape
    n_edges = 2 * n_taxa - 3
    ends = np.empty((n_trees, n_edges, 2), np.int32)
    parents = np.empty(n_edges, np.int32)
    children = np.empty((n_edges, 2), np.int32)
    for tree in range(n_trees):
        grow(places[tree], n_taxa, parents, children)
        for node in range(n_edges):
            is_tip = children[node, 0] < 0
            ends[tree, node, 0] = taxon_at(node) if is_tip else n_taxa - 1 + node // 2
            ends[tree, node, 1] = 0 if parents[node] < 0 else n_taxa - 1 + parents[node] // 2
    return ends


@kernel
def _take_apart(parents: Ints) -> Ints:
    """Canonical topologies over ranks -> places.

    A joint came with the later of its two children's earliest taxa. Below it, on the earlier
    side, the first node that came before it is where it was put.
    """
    n_trees, n_edges = parents.shape
    n_taxa = (n_edges + 3) // 2
    places = np.zeros((n_trees, n_taxa), np.int32)
    earliest = np.empty(n_edges + 1, np.int32)
    came_with = np.empty(n_edges + 1, np.int32)
    earlier_child = np.empty(n_edges + 1, np.int32)
    for tree in range(n_trees):
        for node in range(n_edges + 1):
            earliest[node] = came_with[node] = min(node, n_taxa)
        for node in range(1, n_edges + 1):
            if node >= n_taxa:
                place = earlier_child[node]
                while place >= n_taxa and came_with[place] > came_with[node]:
                    place = earlier_child[place]
                number = 2 * came_with[place] - (2 if place >= n_taxa else 3)
                places[tree, came_with[node]] = max(number, 0)
            if node < n_edges:
                upper = parents[tree, node]
                came_with[upper] = max(earliest[upper], earliest[node])
                if earliest[node] < earliest[upper]:
                    earliest[upper], earlier_child[upper] = earliest[node], node
    return places


def draw_uniform_topologies(n_taxa: int, count: int, rng: np.random.Generator) -> Ints:
    """(count, edges). Each taxon joins a random edge, which makes the topology uniform."""
    edge_counts = np.maximum(2 * np.arange(n_taxa) - 3, 1)
    insertion_edges = rng.integers(edge_counts, size=(count, n_taxa), dtype=np.int32)
    return topologies_from_places(insertion_edges, np.arange(n_taxa))
