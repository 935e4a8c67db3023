"""The decisions that build a batch of trees, with all that the trees share listed once.

A *decision* is one taxon's choice among the open edges of one partial tree. Each of its
*options* is described by a *row*: the taxon, the edge's *context* (the two halves of the clade
below it, and its sibling) and the Fitch steps that it costs beyond the cheapest option. A few
thousand trees have millions of options but far fewer rows, and the network scores only those.

Taxa are named by rank, and edges as in `trees.insertion`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints, Words
from mdtree_cli.compiled import as_index, kernel, subkernel
from mdtree_cli.evolution.parsimony import (
    Fitch,
    StateSets,
    copy_taxon,
    fill_edges,
    list_subtree,
    new_fitch,
    steps_between,
)
from mdtree_cli.trees.insertion import grow, taxon_at
from mdtree_cli.trees.keys import distinct, row_keys

STEP_LEVELS = np.array([*range(8), 8, 10, 12, 15, 19, 24, 32, 45, 64, 100, 200])
"""Extra steps are rounded down to these, so that hopeless options share their rows."""
_LEVEL_OF = np.searchsorted(STEP_LEVELS, np.arange(STEP_LEVELS[-1] + 1), side="right") - 1


@dataclass(frozen=True)
class Stage:
    """The decisions of some taxa, on each of some distinct partial trees, in that order."""

    taxa: range
    n_open: Ints
    """(partial trees,): the number of open edges."""
    contexts: Words
    """(distinct contexts, 3, words): bit masks of taxa. A tip is a first half with no second."""
    context_of: Ints
    """(open edges of all partial trees,)"""
    levels: Ints
    """(options,): indices into `STEP_LEVELS`."""


@dataclass(frozen=True)
class Decisions:
    """Stages in one flat table."""

    clades: Words
    """(clades, words)"""
    contexts: Ints
    """(contexts, 4): the clade below, its two halves and its sibling."""
    row_context: Ints
    row_taxon: Ints
    row_level: Ints
    option_rows: Ints
    """(options,)"""
    offsets: Ints
    """(decisions + 1,): where each decision's options start."""


