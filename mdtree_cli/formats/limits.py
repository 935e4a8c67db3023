"""The largest inputs that are read. Past these, a file is refused before any long work."""

from mdtree_cli.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_TAXA = 50_000
MAX_SITES = 50_000_000
MAX_CELLS = 500_000_000
MAX_COMMENT_DEPTH = 20
MAX_TREE_DEPTH = MAX_TAXA
MAX_EMBEDDED_TAXA = 5_000
MAX_FITTED_TAXA = 1_000
MAX_JOINED_TAXA = 128
MAX_PLOTTED_TAXA = 1_500
MAX_PLOTTED_NAME = 200
MAX_PARTITIONS = 1_000
MAX_FREE_PARAMETERS = 300


def check_size(n_taxa: int, n_sites: int = 0) -> None:
    for count, limit, what in (
        (n_taxa, MAX_TAXA, "taxa"),
        (n_sites, MAX_SITES, "sites"),
        (n_taxa * n_sites, MAX_CELLS, "cells (taxa times sites)"),
    ):
        if count > limit:
            raise InputError(f"{count:,} {what}, but the limit is {limit:,}")
