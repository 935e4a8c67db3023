"""Where partial likelihoods are kept, and arithmetic on them, four states at a time.

Partials are rescaled by a power of two at every node, so float32 does not underflow.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import subkernel
from mdtree_cli.evolution.lanes import (
    Lanes,
    binary_scale,
    element,
    full_like,
    has_bit,
    load,
    maximum,
    store,
    zeros_like,
)
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.patterns import SitePatterns, padded
from mdtree_cli.evolution.team import Memory, new_board
from mdtree_cli.evolution.transitions import Transitions, new_transitions
from mdtree_cli.trees.topology import other_edges

Four: TypeAlias = tuple[Lanes, Lanes, Lanes, Lanes]
Side: TypeAlias = tuple[int, int, int]
"""A node's partials: a tip's first row of masks, or else -1 and the first rows of two messages."""


class Pruner(NamedTuple):
    """One team's working memory: a tree and its messages."""

    ends: Ints
    """(edges, 2)"""
    edges_at: Ints
    """(nodes, 3), in the cyclic order that a tour follows."""
    lengths: Floats
    """(edges,)"""
    messages: Floats
    """(edges * rows, lanes)"""
    first_rows: Ints
    """(edges,): where each edge's message lies."""
    sources: Ints
    """(edges,): the node that each message leaves, or -1 if the edge has none."""
    pending: Ints
    """(edges, 2): room for a list of messages to send."""
    exponents: Floats
    """(edges, lanes): log2 of what each message was divided by, over this member's sites."""
    spectrum: Floats
    """(rows, lanes): each site's likelihood along the edge in hand, by decay mode."""
    scores: Floats
    """((edges + 1) * blocks, lanes): each site's d log likelihood / d length, from `profile`."""
    transitions: Transitions
    board: Floats


def new_pruner(sites: SitePatterns, _: StateSets, memory: Memory) -> Pruner:
    n_edges, (n_blocks, n_lanes), real = sites.n_edges, sites.weights.shape, sites.weights.dtype
    return Pruner(
        ends=memory.own((n_edges, 2), np.int32),
        edges_at=memory.own((n_edges + 1, 3), np.int32),
        lengths=memory.own((n_edges,), float),
        messages=memory.shared((n_edges * sites.n_rows, n_lanes), real),
        first_rows=memory.own((n_edges,), np.int64),
        sources=memory.own((n_edges,), np.int32),
        pending=memory.own((n_edges + 1, 2), np.int32),
        exponents=memory.own((n_edges, n_lanes), float),
        spectrum=memory.shared((sites.n_rows, n_lanes), real),
        scores=memory.shared(((n_edges + 1) * n_blocks, n_lanes), real),
        transitions=new_transitions(sites, memory),
        board=new_board(memory),
    )


@subkernel
def layout_of(sites: SitePatterns, partition: int) -> tuple[int, int, int, int, int]:
    table = sites.partitions[partition]
    return table[0], table[1], table[2], padded(table[3]), table[4]


@subkernel
def side_of(sites: SitePatterns, pruner: Pruner, edge: int, node: int) -> tuple[Side, Lanes]:
    """What lies behind `node`, seen from `edge`, and the sum of its messages' exponents."""
    if node < sites.n_taxa:
        return (node * len(sites.weights), 0, 0), zeros_like(pruner.exponents)
    left, right = other_edges(pruner.edges_at, node, edge)
    exponent = load(pruner.exponents, left) + load(pruner.exponents, right)
    return (-1, pruner.first_rows[left], pruner.first_rows[right]), exponent


@subkernel
def partial_of(
    sites: SitePatterns, pruner: Pruner, side: Side, block: int, row: int, state: int
) -> Lanes:
    """For one state, of the block and category that start at `row`."""
    masks, left, right = side
    if masks >= 0:
        return has_bit(load(sites.masks, masks + block), state, sites.weights)
    return load(pruner.messages, left + row + state) * load(pruner.messages, right + row + state)


@subkernel
def scale_of(
    pruner: Pruner, side: Side, row: int, n_rows: int, is_scaled: bool
) -> tuple[Lanes, Lanes]:
    """The exponent and the factor that bring the largest partial of each site of a block near 1.

    The probabilities of ruled-out patterns are added, so those keep their true scale.
    """
    masks, left, right = side
    largest, one = zeros_like(pruner.messages), full_like(pruner.messages, 1.0)
    if masks >= 0:
        return largest, one
    for first in range(row, row + n_rows, 4):
        a, b, c, d = load_four(pruner.messages, left + first)
        e, f, g, h = load_four(pruner.messages, right + first)
        largest = maximum(largest, maximum(maximum(a * e, b * f), maximum(c * g, d * h)))
    scale: tuple[Lanes, Lanes] = binary_scale(largest if is_scaled else one)
    return scale


@subkernel
def matrix_times(
    sites: SitePatterns,
    pruner: Pruner,
    side: Side,
    block: int,
    row: int,
    matrix: Floats,
    entry: int,
    width: int,
) -> Four:
    """Four rows of a matrix, from `entry` on, times one category's partials."""
    value = partial_of(sites, pruner, side, block, row, 0)
    a, b = value * element(matrix, entry), value * element(matrix, entry + width)
    c, d = value * element(matrix, entry + 2 * width), value * element(matrix, entry + 3 * width)
    for state in range(1, width):
        value = partial_of(sites, pruner, side, block, row, state)
        a += value * element(matrix, entry + state)
        b += value * element(matrix, entry + state + width)
        c += value * element(matrix, entry + state + 2 * width)
        d += value * element(matrix, entry + state + 3 * width)
    return a, b, c, d


@subkernel
def add_weighted(start: Lanes, values: Four, weights: Floats, entry: int) -> Lanes:
    start += values[0] * element(weights, entry)
    start += values[1] * element(weights, entry + 1)
    start += values[2] * element(weights, entry + 2)
    return start + values[3] * element(weights, entry + 3)


@subkernel
def load_four(lanes: Floats, row: int) -> Four:
    return load(lanes, row), load(lanes, row + 1), load(lanes, row + 2), load(lanes, row + 3)


@subkernel
def scaled(values: Four, factor: Lanes) -> Four:
    return values[0] * factor, values[1] * factor, values[2] * factor, values[3] * factor


@subkernel
def store_four(lanes: Floats, row: int, values: Four) -> None:
    store(lanes, row, values[0])
    store(lanes, row + 1, values[1])
    store(lanes, row + 2, values[2])
    store(lanes, row + 3, values[3])
