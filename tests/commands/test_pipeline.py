"""The commands as users run them."""

import json
import re
import shutil
import signal
import subprocess
import sys

import dendropy
import numpy as np
import pytest
from dendropy.calculate.treecompare import symmetric_difference

from mdtree_cli import api
from mdtree_cli.commands.fit import parse_duration
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.formats.tree_reader import read_trees
from tests import mrbayes, oracle
from tests.formats.tree_oracle import CASES
from tests.shell import EXAMPLES, MDTREE, shell

BASE = CASES / "base.fasta"


def test_the_main_job_finds_the_true_tree(tmp_path):
    shutil.copy(EXAMPLES / "twelve_taxa.nex", tmp_path / "align.nex")
    result = shell(
        "mdtree fit align.nex --out run1/ --seed 1 && mdtree sample run1/ -n 1000 > trees.nex"
        " && mdtree consensus trees.nex --format newick",
        tmp_path,
    )
    assert result.returncode == 0, result.stderr
    for words in ("model ", "compound Dirichlet", "seed 1", "round 1: adaptation", "1000 trees"):
        assert words in result.stderr
    assert re.search(r"converged in .*R-hat 1.0.*bulk ESS .*tail ESS .*ASDSF 0.00", result.stderr)
    taxa = dendropy.TaxonNamespace()
    found, truth = (
        dendropy.Tree.get(data=text, schema="newick", taxon_namespace=taxa)
        for text in (result.stdout, (EXAMPLES / "twelve_taxa.nwk").read_text())
    )
    assert symmetric_difference(found, truth) == 0


