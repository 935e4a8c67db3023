"""Two real MrBayes chains, summarised by its sumt and by us."""

import csv
import re

import pytest

from mdtree_cli import api
from mdtree_cli.formats.tree_reader import read_trees
from tests import mrbayes, oracle
from tests.formats.tree_oracle import BASE_TAXA, CASES, by_split, dendropy_edges, dendropy_trees

pytestmark = oracle.needs("mb")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sumt")
    commands = (
        "set autoclose=yes nowarn=yes seed=1 swapseed=1; prset brlenspr=unconstrained:exp(0.3);"
        "mcmc ngen=10000 nchains=1 samplefreq=10 filename=x;"
        "sumt outputname=allcompat contype=allcompat; sumt outputname=majority contype=halfcompat;"
    ).replace(";", ";\n")
    (folder / "x.nex").write_text(
        f"{(CASES / 'plain.nex').read_text()}\nbegin mrbayes;\n{commands}end;\n"
    )
    (folder / "log").write_text(mrbayes.run(folder, "x.nex"))
    return folder


@pytest.fixture
def chains(folder):
    return [folder / "x.run1.t", folder / "x.run2.t"]


@pytest.mark.parametrize("method", ["majority", "allcompat"])
def test_supports_and_lengths(folder, chains, mdtree, save, method):
    def annotations(path, field):
        (tree,) = dendropy_trees(path, "nexus")
        edges = dendropy_edges(tree, BASE_TAXA)
        return {split: float(node.annotations.get_value(field)) for node, split in edges}

    ours = save(mdtree("consensus", *chains, "--method", method).out)
    assert min(annotations(ours, "prob").values()) < 0.9
    # Of an even number of lengths, MrBayes takes one of the middle two for the median.
    for field, margin in (("prob", 1e-6), ("length_mean", 1e-6), ("length_median", 0.02)):
        expected = annotations(folder / f"{method}.con.tre", field)
        assert annotations(ours, field) == pytest.approx(expected, rel=margin)


def test_asdsf(folder, chains):
    log = (folder / "log").read_text()
    expected = [
        float(re.findall(rf"{kind} standard deviation of split frequencies = (\S+)", log)[-1])
        for kind in ("Average", "Maximum")
    ]
    assert api.consensus(*chains).agreement == pytest.approx(expected, abs=1e-6)


def test_the_split_table(folder, chains, mdtree):
    table = mdtree("consensus", *chains, "--splits", "-", "--min-support", 0.1).out
    rows = list(csv.DictReader(table.splitlines(), delimiter="\t"))
    theirs = [line.split() for line in (folder / "majority.tstat").read_text().splitlines()[2:]]
    for heading, column in (("support", 2), ("sd_between_files", 3)):
        expected = sorted(float(row[column]) for row in theirs)
        assert sorted(float(row[heading]) for row in rows) == pytest.approx(expected, abs=1e-6)


def test_the_credible_set(folder, chains, mdtree, save):
    def probabilities(path):
        file = read_trees(path, BASE_TAXA)
        keys = (frozenset(by_split(tree.parents, tree.lengths, BASE_TAXA)) for tree in file.trees)
        return dict(zip(keys, file.weights, strict=True))

    everything = mdtree("consensus", *chains, "--topologies", "-", "--credible", 1).out
    expected = probabilities(folder / "majority.trprobs")
    assert probabilities(save(everything)) == pytest.approx(expected, abs=1e-6)
    result = mdtree("consensus", *chains, "--topologies", "-")
    size = int(re.search(r"95 % credible set contains (\d+)", (folder / "log").read_text())[1])
    assert len(dendropy_trees(save(result.out), "nexus")) == size
    assert f"95% credible set: {size} of {len(expected)} topologies" in result.err
    from_weights = api.consensus(folder / "majority.trprobs")
    assert from_weights.support == pytest.approx(api.consensus(*chains).support, abs=1e-4)
