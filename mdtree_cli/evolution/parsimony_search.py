"""A search for the most parsimonious tree: stepwise addition in a random order, then SPR."""

from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Ints
from mdtree_cli.compiled import as_index, kernel, subkernel
from mdtree_cli.evolution.parsimony import (
    Fitch,
    StateSets,
    copy_taxon,
    join,
    new_fitch,
    parsimony_scores,
    steps_between,
)
from mdtree_cli.trees.topology import (
    canonical,
    child_pairs,
    far_end,
    other_edges,
    regraft,
    replace_end,
)


class ParsimonyTree(NamedTuple):
    parents: Ints
    """Its canonical topology."""
    score: int
    n_hits: int
    """How many of the searches ended at this score."""


def search_parsimony(sets: StateSets, n_searches: int, rng: np.random.Generator) -> ParsimonyTree:
    """The best of several searches, each of which ends where no SPR move shortens its tree."""
    n_taxa = len(sets.tips) // (sets.n_blocks * sets.n_states)
    fitch = new_fitch(sets, 2 * n_taxa - 3)
    ends = np.array([_climb(fitch, sets, rng.permutation(n_taxa)) for _ in range(n_searches)])
    parents = canonical(ends)[0]
    scores = parsimony_scores(sets, child_pairs(parents))
    best = scores.argmin()
    return ParsimonyTree(parents[best], int(scores[best]), int((scores == scores[best]).sum()))


@kernel
def _climb(fitch: Fitch, sets: StateSets, order: Ints) -> Ints:
    """The edge list at which one search ends."""
    n_taxa, n_edges = len(order), 2 * len(order) - 3
    ends = np.empty((n_edges, 2), np.int32)
    edges_at = np.full((n_edges + 1, 3), -1, np.int32)
    listed = np.empty((n_edges, 2), np.int32)
    ends[0, 0], ends[0, 1] = order[0], order[1]
    edges_at[order[0], 0] = edges_at[order[1], 0] = 0
    for rank in range(2, n_taxa):
        # A taxon joins the first one's branch, and then moves to where it costs least.
        stem, spare, joint = 2 * rank - 3, 2 * rank - 2, n_taxa + rank - 2
        branch = edges_at[order[0], 0]
        replace_end(ends, edges_at, branch, order[0], joint, as_index(-1))
        for edge, tip in ((stem, order[rank]), (spare, order[0])):
            ends[edge, 0], ends[edge, 1], edges_at[tip, 0] = tip, joint, edge
        edges_at[joint, 1], edges_at[joint, 2] = stem, spare
        _move_to_best(fitch, sets, ends, edges_at, listed, stem, joint)
    is_improving = True
    while is_improving:
        is_improving = False
        for joint in range(n_taxa, n_edges + 1):
            for slot in range(3):
                stem = as_index(edges_at[joint, slot])
                is_improving |= _move_to_best(fitch, sets, ends, edges_at, listed, stem, joint)
    return ends


@subkernel
def _move_to_best(
    fitch: Fitch, sets: StateSets, ends: Ints, edges_at: Ints, listed: Ints, stem: int, joint: int
) -> bool:
    """Regraft the subtree on `stem` where it adds the fewest steps. Returns whether it moved.

    `fitch` is overwritten by edge: `below` holds what lies beyond it as seen from `joint`, and
    `above` the rest of the tree without the subtree.
    """
    one, other = other_edges(edges_at, joint, stem)
    listed[0, 0], listed[0, 1] = stem, far_end(ends, stem, joint)
    first = _send_inwards(fitch, sets, ends, edges_at, listed, as_index(0), as_index(1))
    for position, edge in ((first, one), (first + 1, other)):
        listed[position, 0], listed[position, 1] = edge, far_end(ends, edge, joint)
    stop = _send_inwards(fitch, sets, ends, edges_at, listed, first, first + 2)
    for edge, behind in ((one, other), (other, one)):
        join(fitch, fitch.below, behind, fitch.below, behind, fitch.above, edge)
    best, fewest = first, 0
    for position in range(first, stop):
        edge, node = as_index(listed[position, 0]), as_index(listed[position, 1])
        join(fitch, fitch.above, edge, fitch.below, edge, fitch.on_edge, edge)
        steps = steps_between(fitch, fitch.on_edge, edge, fitch.below, stem)
        if position == first or steps < fewest:
            best, fewest = position, steps
        if edges_at[node, 1] >= 0:
            left, right = other_edges(edges_at, node, edge)
            for target, beside in ((left, right), (right, left)):
                join(fitch, fitch.above, edge, fitch.below, beside, fitch.above, target)
    if best != first:
        regraft(ends, edges_at, joint, one, other, listed[best, 0], listed[best, 1])
    return best != first


@subkernel
def _send_inwards(
    fitch: Fitch, sets: StateSets, ends: Ints, edges_at: Ints, listed: Ints, first: int, stop: int
) -> int:
    """Extend `listed[first:stop]`, edges and their far ends, with all that lies beyond them.

    Overwrites `below` for those edges, and returns where the list now stops.
    """
    position = first
    while position < stop:
        edge, node = as_index(listed[position, 0]), as_index(listed[position, 1])
        position += 1
        if edges_at[node, 1] >= 0:
            for further in other_edges(edges_at, node, edge):
                listed[stop, 0], listed[stop, 1] = further, far_end(ends, further, node)
                stop += 1
    for position in range(stop - 1, first - 1, -1):
        edge, node = as_index(listed[position, 0]), as_index(listed[position, 1])
        if edges_at[node, 1] < 0:
            copy_taxon(sets, node, fitch.below, edge)
        else:
            left, right = other_edges(edges_at, node, edge)
            join(fitch, fitch.below, left, fitch.below, right, fitch.below, edge)
    return stop
