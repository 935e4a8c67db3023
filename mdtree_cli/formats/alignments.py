"""Read an alignment in NEXUS, FASTA or PHYLIP, whichever its content is."""

import re
from pathlib import Path

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.fasta import COMMENT_STARTS, parse_fasta
from mdtree_cli.formats.nexus import is_nexus
from mdtree_cli.formats.nexus_alignment import parse_nexus
from mdtree_cli.formats.phylip import HEADER, parse_phylip
from mdtree_cli.formats.source import blaming, decode, excerpt, read_bytes, source_name

_FASTA_START = re.compile(rf"(?:\s++|[{COMMENT_STARTS}].*+)*+>")


def read_alignment(path: Path, may_be_unaligned: bool = False) -> Alignment:
    """Read a file, gzipped or not, or standard input for `-`. Bad input raises InputError.

    With `may_be_unaligned`, gaps at their ends bring a FASTA file's sequences to one length.
    """
    return parse_alignment(read_bytes(path), source_name(path), may_be_unaligned)


def parse_alignment(data: bytes, name: str, may_be_unaligned: bool = False) -> Alignment:
    """Parse what `read_bytes` returned. Errors call the input `name`."""
    with blaming(name):
        text = decode(data)
        if is_nexus(text):
            return parse_nexus(text)
        if _FASTA_START.match(text):
            return parse_fasta(text, may_be_unaligned)
        if header := HEADER.match(text):
            return parse_phylip(text, header)
        first_line = excerpt(text.lstrip().partition("\n")[0])
        raise InputError(f"is not a NEXUS, FASTA or PHYLIP alignment: it starts with {first_line}")
