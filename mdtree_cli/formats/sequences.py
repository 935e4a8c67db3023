"""Each taxon's sequence without its gaps, which an alignment shares with its unaligned twin."""

import hashlib
from collections.abc import Iterator

import numpy as np

from mdtree_cli.arrays import Ints
from mdtree_cli.evolution.alignment import AMINO_ACIDS, NUCLEOTIDES, Alignment, DataType

_LETTERS = {DataType.DNA: NUCLEOTIDES + "N", DataType.PROTEIN: AMINO_ACIDS + "X"}


def ungapped_sequences(alignment: Alignment, kind: DataType) -> list[str]:
    """The sites of one molecule in upper case. An ambiguous cell is N, or in protein X."""
    letters = np.frombuffer(_LETTERS[kind].encode(), np.uint8)
    states = (
        np.where(np.bitwise_count(cells) == 1, np.bitwise_count(cells - 1), kind.n_states)
        for cells in _known_cells(alignment, kind)
    )
    return [letters[row].tobytes().decode() for row in states]


def sequence_digests(alignment: Alignment) -> dict[str, list[str]]:
    """For each type of data, the SHA-256 of each taxon's cells."""
    return {
        kind.value: [
            hashlib.sha256(cells.astype("<u4").tobytes()).hexdigest()
            for cells in _known_cells(alignment, kind)
        ]
        for kind in alignment.data_types
    }


def _known_cells(alignment: Alignment, kind: DataType) -> Iterator[Ints]:
    is_of_kind = alignment.site_types == kind.code
    return (row[is_of_kind & (row != kind.missing)] for row in alignment.states)
