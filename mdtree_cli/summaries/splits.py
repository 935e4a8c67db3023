"""The splits of a tree sample, with their support and branch lengths.

A split is an integer of any width, with a bit for each taxon on the side away from taxon 0.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.trees.tree import Tree

HPD_MASS = 0.95
# Sums of weights are rounded, so an exact half may come out a little above or below.
ROUNDING = 1e-9
_BATCH_WORDS = 2**16
_LEAST_BATCH, _MOST_BATCH_WORDS = 256, 2**22


class LengthSummary(NamedTuple):
    """A branch's length among the trees that have it. All are NaN if none gives a length."""

    mean: float
    median: float
    hpd_low: float
    hpd_high: float


@dataclass(frozen=True, eq=False)
class SplitTable:
    """Every split that occurs. The first N are the taxa's own branches, in taxon order.

    Attributes:
        weights: (trees,), summing to 1.
        tip_lengths: (taxa, trees)
        starts: (inner splits + 1,). Split N + s owns `starts[s]:starts[s + 1]` of the next two.
        lengths: The length of every inner branch of every tree.
        trees: The tree that each of those branches is in.
        known_support: Of each split, if that is known from more trees than these.
    """

    splits: list[int]
    weights: Floats
    tip_lengths: Floats
    starts: Ints
    lengths: Floats
    trees: Ints
    known_support: Floats | None = None

    @property
    def n_taxa(self) -> int:
        return len(self.tip_lengths)

    @cached_property
    def support(self) -> Floats:
        """The share of the sample's weight that has each split."""
        return (
            self.support_under(self.weights) if self.known_support is None else self.known_support
        )

    def support_under(self, weights: Floats) -> Floats:
        """The same for other weights of the trees, which must sum to 1."""
        inner = np.add.reduceat(weights[self.trees], self.starts[:-1])
        return np.append(np.ones(self.n_taxa), np.where(inner > 1 - ROUNDING, 1.0, inner))

    def holders(self, row: int) -> Ints:
        """The trees that have `splits[row]`."""
        return np.arange(len(self.weights)) if row < self.n_taxa else self.trees[self._span(row)]

    def length_summary(self, row: int) -> LengthSummary:
        lengths = self.tip_lengths[row] if row < self.n_taxa else self.lengths[self._span(row)]
        return summarise_lengths(lengths, self.weights[self.holders(row)])

    def summed_by_tree(self, values: NDArray[np.generic]) -> NDArray[np.generic]:
        """(splits,) -> (trees,): the sum over each tree's inner splits."""
        sums = np.zeros(len(self.weights), values.dtype)
        np.add.at(sums, self.trees, values[self.n_taxa :].repeat(np.diff(self.starts)))
        return sums

    def rows_of(self, splits: Sequence[int]) -> list[int | None]:
        """Where each of `splits` is listed, if it is."""
        wanted = set(splits)
        rows = {split: row for row, split in enumerate(self.splits) if split in wanted}
        return [rows.get(split) for split in splits]

    def _span(self, row: int) -> slice:
        return slice(self.starts[row - self.n_taxa], self.starts[row - self.n_taxa + 1])


def count_splits(trees: Sequence[Tree], weights: Floats) -> SplitTable:
    """Tabulate trees on the same taxa, whose `weights` sum to 1."""
    n_taxa = trees[0].n_taxa
    numbers: dict[bytes, int] = defaultdict(count().__next__)
    tip_lengths = np.empty((n_taxa, len(trees)))
    found, owners, inner_lengths = [], [], []
    for batch in _batches(trees, n_taxa):
        lengths = np.array([trees[k].lengths for k in batch])
        inner = _inner_splits(np.array([trees[k].parents for k in batch]), n_taxa)
        found.append(np.fromiter(map(numbers.__getitem__, inner), np.int32, len(inner)))
        owners.append(np.array(batch, np.int32).repeat(lengths.shape[1] - n_taxa))
        inner_lengths.append(lengths[:, n_taxa:].ravel())
        tip_lengths[:, batch] = lengths[:, :n_taxa].T
    # Stable sorting is a linear radix sort when the type is narrow, as it usually can be.
    split_of = np.concatenate(found).astype(np.min_scalar_type(len(numbers)))
    order = np.argsort(split_of, kind="stable")
    tips = [split_from_side(1 << taxon, n_taxa) for taxon in range(n_taxa)]
    return SplitTable(
        splits=tips + [int.from_bytes(words, "little") for words in numbers],
        weights=weights,
        tip_lengths=tip_lengths,
        starts=np.append(0, np.bincount(split_of).cumsum()),
        lengths=np.concatenate(inner_lengths)[order],
        trees=np.concatenate(owners)[order],
    )


