import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import expm

from mdtree_cli import api
from mdtree_cli.evolution import likelihood
from mdtree_cli.evolution.engine import Engine
from mdtree_cli.evolution.likelihood import log_likelihoods
from mdtree_cli.evolution.parsimony import guide_sets
from mdtree_cli.evolution.patterns import Partition, pack_patterns
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.evolution.process import join_partitions, reversible_process
from mdtree_cli.threads import thread_budget
from tests import oracle
from tests.building import posterior_of, random_trees, simulated


@oracle.needs("iqtree2")
@pytest.mark.parametrize(("n_taxa", "n_sites"), [(5, 50), (40, 700), (1000, 60)])
def test_matches_iqtree(tmp_path, rng, n_taxa, n_sites):
    parents, lengths = random_trees(rng, n_taxa, mean_length=0.3)
    states = oracle.simulate(parents[0], lengths[0], n_sites, rng)
    states = np.where(rng.random(states.shape) < 0.1, rng.choice([5, 10, 15], states.shape), states)
    alignment = oracle.write_fasta(tmp_path / "a.fasta", states)
    tree = oracle.write_newick(tmp_path / "t.nwk", parents[0], lengths[0])
    ours = api.score_trees(alignment, tree, model="JC").columns["log_likelihood"]
    assert ours[0] == pytest.approx(oracle.iqtree_log_likelihood(alignment, tree, "JC"), abs=0.01)


@pytest.mark.parametrize("double_precision", [False, True])
def test_no_underflow_at_a_thousand_taxa(rng, double_precision):
    """On very long branches the cells are independent, and a site's likelihood is 4^-1000."""
    parents, lengths = random_trees(rng, 1000)
    posterior = posterior_of(1 << rng.integers(4, size=(1000, 40)))
    posterior = replace(posterior, double_precision=double_precision)
    trees = Trees(parents, lengths + 30, np.empty((1, 0)))
    assert posterior.log_likelihood(trees)[0] == pytest.approx(-40_000 * np.log(4), abs=0.01)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-3), (np.float64, 1e-8)])
@pytest.mark.parametrize(
    "layouts",
    [[(4, 4, 70), (2, 1, 5), (20, 2, 33), (3, 5, 32)], [(4, 4, 70), (4, 1, 5), (4, 7, 33)]],
    ids=["any", "four states"],
)
def test_kernel_takes_any_states_categories_and_partitions(rng, layouts, dtype, tolerance):
    n_trees = 3
    parents, lengths = random_trees(rng, 7, n_trees)
    partitions, processes, expected = [], [], np.zeros(n_trees)
    for n_states, n_categories, n_sites in layouts:
        states = 1 << rng.integers(n_states, size=(2, 7, n_sites))
        states = np.where(rng.random((7, n_sites)) < 0.2, states[0] | states[1], states[0])
        exchange = rng.gamma(2, size=(n_trees, n_states * (n_states - 1) // 2))
        frequencies = rng.dirichlet(np.full(n_states, 3), n_trees)
        rates = rng.gamma(2, size=(n_trees, n_categories))
        shares = rng.dirichlet(np.ones(n_categories), n_trees)
        partitions.append(Partition(states, n_states, n_categories))
        processes.append(reversible_process(exchange, frequencies, rates, shares))
        for tree in range(n_trees):
            matrix = oracle.rate_matrix(exchange[tree], frequencies[tree])
            transitions = expm(np.multiply.outer(np.outer(lengths[tree], rates[tree]), matrix))
            edges = list(enumerate(parents[tree]))
            by_category = oracle.site_likelihoods(edges, transitions, states, frequencies[tree])
            expected[tree] += np.log(shares[tree] @ by_category).sum()
    engine = Engine(pack_patterns(partitions, dtype), guide_sets(partitions[0].states))
    found = log_likelihoods(engine, join_partitions(processes), parents, lengths)
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("double_precision", [False, True])
def test_an_invariant_category_does_not_drown_the_others(rng, double_precision):
    """Only one taxon differs, so the invariant category is the largest until the last step."""
    parents, lengths = random_trees(rng, 1000)
    states = np.ones((1000, 2), int)
    states[0, 0] = states[999, 1] = 2
    posterior = replace(posterior_of(states, "JC+I{0.5}"), double_precision=double_precision)
    found = posterior.log_likelihood(Trees(parents, lengths + 30, np.empty((1, 0))))[0]
    assert found == pytest.approx(2 * np.log(0.5) - 2000 * np.log(4), abs=0.01)


def test_both_ways_of_pruning_agree(rng, monkeypatch):
    for n_taxa in (3, 4, 17, 18, 70):
        posterior = replace(posterior_of(simulated(n_taxa, 90), "GTR+I+G"), double_precision=True)
        parameters = rng.normal(0, 1, (20, posterior.n_parameters))
        trees = Trees(*random_trees(rng, n_taxa, 20), parameters)
        with monkeypatch.context() as patch:
            patch.setattr(likelihood, "has_four_states", lambda _: False)
            expected = posterior.log_likelihood(trees)
        assert posterior.log_likelihood(trees) == pytest.approx(expected, abs=1e-8)


def test_threads_do_not_change_results(rng):
    posterior = posterior_of(simulated(12, 100))
    trees = Trees(*random_trees(rng, 12, 100), np.empty((100, 0)))
    results = []
    for threads in (1, 3):
        with thread_budget(threads):
            moved = posterior.move(trees, 1, np.random.default_rng(1))
            results.append(posterior.log_likelihood(moved))
    assert np.array_equal(*results)


@pytest.mark.parametrize(("features", "n_lanes"), [("", 16), ("+avx2,+avx512f", 32)])
def test_lanes_follow_what_numba_compiles_for(features, n_lanes):
    """Unlike hosts can then share a cache of portable code."""
    code = "from mdtree_cli.evolution import lanes; print(lanes.SITES_PER_BLOCK)"
    environment = os.environ | {"NUMBA_CPU_FEATURES": features}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == n_lanes
