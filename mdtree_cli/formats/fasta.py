"""FASTA alignments."""

from dataclasses import replace

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.limits import check_size
from mdtree_cli.formats.rows import Row, filled_lines, squeeze
from mdtree_cli.formats.symbols import encode

COMMENT_STARTS = ";#"


def parse_fasta(text: str, may_be_unaligned: bool) -> Alignment:
    # Bio.SeqIO takes longer to import than most files take to read.
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    lines = (line for line in map(str.strip, filled_lines(text)) if line[0] not in COMMENT_STARTS)
    rows = [Row(header.strip(), squeeze(cells)) for header, cells in SimpleFastaParser(lines)]
    if may_be_unaligned:
        rows = _padded(rows)
    first_words = ["".join(row.name.split()[:1]) for row in rows]
    if len(set(first_words)) == len(rows):
        return encode([Row(name, row.cells) for name, row in zip(first_words, rows, strict=True)])
    alignment = encode(rows)
    note = "headers share their first word, so each whole header is a taxon's name"
    return replace(alignment, notes=(note, *alignment.notes))


def _padded(rows: list[Row]) -> list[Row]:
    longest = max(row.n_sites for row in rows)
    if all(row.n_sites == longest for row in rows):
        return rows
    check_size(len(rows), longest)
    if any("." in row.cells for row in rows):
        raise InputError("a '.' has no meaning in unaligned sequences; write '-' or the state")
    return [Row(row.name, row.cells + "-" * (longest - row.n_sites)) for row in rows]
