"""From the lines of a matrix to one row a taxon, for the layouts of NEXUS and PHYLIP."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mdtree_cli.errors import InputError
from mdtree_cli.formats.limits import check_size
from mdtree_cli.formats.taxa import check_taxa

NameSplitter = Callable[[str], tuple[str, str]]

STATE_SET = re.compile(r"\{[^{}()]++\}|\([^{}()]++\)")
_PLAINLY_CELLS = re.compile(r"[ACGTUNacgtun0-9?.-]++|[A-Z*?.-]{10,}+")


class Row(NamedTuple):
    name: str
    cells: str  # without spaces; a set of states such as {AG} is one cell

    @property
    def n_sites(self) -> int:
        return count_sites(self.cells)


class Dimensions(NamedTuple):
    """The size that a file declares, and its own words for it."""

    n_taxa: int
    n_sites: int
    taxa_claim: str
    sites_claim: str

    def fit(self, rows: Sequence[Row]) -> bool:
        return len(rows) == self.n_taxa and all(row.n_sites == self.n_sites for row in rows)


def count_sites(cells: str) -> int:
    return len(STATE_SET.sub("?", cells) if "{" in cells or "(" in cells else cells)


def squeeze(text: str) -> str:
    return "".join(text.split())


def filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line and not line.isspace()]


def sequential_rows(lines: Iterable[str], n_sites: int, split_name: NameSplitter) -> list[Row]:
    """Each taxon in turn: a name, then its cells on as many lines as they take."""
    rows: list[tuple[str, list[str]]] = []
    wanted = 0
    for line in lines:
        if wanted <= 0 or _cuts_row_short(line, wanted):
            name, line = split_name(line)
            rows.append((name, []))
            wanted = n_sites
        cells = squeeze(line)
        rows[-1][1].append(cells)
        wanted -= count_sites(cells)
    return [Row(name, "".join(pieces)) for name, pieces in rows]


def _cuts_row_short(line: str, wanted: int) -> bool:
    """Whether a line starts the next taxon early. Noticing lets the error name the right row."""
    first_word = line.split(maxsplit=1)[0]
    if "_" in first_word or first_word.startswith("'"):
        return True
    return count_sites(squeeze(line)) > wanted and not _PLAINLY_CELLS.fullmatch(first_word)


def named_interleaved_rows(lines: Iterable[str], split_name: NameSplitter) -> list[Row]:
    """Blocks of sites, with a name on every line."""
    found: dict[str, list[str]] = {}
    for line in lines:
        name, cells = split_name(line)
        found.setdefault(name, []).append(squeeze(cells))
    n_blocks, _ = _commonest(len(pieces) for pieces in found.values())
    rows = []
    for name, pieces in found.items():
        # A name that is twice in every block is two taxa, to be refused as a duplicate.
        copies = 2 if len(pieces) == 2 * n_blocks else 1
        rows += [Row(name, "".join(pieces[copy::copies])) for copy in range(copies)]
    return rows


def interleaved_rows(lines: Sequence[str], n_taxa: int, split_name: NameSplitter) -> list[Row]:
    """Blocks of sites, with names in the first block only."""
    return [
        Row(name, squeeze("".join([cells, *lines[n_taxa + taxon :: n_taxa]])))
        for taxon, (name, cells) in enumerate(map(split_name, lines[:n_taxa]))
    ]


def misfit(readings: Sequence[Sequence[Row]], size: Dimensions) -> InputError:
    """Why no reading has the declared size, going by the one that is most nearly a rectangle."""

    def regularity(rows: Sequence[Row]) -> float:
        n_sites, count = _commonest(row.n_sites for row in rows if row.cells)
        return (count + (n_sites == size.n_sites) / 2) / max(len(rows), size.n_taxa)

    rows = max(readings, key=regularity)
    lengths = {row.n_sites for row in rows}
    if len(lengths) == 1 and size.n_sites not in lengths:
        return InputError(f"{size.sites_claim}, but the rows have {lengths.pop()} sites")
    for row in rows:
        if row.n_sites != size.n_sites:
            name = row.name if row.name.isprintable() else repr(row.name)
            hint = "; does its name hold a space?" if _starts_with_word(row, size) else ""
            return InputError(f"{name[:99]} has {row.n_sites} sites, but {size.sites_claim}{hint}")
    return InputError(f"{size.taxa_claim}, but there are {len(rows)} rows")


def _starts_with_word(row: Row, size: Dimensions) -> bool:
    surplus = row.cells[: max(row.n_sites - size.n_sites, 0)]
    return bool(surplus) and not _PLAINLY_CELLS.fullmatch(surplus)


def check_rows(rows: Sequence[Row]) -> None:
    """Refuse rows that are not an alignment."""
    check_taxa([row.name for row in rows])
    n_sites, _ = _commonest(row.n_sites for row in rows)
    check_size(len(rows), n_sites)
    for row in rows:
        if row.n_sites != n_sites:
            raise InputError(
                f"{row.name} has {row.n_sites} sites, but others have {n_sites}; "
                "the sequences must be aligned"
            )
    if not n_sites:
        raise InputError("has names but no sites")


def _commonest(values: Iterable[int]) -> tuple[int, int]:
    """The most frequent value, and its count."""
    return next(iter(Counter(values).most_common(1)), (0, 0))
