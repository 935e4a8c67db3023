"""Where matching starts: what the chains' topologies have shown of each branch.

Most branches lie where the trees agree, and come out the same on all of them. Such a branch is
*known* wherever its neighbours are the same, and matching then visits only the rest of the tree.
"""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.evolution.matching import Matched
from mdtree_cli.networks.split_table import SplitTable
from mdtree_cli.trees.keys import context_keys, split_keys

_LEAST_SHARE, _MOST_SPREAD = 0.12, 0.14
"""The share of topologies that a known branch is in, and the deviations that it varies by."""
_NO_DENSITY = -12.0
_NOTHING = np.zeros(len(Matched._fields))


@dataclass(frozen=True)
class KnownBranches:
    lengths: SplitTable
    """By split."""
    matches: SplitTable
    """By context: the fields of `Matched`, or zeros."""

    @staticmethod
    def none(length: float) -> "KnownBranches":
        return KnownBranches(SplitTable.constant(length), SplitTable.constant(_NOTHING))

    def first_lengths(self, parents: Ints) -> Floats:
        return self.lengths.look_up(split_keys(parents))

    def start(self, parents: Ints) -> Matched:
        known = Matched(*np.moveaxis(self.matches.look_up(context_keys(parents)), 2, 0))
        means = np.where(known.shape > 0, known.mean, self.first_lengths(parents))
        return known._replace(mean=means)

    def updated(self, parents: Ints, matched: Matched) -> "KnownBranches":
        """From topologies that were matched in full."""
        # A split that no tree has shown is a short one.
        short = float(np.quantile(matched.mean, 0.1))
        lengths = self.lengths.updated(split_keys(parents), matched.mean, short)

        keys, blank = context_keys(parents), SplitTable.constant(_NOTHING)
        values = np.stack(matched, axis=2).clip(_NO_DENSITY)
        matches = blank.updated(keys, values, _NOTHING)
        rows, n_rows = matches.rows(keys), len(matches.keys)
        squares = matched.shape * np.log(matched.mean / Matched(*matches.values.T).mean[rows]) ** 2
        counts = np.bincount(rows.ravel(), minlength=n_rows)
        is_steady = np.bincount(rows.ravel(), squares.ravel(), n_rows) < counts * _MOST_SPREAD**2
        is_known = is_steady & (counts >= _LEAST_SHARE * len(parents))
        return KnownBranches(lengths, SplitTable(matches.keys, matches.values * is_known[:, None]))

    def export(self) -> Arrays:
        return nested({name: vars(table) for name, table in vars(self).items()})

    @staticmethod
    def restored(arrays: Arrays) -> "KnownBranches":
        return KnownBranches(*(SplitTable(**group_of(arrays, x)) for x in ("lengths", "matches")))
