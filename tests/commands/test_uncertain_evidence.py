"""A marginal likelihood that is too uncertain to use, and Bayes factors that do not exist."""

import json
import shutil

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.inference import evidence
from tests import oracle
from tests.building import simulated
from tests.formats.tree_oracle import CASES

MARK = "too uncertain to use"


def collect_outputs(run, other, mdtree):
    """Each text that gives the marginal likelihood, or a Bayes factor."""
    api.report(run)
    page, scoring = (run / "report.html").read_text(), ["-n", 500, "--seed", 1]
    status, _, methods = page.partition('id="methods"')
    fit = mdtree("fit", CASES / "base.fasta", "--out", run, "--resume")
    comparison = mdtree("score", run, other, *scoring).out.splitlines()
    return {
        "fit": fit.err.splitlines()[-1],
        "score": mdtree("score", run, *scoring).out.splitlines()[0],
        "first run": comparison[1],
        "second run": comparison[2],
        "loci": mdtree("loci", run).out,
        "report": status,
        "methods": methods,
    }


@pytest.mark.parametrize("is_usable", [True, False])
def test_an_uncertain_estimate_is_marked_everywhere(
    fitted, tmp_path, mdtree, monkeypatch, is_usable
):
    run = shutil.copytree(fitted, tmp_path / "run")
    if not is_usable:
        monkeypatch.setattr(evidence, "MAX_USABLE_ERROR", 1e-6)
    marked = {name: MARK in text for name, text in collect_outputs(run, fitted, mdtree).items()}
    assert marked == dict.fromkeys(marked, not is_usable)
    for fields in json.loads(mdtree("score", run, fitted, "-n", 500, "--json").out)["runs"]:
        assert (
            fields["marginal_likelihood_usable"] is fields["log_bayes_factor_usable"] is is_usable
        )
    progress = mdtree("fit", CASES / "base.fasta", "--out", tmp_path / "new", "--model", "JC").err
    lines = [line for line in progress.splitlines() if "marginal likelihood" in line]
    assert {MARK in line for line in lines} == {not is_usable}


def test_runs_that_condition_on_different_sites_have_no_bayes_factor(tmp_path, save, mdtree):
    states = simulated(5, 200, mean_length=0.3)
    states = states[:, np.ptp(states, axis=0) > 0][:, :40]
    alignment = oracle.write_fasta(tmp_path / "a.fasta", states)
    options = {
        "none": {"model": "JC"},
        "all": {"model": "JC+ASC"},
        "richer": {"model": "K80+ASC"},
        "half": {"partitions": save("JC+ASC, a = 1-25\nJC, b = 26-40\n", "halves")},
    }
    for name, each in options.items():
        api.fit(alignment, tmp_path / name, max_seconds=1e-3, **each)
    for other, site_count in (("none", 40), ("half", 15)):
        result = mdtree("score", tmp_path / "all", tmp_path / other)
        assert (result.code, result.out) == (2, "")
        assert f"(+ASC), at {site_count} sites, so no Bayes factor exists" in result.err
    assert mdtree("score", tmp_path / "all", tmp_path / "richer", "-n", 500).code == 0
