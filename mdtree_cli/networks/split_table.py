"""Values stored by key. A table changes only between rounds, so q stays a fixed density."""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints, Words


@dataclass(frozen=True)
class SplitTable:
    keys: Words
    """Sorted. The last is the largest possible key, and stands for every split not listed."""
    values: Floats
    """(splits, ...)"""

    @staticmethod
    def constant(default: Floats | float) -> "SplitTable":
        return SplitTable(np.array([2**64 - 1], np.uint64), np.array([default]))

    def rows(self, keys: Words) -> Ints:
        """Where each key's value lies."""
        slots = np.searchsorted(self.keys, keys)
        return np.where(self.keys[slots] == keys, slots, len(self.keys) - 1)

    def look_up(self, keys: Words) -> Floats:
        return self.values[self.rows(keys)]

    def updated(self, keys: Words, values: Floats, default: Floats | float) -> "SplitTable":
        """With the mean of `values` (trees, edges, ...) for each of `keys` (trees, edges)."""
        keys, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        sums = np.zeros((len(keys), *values.shape[2:]))
        np.add.at(sums, which.reshape(values.shape[:2]), values)
        merged, firsts = np.unique(np.append(keys, self.keys), return_index=True)
        means = np.concatenate([(sums.T / counts).T, self.values])[firsts]
        means[-1] = default
        return SplitTable(merged, means)
