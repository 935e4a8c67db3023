"""What the commands write opens in the programs that users have."""

import subprocess

import pytest
from Bio import Phylo

from mdtree_cli.formats.tree_reader import read_trees
from tests import oracle
from tests.formats.tree_oracle import (
    BASE_TAXA,
    CASES,
    by_split,
    dendropy_trees,
    write_random_sample,
)

NEWICK = ("--format", "newick")


@pytest.fixture(params=["sample", "raw", "majority", "rooted"])
def written(request, fitted, mdtree, save):
    """A Newick file of each kind."""
    raw = ["--raw"] * (request.param != "sample")
    path = save(mdtree("sample", fitted, "-n", 9, "--seed", 1, *raw, *NEWICK).out)
    options = {"majority": [], "rooted": ["--method", "mcc", "--midpoint"]}.get(request.param)
    return path if options is None else save(mdtree("consensus", path, *options, *NEWICK).out)


def total_lengths(path):
    return pytest.approx([tree.lengths.sum() for tree in read_trees(path, BASE_TAXA).trees])


def test_dendropy_and_biopython(written):
    assert [tree.length() for tree in dendropy_trees(written, "newick")] == total_lengths(written)
    trees = list(Phylo.parse(written, "newick"))
    assert [tree.total_branch_length() for tree in trees] == total_lengths(written)
    assert {tip.name for tip in trees[0].get_terminals()} == set(BASE_TAXA)


def test_ete3(written):
    ete3 = pytest.importorskip("ete3")
    trees = [ete3.Tree(line) for line in written.read_text().splitlines()]
    lengths = [sum(node.dist for node in tree.iter_descendants()) for tree in trees]
    assert lengths == total_lengths(written)
    assert set(trees[0].get_leaf_names()) == set(BASE_TAXA)


@oracle.needs("iqtree2")
def test_iqtree(written, mdtree):
    command = ["iqtree2", "-s", CASES / "base.fasta", "-m", "JC", "-te", written, "-blfix"]
    subprocess.run([*command, "-pre", "out"], cwd=written.parent, capture_output=True, check=True)
    ours = mdtree("score", CASES / "base.fasta", "--trees", written, "--model", "JC").out
    theirs = (written.parent / "out.iqtree").read_text().split("Log-likelihood of the tree:")[1]
    assert float(theirs.split()[0]) == pytest.approx(
        float(ours.splitlines()[1].split()[1]), abs=0.01
    )


def test_ete3_sees_the_same_splits_supports_and_names(tmp_path, mdtree):
    ete3 = pytest.importorskip("ete3")
    taxa = [f"t{taxon}" for taxon in range(17)] + ["Rosa (wild), 2", "x-1|y/2", "Été"]
    path = tmp_path / "trees"
    sample = write_random_sample(path, taxa, 7, "newick", disorder=0.1)
    splits = [set(by_split(*tree, taxa)) for tree in zip(*sample, strict=True)]
    first, *others = (ete3.Tree(x, quoted_node_names=True) for x in path.read_text().splitlines())
    assert set(first.get_leaf_names()) == set(taxa)
    distances = [first.robinson_foulds(other, unrooted_trees=True)[0] for other in others]
    assert distances == [len(splits[0] ^ other) for other in splits[1:]]
    summary = ete3.Tree(mdtree("consensus", path, *NEWICK).out, quoted_node_names=True)
    for node in summary.iter_descendants():
        sides = {frozenset(node.get_leaf_names()), frozenset(taxa) - set(node.get_leaf_names())}
        assert node.support == pytest.approx(sum(bool(sides & each) for each in splits) / 7)
