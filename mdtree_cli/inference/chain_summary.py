"""The posterior as a fit's chains saw it. It is stored, so a report needs no more sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mdtree_cli.arrays import Arrays, Floats, group_of, nested
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.weights import thinned

if TYPE_CHECKING:  # Importing it loads torch.
    from mdtree_cli.inference.chains import ChainSegment

_MAX_TREE_COUNT = 1000


@dataclass(frozen=True)
class ChainSummary:
    """The chains form equal, consecutive groups: replicates, or in adaptation, components."""

    statistics: ChainStatistics
    group_weights: Floats
    """(groups,): the relative posterior mass of the region that each group samples."""
    trees: Trees
    """A weighted subsample, for the branch lengths and quantiles that `statistics` lacks."""
    log_weights: Floats

    @staticmethod
    def from_segment(
        posterior: Posterior, segment: "ChainSegment", group_count: int, rng: np.random.Generator
    ) -> "ChainSummary":
        trees, log_weights = segment.candidates.trees, segment.log_probabilities
        statistics = ChainStatistics.from_trees(
            posterior, trees, np.exp(log_weights), segment.chain_indices, segment.chain_count
        )
        return ChainSummary(statistics, np.ones(group_count), trees, log_weights)._subsample(rng)

    @staticmethod
    def join_groups(
        groups: Sequence["ChainSummary"], log_masses: Floats, rng: np.random.Generator
    ) -> "ChainSummary":
        """From the summaries of single groups, whose regions have the relative `log_masses`."""
        log_scales = log_masses - np.log([x.statistics.totals.mean() for x in groups])
        return ChainSummary(
            ChainStatistics.joined([group.statistics for group in groups]),
            np.exp(log_masses),
            Trees.join([group.trees for group in groups]),
            np.concatenate([x.log_weights + y for x, y in zip(groups, log_scales, strict=True)]),
        )._subsample(rng)

    def append_steps(self, later: "ChainSummary", rng: np.random.Generator) -> "ChainSummary":
        return ChainSummary(
            ChainStatistics.added([self.statistics, later.statistics]),
            self.group_weights,
            Trees.join([self.trees, later.trees]),
            np.append(self.log_weights, later.log_weights),
        )._subsample(rng)

    @property
    def groups(self) -> list[ChainStatistics]:
        return self.statistics.divided(len(self.group_weights))

    def pool_groups(self, by_mass: bool = True) -> ChainStatistics:
        """All chains, with each group weighted by its mass or else equally."""
        totals = self.statistics.totals.reshape(len(self.group_weights), -1)
        factors = (self.group_weights if by_mass else 1) / totals.sum(axis=1)
        return self.statistics.scale_chains(factors.repeat(totals.shape[1]))

    def _subsample(self, rng: np.random.Generator) -> "ChainSummary":
        log_floor = np.logaddexp.reduce(self.log_weights) - np.log(_MAX_TREE_COUNT)
        kept, log_weights = thinned(self.log_weights, log_floor, rng)
        return replace(self, trees=self.trees[kept], log_weights=log_weights)

    def export(self) -> Arrays:
        groups = {"statistics": vars(self.statistics), "trees": vars(self.trees)}
        return nested(groups) | {
            "group_weights": self.group_weights,
            "log_weights": self.log_weights,
        }

    @staticmethod
    def from_arrays(arrays: Arrays) -> "ChainSummary":
        return ChainSummary(
            ChainStatistics(**group_of(arrays, "statistics")),
            arrays["group_weights"],
            Trees(**group_of(arrays, "trees")),
            arrays["log_weights"],
        )
