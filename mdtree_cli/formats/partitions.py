"""Partitions: those that an alignment defines, codon positions, and RAxML and IQ-TREE files."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Ints
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.evolution.model_names import is_model_name, split_models
from mdtree_cli.formats.nexus import commands, is_nexus, split_assignment, unquote
from mdtree_cli.formats.nexus_sets import Sets, set_key, set_name
from mdtree_cli.formats.rows import filled_lines
from mdtree_cli.formats.source import blaming, decode, excerpt, read_bytes
from mdtree_cli.formats.taxa import list_names

_TYPE_WORDS = ("DNA", "NT", "AA", "PROT", "PROTEIN", "BIN", "MULTI", "MORPH")
"""What a partition file may give in place of a model."""


class Part(NamedTuple):
    name: str
    sites: Ints
    """Columns of the alignment's `states`. It is empty if the file excludes them all."""
    model: str | None = None


def choose_partitions(choice: str | Path, alignment: Alignment) -> list[Part]:
    """What `--partitions` names: one of the alignment's partitions, a keyword, or a file."""
    name, sites = set_key(str(choice)), SiteLists(alignment)
    defined = {set_key(key): key for key in alignment.partitions}
    if name in defined:
        return named_partition(defined[name], alignment)
    if name not in ("codon", "charsets") and not Path(choice).exists():
        known = list_names([*alignment.partitions, "codon", "charsets"])
        raise InputError(
            f"--partitions {str(choice)!r}: no such file; give one, or one of: {known}"
        )
    if name == "codon":
        if alignment.data_types != {DataType.DNA} or sites.n_written % 3:
            raise InputError(
                "--partitions codon: the alignment is not whole codons of nucleotides; "
                "give the positions in a partition file"
            )
        return [Part(f"position {k}", sites.members(f"{k}-.\\3")) for k in (1, 2, 3)]
    if name == "charsets":
        with blaming("--partitions charsets"):
            return sites.checked([Part(*charset) for charset in alignment.charsets.items()])
    data = read_bytes(Path(choice))
    with blaming(str(choice)):
        text = decode(data)
        return sites.checked(_nexus_file(text, sites) if is_nexus(text) else _raxml(text, sites))


def named_partition(name: str, alignment: Alignment) -> list[Part]:
    sites = SiteLists(alignment)
    with blaming(f"partition {name}"):
        return sites.checked(_listed(alignment.partitions[name], sites))


def by_data_type(alignment: Alignment) -> list[Part]:
    """MrBayes' default partition: one part for each type that the matrix declares."""
    if alignment.declared_types:
        return _listed(alignment.declared_types, SiteLists(alignment))
    return [Part("all", np.arange(alignment.n_sites))]


class SiteLists:
    """Reads lists of sites as the file numbers them, which counts those that it excludes."""

    def __init__(self, alignment: Alignment) -> None:
        self.n_written = alignment.n_sites + len(alignment.excluded_sites)
        self._site_of = alignment.site_numbers - 1
        self._column_of = np.full(self.n_written, -1)
        self._column_of[self._site_of] = np.arange(alignment.n_sites)
        self.sets = Sets(self.n_written, f"the alignment has {self.n_written} sites")
        for name, columns in alignment.charsets.items():
            self.sets.add(name, self._site_of[columns])

    def members(self, text: str) -> Ints:
        columns = self._column_of[self.sets.members(text)]
        return columns[columns >= 0]

    def checked(self, parts: list[Part]) -> list[Part]:
        if not parts:
            raise InputError("no partitions are defined")
        uses = np.zeros(len(self._site_of), int)
        for part in parts:
            uses[part.sites] += 1
        if (uses > 1).any():
            column = (uses > 1).argmax()
            first, second, *_ = (part.name for part in parts if column in part.sites)
            raise InputError(
                f"{first} and {second} overlap, first at site {self._site_of[column] + 1}; "
                "put each site in one partition"
            )
        if len(left := self._site_of[uses == 0] + 1):
            raise InputError(
                f"it leaves out {len(left)} of the sites ({list_names(list(map(str, left)))}); "
                "put each site in one partition, or exclude it"
            )
        return parts


def _listed(text: str, sites: SiteLists) -> list[Part]:
    """`2: first, second` as in MrBayes, or a CHARPARTITION, whose labels may be models."""
    count = re.match(r"\s*+([0-9]{1,9}+)\s*+:(?![^:]*+:)", text)
    items = split_models(text[count.end() :] if count else text)
    if count and int(count[1]) != len(items):
        raise InputError(f"it promises {count[1]} parts and lists {len(items)}")
    parts: list[Part] = []
    for item in items:
        label, _, listed = (piece.strip() for piece in item.rpartition(":"))
        if not label and not count and parts:  # The comma was inside one part's list.
            parts[-1] = parts[-1]._replace(sites=np.union1d(parts[-1].sites, sites.members(listed)))
            continue
        is_named = not label or (is_model_name(label) and re.fullmatch(r"[^\W\d]\S*+", listed))
        name = " ".join(unquote(listed if is_named else label).split())
        parts.append(
            Part(name, sites.members(listed), unquote(label) if is_model_name(label) else None)
        )
    return parts


def _nexus_file(text: str, sites: SiteLists) -> list[Part]:
    """Its one partition or, failing that, its charsets."""
    charsets, partitions = [], {}
    for _, keyword, arguments, statement in commands(text):
        with blaming(excerpt(statement.text)):
            name, listed = split_assignment(arguments) or ("", "")
            if keyword == "charset":
                if ":" in listed:
                    raise InputError("it takes sites from another file; join the alignments first")
                listed = re.sub(rf"^\s*+(?:{'|'.join(_TYPE_WORDS)})\s*+,", "", listed)
                sites.sets.define(f"{name}={listed}")
                charsets.append(Part(set_name(name), sites.members(name)))
            elif keyword in ("charpartition", "partition"):
                partitions[name] = _listed(listed, sites)
    if len(partitions) > 1:
        raise InputError(f"defines several partitions ({list_names(list(partitions))}); keep one")
    return next(iter(partitions.values()), charsets)


def _raxml(text: str, sites: SiteLists) -> list[Part]:
    """Lines such as `GTR+G, gene1 = 1-300\\3, 302-600`."""
    parts = []
    for line in filled_lines(re.sub(r"(?m)^\s*+#.*+", "", text)):
        head, equals, listed = line.partition("=")
        *model, name = (piece.strip() for piece in split_models(head))
        with blaming(excerpt(line)):
            if not equals or len(model) != 1 or not name or not listed.strip():
                raise InputError("expected MODEL, NAME = SITES")
            members = sites.members(listed.replace("/", "\\").rstrip("; \t"))
        parts.append(Part(name, members, _model_or_none(model[0])))
    return parts


def _model_or_none(word: str) -> str | None:
    return None if word.upper() in ("", *_TYPE_WORDS) else word