def splits_of(tree: Tree) -> list[int]:
    """The split on each edge."""
    return count_splits([tree], np.ones(1)).splits


def split_from_side(side: int, n_taxa: int) -> int:
    """The split that parts the taxa in the mask `side` from the rest."""
    return side ^ ((1 << n_taxa) - 1) if side & 1 else side


def smaller_side(split: int, n_taxa: int) -> list[int]:
    """The taxa on one side of a split."""
    side = split ^ ((1 << n_taxa) - 1) if 2 * split.bit_count() > n_taxa else split
    return [taxon for taxon, bit in enumerate(f"{side:b}"[::-1]) if bit == "1"]


def parents_from_splits(splits: Sequence[int], n_taxa: int) -> NDArray[np.int32]:
    """The tree with compatible inner `splits`, given smallest first: edge N + k is `splits[k]`."""
    root = n_taxa + len(splits)
    parents = np.full(root, root, np.int32)
    # The clades that have no parent yet, each under its lowest bit.
    orphans = {1 << taxon: (taxon, 1 << taxon) for taxon in range(n_taxa)}
    for node, split in enumerate(splits, n_taxa):
        rest = split
        while rest:
            child, clade = orphans.pop(rest & -rest)
            parents[child] = node
            rest ^= clade
        orphans[split & -split] = node, split
    return parents


def summarise_lengths(lengths: Floats, weights: Floats) -> LengthSummary:
    is_usable = np.isfinite(lengths) & (weights > 0)
    if not is_usable.any():
        return LengthSummary(np.nan, np.nan, np.nan, np.nan)
    lengths, weights = lengths[is_usable], weights[is_usable]
    if np.ptp(weights):
        weights = weights[np.argsort(lengths)]
    lengths, weights = np.sort(lengths), weights / weights.sum()
    mass = np.cumsum(weights)
    middle = np.searchsorted(mass, [0.5 - ROUNDING, 0.5 + ROUNDING])
    # For each possible start, the first end that encloses enough mass; then the shortest.
    goals = mass - weights + HPD_MASS - ROUNDING
    ends = np.searchsorted(mass, goals[goals <= mass[-1]])
    start = int(np.argmin(lengths[ends] - lengths[: len(ends)]))
    values = (lengths * weights).sum(), lengths[middle].mean(), lengths[start], lengths[ends[start]]
    return LengthSummary(*map(float, values))


def _n_words(n_taxa: int) -> int:
    return -(-n_taxa // 64)


def _batches(trees: Sequence[Tree], n_taxa: int) -> Iterator[list[int]]:
    """Groups of trees with equally many edges, whose masks fit the cache or at least memory."""
    by_size = defaultdict(list)
    for k, tree in enumerate(trees):
        by_size[len(tree.parents)].append(k)
    for n_edges, group in by_size.items():
        words = n_edges * _n_words(n_taxa)
        step = max(1, min(max(_BATCH_WORDS // words, _LEAST_BATCH), _MOST_BATCH_WORDS // words))
        yield from (group[start : start + step] for start in range(0, len(group), step))


def _inner_splits(parents: Ints, n_taxa: int) -> list[bytes]:
    """The split at each inner edge of (trees, edges) `parents`, tree by tree, as bytes."""
    n_trees, n_edges = parents.shape
    clades = np.zeros((n_edges + 1, n_trees, _n_words(n_taxa)), "<u8")
    tips, rows = np.arange(n_taxa), np.arange(n_trees)
    clades[tips, :, tips // 64] = (np.uint64(1) << (tips % 64).astype(np.uint64))[:, None]
    for node, parent in enumerate(parents.T):
        clades[parent, rows] |= clades[node]
    inner = np.ascontiguousarray(clades[n_taxa:-1].swapaxes(0, 1))
    inner ^= clades[-1, 0] * (inner[..., :1] & np.uint64(1))
    splits: list[bytes] = inner.view(f"V{8 * _n_words(n_taxa)}").ravel().tolist()
    return splits
