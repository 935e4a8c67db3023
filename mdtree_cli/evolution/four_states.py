"""Pruning for nucleotides, where a block's partials fit in registers.

Each block and rate category goes up the whole tree on its own, so no message is ever as long as
the alignment. Only a subtree that must wait for its sibling is stored.
"""

import math
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, kernel, subkernel
from mdtree_cli.evolution.lanes import (
    SITES_PER_BLOCK,
    Lanes,
    binary_scale,
    element,
    full_like,
    has_bit,
    load,
    log,
    maximum,
    power_of_two,
    set_element,
    store,
    widened,
    zeros_like,
)
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.partials import Four, layout_of, load_four, scaled, store_four
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import (
    Memory,
    new_board,
    own_blocks,
    own_trees,
    synchronise,
    team_total,
)
from mdtree_cli.evolution.transitions import decay, flow, rows_for

_NO_EXPONENT = -(2.0**22)
"""That of a likelihood of zero: below any other, and still whole in float32."""


class Climber(NamedTuple):
    """One member's working memory."""

    children: Ints
    """(nodes, 2): the lower and the higher numbered, tip 0 aside."""
    lengths: Floats
    """With a lane for each edge."""
    matrices: Floats
    """A row for each category, row of `lengths` and entry of P."""
    waiting: Floats
    """A stack of partials."""
    board: Floats


def has_four_states(sites: SitePatterns) -> bool:
    """Whether these sites suit `climb`, which knows nothing of ruled-out patterns."""
    return bool((sites.partitions[:, [3, 5]] == (4, 0)).all())


def new_climber(sites: SitePatterns, _: StateSets, memory: Memory) -> Climber:
    n_lanes, real = sites.weights.shape[1], sites.weights.dtype
    rows = rows_for(sites.n_edges, n_lanes)
    return Climber(
        children=memory.own((sites.n_edges + 1, 2), np.int32),
        lengths=memory.own((rows, n_lanes), real),
        matrices=memory.own((int(sites.partitions[:, 4].max()) * rows * 16, n_lanes), real),
        waiting=memory.own((2 * sites.n_taxa, n_lanes), real),
        board=new_board(memory),
    )


@kernel
def climb(
    sites: SitePatterns,
    model: Processes,
    climber: Climber,
    parents: Ints,
    lengths: Floats,
    result: Floats,
) -> None:
    like = sites.weights
    for tree in own_trees(len(parents)):
        _load_tree(climber, parents, lengths, tree)
        draw, values = min(tree, len(model.rates) - 1), widened(zeros_like(like))
        for partition in range(len(sites.partitions)):
            first_block, last_block, _, _, n_categories = layout_of(sites, partition)
            _set_matrices(model, climber, draw, partition, n_categories)
            for block in own_blocks(first_block, last_block):
                likelihood, exponent = zeros_like(like), full_like(like, _NO_EXPONENT)
                for category in range(n_categories):
                    partials, own = _climb(sites, climber, block, category)
                    part = zeros_like(like)
                    for state in range(4):
                        frequency = full_like(like, model.frequencies[draw, partition, state])
                        part += partials[state] * frequency
                    part *= full_like(like, model.shares[draw, partition, category])
                    likelihood, exponent = _add_scaled(like, likelihood, exponent, part, own)
                logs = widened(log(likelihood)) + widened(exponent) * math.log(2)
                values += logs * widened(load(like, block))
        result[tree] = team_total(climber.board, values)


@subkernel
def _load_tree(climber: Climber, parents: Ints, lengths: Floats, tree: int) -> None:
    """Threads may overtake each other here, since each writes the same last value to a place."""
    n_edges = parents.shape[1]
    synchronise()
    for edge in range(n_edges):
        set_element(climber.lengths, edge, lengths[tree, edge])
    for edge in range(1, n_edges):
        climber.children[parents[tree, n_edges - edge], 0] = n_edges - edge
        climber.children[parents[tree, edge], 1] = edge


