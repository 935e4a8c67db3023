import csv
import io
import subprocess
import sys

import pytest
import typer
from Bio import Phylo
from typer.testing import CliRunner

from mdtree_cli.commands.consensus import consensus
from mdtree_cli.errors import InputError
from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.tree_format import TreeFormat
from tests.formats.tree_oracle import BASE_TAXA, CASES, write_random_sample

TREES = "((a:1,b:1):1,c:1,d:1);\n((a:2,b:1):3,c:1,d:1);\n" * 3 + "((a:2,c:1):1,b:1,d:1);\n" * 2


def run(*arguments, input=None):
    app = typer.Typer()
    app.command()(consensus)
    return CliRunner().invoke(app, list(map(str, arguments)), input, catch_exceptions=False)


@pytest.mark.parametrize("files", [[], ["-"]])
def test_newick_from_standard_input(files):
    result = run(*files, "--format", "newick", input=TREES)
    assert result.stdout == "(a:2,b:1,(c:1,d:1)0.75:2);\n"
    assert "8 trees" in result.stderr.splitlines()
    assert Phylo.read(io.StringIO(result.stdout), "newick").root[2].confidence == 0.75


def test_nexus_is_annotated_and_rooted():
    result = run("--burnin", "0.5", "--outgroup", "a", input=TREES)
    assert "4 trees" in result.stderr.splitlines()
    assert (
        'tree con_50_majrule = [&R] (1[&prob=1,prob_mcse=0,prob(percent)="100"]:1'
        "[&length_mean=0.875,length_median=1,length_95%HPD={0.5,1}],"
    ) in result.stdout


@pytest.mark.parametrize("format", TreeFormat)
@pytest.mark.parametrize("mark", ["unconverged", "raw"])
def test_a_mark_is_repeated(tmp_path, format, mark):
    write_random_sample(tmp_path / "trees", BASE_TAXA, 40, marks=SampleMarks(30, mark, 1))
    result = run(tmp_path / "trees", "--format", format)
    assert result.stderr.startswith("40 trees, effective size 30\n")
    assert f"marked {mark}" in result.stderr
    assert ("prob_mcse=" in result.stdout) == (format == TreeFormat.NEXUS)
    assert f"marked {mark}" in run(input=result.stdout).stderr


def test_the_tree_is_drawn_to_scale(monkeypatch):
    monkeypatch.setenv("COLUMNS", "25")
    assert run("--draw", input=TREES).stderr.splitlines()[:9] == [
        "┌───────────── a",
        "│",
        "├─────── b",
        "│",
        "│            ┌─────── c",
        "└────────────┤ 75",
        "             └─────── d",
        "",
        "├──────┤ 1; support in %; unrooted",
    ]
    assert "─" not in run(input=TREES).stderr


def test_a_deep_ladder_is_summarised_and_drawn():
    ladder = "(" * 2999 + "t0" + "".join(f",t{taxon})" for taxon in range(1, 3000)) + ";"
    result = run("--draw", "--method", "allcompat", "--outgroup", "t7", input=ladder * 2)
    assert result.stderr.count(" t") >= 3000
    assert result.stdout.count("prob=1,") == 2 * 3000 - 2


def test_tables_replace_nothing_unasked(tmp_path, save, mdtree):
    trees, table = save(TREES), tmp_path / "splits.tsv"
    assert mdtree("consensus", trees, "--splits", table).out.startswith("#NEXUS")
    assert mdtree("consensus", trees, "--splits", "-").out == table.read_text()
    for options, cause in [
        (["--splits", table], "exists"),
        (["--topologies", trees, "--force"], "is one of the inputs"),
        (["--splits", table, "--topologies", table, "--force"], "a file each"),
        (["--splits", tmp_path / "no" / "such"], "there is no folder"),
        (["--credible", 95], "share from 0 to 1"),
    ]:
        result = mdtree("consensus", trees, *options)
        assert (result.code, result.out, cause in result.err) == (2, "", True)
    assert mdtree("consensus", trees, "--topologies", table, "--force").code == 0
    assert (trees.read_text(), table.read_text()[:6]) == (TREES, "#NEXUS")


def test_names_stay_text_in_the_split_table():
    trees = "(('=1+1','b, \"x\"'),c,d,e);"
    _, row = csv.reader(io.StringIO(run("--splits", "-", input=trees).stdout), delimiter="\t")
    assert row[:3] == ["'=1+1','b, \"x\"'", "1", "NA"]


def test_files_that_disagree_get_a_warning(save):
    result = run(save(TREES, "one"), save("((a,c),b,d);", "two"))
    assert "ASDSF between files 0.530330" in result.stderr
    assert "warning: the files disagree" in result.stderr


def test_a_cut_off_tree_is_reported():
    assert "tree 2 is cut off" in run(CASES / "refuse" / "tree_cut_off.t").stderr


def test_empty_input_is_refused():
    with pytest.raises(InputError, match="standard input: is empty"):
        run(input="")


def test_heavy_libraries_are_not_imported():
    script = (
        "import sys\n"
        "from mdtree_cli.commands.consensus import consensus\n"
        "assert 'numpy' not in sys.modules\n"
        "consensus()\n"
        "assert not {'torch', 'numba', 'scipy', 'dendropy', 'Bio'} & set(sys.modules)\n"
    )
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, input=TREES, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
