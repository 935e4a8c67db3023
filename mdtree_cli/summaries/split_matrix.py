"""A tree sample's splits as characters, which stand in for an alignment."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.summaries.splits import SplitTable, smaller_side

_LEAST_SUPPORT = 0.01
_COPIES = 2


def split_matrix(table: SplitTable) -> tuple[Ints, Floats]:
    """(taxa, characters) twice: bit masks of states for parsimony, and vectors for embeddings.

    A split with more support has more copies in the first, and larger entries in the second.
    """
    n_taxa = table.n_taxa
    least = min(_LEAST_SUPPORT, table.support[n_taxa:].max())
    rows = n_taxa + np.flatnonzero(table.support[n_taxa:] >= least)
    sides = np.zeros((n_taxa, len(rows)), np.uint32)
    for column, row in enumerate(rows):
        sides[smaller_side(table.splits[row], n_taxa), column] = 1
    sizes = np.sqrt(table.support[rows])
    states = 1 + sides.repeat(np.rint(_COPIES * sizes).astype(int), axis=1)
    return states, np.multiply(sides, sizes)
