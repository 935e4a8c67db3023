"""Batches of unrooted binary trees as arrays.

With N taxa, tips are nodes 0..N-1 and internal nodes N..2N-3. A topology is a row of `parents`,
of length 2N-3, and edge i is the branch above node i. It is *canonical* when

- the root, node 2N-3, is the neighbour of tip 0, and
- internal nodes are numbered in postorder, the child holding the lowest taxon first.

So equal topologies are equal rows, and every parent is numbered above its children.

Moves work on the edge list `ends`, of shape (2N-3, 2), in which the nodes may come in any order.
"""

import math

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, kernel, subkernel


def count_taxa(parents: Ints) -> int:
    return int(parents.shape[-1] + 3) // 2


def log_topology_count(n_taxa: int) -> float:
    """log (2N-5)!!, the number of unrooted binary topologies."""
    return math.fsum(math.log(odd) for odd in range(3, 2 * n_taxa - 4, 2))


def edge_list(parents: Ints) -> Ints:
    """(trees, edges) -> (trees, edges, 2): each edge's child, then its parent."""
    ends = np.empty((*parents.shape, 2), np.int32)
    ends[..., 0] = np.arange(parents.shape[-1])
    ends[..., 1] = parents
    return ends


def child_pairs(parents: Ints) -> Ints:
    """(trees, edges) -> (trees, N-2, 2): each internal node's children in order, tip 0 aside."""
    by_parent = (
        np.argsort(
            parents[:, 1:].astype(np.min_scalar_type(parents.shape[1])), axis=1, kind="stable"
        )
        + 1
    )
    return by_parent.reshape(len(parents), -1, 2)


def canonical_trees(ends: Ints, lengths: Floats) -> tuple[Ints, Floats]:
    """Canonical topologies from edge lists, with the branch lengths in matching order."""
    parents, source_edges = canonical(ends)
    return parents, np.take_along_axis(lengths, source_edges, axis=1)


def relabel(ends: Ints, new_tips: Ints) -> Ints:
    """Canonical topologies from edge lists in which tip i is renamed `new_tips[i]`."""
    n_taxa = len(new_tips)
    new_nodes = np.concatenate([new_tips, np.arange(n_taxa, 2 * n_taxa - 2)]).astype(np.int32)
    return canonical(new_nodes[ends])[0]


@kernel
def canonical(ends: Ints) -> tuple[Ints, Ints]:
    """Edge lists -> canonical `parents`, and each canonical edge's place in its list."""
    n_trees, n_edges, _ = ends.shape
    n_nodes, n_taxa = n_edges + 1, (n_edges + 3) // 2
    parents = np.empty((n_trees, n_edges), np.int32)
    source_edges = np.empty((n_trees, n_edges), np.int32)
    edges_at = np.empty((n_nodes, 3), np.int32)
    children = np.empty((n_nodes, 2), np.int32)
    preorder = np.empty(n_nodes, np.int32)
    edge_above = np.empty(n_nodes, np.int32)
    lowest_taxon = np.empty(n_nodes, np.int32)
    internals_below = np.empty(n_nodes, np.int32)
    label = np.empty(n_nodes, np.int32)
    for tree in range(n_trees):
        list_edges_at_nodes(ends[tree], edges_at)
        hang_from_tip(ends[tree], edges_at, 0, children, preorder, edge_above)
        for position in range(n_edges - 1, -1, -1):
            node = preorder[position]
            if node < n_taxa:
                lowest_taxon[node], internals_below[node] = node, 0
                continue
            left, right = children[node, 0], children[node, 1]
            if lowest_taxon[right] < lowest_taxon[left]:
                children[node, 0], children[node, 1] = right, left
            lowest_taxon[node] = lowest_taxon[children[node, 0]]
            internals_below[node] = internals_below[left] + internals_below[right] + 1
        label[preorder[0]] = n_edges
        parents[tree, 0], source_edges[tree, 0] = n_edges, edges_at[0, 0]
        for position in range(n_edges):
            node = preorder[position]
            if node < n_taxa:
                continue
            next_label = label[node] - 1
            for side in range(1, -1, -1):
                child = children[node, side]
                label[child] = child if child < n_taxa else next_label
                next_label -= internals_below[child]
                parents[tree, label[child]] = label[node]
                source_edges[tree, label[child]] = edge_above[child]
    return parents, source_edges


@subkernel
def list_edges_at_nodes(ends: Ints, edges_at: Ints) -> None:
    """Overwrite `edges_at` (nodes, 3) with the edges at each node. A tip's spare slots are -1."""
    for node in range(len(edges_at)):
        for slot in range(3):
            edges_at[node, slot] = -1
    for edge in range(len(ends)):
        for side in range(2):
            node = ends[edge, side]
            edges_at[node, slot_of(edges_at, node, -1)] = edge


@subkernel
def hang_from_tip(
    ends: Ints, edges_at: Ints, tip: int, children: Ints, preorder: Ints, edge_above: Ints
) -> None:
    """Root a tree at `tip`, overwriting the last three arrays.

    `preorder` lists every other node, parents first. A tip's `children` are -1.
    """
    preorder[0] = far_end(ends, edges_at[tip, 0], tip)
    edge_above[preorder[0]] = edges_at[tip, 0]
    listed = 1
    for position in range(len(ends)):
        node = preorder[position]
        slot = slot_of(edges_at, node, edge_above[node])
        for side in range(2):
            edge = edges_at[node, (slot + side + 1) % 3]
            children[node, side] = -1
            if edge >= 0:
                child = far_end(ends, edge, node)
                children[node, side], edge_above[child] = child, edge
                preorder[listed] = child
                listed += 1


@subkernel
def far_end(ends: Ints, edge: int, node: int) -> int:
    other: int = ends[edge, 0] + ends[edge, 1] - node
    return other


@subkernel
def slot_of(edges_at: Ints, node: int, edge: int) -> int:
    return 0 if edges_at[node, 0] == edge else 1 if edges_at[node, 1] == edge else 2


@subkernel
def other_edges(edges_at: Ints, node: int, edge: int) -> tuple[int, int]:
    """The two that follow `edge` round an internal node."""
    slot = slot_of(edges_at, node, edge)
    following, last = 0 if slot == 2 else slot + 1, 2 if slot == 0 else slot - 1
    return as_index(edges_at[node, following]), as_index(edges_at[node, last])


@subkernel
def replace_end(
    ends: Ints, edges_at: Ints, edge: int, old: int, new: int, in_place_of: int
) -> None:
    """Move an edge's end from one node to another, where it takes another edge's slot."""
    ends[edge, int(ends[edge, 1] == old)] = new
    edges_at[new, slot_of(edges_at, new, in_place_of)] = edge


@subkernel
def regraft(
    ends: Ints, edges_at: Ints, joint: int, kept: int, carried: int, target: int, reached: int
) -> None:
    """Move a node onto `target`. Of its edges, `kept` closes the gap and `carried` goes along.

    That one then leads to the target's end `reached`.
    """
    left = far_end(ends, carried, joint)
    replace_end(ends, edges_at, kept, joint, left, carried)
    replace_end(ends, edges_at, target, reached, joint, kept)
    replace_end(ends, edges_at, carried, left, reached, target)
