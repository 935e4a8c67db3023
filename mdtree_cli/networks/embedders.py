"""One vector a taxon. Embeddings affect how well q fits, never which posterior is sampled."""

from collections.abc import Callable

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.formats.source import blaming
from mdtree_cli.networks.language_models.embedding import embed_sequences

DEFAULT_EMBEDDER = "onehot"
_SITES_AT_ONCE = 2048


def embed_alignment(
    alignment: Alignment,
    embedder: str,
    trust_remote_code: bool = False,
    threads: int = 1,
    say: Callable[[str], None] = lambda _: None,
) -> Floats:
    """(taxa, width) in float32. Any `embedder` but the default is a language model."""
    if embedder == DEFAULT_EMBEDDER:
        return _coordinates(_onehot_products(alignment)).astype(np.float32)
    with blaming(f"--embedder {embedder!r}"):
        return embed_sequences(alignment, embedder, trust_remote_code, threads, say)


def principal_coordinates(embeddings: Floats) -> Floats:
    """The same points, centred and turned so that the widest axis comes first: (taxa, taxa)."""
    centred = embeddings.astype(np.float64) - embeddings.mean(axis=0)
    return _coordinates(centred @ centred.T)


def _onehot_products(alignment: Alignment) -> Floats:
    """Inner products of the centred one-hot rows, per site, without ever holding those rows.

    An ambiguous cell is spread over its states. A missing one takes its column's mean, so that
    shared gaps do not look like kinship.
    """
    products = np.zeros((alignment.n_taxa, alignment.n_taxa))
    for start in range(0, alignment.n_sites, _SITES_AT_ONCE):
        cells = alignment.states[:, start : start + _SITES_AT_ONCE]
        states = np.arange(int(cells.max()).bit_length(), dtype=cells.dtype)
        n_allowed = np.bitwise_count(cells)
        known = ((n_allowed == 1) | (cells != np.bitwise_or.reduce(cells, axis=0)))[..., None]
        onehot = (cells[..., None] >> states & 1) * known / n_allowed[..., None]
        mean = onehot.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        centred = ((onehot - mean) * known).reshape(alignment.n_taxa, -1)
        products += centred @ centred.T
    return products / alignment.n_sites


def _coordinates(products: Floats) -> Floats:
    """Points with the given inner products."""
    variances, axes = np.linalg.eigh(products)
    return np.ascontiguousarray((axes * np.sqrt(np.maximum(variances, 0)))[:, ::-1])
