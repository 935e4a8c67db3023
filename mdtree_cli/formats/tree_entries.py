"""Find the trees in NEXUS, Newick and RevBayes files, without parsing them yet."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mdtree_cli.errors import InputError
from mdtree_cli.formats import nexus
from mdtree_cli.formats.marks import find_comment
from mdtree_cli.formats.rows import filled_lines
from mdtree_cli.formats.source import excerpt
from mdtree_cli.formats.taxa import TaxonIndex, check_taxa

_TRACE_HEADER = re.compile(r'(?:\s++|#.*+)*+"?Iteration"?\t.*+', re.IGNORECASE)
_CHAIN_NAME = re.compile(r"(?:gen\.|rep\.|state_)([0-9]{1,18})", re.IGNORECASE)
_WEIGHT = re.compile(r"\[&[Ww][\s=]([^\[\]]*+)\]")
_TRANSLATION = re.compile(rf"(?:{nexus.QUOTED}|[^,])++")


class Labels:
    """How the tips of one trees block stand for taxa."""

    def __init__(self, taxlabels: Sequence[str] = (), table: Mapping[str, str] = {}) -> None:
        self._table = table
        self.declared = TaxonIndex(taxlabels or list(table.values()))
        self._has_numbers = bool(taxlabels)

    def name_of(self, label: str) -> str:
        if label in self._table:
            return self._table[label]
        return self.declared.spell_out(label) if self._has_numbers else label


class Entry(NamedTuple):
    newick: str  # without comments or semicolon
    finished: bool
    labels: Labels
    name: str = ""
    generation: int | None = None
    weight: float | None = None
    our_comment: str | None = None


def tree_entries(text: str) -> Iterator[Entry]:
    if nexus.is_nexus(text):
        return _nexus_entries(text)
    if header := _TRACE_HEADER.match(text):
        return _trace_entries(text[header.end() :])
    if not text.startswith("(", nexus.content_start(text)):
        first_line = excerpt(text.lstrip().partition("\n")[0])
        raise InputError(f"is not a NEXUS or Newick tree file: it starts with {first_line}")
    return _newick_entries(text, Labels())


def _newick_entries(text: str, labels: Labels) -> Iterator[Entry]:
    for raw, newick, finished in nexus.statements(text):
        if newick.strip():
            yield Entry(newick, finished, labels, "", None, _weight(raw), find_comment(raw))


def _trace_entries(text: str) -> Iterator[Entry]:
    """The rows of a RevBayes trace: an iteration, some numbers and a tree."""
    labels = Labels()
    lines = filled_lines(text)
    for number, line in enumerate(lines, 1):
        iteration, *cells = map(nexus.unquote, line.strip().split("\t"))
        trees = [cell for cell in cells if cell.startswith("(")]
        if not trees and 1 < number == len(lines):
            yield Entry("", False, labels)
        elif len(trees) == 1 and re.fullmatch("[0-9]{1,18}", iteration):
            entry = next(_newick_entries(trees[0], labels))
            is_finished = entry.finished or number < len(lines)
            yield entry._replace(generation=int(iteration), finished=is_finished)
        else:
            raise InputError(f"row {number} of the trace must hold an iteration and one tree")


def _nexus_entries(text: str) -> Iterator[Entry]:
    taxlabels: list[str] = []
    labels, our_comment = Labels(), None
    for block, keyword, arguments, (raw, statement, finished) in nexus.commands(text):
        if keyword == "begin" and "#nexus" in statement.lower():
            taxlabels, our_comment = [], None  # the start of a file joined on by cat
        our_comment = find_comment(raw) or our_comment
        if keyword == "taxlabels":
            taxlabels = [nexus.unquote(word) for word in nexus.words(arguments)]
        elif block != "trees":
            continue
        elif keyword == "begin":
            labels = Labels(taxlabels)
        elif keyword == "translate" and finished:
            labels = Labels(taxlabels, _translation(arguments))
        elif keyword in ("tree", "utree"):
            name, newick = nexus.split_assignment(arguments) or ("", "")
            if finished and not newick:
                raise InputError(f"expected 'tree NAME = (...)' but found {excerpt(statement)}")
            name = nexus.unquote(name.removeprefix("*").strip())
            chain_name = _CHAIN_NAME.fullmatch(name)
            generation = int(chain_name[1]) if chain_name else None
            yield Entry(newick, finished, labels, name, generation, _weight(raw), our_comment)
        elif keyword not in ("title", "link") and "(" in arguments and "," in arguments:
            raise InputError(f"expected a tree command but found {excerpt(statement)}")


def _translation(arguments: str) -> dict[str, str]:
    table: dict[str, str] = {}
    for pair in filter(str.strip, _TRANSLATION.findall(arguments)):
        key, name = nexus.split_first_word(pair)
        if key in table or not name.strip() or "\n" in name.strip():
            raise InputError(f"TRANSLATE needs a new key, a name and a comma at {excerpt(pair)}")
        table[key] = nexus.unquote(name.strip())
    check_taxa(list(table.values()))
    return table


def _weight(raw: str) -> float | None:
    match = _WEIGHT.search(raw, 0, raw.rfind("]") + 1)
    if not match:
        return None
    numerator, _, denominator = match[1].partition("/")
    try:
        weight = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"{excerpt(match[0])} is not a tree weight")
    return weight
