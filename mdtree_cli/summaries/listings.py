"""A sample's splits as a table, and its credible set as a file of weighted topologies."""

from typing import TextIO

import numpy as np

from mdtree_cli.formats.marks import consensus_comments
from mdtree_cli.formats.tables import write_table
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_writer import NEXUS_END, newick, nexus_start, tip_labels
from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.summaries.precision import support_errors
from mdtree_cli.summaries.splits import ROUNDING, smaller_side

_LENGTH_HEADINGS = ("length_mean", "length_median", "length_hpd_low", "length_hpd_high")


def write_splits(stream: TextIO, consensus: Consensus, least: float) -> None:
    """The inner splits that are in the summary tree, or have `least` support in some file."""
    table, sample, n_taxa = consensus.table, consensus.sample, len(consensus.taxa)
    in_tree = np.zeros(len(table.splits), bool)
    in_tree[[row for row in table.rows_of(consensus.splits) if row is not None]] = True
    is_listed = in_tree | (consensus.supports_by_file.max(axis=0) >= least - ROUNDING)
    rows = np.flatnonzero(is_listed)[n_taxa:]
    rows = rows[np.argsort(-table.support[rows], kind="stable")]
    errors = support_errors(sample, table, rows.tolist())
    columns = {
        "support": table.support[rows],
        "mcse": np.full(len(rows), np.nan) if errors is None else errors,
        "in_tree": in_tree[rows].astype(float),
    }
    lengths = np.reshape([table.length_summary(row) for row in rows], (-1, len(_LENGTH_HEADINGS)))
    columns |= zip(_LENGTH_HEADINGS, lengths.T, strict=True)
    if len(sample.files) > 1:
        by_file = consensus.supports_by_file[:, rows]
        columns["sd_between_files"] = by_file.std(axis=0, ddof=1)
        columns |= zip((f"support in {name}" for name in sample.files), by_file, strict=True)
    labels = tip_labels(consensus.taxa, TreeFormat.NEWICK)
    sides = (smaller_side(table.splits[row], n_taxa) for row in rows)
    write_table(stream, "taxa", [",".join(labels[k] for k in side) for side in sides], columns)


def write_topologies(stream: TextIO, consensus: Consensus, mass: float) -> None:
    """The fewest topologies that hold `mass`, in the form of MrBayes' .trprobs."""
    topologies, taxa = consensus.topologies, consensus.taxa
    size = topologies.credible_size(mass)
    texts = tip_labels(taxa, TreeFormat.NEXUS) + [""] * len(taxa)
    stream.write(nexus_start(taxa, *consensus_comments(consensus.sample.marks, TreeFormat.NEXUS)))
    total = 0.0
    for rank, example in enumerate(topologies.examples[:size]):
        share = topologies.probabilities[rank]
        total += share
        tree = newick(consensus.sample.trees[example].parents.tolist(), texts)
        figures = f"[p = {share:.3f}, P = {total:.3f}] = [&W {share:.8g}]"
        stream.write(f"    tree tree_{rank + 1} {figures} {tree};\n")
    stream.write(NEXUS_END)
