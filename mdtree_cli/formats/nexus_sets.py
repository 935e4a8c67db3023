"""Sets of sites and taxa in NEXUS, and the commands that leave some out."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.nexus import QUOTED, Command, split_assignment, unquote
from mdtree_cli.formats.rows import squeeze
from mdtree_cli.formats.source import blaming, excerpt
from mdtree_cli.formats.taxa import TaxonIndex, list_names

_NUMBER = r"[0-9]{1,18}+|\."
_ITEM = re.compile(
    rf"(?P<first>{_NUMBER})(?:\s*+-\s*+(?P<last>{_NUMBER}))?"
    rf"(?:\s*+\\\s*+(?P<step>[0-9]{{1,18}}+))?(?![^\s,])|{QUOTED}|[^\s,]++"
)
_SET_HEAD = re.compile(rf"(\*?)\s*+({QUOTED}|[^\s(]++)\s*+(\(.*)?", re.DOTALL)
_CHANGES = ("exclude", "include", "delete", "restore")
# MrBayes takes any unambiguous start of a command. These are the shortest.
_ABBREVIATIONS = {"charse": "charset", "taxse": "taxset", "par": "partition"} | {
    name[:3]: name for name in _CHANGES
}


class Sets:
    """Reads lists such as `1-.\\3 7 coding` over `size` sites or taxa, and keeps named ones."""

    def __init__(
        self, size: int, limit: str, find: Callable[[str], int | None] = lambda _: None
    ) -> None:
        self._size, self._limit, self._find = size, limit, find
        self._named: dict[str, tuple[str, NDArray[np.intp]]] = {}

    def named(self) -> dict[str, NDArray[np.intp]]:
        return dict(self._named.values())

    def define(self, arguments: str) -> None:
        self.add(*self.read_definition(arguments))

    def add(self, name: str, members: NDArray[np.intp]) -> None:
        self._named[set_key(name)] = name, members

    def read_definition(self, arguments: str) -> tuple[str, NDArray[np.intp]]:
        sides = split_assignment(arguments)
        head = sides and _SET_HEAD.fullmatch(sides[0])
        if not sides or not head:
            raise InputError("expected NAME = LIST")
        is_vector = re.search(r"[(\s]vector[)\s]", head[3] or "", re.IGNORECASE)
        return unquote(head[2]), self._vector(sides[1]) if is_vector else self.members(sides[1])

    def members(self, text: str) -> NDArray[np.intp]:
        """The listed sites or taxa, sorted and counted from 0."""
        chosen = np.zeros(self._size, bool)
        for item in _ITEM.finditer(text):
            chosen[self._range(item) if item["first"] else self._lookup(unquote(item[0]))] = True
        return np.flatnonzero(chosen)

    def _range(self, item: re.Match[str]) -> slice:
        first, last = (
            self._size if end == "." else int(end)
            for end in (item["first"], item["last"] or item["first"])
        )
        step = int(item["step"] or 1)
        if last > self._size:
            raise InputError(f"it ends at {last}, but {self._limit}")
        if not 1 <= first <= last or not step:
            raise InputError(f"{excerpt(item[0])} is not a rising range counted from 1")
        return slice(first - 1, last, step)

    def _lookup(self, name: str) -> NDArray[np.intp] | slice | int:
        if set_key(name) in self._named:
            return self._named[set_key(name)][1]
        if (number := self._find(name)) is not None:
            return number
        if set_key(name) == "all":
            return slice(None)
        raise InputError(f"{excerpt(name)} is neither a range nor a name defined above")

    def _vector(self, text: str) -> NDArray[np.intp]:
        flags = squeeze(text)
        if len(flags) != self._size or flags.strip("01"):
            raise InputError(f"a vector needs a 0 or 1 for each member, and {self._limit}")
        return np.flatnonzero(np.frombuffer(flags.encode(), np.uint8) == ord("1"))


def apply_sets(alignment: Alignment, commands: Iterable[Command], taxa: Sequence[str]) -> Alignment:
    """Add charsets and MrBayes commands, and drop the sites and taxa that the file leaves out.

    `taxa` is the order in which the file numbers its taxa.
    """
    selection = _Selection(alignment, taxa)
    for command in commands:
        with blaming(excerpt(" ".join(command.statement.text[:200].split()))):
            selection.obey(command)
    return selection.result()


class _Selection:
    def __init__(self, alignment: Alignment, taxa: Sequence[str]) -> None:
        self.alignment, self.taxa = alignment, taxa
        self.charsets = Sets(alignment.n_sites, f"nchar={alignment.n_sites}")
        self.taxsets = Sets(len(taxa), f"ntax={len(taxa)}", TaxonIndex(taxa).find)
        self.pending_taxsets: list[str] = []
        self.excluded = np.zeros(alignment.n_sites, bool)
        self.eliminated = np.zeros(alignment.n_sites, bool)
        self.deleted = np.zeros(len(taxa), bool)
        self.causes: list[str] = []
        self.notes = list(alignment.notes)
        self.mrbayes_commands: list[str] = []
        self.partitions: dict[str, str] = {}
        self.analysis_started = False

    def obey(self, command: Command) -> None:
        block, keyword, arguments, statement = command
        if block == "mrbayes":
            keyword = _in_full(keyword)
            self.analysis_started |= keyword in ("mcmc", "ss")
            if keyword not in ("begin", "charset", *_CHANGES):
                self.mrbayes_commands.append(" ".join(statement.text.split()))
        if keyword == "charset":
            self.charsets.define(arguments)
        elif keyword in ("partition", "charpartition") and (sides := split_assignment(arguments)):
            self.partitions[set_name(sides[0])] = sides[1]
        elif keyword == "taxset":
            # Read only if taxa are deleted: a stale taxset is no reason to refuse the data.
            self.pending_taxsets.append(arguments)
        elif keyword == "exset" and arguments.lstrip().startswith("*"):
            name, sites = self.charsets.read_definition(arguments)
            self.excluded[:] = False
            self.excluded[sites] = True
            self.causes = [f"the default EXSET {excerpt(name)}"] if len(sites) else []
        elif keyword == "eliminate":
            self.eliminated[self.charsets.members(arguments)] = True
            self.causes.append("ELIMINATE")
        elif keyword in _CHANGES:
            self._change(block, keyword, arguments)

    def _change(self, block: str, keyword: str, arguments: str) -> None:
        if block != "mrbayes":
            self.notes.append(f"{keyword} in the {block} block is ignored")
        elif self.analysis_started:
            self.notes.append(f"{keyword} after the mrbayes block's first analysis is ignored")
        elif keyword in ("exclude", "include"):
            self.excluded[self.charsets.members(arguments)] = keyword == "exclude"
            self.causes.append("the mrbayes block")
        else:
            while self.pending_taxsets:
                self.taxsets.define(self.pending_taxsets.pop(0))
            self.deleted[self.taxsets.members(arguments)] = keyword == "delete"

    def result(self) -> Alignment:
        whole = self.alignment
        deleted = set(compress(self.taxa, self.deleted))
        kept_taxa = np.array([name not in deleted for name in whole.taxa])
        kept_sites = ~(self.excluded | self.eliminated)
        if not kept_sites.any() or not kept_taxa.any():
            raise InputError(f"it leaves out every {'taxon' if kept_sites.any() else 'site'}")
        states, notes = whole.states, list(dict.fromkeys(self.notes))
        if not kept_sites.all():
            states = states.compress(kept_sites, axis=1)
            causes = " and ".join(dict.fromkeys(self.causes))
            n_excluded = whole.n_sites - states.shape[1]
            notes.append(f"{n_excluded} of {whole.n_sites} sites are excluded by {causes}")
        if not kept_taxa.all():
            states = states[kept_taxa]
            names = list_names([name for name in whole.taxa if name in deleted])
            notes.append(f"the mrbayes block deletes {names}")
        column = np.cumsum(kept_sites) - 1
        charsets = self.charsets.named().items()
        return replace(
            whole,
            taxa=tuple(compress(whole.taxa, kept_taxa)),
            states=states,
            site_types=whole.site_types[kept_sites],
            charsets={name: column[sites[kept_sites[sites]]] for name, sites in charsets},
            mrbayes_commands=tuple(self.mrbayes_commands),
            notes=tuple(notes),
            partitions=self.partitions,
            excluded_sites=tuple(np.flatnonzero(~kept_sites).tolist()),
        )


def set_name(head: str) -> str:
    """The name in what stands before a definition's `=`."""
    match = _SET_HEAD.fullmatch(head)
    return unquote(match[2]) if match else head


def set_key(name: str) -> str:
    return name.replace(" ", "_").casefold()


def _in_full(keyword: str) -> str:
    for shortest, name in _ABBREVIATIONS.items():
        if keyword.startswith(shortest) and name.startswith(keyword):
            return name
    return keyword
