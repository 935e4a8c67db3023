"""A tree sample's summary: one tree, with the support and length of each of its branches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import source_name
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.summaries.choosing import choose_splits
from mdtree_cli.summaries.method import Method
from mdtree_cli.summaries.outgroup import outgroup_edge
from mdtree_cli.summaries.precision import Agreement, agreement, support_errors, supports_by_file
from mdtree_cli.summaries.sample import TreeSample, load_sample
from mdtree_cli.summaries.splits import (
    LengthSummary,
    SplitTable,
    count_splits,
    parents_from_splits,
    splits_of,
)
from mdtree_cli.summaries.topologies import Topologies, rank_topologies
from mdtree_cli.trees.rooting import midpoint_of
from mdtree_cli.trees.tree import Root, Tree

_UNSEEN = LengthSummary(np.nan, np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Consensus:
    """`splits`, `support`, `support_error` and `lengths` have an entry for each edge of `tree`.

    Attributes:
        method: How the tree was chosen, or None if it was given.
        tree: Its branch lengths are the medians, unless it was given with its own.
        splits: A bit for each taxon on the side of the edge away from the first taxon.
        support: The share of the sample that has the split.
        support_error: Its Monte Carlo standard error, unless the trees are weighted.
    """

    sample: TreeSample
    table: SplitTable
    method: Method | None
    tree: Tree
    splits: tuple[int, ...]
    support: Floats
    support_error: Floats | None
    lengths: tuple[LengthSummary, ...]

    @property
    def taxa(self) -> tuple[str, ...]:
        return self.sample.taxa

    @property
    def n_trees(self) -> int:
        """The trees used, after burn-in."""
        return len(self.sample.trees)

    @cached_property
    def topologies(self) -> Topologies:
        return rank_topologies(self.table)

    @cached_property
    def supports_by_file(self) -> Floats:
        """(files, the table's splits)"""
        return supports_by_file(self.sample, self.table)

    @property
    def agreement(self) -> Agreement | None:
        """Between the files, if there are several. Its average is MrBayes' ASDSF."""
        if len(self.sample.files) == 1:
            return None
        return agreement(self.supports_by_file[:, len(self.taxa) :])


@dataclass(frozen=True)
class Choice:
    """Which tree to give, and where to root it. See `api.consensus`."""

    method: str | None = None
    onto: Path | None = None
    outgroup: Sequence[str] = ()
    midpoint: bool = False

    def __post_init__(self) -> None:
        if self.method is not None and self.onto is not None:
            raise InputError("--method and --onto each choose the tree; give only one")
        if self.method not in (None, *Method):
            raise InputError(f"--method {self.method!r}: use one of {', '.join(Method)}")
        if self.outgroup and self.midpoint:
            raise InputError("--outgroup and --midpoint each place the root; give only one")


def summarise(paths: Sequence[Path], burnin: float | None, choice: Choice) -> Consensus:
    sample = load_sample(paths, burnin)
    return summarise_sample(sample, count_splits(sample.trees, sample.weights), choice)


def summarise_sample(sample: TreeSample, table: SplitTable, choice: Choice) -> Consensus:
    onto, outgroup = choice.onto, choice.outgroup
    chosen_by = Method(choice.method or Method.MAJORITY) if onto is None else None
    if chosen_by:
        parents = parents_from_splits(choose_splits(table, chosen_by), table.n_taxa)
        tree = Tree(parents, np.full(len(parents), np.nan))
    elif onto:
        tree = _given_tree(onto, sample)
    splits = splits_of(tree)
    rows = table.rows_of(splits)
    lengths = tuple(_UNSEEN if row is None else table.length_summary(row) for row in rows)
    if np.isnan(tree.lengths).all():
        tree = replace(tree, lengths=np.array([length.median for length in lengths]))
    if outgroup:
        tree = replace(tree, root=Root(outgroup_edge(outgroup, sample.taxa, splits, table), 0.5))
    if choice.midpoint:
        if np.isnan(tree.lengths).any():
            raise InputError("--midpoint: needs a length for every branch; use --outgroup")
        tree = replace(tree, root=midpoint_of(tree))
    # Row 0 is a tip's, which has no error either.
    listed, is_seen = [row or 0 for row in rows], [row is not None for row in rows]
    support, errors = table.support[listed] * is_seen, support_errors(sample, table, listed)
    return Consensus(sample, table, chosen_by, tree, tuple(splits), support, errors, lengths)


def _given_tree(path: Path, sample: TreeSample) -> Tree:
    first, *others = read_trees(path, sample.taxa, taxa_source=next(iter(sample.files))).trees
    splits = set(splits_of(first))
    if any(set(splits_of(other)) != splits for other in others):
        raise InputError(f"--onto {source_name(path)}: holds several topologies; give it one tree")
    return first
