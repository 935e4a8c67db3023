"""Masked parallel insertion: the schedule, and the one sequence of decisions behind each tree.

Each step unmasks a block of taxa, and each of them picks an edge of the tree as it stood before
the step. Where several pick one edge, the first in the order takes it. Each of the others then
picks again, among only the edges that this edge has since turned into.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from mdtree_cli.arrays import Bools, Ints
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.networks.decisions import Decisions, Stage, describe_stage, tabulate
from mdtree_cli.trees.keys import distinct

Schedule = Literal["cosine", "linear", "sequential"]

Chooser = Callable[[Stage, Ints, Ints, Ints], Ints]
"""Makes a stage's decisions for some trees.

It is given the stage, the trees (n,), their decisions (n, taxa) and the positions among the open
edges that their places imply at present (n, taxa). It returns the positions chosen.
"""


@dataclass(frozen=True)
class Replay:
    """Given trees as decisions. The last four arrays have one entry for each choice made."""

    decisions: Decisions
    n_trees: int
    choice_tree: Ints
    choice_decision: Ints
    choice_option: Ints
    """It is not kept up when a replay is thinned."""
    choice_row: Ints


def unmasking_blocks(n_taxa: int, schedule: Schedule, n_steps: int) -> list[range]:
    """The ranks that each step unmasks. The first three taxa make the starting tree."""
    masked = n_taxa - 3
    if schedule == "sequential":
        bounds = set(range(masked))
    else:
        times = [step / n_steps for step in range(n_steps)]
        shares = [1 - math.cos(time * math.pi / 2) for time in times]
        bounds = {round(masked * share) for share in (shares if schedule == "cosine" else times)}
    return [range(3 + start, 3 + stop) for start, stop in pairwise(sorted(bounds | {masked}))]


def insert_taxa(sets: StateSets, blocks: Sequence[range], places: Ints, choose: Chooser) -> None:
    """Take a batch of trees through every decision, overwriting `places` with the outcome."""
    n_trees, n_taxa = places.shape
    trees = np.arange(n_trees)
    n_edges = 2 * n_taxa - 3
    partial_tree = np.zeros(n_trees, np.int64)  # Equal where trees are equal so far.

    def decide(
        which: Ints, keys: Ints, n_placed: int, taxa: range, is_open: Bools, implied: Ints
    ) -> Ints:
        firsts, state = distinct(keys.astype(np.uint64))
        stage = describe_stage(sets, places[which[firsts]], n_placed, taxa, is_open[firsts])
        return choose(stage, which, state[:, None] * len(taxa) + np.arange(len(taxa)), implied)

    for block in blocks:
        # The edge that each edge was a part of when the step began.
        origin = np.tile(np.arange(n_edges, dtype=np.int32), (n_trees, 1))
        for taxon in block:
            _split_edge(origin, places, taxon)
        implied = np.take_along_axis(origin, places[:, block], axis=1)
        every_edge = np.ones((n_trees, 2 * block.start - 3), bool)
        picks = decide(trees, partial_tree, block.start, block, every_edge, implied)
        for turn, taxon in enumerate(block):
            pick = picks[:, turn]
            contested = np.flatnonzero((picks[:, :turn] == pick[:, None]).any(axis=1))
            given, places[:, taxon] = places[contested, taxon], pick
            if len(contested):
                is_open = origin[contested, : 2 * taxon - 3] == pick[contested, None]
                position = is_open.cumsum(axis=1) - 1
                implied = np.take_along_axis(position, given[:, None], axis=1)
                keys = partial_tree[contested] * n_edges + pick[contested]
                chosen = decide(contested, keys, taxon, range(taxon, taxon + 1), is_open, implied)
                places[contested, taxon] = (position == chosen).argmax(axis=1)
            _split_edge(origin, places, taxon)
            keys = partial_tree * n_edges + places[:, taxon]
            partial_tree = distinct(keys.astype(np.uint64))[1].astype(np.int64)


def _split_edge(origin: Ints, places: Ints, taxon: int) -> None:
    split = np.take_along_axis(origin, places[:, taxon, None], axis=1)
    origin[:, 2 * taxon - 3 : 2 * taxon - 1] = split


def replay(sets: StateSets, blocks: Sequence[range], places: Ints) -> Replay:
    """The decisions that build the given trees."""
    return recorded(sets, blocks, places.copy(), lambda *asked: asked[-1])


def recorded(sets: StateSets, blocks: Sequence[range], places: Ints, choose: Chooser) -> Replay:
    """As `insert_taxa`, but it returns the decisions."""
    stages: list[Stage] = []
    trees, decisions, positions = [], [], []
    n_decisions = 0

    def record(stage: Stage, which: Ints, local_decisions: Ints, implied: Ints) -> Ints:
        nonlocal n_decisions
        chosen = choose(stage, which, local_decisions, implied)
        stages.append(stage)
        trees.append(which.repeat(len(stage.taxa)))
        decisions.append(n_decisions + local_decisions.ravel())
        positions.append(chosen.ravel())
        n_decisions += len(stage.n_open) * len(stage.taxa)
        return chosen

    insert_taxa(sets, blocks, places, record)
    table = tabulate(stages)
    made = np.concatenate(decisions)
    options = table.offsets[made] + np.concatenate(positions)
    rows = table.option_rows[options]
    return Replay(table, len(places), np.concatenate(trees), made, options, rows)
