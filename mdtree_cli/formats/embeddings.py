"""Embedding files: one matrix with a row for each taxon, and the taxa's names and digests."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.array_files import read_arrays, write_arrays
from mdtree_cli.formats.sequences import sequence_digests
from mdtree_cli.formats.taxa import TaxonIndex, list_names

_FORMAT, _VERSION = "mdtree embeddings", "1"


class _Stored(NamedTuple):
    taxa: list[str]
    vectors: Floats
    digests: dict[str, list[str]]


def check_replaceable(path: Path) -> None:
    """Refuse a bad destination before any long work. Only earlier embeddings are overwritten."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {path.parent}")
    if path.exists():
        try:
            _read(path)
        except InputError:
            raise InputError(f"{path}: exists and holds no embeddings; choose another") from None


def write_embeddings(path: Path, alignment: Alignment, vectors: Floats, embedder: str) -> None:
    notes = {
        "format": _FORMAT,
        "version": _VERSION,
        "embedder": embedder,
        "taxa": json.dumps(alignment.taxa),
        "digests": json.dumps(sequence_digests(alignment), sort_keys=True),
    }
    write_arrays(path, {"embeddings": vectors}, notes)


def read_embeddings(path: Path, alignment: Alignment) -> Floats:
    """The vectors of the alignment's taxa, in their order. They must come from its sequences."""
    stored, digests = _read(path), sequence_digests(alignment)
    index = TaxonIndex(stored.taxa)
    rows = {taxon: row for taxon in alignment.taxa if (row := index.find(taxon)) is not None}
    if missing := [taxon for taxon in alignment.taxa if taxon not in rows]:
        raise InputError(f"{path}: has no embedding for {list_names(missing)}")
    # Embeddings of the DNA alone also fit a matrix that adds morphology to it.
    kinds = digests.keys() & stored.digests.keys()
    changed = [
        taxon
        for number, (taxon, row) in enumerate(rows.items())
        if not kinds or any(digests[kind][number] != stored.digests[kind][row] for kind in kinds)
    ]
    if changed:
        hint = ", which excludes some sites" if alignment.excluded_sites else ""
        raise InputError(
            f"{path}: was made from other sequences for {list_names(changed)}; "
            f"run 'mdtree embed' on this alignment{hint}"
        )
    return stored.vectors[list(rows.values())]


def _read(path: Path) -> _Stored:
    arrays, notes = read_arrays(path)
    if notes.get("format") != _FORMAT:
        raise InputError(f"{path}: is not a file of embeddings; make one with 'mdtree embed'")
    if notes.get("version") != _VERSION:
        raise InputError(f"{path}: was written by a newer mdtree; upgrade to open it")
    try:
        names, vectors = list(map(str, json.loads(notes["taxa"]))), arrays["embeddings"]
        digests = {kind: list(row) for kind, row in dict(json.loads(notes["digests"])).items()}
        lengths = {len(names), len(vectors), *map(len, digests.values())}
        if vectors.ndim == 2 and len(lengths) == 1 and np.isfinite(vectors).all():
            return _Stored(names, vectors, digests)
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path}: is damaged: it needs a finite vector and a digest for each taxon")
