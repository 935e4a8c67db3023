"""The distinct topologies of a sample, and its credible sets."""

from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.summaries.splits import ROUNDING, SplitTable


@dataclass(frozen=True, eq=False)
class Topologies:
    """Each distinct topology, the most probable first.

    Attributes:
        examples: The first tree that has it.
        probabilities: Its share of the sample's weight.
        counts: How many trees have it.
    """

    examples: Ints
    probabilities: Floats
    counts: Ints

    def credible_size(self, mass: float) -> int:
        """How many it takes to hold `mass`."""
        return int(np.searchsorted(self.probabilities.cumsum()[:-1], mass - ROUNDING)) + 1


def rank_topologies(table: SplitTable) -> Topologies:
    """A topology is known by the sum of a 64-bit hash of each of its splits."""
    keys = np.arange(len(table.splits), dtype=np.uint64)
    for _ in range(3):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    _, examples, which, counts = np.unique(table.summed_by_tree(keys), True, True, True)
    probabilities = np.bincount(which, table.weights).astype(float)
    order = np.lexsort((examples, -probabilities))
    return Topologies(examples[order], probabilities[order], counts[order])
