"""A character matrix, with each cell as the set of states that it allows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

NUCLEOTIDES = "ACGT"
AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYV"
MAX_STANDARD_STATES = 32


class DataType(StrEnum):
    """What a site holds. RNA is DNA; morphology and restriction sites are standard."""

    DNA = "dna"
    PROTEIN = "protein"
    STANDARD = "standard"

    @property
    def n_states(self) -> int:
        """The number of states; for standard data, the most that a character can have."""
        if self is DataType.STANDARD:
            return MAX_STANDARD_STATES
        return len(NUCLEOTIDES if self is DataType.DNA else AMINO_ACIDS)

    @property
    def missing(self) -> int:
        """The mask of a gap or an unknown cell, which allows every state."""
        return (1 << self.n_states) - 1

    @property
    def code(self) -> int:
        """This type's value in `Alignment.site_types`."""
        return list(DataType).index(self)


@dataclass(frozen=True, eq=False)
class Alignment:
    """The taxa and sites to analyse, after any exclusions that the file asks for.

    Attributes:
        taxa: Names as the file spells them.
        states: (taxa, sites). Bit k is set where the cell allows state k, in the order of
            `NUCLEOTIDES`, of `AMINO_ACIDS`, or of a standard character's symbols.
        site_types: (sites,). Each site's index into `list(DataType)`.
        charsets: Named sets of columns of `states`, sorted and counted from 0.
        mrbayes_commands: The commands of any mrbayes block, without comments or semicolons,
            apart from charset, exclude, include, delete and restore.
        notes: What the user should be told about how the file was read.
        excluded_sites: The file's sites, counted from 0, that `states` leaves out. Site
            numbers in `mrbayes_commands` and the next two still count them.
        partitions: The unread definition of each CHARPARTITION and MrBayes partition, by name.
        declared_types: The list in `datatype=mixed(...)`, or the like for restriction sites.
    """

    taxa: tuple[str, ...]
    states: NDArray[np.uint32]
    site_types: NDArray[np.uint8]
    charsets: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)
    mrbayes_commands: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    excluded_sites: tuple[int, ...] = ()
    partitions: Mapping[str, str] = field(default_factory=dict)
    declared_types: str = ""

    @property
    def n_taxa(self) -> int:
        return len(self.taxa)

    @property
    def n_sites(self) -> int:
        return int(self.states.shape[1])

    @property
    def site_numbers(self) -> NDArray[np.intp]:
        """The file's number for each column of `states`, counted from 1."""
        numbers = np.arange(1, self.n_sites + len(self.excluded_sites) + 1)
        return np.delete(numbers, list(self.excluded_sites))

    def has_data_of(self, other: "Alignment") -> bool:
        """Whether the two hold the same cells, in any order of the taxa."""
        if sorted(self.taxa) != sorted(other.taxa) or self.n_sites != other.n_sites:
            return False
        mine, theirs = (each.states[np.argsort(each.taxa)] for each in (self, other))
        return np.array_equal(mine, theirs) and np.array_equal(self.site_types, other.site_types)

    @property
    def data_types(self) -> frozenset[DataType]:
        return frozenset(kind for kind in DataType if kind.code in self.site_types)
