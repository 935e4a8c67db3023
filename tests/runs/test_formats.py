"""Run directories and embeddings that the released commit wrote, and the present format's keys."""

import io
import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.formats.array_files import read_arrays
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.schema import STORED_NAMES, encode_keys

ARCHIVE = Path(__file__).parents[1] / "fixtures" / "format1" / "runs.tar.xz"
CONVERGED = ["converged", "partitioned", "loci/base"]
ALIGNMENT_RUNS = [*CONVERGED, "unfinished", "unstarted", "paper", "artree", "phylogfn"]
BASE_EVIDENCE = -173.63
"""Under JC and exp:10, by enumeration."""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format1")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture
def expected(originals, tmp_path, monkeypatch):
    """Work in a copy of the runs. Returns what commit 236a784 read from each."""
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def read_files(run):
    return {path.name: path.read_bytes() for path in Path(run).glob("mdtree-*")}


def list_numbers(newick):
    return list(map(float, re.findall(r"[\d.]+(?:e-\d+)?", newick)))


@pytest.mark.parametrize("run", [*ALIGNMENT_RUNS, "trees"])
def test_a_run_gives_the_scores_and_summary_that_it_gave(expected, run):
    files, columns = read_files(run), api.score_trees(run, "base.nwk").columns
    scores = {name: values[0] for name, values in columns.items()}
    assert scores == pytest.approx(expected[run]["tree_scores"], abs=1e-4)
    Path(run, "report.html").unlink(missing_ok=True)
    assert ("Rosa_canina" in api.report(run).read_text()) == (run != "unstarted")
    if run != "trees":
        (locus,) = api.loci(run)
        assert locus.verdict == expected[run]["verdict"]
        assert locus.verdict == "converged" or "of at least" in locus.note or "mode" in locus.note
        assert locus.log_marginal_likelihood == pytest.approx(
            expected[run]["log_marginal_likelihood"], nan_ok=True
        )
        api.gene_trees(run, unconverged=True).write(stream := io.StringIO())
        assert list_numbers(stream.getvalue()) == pytest.approx(
            list_numbers(expected[run]["gene_tree"])
        )
    assert read_files(run) == files


@pytest.mark.parametrize("run", ALIGNMENT_RUNS)
def test_a_run_samples_and_scores(expected, run):
    messages, options = [], {"seed": 1, "threads": 1}
    sample = api.sample(run, 30, unconverged=True, say=messages.append, **options)
    assert (len(sample.parents), sample.marks.mark is None) == (30, run in CONVERGED)
    assert any("older criteria" in message for message in messages) == (run in CONVERGED)
    score = api.score(run, 2000, **options)
    assert (score.converged, score.diagnostics) == (run in CONVERGED, None)
    assert np.isfinite(score.log_marginal_likelihood)
    if run in CONVERGED:
        stored = expected[run]["log_marginal_likelihood"]
        assert score.log_marginal_likelihood == pytest.approx(stored, abs=0.25)


@pytest.mark.parametrize("run", ALIGNMENT_RUNS)
def test_resuming_applies_the_present_criteria(expected, run):
    earlier = RunFolder(Path(run)).read_trained().history.rounds
    history = api.fit("base.fasta", run, resume=True, threads=1)
    assert history.converged
    assert history.search.is_complete
    assert history.rounds[: len(earlier)] == earlier
    assert history.rounds[len(earlier)].diagnostics is None
    assert json.loads(Path(run, "mdtree-run.json").read_text())["format_version"] == 2
    score = api.score(run, 4000, seed=1, threads=1)
    assert score.diagnostics.max_r_hat <= 1.01
    if run != "partitioned":
        tolerance = max(0.1, 4 * score.standard_error)
        assert score.log_marginal_likelihood == pytest.approx(BASE_EVIDENCE, abs=tolerance)


def test_a_resumed_run_is_not_converged_until_it_has_met_the_criteria(expected):
    history = api.fit("base.fasta", "converged", resume=True, max_seconds=1e-6)
    assert history.faults == ("the mode search has not been applied",)
    assert api.loci("converged")[0].verdict == "not converged"


def test_many_loci_resume(expected, mdtree):
    assert "base, copy converged under older criteria" in mdtree("gene-trees", "loci").err
    assert all("older criteria" in locus.note for locus in api.loci("loci"))
    loci = api.fit_loci("base.fasta", "copy.fasta", out="loci", resume=True, threads=1)
    assert [(locus.verdict, locus.note) for locus in loci] == [("converged", "")] * 2
    assert len(api.gene_trees("loci").trees) == 2


def test_a_fit_to_trees_samples_and_resumes(expected):
    files = read_files("trees")
    assert len(api.sample("trees", 10, seed=1).parents) == 10
    assert 0 < api.fit_trees("sample.nex", out="trees", resume=True) < 1
    assert read_files("trees") == files


def test_embeddings_give_the_run_that_they_gave(expected):
    api.fit("base.fasta", "new", embeddings="embeddings.safetensors", max_seconds=1e-3)
    new, old = (RunFolder(Path(run)).read_run().points for run in ("new", "converged"))
    assert new @ new.T == pytest.approx(old @ old.T, abs=1e-9)


def test_a_checkpoint_has_only_listed_names(fitted):
    arrays, notes = read_arrays(fitted / "mdtree-weights.safetensors")
    assert notes["format_version"] == "2"
    assert {key.split("/")[0] for key in arrays} == {"components", "search", "sampling", "summary"}
    assert "components/1/proposal/weights/topology_proposal.builder.input.weight" in arrays
    assert len(set(STORED_NAMES.values())) == len(STORED_NAMES)
    with pytest.raises(KeyError, match="renamed_attribute"):
        encode_keys({"components/0/renamed_attribute": 0})