@subkernel
def _set_matrices(
    model: Processes, climber: Climber, draw: int, partition: int, n_categories: int
) -> None:
    like, rows = climber.lengths, len(climber.lengths)
    speeds = model.eigenvalues[draw, partition]
    synchronise()
    for category in range(n_categories):
        for row in range(rows):
            lengths, rate = load(like, row), model.rates[draw, partition, category]
            decays = (
                decay(lengths * full_like(like, rate * speeds[0])),
                decay(lengths * full_like(like, rate * speeds[1])),
                decay(lengths * full_like(like, rate * speeds[2])),
            )
            for entry in range(16):
                source, target, change = entry >> 2, entry & 3, zeros_like(like)
                for mode in range(3):
                    share = flow(model, draw, partition, mode, source, target)
                    change += decays[mode] * full_like(like, share)
                chances = maximum(change + full_like(like, source == target), 0.0)
                store(climber.matrices, (category * rows + row) * 16 + entry, chances)
    synchronise()


@subkernel
def _climb(sites: SitePatterns, climber: Climber, block: int, category: int) -> tuple[Four, Lanes]:
    """The partials at tip 0, its own state included, and log2 of what they were divided by."""
    n_taxa, root, depth = sites.n_taxa, len(climber.children) - 1, as_index(0)
    exponent = zeros_like(sites.weights)
    partials = exponent, exponent, exponent, exponent
    for node in range(n_taxa, root + 1):  # In postorder, so an inner child has just been done.
        low, high = as_index(climber.children[node, 0]), as_index(climber.children[node, 1])
        if high < n_taxa:
            store_four(climber.waiting, depth, partials)
            depth += 4
            partials = _carried(climber, category, high, _tip(sites, high, block))
        if low < n_taxa:
            other = _carried(climber, category, low, _tip(sites, low, block))
        else:
            depth -= 4
            other = load_four(climber.waiting, depth)
        a, b, c, d = _product(partials, other)
        shift, factor = binary_scale(maximum(maximum(a, b), maximum(c, d)))
        exponent += shift
        edge = node if node < root else as_index(0)
        partials = _carried(climber, category, edge, scaled((a, b, c, d), factor))
    return _product(partials, _tip(sites, as_index(0), block)), exponent


@subkernel
def _tip(sites: SitePatterns, taxon: int, block: int) -> Four:
    masks, like = load(sites.masks, taxon * len(sites.weights) + block), sites.weights
    a, b = has_bit(masks, as_index(0), like), has_bit(masks, as_index(1), like)
    return a, b, has_bit(masks, as_index(2), like), has_bit(masks, as_index(3), like)


@subkernel
def _carried(climber: Climber, category: int, edge: int, partials: Four) -> Four:
    """Across an edge."""
    row, lane = divmod(edge, SITES_PER_BLOCK)
    first = (category * len(climber.lengths) + row) * 16 * SITES_PER_BLOCK + lane
    matrices, step = climber.matrices, 4 * SITES_PER_BLOCK
    a, b = _dot(matrices, first, partials), _dot(matrices, first + step, partials)
    c, d = _dot(matrices, first + 2 * step, partials), _dot(matrices, first + 3 * step, partials)
    return a, b, c, d


@subkernel
def _dot(matrices: Floats, first: int, values: Four) -> Lanes:
    total = values[0] * element(matrices, first)
    total += values[1] * element(matrices, first + SITES_PER_BLOCK)
    total += values[2] * element(matrices, first + 2 * SITES_PER_BLOCK)
    return total + values[3] * element(matrices, first + 3 * SITES_PER_BLOCK)


@subkernel
def _product(left: Four, right: Four) -> Four:
    return left[0] * right[0], left[1] * right[1], left[2] * right[2], left[3] * right[3]


@subkernel
def _add_scaled(
    like: Floats, total: Lanes, exponent: Lanes, part: Lanes, own: Lanes
) -> tuple[Lanes, Lanes]:
    """total * 2^exponent + part * 2^own, in the same form."""
    shift, factor = binary_scale(part)
    part, one = part * factor, full_like(like, 1.0)
    is_zero = maximum(one - part, 0.0)
    own += shift + is_zero * full_like(like, _NO_EXPONENT)
    larger = maximum(exponent, own)
    return total * power_of_two(exponent - larger) + part * power_of_two(own - larger), larger
