"""Fitch parsimony on bit vectors.

A set of states at 256 sites is one row of lanes for each state. Nodes take consecutive rows, by
block and then by state.
"""

from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Ints, Words
from mdtree_cli.compiled import kernel, subkernel
from mdtree_cli.evolution.alignment import DataType
from mdtree_cli.evolution.lanes import (
    WORDS_PER_BLOCK,
    Lanes,
    and_not,
    count_clear_bits,
    load,
    store,
    zeros_like,
)
from mdtree_cli.evolution.team import Allocate

_SITES_PER_BLOCK = 64 * WORDS_PER_BLOCK
_MOST_GUIDE_SITES = 4096


class StateSets(NamedTuple):
    """The states that each taxon allows."""

    tips: Words
    """(taxa * blocks * states, words)"""
    n_blocks: int
    n_states: int

    def in_order(self, taxa: Ints) -> "StateSets":
        by_taxon = self.tips.reshape(len(taxa), -1)
        return self._replace(tips=by_taxon[taxa].reshape(self.tips.shape))

    def regrouped(self, word: type[np.unsignedinteger], n_lanes: int) -> "StateSets":
        """For lanes of another size and number. As before, sites in state 0 fill the last block."""
        words = self.tips.view(word)
        planes = words.reshape(-1, self.n_blocks, self.n_states, words.shape[1]).swapaxes(1, 2)
        planes = planes[:, :, planes[:, 1:].any(axis=(0, 1))]
        n_blocks = max(1, -(-planes.shape[2] // n_lanes))
        padded = np.zeros((*planes.shape[:2], n_blocks * n_lanes), word)
        padded[:, 0] = np.iinfo(word).max
        padded[..., : planes.shape[2]] = planes
        tips = padded.reshape(-1, self.n_states, n_blocks, n_lanes).swapaxes(1, 2)
        rows = np.ascontiguousarray(tips).reshape(-1, n_lanes)
        return StateSets(rows, n_blocks, self.n_states)


class Fitch(NamedTuple):
    """Working memory for one rooted tree: three arrays of (nodes * blocks * states, words)."""

    below: Words
    above: Words
    on_edge: Words
    n_blocks: int
    n_states: int


def pack_state_sets(states: Ints) -> StateSets:
    """From bit masks of shape (taxa, sites)."""
    n_taxa, n_sites = states.shape
    # Unknown morphology allows 32 states, of which only those that occur can matter.
    n_states = int(states.max(initial=1, where=states != DataType.STANDARD.missing)).bit_length()
    n_blocks = max(1, -(-n_sites // _SITES_PER_BLOCK))
    padded = np.ones((n_taxa, n_blocks * _SITES_PER_BLOCK), states.dtype)
    padded[:, :n_sites] = states
    planes = [
        np.packbits((padded >> state & 1).astype(bool).reshape(n_taxa, n_blocks, -1), axis=2)
        for state in range(n_states)
    ]
    tips = np.stack(planes, axis=2).view(np.uint64).reshape(-1, WORDS_PER_BLOCK)
    return StateSets(tips, n_blocks, n_states)


def guide_sets(states: Ints) -> StateSets:
    """The informative sites alone, evenly thinned if many: enough to steer proposals."""
    shared_states = sum(
        (states == 1 << state).sum(axis=0) >= 2 for state in range(int(states.max()).bit_length())
    )
    informative = np.flatnonzero(np.asarray(shared_states) >= 2)
    stride = max(1, -(-len(informative) // _MOST_GUIDE_SITES))
    return pack_state_sets(states[:, informative[::stride]])


def new_fitch(sets: StateSets, n_nodes: int, allocate: Allocate = np.empty) -> Fitch:
    shape = (n_nodes * sets.n_blocks * sets.n_states, sets.tips.shape[1])
    below, above, on_edge = (allocate(shape, sets.tips.dtype) for _ in range(3))
    return Fitch(below, above, on_edge, sets.n_blocks, sets.n_states)


def parsimony_scores(sets: StateSets, children: Ints) -> Ints:
    """The fewest changes on each canonical topology, given as (trees, N-2, 2) child pairs."""
    fitch = new_fitch(sets, 2 * children.shape[1] + 2)
    fitch.below[: len(sets.tips)] = sets.tips
    return _count_changes(fitch, children)


@kernel
def _count_changes(fitch: Fitch, children: Ints) -> Ints:
    n_taxa = children.shape[1] + 2
    changes = np.zeros(len(children), np.int64)
    for tree in range(len(children)):
        for internal in range(n_taxa - 2):
            left, right = children[tree, internal, 0], children[tree, internal, 1]
            changes[tree] += steps_between(fitch, fitch.below, left, fitch.below, right)
            join(fitch, fitch.below, left, fitch.below, right, fitch.below, n_taxa + internal)
        changes[tree] += steps_between(fitch, fitch.below, 2 * n_taxa - 3, fitch.below, 0)
    return changes


@subkernel
def list_subtree(children: Ints, top: int, preorder: Ints) -> int:
    """Overwrite the start of `preorder` with the nodes from `top` down. Returns how many."""
    preorder[0] = top
    position, listed = 0, 1
    while position < listed:
        node = preorder[position]
        position += 1
        if children[node, 0] >= 0:
            preorder[listed], preorder[listed + 1] = children[node, 0], children[node, 1]
            listed += 2
    return listed


@subkernel
def fill_below(fitch: Fitch, children: Ints, preorder: Ints, n_nodes: int) -> None:
    """Overwrite `below` for the listed internal nodes. The tips' must be in place."""
    for position in range(n_nodes - 1, -1, -1):
        node = preorder[position]
        if children[node, 0] >= 0:
            left, right = children[node, 0], children[node, 1]
            join(fitch, fitch.below, left, fitch.below, right, fitch.below, node)


@subkernel
def fill_edges(
    fitch: Fitch, sets: StateSets, root_taxon: int, children: Ints, preorder: Ints, n_nodes: int
) -> None:
    """Overwrite all three sets for a tree that hangs from a taxon.

    Attaching a subtree above a node then adds the `steps_between` its set and the node's `on_edge`.
    """
    fill_below(fitch, children, preorder, n_nodes)
    copy_taxon(sets, root_taxon, fitch.above, preorder[0])
    for position in range(n_nodes):
        node = preorder[position]
        join(fitch, fitch.above, node, fitch.below, node, fitch.on_edge, node)
        if children[node, 0] >= 0:
            left, right = children[node, 0], children[node, 1]
            join(fitch, fitch.above, node, fitch.below, right, fitch.above, left)
            join(fitch, fitch.above, node, fitch.below, left, fitch.above, right)


@subkernel
def copy_taxon(sets: StateSets, taxon: int, target: Words, node: int) -> None:
    rows = sets.n_blocks * sets.n_states
    for row in range(rows):
        store(target, node * rows + row, load(sets.tips, taxon * rows + row))


@subkernel
def steps_between(fitch: Fitch, first: Words, one: int, second: Words, other: int) -> int:
    """The number of sites at which two nodes' sets share no state."""
    steps = 0
    for block in range(fitch.n_blocks):
        steps += count_clear_bits(_any_shared(fitch, first, one, second, other, block))
    return steps


@subkernel
def join(
    fitch: Fitch, first: Words, one: int, second: Words, other: int, target: Words, node: int
) -> None:
    """Fitch's rule: the intersection of two sets, or their union where that is empty."""
    for block in range(fitch.n_blocks):
        shared = _any_shared(fitch, first, one, second, other, block)
        for state in range(fitch.n_states):
            left = load(first, _row(fitch, one, block) + state)
            right = load(second, _row(fitch, other, block) + state)
            joined = (left & right) | and_not(left | right, shared)
            store(target, _row(fitch, node, block) + state, joined)


@subkernel
def _any_shared(
    fitch: Fitch, first: Words, one: int, second: Words, other: int, block: int
) -> Lanes:
    shared = zeros_like(first)
    for state in range(fitch.n_states):
        left = load(first, _row(fitch, one, block) + state)
        shared |= left & load(second, _row(fitch, other, block) + state)
    return shared


@subkernel
def _row(fitch: Fitch, node: int, block: int) -> int:
    return (node * fitch.n_blocks + block) * fitch.n_states
