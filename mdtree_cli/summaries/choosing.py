"""Which of a sample's splits make up its summary tree."""

from collections.abc import Iterator

import numpy as np

from mdtree_cli.summaries.method import Method
from mdtree_cli.summaries.splits import ROUNDING, SplitTable


def choose_splits(table: SplitTable, method: Method) -> list[int]:
    """Compatible inner splits, smallest first."""
    choose = {
        Method.MAJORITY: _majority,
        Method.ALL_COMPATIBLE: _all_compatible,
        Method.MOST_CREDIBLE: _most_credible,
    }[method]
    return sorted(choose(table), key=lambda split: (split.bit_count(), split))


def _majority(table: SplitTable) -> Iterator[int]:
    """The splits in over half of the sample. Two at exactly a half may conflict."""
    for row in np.flatnonzero(table.support > 0.5 + ROUNDING)[table.n_taxa :]:
        yield table.splits[row]


def _all_compatible(table: SplitTable) -> Iterator[int]:
    """From the best supported down, each split that fits those already taken."""
    n_taxa = table.n_taxa
    everything = table.splits[0]
    parent_of = dict.fromkeys(table.splits[1:n_taxa], everything)
    ranks = (table.support[n_taxa:] / ROUNDING).round().tolist()
    for rank, split in sorted(zip(ranks, table.splits[n_taxa:], strict=True), reverse=True):
        if not rank or len(parent_of) == 2 * n_taxa - 4:
            return
        if children := _clades_within(split, parent_of):
            parent_of[split] = parent_of[children[0]]
            parent_of |= dict.fromkeys(children, split)
            yield split


def _clades_within(split: int, parent_of: dict[int, int]) -> list[int]:
    """The sibling clades whose union is `split`, or none if a clade conflicts with it."""
    children, rest = [], split
    while rest:
        clade = rest & -rest
        while (parent := parent_of[clade]) & split == parent:
            clade = parent
        if parent & split != split:
            return []
        children.append(clade)
        rest ^= clade
    return children


def _most_credible(table: SplitTable) -> Iterator[int]:
    """The sampled tree with the largest product of supports, among the most resolved."""
    with np.errstate(divide="ignore"):
        credibility = table.summed_by_tree(np.log(table.support))
    n_splits = np.bincount(table.trees, minlength=len(table.weights))
    best = np.lexsort((credibility, n_splits, table.weights > 0))[-1]
    for row in np.searchsorted(table.starts, np.flatnonzero(table.trees == best), "right"):
        yield table.splits[table.n_taxa + row - 1]
