"""PHYLIP alignments. The file does not say its dialect, so the declared size picks it."""

import re
from collections.abc import Sequence

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.limits import check_size
from mdtree_cli.formats.nexus import split_first_word
from mdtree_cli.formats.rows import (
    Dimensions,
    NameSplitter,
    Row,
    filled_lines,
    interleaved_rows,
    misfit,
    named_interleaved_rows,
    sequential_rows,
)
from mdtree_cli.formats.symbols import encode

HEADER = re.compile(r"\s*+([0-9]{1,18})[^\S\n]++([0-9]{1,18})((?:[^\S\n]|[A-Za-z])*+)(?:\n|\Z)")
_STRICT_NAME_WIDTH = 10


def parse_phylip(text: str, header: re.Match[str]) -> Alignment:
    n_taxa, n_sites = int(header[1]), int(header[2])
    check_size(n_taxa, n_sites)
    size = Dimensions(
        n_taxa, n_sites, f"the header says {n_taxa} taxa", f"the header says {n_sites} sites"
    )
    if not n_taxa or not n_sites:
        raise InputError(f"the header says {n_taxa} taxa and {n_sites} sites")
    lines = filled_lines(text[header.end() :])
    tried: list[list[Row]] = []
    for split_name in (split_first_word, _split_at_wide_gap, _split_at_column):
        readings = _readings(lines, size, split_name, header[3].upper())
        if fitting := [rows for rows in readings if size.fit(rows)]:
            return _only_valid(fitting)
        tried += readings
    if any(line.split(maxsplit=2)[:2] == [header[1], header[2]] for line in lines):
        raise InputError("holds several alignments; give each its own file")
    raise misfit(tried, size)


def _readings(
    lines: Sequence[str], size: Dimensions, split_name: NameSplitter, options: str
) -> list[list[Row]]:
    sequential = sequential_rows(lines, size.n_sites, split_name)
    if size.fit(sequential) and ("S" in options or len(lines) == size.n_taxa):
        return [sequential]
    named = named_interleaved_rows(lines, split_name)
    interleaved = named if size.fit(named) else interleaved_rows(lines, size.n_taxa, split_name)
    if size.fit(interleaved) and "I" in options:
        return [interleaved]
    return [sequential] if sequential == interleaved else [sequential, interleaved]


def _only_valid(readings: Sequence[Sequence[Row]]) -> Alignment:
    valid, errors = [], []
    for rows in readings:
        try:
            valid.append(encode(rows))
        except InputError as error:
            errors.append(error)
    if len(valid) > 1:
        raise InputError("could be interleaved or sequential; end its first line with I or S")
    if not valid:
        raise errors[0]
    return valid[0]


def _split_at_wide_gap(line: str) -> tuple[str, str]:
    """PAML's names may hold single spaces."""
    name, *cells = re.split(r"\t|  ", line.strip(), maxsplit=1)
    return name.strip(), "".join(cells)


def _split_at_column(line: str) -> tuple[str, str]:
    return line[:_STRICT_NAME_WIDTH].strip(), line[_STRICT_NAME_WIDTH:]
