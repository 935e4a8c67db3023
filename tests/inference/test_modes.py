"""Posteriors with several modes: the searches, the mixture, restarts and whole fits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from mdtree_cli import api
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.draws import Mixture, draw, draw_mixture, weigh
from mdtree_cli.inference.history import Outcome
from mdtree_cli.inference.laplace import place_parameters
from mdtree_cli.inference.mode_search import ModeSearch
from mdtree_cli.inference.parameter_search import ParameterSearch, _Surface
from mdtree_cli.inference.quasi_newton import maximise
from mdtree_cli.inference.sampling import Sampling
from mdtree_cli.inference.topology_search import run_searches
from mdtree_cli.inference.weights import log_mean, normalised
from mdtree_cli.networks.inserter import Inserter
from mdtree_cli.runs.modelling import ModelOptions, define_posterior
from mdtree_cli.trees.topology import canonical, edge_list, relabel
from tests import multimodal, oracle
from tests.building import (
    add_noise,
    model_of,
    new_training,
    posterior_of,
    random_trees,
    run_training,
)
from tests.formats.tree_oracle import CASES

TAXON_COUNT, PAIR_COUNT = 16, 6


@pytest.fixture(scope="module")
def symmetric():
    """Two genes with conflicting histories."""
    rng = np.random.default_rng(1)
    parents, lengths = random_trees(rng, TAXON_COUNT, mean_length=0.05)
    gene = oracle.simulate(parents[0], lengths[0] + 0.03, 800, rng)
    return multimodal.build_symmetric(gene, PAIR_COUNT)


@pytest.fixture(scope="module")
def modes(symmetric):
    """A tree in each of two modes of equal mass, and a split that only the first has."""
    posterior, rng = posterior_of(symmetric), np.random.default_rng(0)
    reference = Trees(*random_trees(rng, TAXON_COUNT), np.empty((1, 0)))
    traces = run_searches(posterior, reference, 16, rng)
    best = traces[traces.log_masses.argmax(keepdims=True)].parents[0, -1:]
    image = relabel(edge_list(best), multimodal.exchange_pairs(TAXON_COUNT, PAIR_COUNT))
    parents, no_parameters = np.concatenate([best, image]), np.empty((2, 0))
    lengths = posterior.match(parents, np.full(parents.shape, 0.05), no_parameters).mean
    differences = oracle.topology_of(best[0]) - oracle.topology_of(image[0])
    return Trees(parents, lengths, no_parameters), min(differences, key=sorted)


def start_replicates_at(training, trees, rng):
    for index, component in enumerate(training.adaptation.components):
        component.start_at(trees[np.full(component.settings.walkers, index)], rng)
    return training


def list_events(history):
    return [event for each in history.rounds for event in each.events]


def get_support(training, side):
    trees = training.fitted().chains
    return multimodal.contains_split(trees.parents, side).mean()


def summarise_chains(posterior, trees):
    """As if each tree had been one chain's only state."""
    weights, count = np.ones(len(trees)), len(trees)
    statistics = ChainStatistics.from_trees(posterior, trees, weights, np.arange(count), count)
    return ChainSummary(statistics, np.ones(2), trees, np.log(weights))


def test_local_moves_cannot_cross_between_the_modes(symmetric, modes, rng):
    """So the tests below depend on the search and the mixture."""
    (trees, side), indices = modes, np.arange(64) % 2
    moved = posterior_of(symmetric).move(trees[indices], 100, rng)
    assert np.array_equal(multimodal.contains_split(moved.parents, side), indices == 0)


@pytest.mark.parametrize("model", ["JC", "HKY+G"])
def test_conflicting_genes_give_a_symmetric_sample(tmp_path, symmetric, modes, model):
    alignment = oracle.write_fasta(tmp_path / "a.fasta", symmetric)
    assert api.fit(alignment, tmp_path / "run", model=model, seed=1, threads=1).converged
    parents = api.sample(tmp_path / "run", 2000, seed=1, threads=1).parents
    frequencies = multimodal.compute_split_frequencies(parents)
    assert multimodal.compute_asymmetry(frequencies, TAXON_COUNT, PAIR_COUNT) < 0.07
    assert multimodal.contains_split(parents, modes[1]).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("starts", [(0, 0), (0, 1)], ids=["in one mode", "in different modes"])
def test_replicates_that_start_anywhere_reach_one_answer(symmetric, modes, rng, starts):
    trees, side = modes
    training = new_training(posterior_of(symmetric), scouts=1)
    history = run_training(start_replicates_at(training, trees[np.array(starts)], rng)).history
    assert history.converged
    assert get_support(training, side) == pytest.approx(0.5, abs=0.15)
    first = history.rounds[1].metrics[0].evidence.log_evidence
    assert history.diagnostics.log_evidence - first == pytest.approx(np.log(2), abs=0.2)


