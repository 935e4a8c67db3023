"""Each locus' summary tree, in the plain Newick that species-tree programs such as ASTRAL read."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from mdtree_cli.arrays import Floats
from mdtree_cli.formats.taxa import underscored
from mdtree_cli.runs.findings import read_findings
from mdtree_cli.runs.loci.table import Locus, read_loci
from mdtree_cli.summaries.consensus import Choice
from mdtree_cli.summaries.consensus_text import supported_newick
from mdtree_cli.trees.tree import Tree


@dataclass(frozen=True, eq=False)
class GeneTree:
    locus: Locus
    taxa: tuple[str, ...]
    tree: Tree
    support: Floats
    """Of each edge."""


@dataclass(frozen=True, eq=False)
class GeneTrees:
    trees: list[GeneTree]
    left_out: list[Locus]
    labels: dict[str, str]
    """What stands for each taxon, in every tree alike."""

    def write(self, stream: TextIO) -> None:
        for each in self.trees:
            tips = [self.labels[name] for name in each.taxa]
            stream.write(f"{supported_newick(each.tree, each.support, tips)};\n")


def collect_gene_trees(paths: Sequence[Path], choice: Choice, unconverged: bool) -> GeneTrees:
    trees, left_out = [], []
    for locus, stored in read_loci(paths):
        if stored and stored.history.rounds and (unconverged or stored.history.converged):
            summary = read_findings(stored, choice).consensus
            trees.append(GeneTree(locus, summary.taxa, summary.tree, summary.support))
        else:
            left_out.append(locus)
    return GeneTrees(trees, left_out, _labels(name for each in trees for name in each.taxa))


def _labels(taxa: Iterable[str]) -> dict[str, str]:
    """ASTRAL reads no quoted names. Names that differ stay apart, but a space is an underscore."""
    spellings = {name: underscored(name) for name in taxa}
    plain = {name: re.sub(r"[^A-Za-z0-9_.-]", "_", name) for name in sorted(spellings.values())}
    taken = {name for name, label in plain.items() if name == label}
    for name, stem in plain.items():
        label, number = stem, 1
        while label != name and label in taken:
            label = f"{stem}_{(number := number + 1)}"
        taken.add(label)
        plain[name] = label
    return {name: plain[spelling] for name, spelling in spellings.items()}
