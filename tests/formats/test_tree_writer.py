import json
import shutil
import subprocess
import sys

import pytest
from Bio import Phylo
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.tree_format import TreeFormat
from mdtree_cli.formats.tree_reader import read_trees
from tests.formats.tree_oracle import (
    BASE_TAXA,
    CASES,
    by_split,
    dendropy_lengths,
    dendropy_trees,
    write_random_sample,
)

MARKS = SampleMarks(effective_size=12.5, mark="unconverged", seed=2**62)
names = st.text("aB1.e_ '\"()[]{},:;=%&#|-*\\é", min_size=1, max_size=6).filter(str.strip)
each_format = pytest.mark.parametrize("format", TreeFormat)


@each_format
@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(taxa=st.lists(names, min_size=4, max_size=9, unique_by=lambda name: name.replace(" ", "_")))
@example(taxa=["4", "3", "001", "1e5", "End", "end", "tree"])
def test_round_trip(tmp_path_factory, format, taxa):
    path = tmp_path_factory.getbasetemp() / "round_trip"
    parents, lengths = write_random_sample(path, taxa, 3, format, MARKS)
    assert sorted(read_trees(path).taxa) == sorted(taxa)
    file = read_trees(path, taxa)
    assert {origin.sample for origin in file.origins} == {MARKS}
    assert not file.is_chain
    for tree, *written in zip(file.trees, parents, lengths, strict=True):
        assert by_split(tree.parents, tree.lengths, taxa) == pytest.approx(by_split(*written, taxa))


@each_format
def test_dendropy_reads_the_same_names_and_trees(tmp_path, format):
    taxa = ["Rosa 'Peace'", "a (b), [2]", "3", "001", "a_b", "A_b", "x-1|y/2", "Été {0}%s", "End"]
    parents, lengths = write_random_sample(tmp_path / "trees", taxa, 4, format, MARKS)
    trees = dendropy_trees(tmp_path / "trees", format)
    for tree, *written in zip(trees, parents, lengths, strict=True):
        assert len(tree.seed_node.child_nodes()) == 3
        assert dendropy_lengths(tree, taxa) == pytest.approx(by_split(*written, taxa))


@each_format
def test_biopython_reads_samples(tmp_path, format):
    _, lengths = write_random_sample(tmp_path / "trees", BASE_TAXA, 3, format, MARKS)
    for tree, written in zip(Phylo.parse(tmp_path / "trees", format), lengths, strict=True):
        assert {tip.name for tip in tree.get_terminals()} == set(BASE_TAXA)
        assert tree.total_branch_length() == pytest.approx(written.sum())


@each_format
def test_the_benchmark_judge_reads_samples(tmp_path, shared, format):
    write_random_sample(tmp_path / "trees", list("abcd"), 5, format, MARKS, disorder=0)
    (tmp_path / "splits").write_text("split\ta\tb\tc\td\n..**\t1\n")
    command = [sys.executable, shared / "tools" / "split_error.py", "splits", "trees"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(result.stdout) == {"trees": 5, "max": 0, "rms": 0}


@pytest.mark.skipif(not shutil.which("iqtree2"), reason="needs IQ-TREE (iqtree2)")
def test_iqtree_reads_newick_samples(tmp_path):
    write_random_sample(tmp_path / "trees", BASE_TAXA, 3, TreeFormat.NEWICK, MARKS)
    command = ["iqtree2", "-s", CASES / "base.fasta", "-te", CASES / "base.nwk"]
    command += ["-m", "JC", "-z", "trees", "-nt", "1", "-pre", "out"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, text=True)
    assert result.stdout.count(" / LogL: ") == 3