def describe_stage(
    sets: StateSets, places: Ints, n_placed: int, taxa: range, is_open: Bools
) -> Stage:
    """Describe the open edges (partial trees, edges) of the trees on the first `n_placed` taxa."""
    n_open = is_open.sum(axis=1)
    n_words = -(-places.shape[1] // 64)
    contexts = np.zeros((n_open.sum(), 3, n_words), np.uint64)
    levels = np.empty(len(contexts) * len(taxa), np.uint8)
    fitch = new_fitch(sets, is_open.shape[1])
    _describe(sets, fitch, places, n_placed, taxa.start, taxa.stop, is_open, contexts, levels)
    firsts, context_of = distinct(row_keys(contexts.reshape(len(contexts), -1)))
    return Stage(taxa, n_open, contexts[firsts], context_of, levels)


def tabulate(stages: Sequence[Stage]) -> Decisions:
    listed = np.concatenate([stage.contexts for stage in stages])
    firsts, context_ids = distinct(row_keys(listed.reshape(len(listed), -1)))
    parts = listed[firsts]
    parts = np.concatenate([parts[:, :1] | parts[:, 1:2], parts], axis=1).reshape(
        -1, parts.shape[2]
    )
    clade_firsts, clade_ids = distinct(row_keys(parts))

    option_rows = np.empty(sum(len(stage.levels) for stage in stages), np.int32)
    rows = []
    first_context = first_option = n_rows = 0
    for stage in stages:
        shape = len(stage.contexts), len(stage.taxa)
        own = option_rows[first_option:]
        pairs, levels = _number_rows(
            stage.n_open, stage.context_of, stage.levels, *shape, n_rows, own
        )
        contexts, taxa = np.divmod(pairs, len(stage.taxa))
        rows.append([context_ids[first_context + contexts], stage.taxa.start + taxa, levels])
        first_context += len(stage.contexts)
        first_option += len(stage.levels)
        n_rows += len(pairs)
    row_context, row_taxon, row_level = np.hstack(rows, dtype=np.int64)
    sizes = np.concatenate([[0], *(stage.n_open.repeat(len(stage.taxa)) for stage in stages)])
    return Decisions(
        clades=parts[clade_firsts],
        contexts=clade_ids.reshape(-1, 4),
        row_context=row_context,
        row_taxon=row_taxon,
        row_level=row_level,
        option_rows=option_rows,
        offsets=sizes.cumsum(),
    )


@kernel
def draw_options(
    row_weights: Floats, option_rows: Ints, offsets: Ints, decisions: Ints, uniforms: Floats
) -> tuple[Ints, Floats]:
    """Make each listed decision once. Returns each option's position, and its probability."""
    cumulative = np.empty(len(option_rows))
    for decision in range(len(offsets) - 1):
        mass = 0.0
        for option in range(offsets[decision], offsets[decision + 1]):
            mass += row_weights[option_rows[option]]
            cumulative[option] = mass
    positions = np.empty(len(decisions), np.int32)
    probabilities = np.empty(len(decisions))
    for draw, decision in enumerate(decisions):
        option, last = offsets[decision], offsets[decision + 1] - 1
        threshold = uniforms[draw] * cumulative[last]
        while option < last and cumulative[option] <= threshold:
            option += 1
        positions[draw] = option - offsets[decision]
        probabilities[draw] = row_weights[option_rows[option]] / cumulative[last]
    return positions, probabilities


@kernel
def _describe(
    sets: StateSets,
    fitch: Fitch,
    places: Ints,
    n_placed: int,
    first_taxon: int,
    last_taxon: int,
    is_open: Bools,
    contexts: Words,
    levels: Ints,
) -> None:
    """Fills `contexts`, which must be zero, and `levels`."""
    n_edges, n_words = is_open.shape[1], contexts.shape[2]
    parents = np.empty(n_edges, np.int32)
    children = np.empty((n_edges, 2), np.int32)
    preorder = np.empty(n_edges, np.int32)
    open_edges = np.empty(n_edges, np.int32)
    steps = np.empty(n_edges, np.int64)
    clades = np.zeros((n_edges, n_words), np.uint64)
    for taxon in range(1, n_placed):
        tip = max(2 * taxon - 3, 0)
        copy_taxon(sets, taxon_at(tip), fitch.below, tip)
        clades[tip, taxon // 64] = np.uint64(1) << np.uint64(taxon % 64)
    context = option = 0
    for tree in range(len(places)):
        list_subtree(children, grow(places[tree], n_placed, parents, children), preorder)
        fill_edges(fitch, sets, as_index(0), children, preorder, n_edges)
        for position in range(n_edges - 1, -1, -1):
            node = preorder[position]
            if children[node, 0] >= 0:
                for word in range(n_words):
                    left, right = clades[children[node, 0], word], clades[children[node, 1], word]
                    clades[node, word] = left | right
        n_open = 0
        for edge in range(n_edges):
            if is_open[tree, edge]:
                _write_context(clades, parents, children, edge, contexts, context + n_open)
                open_edges[n_open] = edge
                n_open += 1
        context += n_open
        for taxon in range(first_taxon, last_taxon):
            fewest = np.iinfo(np.int64).max
            for index in range(n_open):
                steps[index] = steps_between(
                    fitch, fitch.on_edge, open_edges[index], sets.tips, taxon
                )
                fewest = min(fewest, steps[index])
            for index in range(n_open):
                levels[option + index] = _LEVEL_OF[min(steps[index] - fewest, len(_LEVEL_OF) - 1)]
            option += n_open


@subkernel
def _write_context(
    clades: Words, parents: Ints, children: Ints, edge: int, contexts: Words, context: int
) -> None:
    upper = parents[edge]
    for word in range(clades.shape[1]):
        if children[edge, 0] < 0:
            contexts[context, 0, word] = clades[edge, word]
        else:
            contexts[context, 0, word] = clades[children[edge, 0], word]
            contexts[context, 1, word] = clades[children[edge, 1], word]
        if upper >= 0:
            contexts[context, 2, word] = clades[upper, word] ^ clades[edge, word]


@kernel
def _number_rows(
    n_open: Ints,
    contexts: Ints,
    levels: Ints,
    n_contexts: int,
    n_taxa: int,
    first_row: int,
    option_rows: Ints,
) -> tuple[Ints, Ints]:
    """Overwrite the start of `option_rows` for a stage's options, counting from `first_row`.

    Returns each row's pair (its context times `n_taxa`, plus its taxon) and its level.
    """
    row_pair, row_level = np.empty(len(levels), np.int32), np.empty(len(levels), np.int32)
    # A pair has few levels, so its rows are kept as a chain.
    latest, earlier = np.full(n_contexts * n_taxa, -1, np.int32), np.empty(len(levels), np.int32)
    first_edge = option = n_rows = 0
    for count in n_open:
        for taxon in range(n_taxa):
            for edge in range(first_edge, first_edge + count):
                pair = contexts[edge] * n_taxa + taxon
                row = latest[pair]
                while row >= 0 and row_level[row] != levels[option]:
                    row = earlier[row]
                if row < 0:
                    row, n_rows = n_rows, n_rows + 1
                    row_pair[row], row_level[row] = pair, levels[option]
                    earlier[row], latest[pair] = latest[pair], row
                option_rows[option] = first_row + row
                option += 1
        first_edge += count
    return row_pair[:n_rows], row_level[:n_rows]
