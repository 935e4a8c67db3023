import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from mdtree_cli.networks.dual_pass import dual_pass
from mdtree_cli.networks.masking import unmasking_blocks
from tests.building import every_topology, model_of, posterior_of, random_trees, simulated

SCHEDULES = [("cosine", 1), ("cosine", 2), ("cosine", 16), ("linear", 2), ("sequential", 1)]


def random_model(seed, schedule, steps, noise):
    posterior = posterior_of(simulated(7, 12, seed))
    model = model_of(posterior, seed, noise, schedule=schedule, steps=steps)
    model.inserter.order = np.random.default_rng(seed).permutation(7)
    return model


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("schedule", "steps"), SCHEDULES)
def test_q_sums_to_one_over_945_topologies(seed, schedule, steps):
    log_probs = random_model(seed, schedule, steps, 0.2).log_prob_topologies(every_topology(7))
    assert np.isfinite(log_probs).all()
    assert np.ptp(log_probs) > 3
    assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("schedule", "steps"), SCHEDULES)
def test_sampled_frequencies_match_log_prob(rng, schedule, steps):
    model, topologies, count = random_model(5, schedule, steps, 0.05), every_topology(7), 100_000
    drawn, log_probs = model.inserter.draw(count, rng)
    assert log_probs == pytest.approx(model.log_prob_topologies(drawn), abs=1e-4)
    index = {row.tobytes(): number for number, row in enumerate(topologies)}
    counts = np.bincount([index[row.tobytes()] for row in drawn], minlength=945)
    expected = np.exp(model.log_prob_topologies(topologies))
    bins = np.unique(np.where(count * expected < 5, -1, np.arange(945)), return_inverse=True)[1]
    expected = count * np.bincount(bins, expected) / expected.sum()
    assert chisquare(np.bincount(bins, counts), expected).pvalue > 0.001


@pytest.mark.parametrize("n_taxa", [20, 130])
def test_draws_carry_their_own_density_whatever_the_batch(rng, n_taxa):
    model = model_of(posterior_of(simulated(n_taxa, 100), branch_prior="compound"), noise=0.05)
    parents, log_q = model.inserter.draw(40, rng)
    trees, log_q_rest = model.complete(parents, rng)
    assert model.log_prob_topologies(parents[7:9]) == pytest.approx(log_q[7:9], abs=2e-3)
    assert model.log_prob_completions(trees[7:9], rng) == pytest.approx(log_q_rest[7:9], abs=2e-3)


@pytest.mark.parametrize("n_taxa", [4, 5, 27, 500])
def test_cosine_blocks_cover_the_taxa_and_grow(n_taxa):
    blocks = unmasking_blocks(n_taxa, "cosine", 16)
    assert [rank for block in blocks for rank in block] == list(range(3, n_taxa))
    assert len(blocks) <= 16
    assert len(blocks[-1]) >= max(map(len, blocks)) - 1


def test_the_ordering_network_is_a_distribution_over_orders(rng):
    ordering = model_of(posterior_of(simulated(5, 30, seed=1)), noise=0.3).inserter.ordering
    orders, counts = np.unique(ordering.draw(4000, rng), axis=0, return_counts=True)
    with torch.no_grad():
        probabilities = np.exp([float(ordering.log_prob(order)) for order in orders])
    assert (np.sort(orders) == np.arange(5)).all()
    assert len(orders) > 3
    assert counts / 4000 == pytest.approx(probabilities, abs=0.025)


def test_dual_pass_makes_each_node_the_mean_of_its_neighbours(rng):
    parents, tips = random_trees(rng, 30)[0], rng.normal(size=(30, 3)).astype(np.float32)
    nodes = dual_pass(parents, tips)[0]
    sums = np.zeros_like(nodes)
    np.add.at(sums, parents[0], nodes[:-1])
    sums[:-1] += nodes[parents[0]]
    assert np.array_equal(nodes[:30], tips)
    assert nodes[30:] == pytest.approx(sums[30:] / 3, abs=1e-5)
