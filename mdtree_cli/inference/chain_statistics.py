"""What each chain has seen of the splits and parameters.

Chains are independent, so how they differ gives the error of any mean, however slowly each moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints, Words
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.trees.keys import distinct, split_keys

_MIN_KEPT_FREQUENCY = 0.002


@dataclass(frozen=True)
class ChainStatistics:
    """Weighted sums. The last axis is the chain."""

    totals: Floats
    keys: Words
    split_sums: Floats
    """(keys, chains). Splits with next to no support are left out."""
    log_moments: Floats
    """(2, columns, chains): the logs of the tree length and the parameters, and their squares."""

    @staticmethod
    def from_trees(
        posterior: Posterior, trees: Trees, weights: Floats, chain_indices: Ints, count: int
    ) -> "ChainStatistics":
        """`chain_indices` says which of `count` chains saw each tree."""
        keys = np.ascontiguousarray(split_keys(trees.parents)[:, posterior.n_taxa :])
        firsts, which = distinct(keys.ravel())
        each_weight = weights.repeat(keys.shape[1])
        is_kept = np.bincount(which, each_weight) >= _MIN_KEPT_FREQUENCY * weights.sum()
        # Those left out share one last row.
        rows = np.where(is_kept, is_kept.cumsum() - 1, is_kept.sum())[which]
        cells = rows * count + chain_indices.repeat(keys.shape[1])
        splits = np.bincount(cells, each_weight, (is_kept.sum() + 1) * count).reshape(-1, count)
        logs = np.log(list(posterior.columns(trees).values()))
        sums = [
            [np.bincount(chain_indices, weights * x**power, count) for x in logs]
            for power in (1, 2)
        ]
        totals = np.bincount(chain_indices, weights, count).astype(float)
        return ChainStatistics(
            totals, keys.ravel()[firsts[is_kept]], splits[:-1].astype(float), np.array(sums)
        )

    @staticmethod
    def added(parts: Sequence["ChainStatistics"]) -> "ChainStatistics":
        """The same chains, at different times."""
        keys, splits = _aligned(parts)
        totals = np.sum([part.totals for part in parts], axis=0)
        logs = np.sum([part.log_moments for part in parts], axis=0)
        return ChainStatistics(totals, keys, np.sum(splits, axis=0), logs)

    @staticmethod
    def joined(parts: Sequence["ChainStatistics"]) -> "ChainStatistics":
        """Different chains."""
        keys, splits = _aligned(parts)
        totals = np.concatenate([part.totals for part in parts])
        logs = np.concatenate([part.log_moments for part in parts], axis=2)
        return ChainStatistics(totals, keys, np.hstack(splits), logs)

    def divided(self, count: int) -> list["ChainStatistics"]:
        """Undo `joined`, for `count` equal parts. They keep the same keys."""
        arrays = (
            np.split(x, count, axis=-1) for x in (self.totals, self.split_sums, self.log_moments)
        )
        return [
            ChainStatistics(totals, self.keys, splits, logs)
            for totals, splits, logs in zip(*arrays, strict=True)
        ]

    def scale_chains(self, factors: Floats) -> "ChainStatistics":
        """Multiply each chain's weights by its entry in `factors`."""
        return ChainStatistics(
            self.totals * factors, self.keys, self.split_sums * factors, self.log_moments * factors
        )

    @property
    def supports(self) -> Floats:
        return self._mean(self.split_sums)

    @property
    def support_errors(self) -> Floats:
        return self._error(self.split_sums)

    @property
    def means(self) -> Floats:
        return self._mean(self.log_moments[0])

    @property
    def deviations(self) -> Floats:
        return np.sqrt(np.maximum(self._mean(self.log_moments[1]) - self.means**2, 1e-12))

    @property
    def mean_errors(self) -> Floats:
        """In deviations."""
        return self._error(self.log_moments[0]) / self.deviations

    def effective_size(self) -> float:
        """Of equally weighted trees: the lesser of the splits' and the parameters', on average.

        One more split, as if even and independent, keeps a few rare ones from deciding it.
        """
        spread = (self.supports * (1 - self.supports)).sum() + 0.25
        variance = (self.support_errors**2).sum() + 0.25 / self.totals.sum()
        return float(1 / max(variance / spread, (self.mean_errors**2).mean()))

    def _mean(self, sums: Floats) -> Floats:
        return np.asarray(sums.sum(axis=1) / self.totals.sum())

    def _error(self, sums: Floats) -> Floats:
        residuals = sums - self._mean(sums)[:, None] * self.totals
        squares = (residuals**2).sum(axis=1) * len(self.totals) / (len(self.totals) - 1)
        return np.asarray(np.sqrt(squares) / self.totals.sum())


def _aligned(parts: Sequence[ChainStatistics]) -> tuple[Words, list[Floats]]:
    keys = np.unique(np.concatenate([part.keys for part in parts]))
    tables: list[Floats] = [np.zeros((len(keys), len(part.totals))) for part in parts]
    for table, part in zip(tables, parts, strict=True):
        table[np.searchsorted(keys, part.keys)] = part.split_sums
    return keys, tables
