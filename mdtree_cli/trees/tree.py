"""The array tree.

A tree on N taxa is unrooted, and is stored hanging from one of its internal nodes:

- Tips are nodes 0 to N-1, in taxon order. Internal nodes follow.
- Every parent is numbered above its children, so counting upwards visits children first.
- The root is the last node and has no entry. Edge i is therefore the branch above node i.
- Every internal node joins three or more edges. A binary tree has 2N-3 edges, and its root
  has three children; a tree with polytomies has fewer edges.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Root(NamedTuple):
    """A point on an edge: `share` of its length lies below."""

    edge: int
    share: float


@dataclass(frozen=True, eq=False)
class Tree:
    """Each edge's upper node and length. A length that is not known is NaN."""

    parents: NDArray[np.int32]
    lengths: NDArray[np.float64]
    root: Root | None = None
    """Where it is drawn from, if not from the last node."""

    @property
    def n_taxa(self) -> int:
        return int(self.parents.min())

    @property
    def is_binary(self) -> bool:
        return len(self.parents) == 2 * self.n_taxa - 3
