import csv
import io
from pathlib import Path

import pytest

from mdtree_cli import api
from tests.commands.test_bad_input import refused

BEST, NEAR, FAR = "((a,b),c,(d,e));\n", "((a,c),b,(d,e));\n", "((a,d),c,(b,e));\n"
# Sites ab|cde and abc|de, one that only b changes, and a gap that a and d share.
ALIGNMENT = ">e\nCTAA\n>d\nCTA-\n>c\nCGAA\n>b\nAGTA\n>a\nAGA-\n"


def table(text):
    headings, *rows = csv.reader(io.StringIO(text), delimiter="\t")
    return dict(zip(headings, zip(*rows, strict=True), strict=True))


def numbers(column):
    return pytest.approx(list(map(float, column)))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, save):
    monkeypatch.chdir(tmp_path)
    save(FAR + NEAR + BEST + "(c,(e,d),(b,a));\n", "=plain")
    trees = zip((0.96, 0.04, 0), (NEAR, FAR, BEST), strict=True)
    lines = "".join(f"tree t = [&W {weight}] {tree}" for weight, tree in trees)
    save(f"#NEXUS\nbegin trees;\n{lines}end;\n", "weighted")
    save(ALIGNMENT, "data")


def test_files_stand_side_by_side(mdtree):
    columns = table(mdtree("diversity", "=plain", "weighted", "--alignment", "data").out)
    assert columns.pop("file") == ("'=plain", "weighted")
    assert {heading: numbers(column) for heading, column in columns.items()} == {
        "trees": [4, 3],
        "topologies": [3, 2],
        "simpson": [1 - 6 / 16, 2 * 0.96 * 0.04],
        "top_frequency": [0.5, 0.96],
        "top_95": [3, 1],
        "parsimony_mean": [3.75, 4.04],
        "parsimony_best": [3, 4],
        "parsimony_search": [3, 3],
    }


def test_burnin_and_gaps_as_a_state(mdtree):
    options = ["--burnin", 0.5, "--alignment", "data", "--missing-as-state"]
    columns = table(mdtree("diversity", "=plain", *options).out)
    assert [columns[key] for key in ("trees", "simpson", "parsimony_mean")] == [
        ("2",),
        ("0",),
        ("5",),
    ]


def test_curves(mdtree):
    printed = mdtree("diversity", "=plain", "weighted", "--curve", "-").out
    assert [numbers(column) for column in table(printed).values()] == [
        [1, 2, 3, 4, 5],
        [0.75, 0.5, 0.25, 0.25, 0.25],
        [0.96, 0.96, 0.04, 0.04, 0],
    ]
    saved = mdtree("diversity", "=plain", "weighted", "--curve", "curve")
    assert list(table(saved.out))[-1] == "top_95"
    refused(mdtree("diversity", "weighted", "--curve", "curve"), "--force")
    refused(mdtree("diversity", "weighted", "--curve", "weighted", "--force"), "one of the inputs")
    assert Path("curve").read_text() == printed


def test_polytomies_and_marks_are_reported(mdtree, save):
    save("[mdtree=sample:trees=1:effective_size=1:seed=7:mark=raw](a,b,c,d,e);\n", "star")
    result = mdtree("diversity", "star", "weighted", "--alignment", "data")
    assert table(result.out)["parsimony_best"] == ("NA", "4")
    assert "star: has polytomies" in result.err
    assert "star is marked raw" in result.err
    assert mdtree("diversity", "star", "--curve", "-").out == "rank\tfrequency in star\n"


def test_refusals(mdtree, save):
    save(BEST.replace("e", "z"), "other")
    refused(mdtree("diversity", "weighted", "other"), "other", "z", "weighted")
    refused(mdtree("diversity", "other", "--alignment", "data"), "other", "z", "data")
    refused(mdtree("diversity", "weighted", "weighted"), "twice")
    refused(mdtree("diversity", "weighted", "--burnin", 1), "--burnin")
    refused(mdtree("diversity", "weighted", "--searches", 0), "--searches")
    refused(mdtree("diversity", "weighted", "--missing-as-state"), "--alignment")


def test_ds1_gives_the_published_figures(shared):
    data = shared / "benchmarks"
    result = api.diversity(
        data / "topologies" / "DS1" / "long.trprobs",
        alignment=data / "alignments" / "DS1.fasta",
        missing_as_state=True,
        seed=1,
    )
    (mrbayes,) = result.files
    assert (round(mrbayes.simpson, 2), mrbayes.top_95, result.search.score) == (0.87, 42, 4026)
