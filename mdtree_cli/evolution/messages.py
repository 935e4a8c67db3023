"""Felsenstein's pruning, kept pointing at one edge of a tree: the *edge in hand*.

Every other edge holds a *message*: the partial likelihoods of all that lies behind it, carried
across it towards the edge in hand. Moving to an adjacent edge costs one new message.
"""

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, subkernel
from mdtree_cli.evolution.lanes import Lanes, load, store, widened, zeros_like
from mdtree_cli.evolution.partials import (
    Pruner,
    Side,
    layout_of,
    matrix_times,
    scale_of,
    scaled,
    side_of,
    store_four,
)
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import own_blocks, own_trees
from mdtree_cli.evolution.transitions import load_process, set_matrices
from mdtree_cli.trees.topology import far_end, list_edges_at_nodes, other_edges


@subkernel
def take_tree(
    sites: SitePatterns, model: Processes, pruner: Pruner, parents: Ints, lengths: Floats, tree: int
) -> None:
    """Load one canonical tree of a batch, and take edge 0 in hand."""
    load_tree(sites, model, pruner, parents, lengths, tree)
    for edge in range(1, parents.shape[1]):
        send(sites, pruner, edge, edge)


@subkernel
def load_tree(
    sites: SitePatterns, model: Processes, pruner: Pruner, parents: Ints, lengths: Floats, tree: int
) -> None:
    """The same, but with no messages yet."""
    if len(model.rates) > 1 or tree == own_trees(len(parents)).start:
        load_process(sites, model, pruner.transitions, min(tree, len(model.rates) - 1))
    for edge in range(parents.shape[1]):
        pruner.ends[edge, 0], pruner.ends[edge, 1] = edge, parents[tree, edge]
        pruner.lengths[edge], pruner.sources[edge] = lengths[tree, edge], -1
        pruner.first_rows[edge] = edge * sites.n_rows
    list_edges_at_nodes(pruner.ends, pruner.edges_at)


@subkernel
def take_in_hand(sites: SitePatterns, pruner: Pruner, edge: int) -> int:
    """Send each message that is missing or points away from `edge`.

    Returns how many are listed in `pending`: the edge's two ends, then those sent, the last first.
    """
    pending, position, listed = pruner.pending, 0, 2
    for end in range(2):
        pending[end, 0], pending[end, 1] = edge, pruner.ends[edge, end]
    while position < listed:
        ahead, node = pending[position, 0], pending[position, 1]
        position += 1
        for slot in range(3):
            behind = pruner.edges_at[node, slot]
            if behind >= 0 and behind != ahead:
                source = far_end(pruner.ends, behind, node)
                if pruner.sources[behind] != source:
                    pending[listed, 0], pending[listed, 1] = behind, source
                    listed += 1
    for position in range(listed - 1, 1, -1):
        send(sites, pruner, as_index(pending[position, 0]), as_index(pending[position, 1]))
    pruner.sources[edge] = -1
    return listed


@subkernel
def list_from_top(pruner: Pruner, n_taxa: int, route: Ints) -> None:
    """Overwrite `route` with a canonical tree's edges in preorder, which keeps steps short."""
    listed = 0
    for node in range(len(route), n_taxa - 1, -1):
        for slot in range(2, -1, -1):
            edge = pruner.edges_at[node, slot]
            if edge == node or edge < n_taxa:
                route[listed] = edge
                listed += 1


@subkernel
def advance(sites: SitePatterns, pruner: Pruner, edge: int, head: int) -> tuple[int, int]:
    """One step of the tour round a tree, from `edge` towards its end `head`.

    Returns the new edge in hand and its head. A tour passes each edge once in each direction.
    """
    tail = far_end(pruner.ends, edge, head)
    if head < sites.n_taxa:
        return edge, tail
    send(sites, pruner, edge, tail)
    following = other_edges(pruner.edges_at, head, edge)[0]
    pruner.sources[following] = -1
    return following, far_end(pruner.ends, following, head)


@subkernel
def send(sites: SitePatterns, pruner: Pruner, edge: int, node: int) -> None:
    """Overwrite the message on `edge` with the one that leaves its end `node`."""
    side, exponent = side_of(sites, pruner, edge, node)
    for partition in range(len(sites.partitions)):
        width, n_categories = layout_of(sites, partition)[3:]
        # Literal sizes let the compiler unroll the common cases, and keep a block in registers.
        if width == 4 and n_categories == 1:
            exponent += _send(sites, pruner, edge, side, partition, 4, 1)
        elif width == 4:
            exponent += _send(sites, pruner, edge, side, partition, 4, n_categories)
        else:
            exponent += _send(sites, pruner, edge, side, partition, width, n_categories)
    store(pruner.exponents, edge, exponent)
    pruner.sources[edge] = node


@subkernel
def _send(
    sites: SitePatterns,
    pruner: Pruner,
    edge: int,
    side: Side,
    partition: int,
    width: int,
    n_categories: int,
) -> Lanes:
    first_block, last_block, first_row, _, _ = layout_of(sites, partition)
    stride = set_matrices(pruner.transitions, pruner.lengths[edge], partition, width, n_categories)
    exponents, target = zeros_like(sites.weights), pruner.first_rows[edge]
    is_scaled, matrices = not sites.partitions[partition, 5], pruner.transitions.work
    for block in own_blocks(first_block, last_block):
        row = first_row + (block - first_block) * width * n_categories
        exponent, factor = scale_of(pruner, side, row, width * n_categories, is_scaled)
        exponents += exponent * load(sites.weights, block)
        for category in range(n_categories):
            for state in range(0, width, 4):
                entry = category * stride + state * width
                carried = matrix_times(sites, pruner, side, block, row, matrices, entry, width)
                store_four(pruner.messages, target + row + state, scaled(carried, factor))
            row += width
    return widened(exponents)