def test_a_closed_pipe_ends_quietly(fitted):
    result = shell("mdtree sample run -n 5000 --seed 1 | head -1", fitted.parent)
    assert (result.returncode, result.stdout) == (0, "#NEXUS\n")
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], "numpy"),
        (["embed", BASE, "--out", "e.safetensors"], "torch"),
        (["score", BASE, "--trees", CASES / "base.nwk", "--model", "JC"], "torch"),
        (["diversity", CASES / "base.nwk", "--alignment", BASE], "torch"),
    ],
)
def test_commands_import_only_what_they_need(tmp_path, arguments, unwanted):
    script = (
        "import sys; from mdtree_cli.commands.main import run\n"
        f"sys.exit(run(sys.argv[1:]) or {unwanted!r} in sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path)
    assert result.returncode == 0


def test_a_seed_repeats_a_run_and_is_recorded(tmp_path, mdtree):
    assert mdtree("fit", BASE, "--out", tmp_path / "a").code == 0
    record = json.loads((tmp_path / "a" / "mdtree-run.json").read_text())
    assert record["format_version"] == 2
    assert record["input"]["sha256"] in shell(f"sha256sum '{BASE}'", tmp_path).stdout
    assert mdtree("embed", BASE, "--out", tmp_path / "e").out == "6 taxa, 40 sites\n"
    again = ["--seed", record["seed"], "--embeddings", tmp_path / "e", "--threads", 1]
    assert mdtree("fit", BASE, "--out", tmp_path / "b", *again).code == 0
    first, same, other = (
        mdtree("sample", tmp_path / run, "-n", 20, "--seed", seed).out
        for run, seed in (("a", 1), ("b", 1), ("a", 2))
    )
    assert first == same != other


@pytest.mark.parametrize("n", [1, 700])
def test_sample_writes_n_trees_worth_about_n(fitted, mdtree, n):
    result = mdtree("sample", fitted, "-n", n, "--format", "newick", "--seed", 1)
    assert len(dendropy.TreeList.get(data=result.out, schema="newick")) == n
    assert len(set(result.out.splitlines())) >= 0.8 * n
    assert "mark=" not in result.out
    assert "mark=raw" in mdtree("sample", fitted, "-n", n, "--raw").out


def test_a_run_cut_short_is_not_offered_as_the_posterior(tmp_path, mdtree):
    run = tmp_path / "run"
    fit = mdtree("fit", BASE, "--out", run, "--max-time", "0.001s")
    assert (fit.code, "not converged (out of time)" in fit.err) == (3, True)
    refused = mdtree("sample", run)
    assert (refused.code, refused.out) == (3, "")
    assert "mark=unconverged" in mdtree("sample", run, "--unconverged").out
    score = mdtree("score", run, "--json", "-n", 500)
    assert (score.code, json.loads(score.out)["converged"]) == (0, False)
    assert json.loads(score.out)["diagnostics"] is None
    assert json.loads(score.out)["marginal_likelihood_usable"] is False


def test_score_prints_the_evidence(fitted, mdtree):
    fields = json.loads(mdtree("score", fitted, "--json", "-n", 2000, "--seed", 4).out)
    assert fields["converged"] is True
    assert fields["elbo"] < fields["log_marginal_likelihood"]
    assert 0 < fields["standard_error"] < 0.05
    assert 500 < fields["ess"] < 2000
    assert fields["pareto_k"] < 0.7
    assert fields["marginal_likelihood_usable"] is True
    diagnostics = fields["diagnostics"]
    assert list(diagnostics["parameters"]) == ["log_posterior", "TL"]
    for each in diagnostics["parameters"].values():
        assert 0.99 < each["r_hat"] <= diagnostics["max_r_hat"] <= 1.01
        assert each["ess_bulk"] >= diagnostics["min_ess_bulk"] >= 400
        assert each["ess_tail"] >= diagnostics["min_ess_tail"] >= 400
    assert 0 < diagnostics["asdsf"] < diagnostics["max_split_difference"] <= 0.05
    assert diagnostics["mode_search"]["topology_search_count"] >= 16
    text = mdtree("score", fitted, "-n", 2000, "--seed", 4).out
    assert f"{fields['log_marginal_likelihood']:.3f}" in text.splitlines()[0]


def test_score_gives_each_tree_the_columns_that_apply(tmp_path, fitted, mdtree):
    rest = "Malus_pumila:.1,Prunus_avium:.1,Ficus_carica:.1,Urtica_dioica:.1"
    trees = {
        "base": (CASES / "base.nwk").read_text().strip(),
        "'=star'": f"(Rosa_canina:.1,Rosa_gallica:.1,{rest});",
        "zeros": f"((((Rosa_canina:.1,Rosa_gallica:.1):0,{rest.replace(',', '):0,', 2)});",
        "bare": "((Rosa_canina,Rosa_gallica),(Malus_pumila,Prunus_avium),"
        "(Ficus_carica,Urtica_dioica));",
    }
    lines = "".join(f"tree {name} = {tree}\n" for name, tree in trees.items())
    (tmp_path / "t").write_text(f"#NEXUS\nbegin trees;\n{lines}end;")
    rows = [
        x.split("\t") for x in mdtree("score", fitted, "--trees", tmp_path / "t").out.split("\n")
    ]
    header, base, star, zeros, bare, _ = rows
    assert header == ["tree", "log_likelihood", "log_prior", "parsimony", "log_q"]
    assert float(base[1]) == pytest.approx(-163.8538, abs=1e-4)
    length = dendropy.Tree.get(data=trees["base"], schema="newick").length()
    assert float(base[2]) == pytest.approx(9 * np.log(10) - 10 * length - np.log(105))
    assert star == ["'=star", zeros[1], "NA", "NA", "NA"]
    assert bare[:3] == ["bare", "NA", "NA"]
    assert float(bare[4]) < 0


def test_log_q_is_how_often_raw_draws_have_the_topology(tmp_path, fitted):
    raw = api.sample(fitted, 5000, seed=1, raw=True)
    with (tmp_path / "t").open("w") as stream:
        raw.write(stream)
    _, firsts, counts = np.unique(raw.parents, axis=0, return_index=True, return_counts=True)
    log_q = api.score_trees(fitted, tmp_path / "t").columns["log_q"]
    assert np.exp(log_q[firsts]) == pytest.approx(counts / 5000, abs=0.025)


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("10m", 600), ("1h30m", 5400), ("1.5 hours", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@oracle.needs("mb")
@pytest.mark.parametrize("case", ["quoted_names.nex", "punct_unquoted.nex", "case_names.fasta"])
def test_names_that_mrbayes_rejects_are_mapped_only_for_it(tmp_path, mdtree, case):
    taxa = read_alignment(CASES / case).taxa
    mdtree("fit", CASES / case, "--out", tmp_path / "run", "--max-time", "0.001s")
    sampling = ["sample", tmp_path / "run", "-n", 20, "--raw"]
    assert mdtree(*sampling, "--out", tmp_path / "x").code == 0
    mrbayes.run(tmp_path, "x.mb.nex")
    rows = [line.split("\t") for line in (tmp_path / "x.names.tsv").read_text().splitlines()[1:]]
    assert tuple(name for _, name in rows) == taxa
    assert tuple(label for label, _ in rows) == read_trees(tmp_path / "x.con.tre").taxa
    (tmp_path / "plain").write_text(mdtree(*sampling).out)
    assert api.consensus(tmp_path / "plain").taxa == taxa


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_fit_resumes_to_the_same_end(tmp_path, fitted, mdtree, stop):
    options = [
        "--out",
        tmp_path / "run",
        "--model",
        "JC",
        "--branch-prior",
        "exp:10",
        "--seed",
        "1",
    ]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would ignore it.
    with subprocess.Popen([MDTREE, "fit", BASE, *options], stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith(b"round 1"))
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (-stop if stop == signal.SIGKILL else 3)
    assert "resuming from round" in mdtree("fit", BASE, *options, "--resume").err
    resumed, unbroken = (mdtree("sample", run, "--seed", 1).out for run in (options[1], fitted))
    assert resumed == unbroken