@pytest.mark.parametrize("starts", [(0, 0), (0, 1)], ids=["in one mode", "in different modes"])
def test_modes_that_no_kernel_connects_never_converge(symmetric, modes, rng, monkeypatch, starts):
    """Every proposal is one poor topology, so the chains stay in the mode where they are."""
    poor = random_trees(rng, TAXON_COUNT)[0]
    monkeypatch.setattr(Inserter, "draw", lambda _, count, __: (poor[[0] * count], np.zeros(count)))
    monkeypatch.setattr(Inserter, "log_prob", lambda _, rows: -60.0 * (rows != poor).any(axis=1))
    training = new_training(posterior_of(symmetric), patience=6, effort=128, builder_steps=0)
    history = run_training(start_replicates_at(training, modes[0][np.array(starts)], rng)).history
    assert history.outcome is Outcome.STALLED
    assert any("split" in fault or "not sampled" in fault for fault in history.faults)


def test_a_replicate_in_a_negligible_mode_is_replaced_and_that_is_recorded(symmetric, modes, rng):
    trees, side = modes
    posterior = posterior_of(np.hstack([symmetric, symmetric[:, :60]]))
    training = start_replicates_at(new_training(posterior, scouts=1), trees, rng)
    history = run_training(training).history
    assert history.converged
    removal, restart = list_events(history)
    assert removal.startswith("removed a component whose log mass was")
    assert restart.startswith("restarted a replicate")
    assert get_support(training, side) in (0, 1)
    assert len(training.adaptation.components) == 2


def test_sampling_changes_no_weight_and_no_chain_but_its_own(symmetric, modes, rng):
    training = run_training(
        start_replicates_at(new_training(posterior_of(symmetric)), modes[0], rng)
    )
    before = training.adaptation.export()
    sampling = Sampling.start(training.adaptation, 1, rng)
    _, diagnostics, summary = sampling.run_round(training.adaptation, None, 1, rng)
    np.testing.assert_equal(training.adaptation.export(), before)
    assert summary.statistics.totals == pytest.approx(sampling.step_count)
    assert diagnostics.chain_count == len(sampling.chains)


def review_search(posterior, chains, rng):
    """Against a proposal that covers nothing."""
    model = model_of(posterior)
    model.log_prob_topologies = lambda parents: np.full(len(parents), -1e3)
    search = ModeSearch(posterior)
    summary, log_evidence = summarise_chains(posterior, chains), posterior.log_joint(chains).max()
    return search.review(summary, Mixture.from_component(model), log_evidence, 20, rng)


@pytest.fixture(scope="module")
def diffuse(symmetric, modes):
    """Twelve copies of a taxon that neither exchange moves: no topology has a mass of 1e-9.

    Returns the posterior, and 200 trees from each of its two modes.
    """
    posterior = posterior_of(np.vstack([symmetric, symmetric[[-1] * 12]]))
    rng = np.random.default_rng(0)
    reference = Trees(*random_trees(rng, posterior.n_taxa), np.empty((1, 0)))
    traces = run_searches(posterior, reference, 32, rng)
    ends = traces[traces.log_masses > traces.log_masses.max() - 5].last_trees
    side = modes[1] | (set(range(TAXON_COUNT, posterior.n_taxa)) if 15 in modes[1] else set())
    is_first = multimodal.contains_split(ends.parents, side)
    starts = [ends[np.resize(np.flatnonzero(x), 200)] for x in (is_first, ~is_first)]
    return posterior, side, *(posterior.move(trees, 30, rng) for trees in starts)


def test_the_stopping_rule_fails_on_a_diffuse_posterior_with_a_missing_mode(diffuse, rng):
    posterior, side, first, second = diffuse
    assert len(np.unique(first.parents, axis=0)) == len(first)
    review = review_search(posterior, first, rng)
    assert not review.status.is_complete
    assert not multimodal.contains_split(review.topology_modes[0].trees.parents, side).any()
    assert review_search(posterior, Trees.join([first, second]), rng).status.is_complete


def test_the_stopping_rule_fails_where_searches_cannot_reach_the_chains(diffuse, rng):
    posterior, side, first, second = diffuse
    confined = multimodal.confine(posterior, side, True)
    status = review_search(confined, Trees.join([first, first, first, second]), rng).status
    assert (status.hit_count, status.is_complete) == (0, False)
    assert status.topology_search_count > 300


def test_bfgs_finds_the_maximum_above_each_start():
    def compute_values(points):
        return -10 * (points[:, 0] ** 2 - 4) ** 2 - 300 * (points[:, 1] - points[:, 0] / 2) ** 2

    def never_stop(points):
        return np.zeros(len(points), bool)

    starts = np.array([[1.0, 2.0], [-3.0, -1.0], [4.0, -2.0]])
    assert maximise(compute_values, starts, never_stop) == pytest.approx(
        np.array([[2, 1], [-2, -1], [2, 1]]), abs=0.02
    )
    found = maximise(
        lambda points: -optimize.rosen(points.T), np.array([[-1.0, 1.0, 0.5]]), never_stop
    )
    assert optimize.rosen(found[0]) < 1


