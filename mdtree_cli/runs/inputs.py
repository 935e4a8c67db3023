"""Reading the alignment of an analysis."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.alignments import parse_alignment
from mdtree_cli.formats.source import read_bytes, source_name

LEAST_TAXA = 4


def read_input(path: Path, say: Callable[[str], None]) -> tuple[Alignment, str]:
    """An alignment with enough taxa for a tree, and its file's SHA-256."""
    data, name = read_bytes(path), source_name(path)
    alignment = parse_alignment(data, name)
    if alignment.n_taxa < LEAST_TAXA:
        raise InputError(f"{name}: has {alignment.n_taxa} taxa, but needs at least {LEAST_TAXA}")
    for note in alignment.notes:
        say(note)
    return alignment, hashlib.sha256(data).hexdigest()
