"""The matrix of a NEXUS file, and the commands that describe it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment, DataType
from mdtree_cli.formats.limits import check_size
from mdtree_cli.formats.nexus import QUOTED, Command, commands, split_first_word, unquote, words
from mdtree_cli.formats.nexus_sets import Sets, apply_sets
from mdtree_cli.formats.rows import (
    Dimensions,
    Row,
    filled_lines,
    misfit,
    named_interleaved_rows,
    sequential_rows,
    squeeze,
)
from mdtree_cli.formats.source import blaming, excerpt
from mdtree_cli.formats.symbols import Notation, encode
from mdtree_cli.formats.taxa import TaxonIndex, list_names

_SETTING = re.compile(
    rf"([A-Za-z]++)(?:\s*+=\s*+({QUOTED}|mixed\s*+\([^()]*+\)|\S++))?", re.IGNORECASE
)
_EQUATE = re.compile(r"(\S)\s*+=\s*+(?:[({]([^(){}]*+)[)}]|(\S))")
_DATA_TYPES = {
    **dict.fromkeys(("dna", "rna", "nucleotide"), DataType.DNA),
    "protein": DataType.PROTEIN,
    **dict.fromkeys(("standard", "restriction", "binary"), DataType.STANDARD),
}
_MIXED = re.compile(r"mixed\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_OFF = ("no", "n", "false")


def parse_nexus(text: str) -> Alignment:
    found = list(commands(text))
    if found and not found[-1].statement.finished:
        last = found[-1].keyword.upper() or "last"
        raise InputError(f"is cut off in its {last[:20]} command, which has no closing ';'")
    *description, matrix = _matrix_block(found)
    settings = _settings(description)
    listed = next((c for c in reversed(found) if c.keyword == "taxlabels"), None)
    labels = [unquote(word) for word in words(listed.arguments)] if listed else []
    size = _dimensions(settings, len(labels))
    rows = _rows(matrix.arguments, size, _is_on(settings, "interleave"))
    if labels:
        index = TaxonIndex(labels)
        rows = [Row(index.spell_out(row.name), row.cells) for row in rows]
    site_types = _site_types(settings.get("datatype"), size.n_sites)
    alignment = encode(rows, site_types, _notation(settings))
    if mixed := _MIXED.fullmatch(settings.get("datatype", "")):
        alignment = replace(
            alignment, declared_types=re.sub(r"(?<=[0-9.])\s++(?=[A-Za-z])", ",", mixed[1])
        )
    elif settings.get("datatype", "").lower() == "restriction":
        alignment = replace(alignment, declared_types="restriction: all")
    is_listed = set(alignment.taxa) <= set(labels)
    return apply_sets(alignment, found, labels if is_listed else alignment.taxa)


def _matrix_block(found: Sequence[Command]) -> list[Command]:
    """The commands of the one block with a character matrix, up to that matrix."""
    blocks, start = [], 0
    for position, command in enumerate(found):
        if command.keyword == "begin":
            start = position
        elif command.keyword == "matrix" and command.block in ("data", "characters"):
            blocks.append(list(found[start : position + 1]))
        elif command.keyword == "matrix" and command.block == "taxa":
            raise InputError("the matrix is in a TAXA block; rename that block DATA")
    if not blocks:
        raise InputError(
            "has no MATRIX command in a DATA or CHARACTERS block, or a ';' is missing before it"
        )
    if len(blocks) > 1:
        titles = [
            next((excerpt(unquote(c.arguments.strip())) for c in block if c.keyword == "title"), "")
            or "untitled"
            for block in blocks
        ]
        raise InputError(
            f"holds {len(blocks)} matrices ({list_names(titles)}); keep one, or join them"
        )
    return blocks[0]


def _settings(description: Sequence[Command]) -> dict[str, str]:
    settings = {
        name.lower(): unquote(value)
        for command in description
        if command.keyword in ("dimensions", "format")
        for name, value in _SETTING.findall(command.arguments)
    }
    if "interleaved" in settings:
        settings["interleave"] = settings["interleaved"]
    if settings.get("labels", "").lower() in _OFF:
        settings["nolabels"] = ""
    for name in ("transpose", "tokens", "nolabels"):
        if _is_on(settings, name):
            raise InputError(
                f"FORMAT {name.upper()} is not supported; "
                "write a named row for each taxon, with one symbol a site"
            )
    return settings


def _is_on(settings: Mapping[str, str], name: str) -> bool:
    return settings.get(name, "no").lower() not in _OFF


def _dimensions(settings: Mapping[str, str], n_labels: int) -> Dimensions:
    def count(name: str, default: int = 0) -> int:
        value = settings.get(name, str(default))
        if not re.fullmatch("[0-9]{1,18}", value) or not int(value):
            found = f", not {excerpt(value)}" if name in settings else ""
            raise InputError(f"DIMENSIONS must give {name} as a whole number above 0{found}")
        return int(value)

    n_taxa, n_sites = count("ntax", n_labels), count("nchar")
    check_size(n_taxa, n_sites)
    taxa_claim = f"ntax={n_taxa}" if "ntax" in settings else f"TAXLABELS lists {n_taxa} taxa"
    return Dimensions(n_taxa, n_sites, taxa_claim, f"nchar={n_sites}")


def _rows(matrix: str, size: Dimensions, interleaved: bool) -> list[Row]:
    lines = filled_lines(matrix)

    def readings() -> Iterator[list[Row]]:
        # The declared layout comes first, but INTERLEAVE is often forgotten or left behind.
        for by_blocks in (interleaved, not interleaved):
            if by_blocks:
                yield named_interleaved_rows(lines, split_first_word)
            else:
                yield sequential_rows(lines, size.n_sites, split_first_word)
        if len(lines) < size.n_taxa:
            yield sequential_rows(words(matrix), size.n_sites, split_first_word)

    tried = []
    for rows in readings():
        if size.fit(rows):
            return rows
        tried.append(rows)
    if lines and lines[-1].strip().lower() in ("end", "endblock"):
        raise InputError("the matrix has no closing ';'")
    raise misfit(tried[:1] if interleaved else tried, size)


def _site_types(declared: str | None, n_sites: int) -> NDArray[np.uint8] | None:
    if declared is None:
        return None
    mixed = _MIXED.fullmatch(declared)
    if not mixed:
        return np.full(n_sites, _data_type(declared).code, np.uint8)
    site_types, uses = np.zeros(n_sites, np.uint8), np.zeros(n_sites, np.intp)
    _, *parts = re.split(r"\b([A-Za-z]++)\s*+:", mixed[1])
    with blaming("datatype=mixed"):
        for name, listed in zip(parts[::2], parts[1::2], strict=True):
            sites = Sets(n_sites, f"nchar={n_sites}").members(listed)
            site_types[sites] = _data_type(name).code
            uses[sites] += 1
        if (uses != 1).any():
            site = int((uses != 1).argmax())
            raise InputError(f"site {site + 1} is given {uses[site]} types, not one")
    return site_types


def _data_type(name: str) -> DataType:
    if name.lower() not in _DATA_TYPES:
        raise InputError(
            f"datatype {excerpt(name)} is not supported; use DNA, RNA, protein, standard or mixed"
        )
    return _DATA_TYPES[name.lower()]


def _notation(settings: Mapping[str, str]) -> Notation:
    for name in ("missing", "gap", "matchchar", "symbols", "equate"):
        value = settings.get(name, "")
        if not value.isascii() or (len(value) > 1 and name not in ("symbols", "equate")):
            raise InputError(f"FORMAT {name.upper()} needs ASCII symbols, not {excerpt(value)}")
    # PAUP* abbreviates a run of symbols as 0~9.
    symbols = re.sub(
        r"(\w)~(\w)",
        lambda run: "".join(map(chr, range(ord(run[1]), ord(run[2]) + 1))),
        squeeze(settings.get("symbols", "")).replace(",", ""),
    )
    equates = _EQUATE.findall(settings.get("equate", ""))
    return Notation(
        missing=settings.get("missing", "") + settings.get("gap", ""),
        match=settings.get("matchchar", ""),
        symbols=symbols,
        equates={symbol: squeeze(members or single) for symbol, members, single in equates},
        respect_case=_is_on(settings, "respectcase"),
    )