def define_constant_partition(directory, constant_count):
    gene = multimodal.simulate_gene(3000)
    alignment, partitions = multimodal.write_constant_partition(directory, gene, constant_count)
    return gene, alignment, {"model": "JC+G", "partitions": partitions}


def test_the_parameter_search_finds_both_modes_of_a_constant_partition(tmp_path, rng):
    _, alignment, options = define_constant_partition(tmp_path, 21)
    posterior = define_posterior(read_alignment(alignment), "a", ModelOptions(**options), print)
    topology = canonical(edge_list(multimodal.SIX_TAXA[None]))[0]
    tree = Trees(topology, np.full(topology.shape, 0.1), np.zeros((1, posterior.n_parameters)))
    search = ParameterSearch(posterior, tree[:0], rng)
    search.disperse(tree)
    columns = posterior.columns(search.list_modes())
    slow, fast = np.argsort(columns["m{2}"])
    assert columns["m{2}"][slow] < 1 < 10 < columns["m{2}"][fast]
    assert columns["alpha{2}"][fast] < 0.1
    assert columns["TL{all}"] * columns["m{1}"] == pytest.approx(0.96, abs=0.06)


@pytest.mark.parametrize("constant_count", [21, 40])
def test_a_constant_partition_matches_quadrature(tmp_path, constant_count):
    gene, alignment, options = define_constant_partition(tmp_path, constant_count)
    log_evidence, probability = multimodal.integrate_constant_partition(gene, constant_count)
    history = api.fit(alignment, tmp_path / "run", seed=3, threads=1, max_seconds=300, **options)
    assert history.converged
    assert sum("added a component" in event for event in list_events(history)) <= 1
    assert history.diagnostics.log_evidence == pytest.approx(log_evidence, abs=0.1)
    rates = api.sample(tmp_path / "run", 2000, seed=1, threads=1).columns["m{2}"]
    assert (rates > 10).mean() == pytest.approx(probability, abs=0.05)


@pytest.mark.parametrize("linking", ["", "unlink shape=(all);"], ids=["linked", "unlinked"])
@pytest.mark.parametrize("own_rates", ["", "1,2", "1,2,3"])
def test_a_block_changes_only_the_likelihood_that_it_computes(save, rng, linking, own_rates):
    commands = f"lset applyto=(1,3) rates=gamma; {linking} unlink revmat=(all) statefreq=(all);"
    commands += f"prset applyto=({own_rates}) ratepr=variable;" * bool(own_rates)
    text = (CASES / "charsets_mrbayes.nex").read_text().replace("nst=6;", f"nst=6; {commands}")
    posterior = define_posterior(read_alignment(save(text)), "a", ModelOptions(), print)
    tree = Trees(*random_trees(rng, 6), rng.normal(0, 0.5, (1, posterior.n_parameters)))
    surface = _Surface(posterior)
    for block in surface.blocks:
        points = np.tile(surface.to_point(tree), (2, 1))
        points[1, block.indices] += rng.normal(0, 0.5, len(block.indices))
        trees = surface.to_trees(tree, points)
        assert trees.parameters[0] == pytest.approx(tree.parameters[0])
        assert trees.lengths[0] == pytest.approx(tree.lengths[0])
        expected = np.diff(posterior.log_likelihood(trees))
        assert np.diff(block.posterior.log_likelihood(trees)) == pytest.approx(expected, abs=1e-3)


def test_a_mixture_of_unlike_components_has_exact_weights(rng):
    """With no data the evidence is 1, and the coordinates are standard normal."""
    posterior = posterior_of(np.full((5, 3), 15), "K80", "exp:10")
    models = [model_of(posterior, seed) for seed in range(2)]
    for model, centre in zip(models, (-1.0, 1.2), strict=True):
        place_parameters(model, draw(model, 2, rng).trees)
        add_noise(model.inserter.builder.parameters(), 0.05, rng)
        model.parameter_flow.centre = np.array([centre])
        model.parameter_flow.factor = np.array([[0.6]])
    mixture = Mixture(models, np.log([0.8, 0.2]))
    draws = draw_mixture(mixture, 60_000, rng)
    assert log_mean(draws.log_weights) == pytest.approx(0, abs=0.03)
    weights, kappas = normalised(draws.log_weights), draws.trees.parameters[:, 0]
    assert [weights @ kappas, weights @ kappas**2] == pytest.approx([0, 1], abs=0.04)
    # Under the posterior, the mean of 1 / weight is 1 too.
    trees = draws.trees[rng.choice(len(draws), 20_000, p=weights)]
    exact = replace(trees, lengths=rng.exponential(0.1, trees.lengths.shape))
    assert log_mean(-weigh(mixture, exact, rng).log_weights) == pytest.approx(0, abs=0.05)
