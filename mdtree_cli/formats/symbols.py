"""From rows of symbols to masks of states."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

import numpy as np
from Bio.Data.IUPACData import ambiguous_dna_values
from numpy.typing import NDArray

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import AMINO_ACIDS, NUCLEOTIDES, Alignment, DataType
from mdtree_cli.formats.rows import STATE_SET, Row, check_rows, count_sites

_ALWAYS_MISSING = "?-~"
_AMBIGUITIES: dict[DataType, Mapping[str, str]] = {
    DataType.DNA: {**ambiguous_dna_values, "U": "T"},
    # No model has a state for a stop, selenocysteine or pyrrolysine.
    DataType.PROTEIN: {"B": "ND", "Z": "QE", "J": "IL", **dict.fromkeys("X*UO", AMINO_ACIDS)},
    DataType.STANDARD: {},
}
# Proteins are about a quarter A, C, G and T, so above this share other letters are typing errors.
_NUCLEOTIDE_SHARE = 0.75
_N_CODES = 256


@dataclass(frozen=True)
class Notation:
    """What a NEXUS FORMAT command says about symbols."""

    missing: str = ""
    match: str = ""
    symbols: str = ""
    equates: Mapping[str, str] = field(default_factory=dict)
    respect_case: bool = False


def encode(
    rows: Sequence[Row],
    site_types: NDArray[np.uint8] | None = None,
    notation: Notation | None = None,
) -> Alignment:
    """Check and encode rows. Without `site_types`, the symbols decide the data type."""
    check_rows(rows)
    notation = notation or Notation()
    if site_types is None:
        site_types = np.full(rows[0].n_sites, _detect_type(rows, notation).code, np.uint8)
    tables = np.stack([_mask_table(kind, notation) for kind in DataType])
    flat_tables, table_starts = tables.ravel(), site_types.astype(np.intp) * _N_CODES
    match_code = ord(notation.match or ".")
    states = np.empty((len(rows), len(site_types)), np.uint32)
    uses_match = False
    for row, masks in zip(rows, states, strict=True):
        cells, state_sets = _lift_state_sets(row.cells)
        codes = _codes(cells)
        flat_tables.take(table_starts + codes, out=masks)
        for site, members in state_sets.items():
            masks[site] = _union(tables[site_types[site]], members)
        if masks.all():
            continue
        if row is not rows[0]:
            matching = (codes == match_code) & (masks == 0)
            np.copyto(masks, states[0], where=matching)
            uses_match = True
        if not masks.all():
            site = int(masks.argmin())
            symbol = f"{{{state_sets[site][:40]}}}" if site in state_sets else cells[site]
            raise _bad_symbol(symbol, row.name, site, list(DataType)[site_types[site]])
    notes: tuple[str, ...] = ()
    if uses_match and not notation.match:
        _check_dots_mean_match(rows)
        notes = (f"each '.' was read as the state of the first taxon, {rows[0].name}",)
    return Alignment(tuple(row.name for row in rows), states, site_types, notes=notes)


def _codes(cells: str) -> NDArray[np.uint8]:
    """One byte a cell. Anything outside ASCII gets a code that no table holds."""
    if cells.isascii():
        return np.frombuffer(cells.encode(), np.uint8)
    points = np.frombuffer(cells.encode("utf-32-le", "surrogatepass"), "<u4")
    return np.where(points < 128, points, _N_CODES - 1).astype(np.uint8)


def _lift_state_sets(cells: str) -> tuple[str, dict[int, str]]:
    """The row with `?` in place of each set such as {AG}, and those sets by site."""
    if count_sites(cells) == len(cells):
        return cells, {}
    state_sets, removed = {}, 0
    for match in STATE_SET.finditer(cells):
        state_sets[match.start() - removed] = match[0][1:-1]
        removed += len(match[0]) - 1
    return STATE_SET.sub("?", cells), state_sets


def _union(table: NDArray[np.uint32], members: str) -> int:
    """The mask of a set of symbols, or 0 if one of them is unknown."""
    masks = table[_codes(members.replace(",", "").replace("/", ""))].tolist()
    return reduce(or_, masks, 0) if all(masks) else 0


def _mask_table(kind: DataType, notation: Notation) -> NDArray[np.uint32]:
    """Each byte's mask, or 0 if it is no symbol of this type."""
    table = np.zeros(_N_CODES, np.uint32)
    keep_case = notation.respect_case and kind is DataType.STANDARD

    def define(symbols: str, mask: int) -> None:
        table[_codes(symbols if keep_case else symbols.upper() + symbols.lower())] = mask

    for state, symbol in enumerate(_alphabet(kind, notation)[: kind.n_states]):
        define(symbol, 1 << state)
    for symbol, members in _AMBIGUITIES[kind].items():
        define(symbol, _union(table, members))
    define(_ALWAYS_MISSING + notation.missing, kind.missing)
    for symbol, members in notation.equates.items():
        # In a mixed matrix an equate may speak of another type's symbols.
        if mask := _union(table, members):
            define(symbol, mask)
    define(notation.match, 0)
    return table


