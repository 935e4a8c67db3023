"""Tab-separated tables."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from mdtree_cli.arrays import Floats

Cell = str | float | None
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(
    stream: TextIO, heading: str, names: Sequence[str], columns: Mapping[str, Floats]
) -> None:
    """One row of numbers for each name."""
    rows = zip(names, *(column.tolist() for column in columns.values()), strict=True)
    write_rows(stream, [heading, *columns], rows)


def write_rows(stream: TextIO, headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """NaN and None are written as NA."""
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    writer.writerow(headings)
    writer.writerows(
        [_as_text(x) if isinstance(x, str) else _number(x) for x in row] for row in rows
    )


def _number(value: float | None) -> str:
    return "NA" if value is None or math.isnan(value) else f"{value:.12g}"


def _as_text(name: str) -> str:
    """An apostrophe stops a spreadsheet from running a name as a formula."""
    return "'" + name if name.startswith(_FORMULA_STARTS) else name
