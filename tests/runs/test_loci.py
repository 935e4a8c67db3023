"""Many loci on this machine."""

import csv
import gzip
import json
import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import dendropy
import numpy as np
import psutil
import pytest

from mdtree_cli import api
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.loci import fitting, job
from tests.formats.tree_oracle import CASES
from tests.shell import MDTREE, shell, wait_for

BASE = (CASES / "base.fasta").read_text()
ROWS = BASE.split()[1::2]
JC = ["--model", "JC", "--branch-prior", "exp:10"]
AT_ONCE = ["--max-time", "0.001s"]


def fasta(*names):
    return "".join(f">{name}\n{row}\n" for name, row in zip(names, ROWS, strict=False))


def rows_of(text):
    return {row["locus"]: row for row in csv.DictReader(text.splitlines(), delimiter="\t")}


def record_of(run):
    return json.loads(Path(run, "mdtree-run.json").read_text())


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Three loci with different taxa, and a bad one, fitted by two real workers."""
    folder = tmp_path_factory.mktemp("batch")
    (loci := folder / "loci").mkdir()
    (loci / "six.fasta").write_text(fasta("a", "b", "c|1", "c:1", "c_1", "d_e"))
    (loci / "=five.fa.gz").write_bytes(gzip.compress(fasta("c:1", "b", "a", "f", "g").encode()))
    (loci / "bad.fasta").write_text(">a\nACGT\n>b\nAC\n")
    rows = "".join(f"'{name}' {row}\n" for name, row in zip(["d e", *"abf"], ROWS, strict=False))
    (loci / "four.nex").write_text(
        f"#NEXUS\nbegin data; dimensions ntax=4 nchar=40; format datatype=dna; matrix\n{rows};end;"
        "begin mrbayes; exclude 1-2; end;"
    )
    result = shell(f"mdtree fit loci/* --out runs --seed 1 --threads 2 {' '.join(JC)}", folder)
    return SimpleNamespace(folder=folder, **vars(result))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Jobs run in this process, which spares each test a worker's start."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fitting, "run_locally", lambda jobs, _: (job.fit_locus(x) for x in jobs))
    monkeypatch.setattr(job.gc, "collect", lambda: None)
    for name in "abc":
        Path(f"{name}.fasta").write_text(BASE)


@pytest.fixture
def copied(batch, here, tmp_path):
    shutil.copytree(batch.folder, tmp_path, dirs_exist_ok=True)
    return sorted(Path("loci").iterdir())


def test_a_bad_locus_is_named_and_the_others_finish(batch, mdtree):
    assert batch.returncode == 2
    rows = rows_of(batch.stdout)
    assert {name: (row["taxa"], row["sites"], row["verdict"]) for name, row in rows.items()} == {
        "six": ("6", "40", "converged"),
        "'=five": ("5", "40", "converged"),
        "four": ("4", "38", "converged"),
        "bad": ("NA", "NA", "failed"),
    }
    assert float(rows["six"]["log_marginal_likelihood"]) == pytest.approx(-173.63, abs=0.1)
    assert "bad.fasta" in rows["bad"]["note"]
    lines = batch.stderr.splitlines()
    assert "1 failed (bad)" in lines[-1]
    assert lines.count("model JC") == 1
    assert any(line.startswith("four: ") and "exclude" in line for line in lines)
    assert "Warning" not in batch.stderr
    assert (batch.folder / "runs/loci.tsv").read_text() == batch.stdout
    assert mdtree("loci", batch.folder / "runs").out == batch.stdout
    assert (batch.folder / "runs/six/report.html").exists()


def test_a_locus_is_the_run_that_its_own_seed_gives(batch, tmp_path):
    seeds = {name: record_of(batch.folder / "runs" / name)["seed"] for name in ("six", "four")}
    assert len(set(seeds.values())) == 2
    options = {"model": "JC", "branch_prior": "exp:10", "seed": seeds["six"]}
    api.fit(batch.folder / "loci/six.fasta", tmp_path, **options)
    alone, within = (api.sample(run, 20, seed=1) for run in (tmp_path, batch.folder / "runs/six"))
    assert np.array_equal(alone.parents, within.parents)


def test_gene_trees_are_plain_newick_with_the_same_labels_throughout(batch, mdtree):
    result = mdtree("gene-trees", batch.folder / "runs")
    assert result.code == 2
    assert "1 failed (bad)" in result.err
    assert not set(result.out) & set("'[| ")
    tips = [
        sorted(
            dendropy.Tree.get(
                data=line, schema="newick", preserve_underscores=True
            ).taxon_namespace.labels()
        )
        for line in result.out.splitlines()
    ]
    assert sorted(tips) == [
        ["a", "b", "c_1", "c_1_2", "c_1_3", "d_e"],
        ["a", "b", "c_1_2", "f", "g"],
        ["a", "b", "d_e", "f"],
    ]
    assert "c:1 is written as c_1_2" in result.err


def test_a_gene_tree_is_the_consensus_of_a_sample(fitted, tmp_path):
    with (tmp_path / "trees").open("w") as stream:
        api.sample(fitted, 10_000, seed=1).write(stream)
    sampled = api.consensus(tmp_path / "trees")
    (own,) = api.gene_trees(fitted).trees
    assert np.array_equal(own.tree.parents, sampled.tree.parents)
    assert own.support == pytest.approx(sampled.support, abs=0.03)
    assert own.tree.lengths == pytest.approx(sampled.tree.lengths, rel=0.2)


def test_resuming_does_only_what_is_left_with_the_options_of_the_batch(copied, mdtree):
    weights = Path("runs/six/mdtree-weights.safetensors")
    before = weights.stat().st_mtime_ns
    Path("loci/bad.fasta").write_text(BASE)
    assert mdtree("fit", *copied, "a.fasta", "--out", "runs", "--resume").code == 0
    assert weights.stat().st_mtime_ns == before
    assert [(x.verdict, x.model) for x in api.loci("runs")] == [("converged", "JC")] * 5
    assert record_of("runs/a")["branch_prior"] == "exp:10"


def test_one_locus_can_be_fitted_again_in_another_way(copied, mdtree):
    forced = mdtree("fit", "loci/six.fasta", "--out", "runs", "--force", "--model", "K80", *AT_ONCE)
    assert forced.code == 3
    assert "1 not converged (six)" in forced.err
    Path("loci/bad.fasta").write_text(BASE)
    assert mdtree("fit", *copied, "--out", "runs", "--resume").code == 0
    rows = rows_of(Path("runs/loci.tsv").read_text())
    assert [rows[name]["model"] for name in ("six", "bad", "four")] == ["K80", "JC", "JC"]


def test_an_interrupted_force_is_finished_by_resume(here, mdtree):
    def interrupt(locus):
        raise KeyboardInterrupt

    files = ["a.fasta", "b.fasta"]
    api.fit_loci(*files, out="runs", model="JC", max_seconds=0.001)
    with pytest.raises(KeyboardInterrupt):
        options = {"model": "K80", "max_seconds": 0.001, "show_locus": interrupt}
        api.fit_loci(*files, out="runs", force=True, **options)
    assert [x.verdict for x in api.loci("runs")] == ["not converged", "not started"]
    assert mdtree("fit", *files, "--out", "runs", "--resume", *AT_ONCE).code == 3
    assert [x.model for x in api.loci("runs")] == ["K80", "K80"]


def test_unconverged_gene_trees_must_be_asked_for(here, mdtree):
    def interrupt(latest):
        if latest.number == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.fit("a.fasta", "a", model="JC", show_round=interrupt)
    refused, given = mdtree("gene-trees", "a"), mdtree("gene-trees", "a", "--unconverged")
    assert (refused.code, refused.out) == (3, "")
    assert (given.code, given.out.count(";\n")) == (0, 1)
    assert "a: marked unconverged" in given.err


def test_a_bug_in_one_locus_is_raised_after_the_others(here, monkeypatch):
    def fit_or_fail(folder, *arguments):
        return 1 / 0 if folder.path.name == "a" else fit(folder, *arguments)

    fit = job.fit_in_folder
    monkeypatch.setattr(job, "fit_in_folder", fit_or_fail)
    with pytest.raises(RuntimeError, match=r"(?s)while fitting a.*ZeroDivisionError"):
        api.fit_loci("a.fasta", "b.fasta", out="runs", max_seconds=0.001)
    assert [x.verdict for x in api.loci("runs")] == ["failed", "not converged"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit a.fasta other/a.nex --out new", "would share the folder"),
        ("fit a.fasta A.phy.gz --out new", "would share the folder"),
        ("fit a.fasta ...fasta --out new", "cannot name a run's folder"),
        ("fit a.fasta loci.tsv.fasta --out new", "cannot name a run's folder"),
        ("fit a.fasta - --out new", "standard input"),
        ("fit a.fasta b.fasta --out new --model GTX", "--model"),
        ("fit a.fasta b.fasta --out new --branch-prior exp", "--branch-prior"),
        ("fit a.fasta b.fasta --out new --preset none", "--preset"),
        ("fit a.fasta b.fasta --out new --embeddings x", "--embeddings"),
        ("fit --trees a.t --out new --scheduler x", "--scheduler"),
        ("fit a.fasta b.fasta --out loci", "is not empty"),
        ("fit a.fasta b.fasta --out a.fasta", "is a file"),
        ("fit a.fasta b.fasta --out runs", "already holds loci"),
        ("fit a.fasta b.fasta --out runs/six --force", "holds one run"),
        ("fit loci/six.fasta --out runs --resume --model HKY", "another --model (JC)"),
        ("fit --trees a.nwk --out runs --force", "holds many loci"),
        ("sample runs", "holds many loci"),
        ("loci loci", "is not a run folder"),
    ],
)
def test_refusals_come_before_any_work(copied, mdtree, line, cause):
    def files():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("[!.]*") if path.is_file()}

    Path("a.nwk").write_text("(a,b,(c,d));")
    before = files()
    result = mdtree(*line.split())
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert files() == before
    assert not Path("new").exists()


@pytest.fixture
def running(tmp_path):
    """A batch on one worker, in its first locus."""
    for name in "ab":
        (tmp_path / f"{name}.fasta").write_text(BASE)
    command = [MDTREE, "fit", "a.fasta", "b.fasta", "--out", "runs", "--threads", "1", *JC]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        wait_for(lambda: RunFolder(tmp_path / "runs/a").holds_weights)
        yield (
            process,
            max(psutil.Process(process.pid).children(), key=lambda x: x.memory_info().rss),
        )
        process.kill()


def test_a_killed_worker_is_replaced(running):
    process, worker = running
    worker.kill()
    table, messages = process.communicate()
    assert process.returncode == 0, messages
    assert [row["verdict"] for row in rows_of(table).values()] == ["converged"] * 2


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_batch_leaves_no_worker(running, tmp_path, stop):
    process, worker = running
    process.send_signal(stop)
    messages = process.communicate(timeout=60)[1]  # The pipes close when the worker has gone too.
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    if stop == signal.SIGTERM:
        assert process.returncode == 3
        assert messages.splitlines()[1:] == ["mdtree: runs: interrupted; go on with --resume"]
        assert api.loci(tmp_path / "runs")[1].verdict == "not started"
