"""Taxon names: which are allowed, and when two spellings mean one taxon."""

import re
from collections.abc import Sequence

from mdtree_cli.errors import InputError
from mdtree_cli.formats.limits import check_size
from mdtree_cli.formats.source import excerpt

_UNDECODED = re.compile("[\udc80-\udcff]")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NAMES_SHOWN = 5


def underscored(name: str) -> str:
    return name.replace(" ", "_")


def check_name(name: str) -> None:
    if not name.strip():
        raise InputError("a taxon has no name")
    if _UNDECODED.search(name):
        raise InputError(f"the name {excerpt(name)} is not UTF-8; save the file as UTF-8")
    if _CONTROL.search(name):
        raise InputError(f"the name {excerpt(name)} holds a tab, line break or control character")


def check_taxa(names: Sequence[str]) -> None:
    """Refuse names that could not be written out and told apart again."""
    check_size(len(names))
    seen = set()
    for name in names:
        check_name(name)
        if underscored(name) in seen:
            raise InputError(f"{name} occurs twice")
        seen.add(underscored(name))


def list_names(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


class TaxonIndex:
    """Finds a name as NEXUS does: a space is an underscore, and case counts only if it must."""

    def __init__(self, taxa: Sequence[str]) -> None:
        self.taxa = tuple(taxa)
        self._exact = {underscored(name): number for number, name in enumerate(taxa)}
        self._folded: dict[str, int | None] = {}
        for name, number in self._exact.items():
            folded = name.casefold()
            self._folded[folded] = None if folded in self._folded else number

    def find(self, name: str) -> int | None:
        name = underscored(name)
        return self._exact.get(name, self._folded.get(name.casefold()))

    def spell_out(self, label: str) -> str:
        """The taxon that a label names or, counting from 1, numbers; else the label itself."""
        number = self.find(label)
        if number is None and re.fullmatch("[1-9][0-9]{0,8}", label):
            number = int(label) - 1
        return label if number is None or number >= len(self.taxa) else self.taxa[number]
