"""Random trees, and slow, plain views of trees that the fast code is compared with."""

from pathlib import Path

import dendropy
import numpy as np

from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_writer import write_sample

CASES = Path(__file__).parents[1] / "cases"
BASE_TAXA = (
    "Rosa_canina",
    "Rosa_gallica",
    "Malus_pumila",
    "Prunus_avium",
    "Ficus_carica",
    "Urtica_dioica",
)
MARKS = SampleMarks(effective_size=80.0, mark=None, seed=7)


def random_parents(rng, n_taxa, disorder=np.inf):
    """A binary tree. The lower `disorder`, the more two such trees have in common."""
    parents = np.full(2 * n_taxa - 3, 2 * n_taxa - 3, np.int32)
    waiting = list(range(n_taxa))
    for node in range(n_taxa, 2 * n_taxa - 3):
        for _ in range(2):
            stray = rng.random() < disorder
            parents[waiting.pop(rng.integers(len(waiting)) if stray else 0)] = node
        waiting.append(node)
    return parents


def write_random_sample(
    path, taxa, n_trees, format=TreeFormat.NEXUS, marks=MARKS, disorder=np.inf, seed=0
):
    rng = np.random.default_rng(seed)
    parents = np.stack([random_parents(rng, len(taxa), disorder) for _ in range(n_trees)])
    lengths = rng.exponential(0.1, parents.shape)
    with path.open("w", encoding="utf-8") as stream:
        write_sample(stream, taxa, parents, lengths, marks, format)
    return parents, lengths


def away_from_first(side, taxa):
    return frozenset(taxa) - side if taxa[0] in side else frozenset(side)


def by_split(parents, values, taxa):
    """Each edge's value, under the names on its side away from the first taxon."""
    below = [{name} for name in taxa] + [set() for _ in range(len(parents) + 1 - len(taxa))]
    for node, parent in enumerate(parents):
        assert parent > max(node, len(taxa) - 1)
        below[parent] |= below[node]
    found = {away_from_first(below[node], taxa): value for node, value in enumerate(values)}
    assert len(found) == len(parents)
    return found


def dendropy_trees(path, schema):
    return dendropy.TreeList.get(
        data=("#NEXUS\n" * (schema == "nexus"))
        + path.read_text("utf-8-sig", "replace").removeprefix("#NEXUS"),
        schema=schema,
        preserve_underscores=True,
        case_sensitive_taxon_labels=True,
        taxon_namespace=dendropy.TaxonNamespace(is_case_sensitive=True),
    )


def dendropy_edges(tree, taxa):
    """Each node below the root, with its split."""
    for node in tree.postorder_node_iter():
        split = away_from_first({leaf.taxon.label for leaf in node.leaf_iter()}, taxa)
        if split:
            yield node, split


def dendropy_lengths(tree, taxa):
    lengths = {}
    for node, split in dendropy_edges(tree, taxa):
        length = np.nan if node.edge.length is None else node.edge.length
        lengths[split] = lengths.get(split, 0) + length
    return lengths