def _alphabet(kind: DataType, notation: Notation) -> str:
    if kind is not DataType.STANDARD:
        return NUCLEOTIDES if kind is DataType.DNA else AMINO_ACIDS
    # Digits keep their face value, as in MrBayes; other symbols follow the highest one listed.
    listed = dict.fromkeys(notation.symbols if notation.respect_case else notation.symbols.upper())
    reserved = string.digits + _ALWAYS_MISSING + notation.missing
    others = "".join(symbol for symbol in listed if symbol not in reserved)
    n_digits = max((int(symbol) + 1 for symbol in listed if symbol in string.digits), default=0)
    return string.digits[:n_digits] + others if others else string.digits


def _detect_type(rows: Sequence[Row], notation: Notation) -> DataType:
    if set(notation.symbols.upper()) - set(_AMBIGUITIES[DataType.DNA]) - set(AMINO_ACIDS):
        return DataType.STANDARD
    counts = np.zeros(_N_CODES, np.int64)
    for row in rows:
        counts += np.bincount(_codes(row.cells), minlength=_N_CODES)

    def count(symbols: str) -> int:
        return int(counts[np.unique(_codes(symbols + symbols.lower()))].sum())

    letters = count(string.ascii_uppercase) - count("NX")
    if count(string.digits) > letters:
        return DataType.STANDARD
    if not count("EFIJLOPQZ") or count("ACGTU") >= _NUCLEOTIDE_SHARE * letters:
        return DataType.DNA
    return DataType.PROTEIN


def _check_dots_mean_match(rows: Sequence[Row]) -> None:
    """Some programs write a dot for a gap. Those spell out the cells that do match."""
    first, *others = (_codes(_lift_state_sets(row.cells)[0].upper()) for row in rows)
    known = ~np.isin(first, _codes(_ALWAYS_MISSING + "NX"))
    if any(((codes == first) & known).any() for codes in others):
        row = next(row for row in rows if "." in row.cells)
        raise _bad_symbol(".", row.name, _lift_state_sets(row.cells)[0].index("."), None)


def _bad_symbol(symbol: str, taxon: str, site: int, kind: DataType | None) -> InputError:
    where = f"{symbol!r} in {taxon}, site {site + 1},"
    if symbol == "." or kind is None:
        return InputError(
            f"{where} could be a gap or the first taxon's state; write '-' or the state itself"
        )
    if kind is DataType.STANDARD:
        return InputError(
            f"{where} is not a state of standard data: use digits, or list up to "
            f"{kind.n_states} states in NEXUS with FORMAT SYMBOLS"
        )
    return InputError(f"{where} is not a {'DNA' if kind is DataType.DNA else 'protein'} symbol")
