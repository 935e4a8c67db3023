from collections import Counter

import numpy as np
import pytest
import torch
from scipy.integrate import trapezoid
from scipy.stats import chisquare, kstest

from mdtree_cli.inference.weights import log_mean
from mdtree_cli.networks.edge_lengths import Bins, Mixture
from mdtree_cli.networks.phylogfn import PhyloGFN
from mdtree_cli.runs.presets import load_preset
from mdtree_cli.trees.joining import taken_apart
from tests import oracle
from tests.building import add_noise, posterior_of, random_trees, simulated

SETTINGS = load_preset("phylogfn").joining


def network_of(posterior, rng, noise=0.03, **changes):
    network = PhyloGFN(posterior, SETTINGS.model_copy(update=changes), rng)
    add_noise(network.policy.parameters(), noise, rng)
    return network


@pytest.mark.parametrize("n_taxa", [4, 5, 9, 40])
def test_taking_a_tree_apart_and_joining_it_gives_it_back(rng, n_taxa):
    parents, lengths = random_trees(rng, n_taxa, 20)
    trajectories = taken_apart(parents, lengths, rng)
    assert all(map(np.array_equal, trajectories.trees(), (parents, lengths)))
    assert (trajectories.forests().sum(axis=2) == np.arange(n_taxa, 1, -1)).all()


def test_the_backward_policy_draws_trajectories_as_often_as_it_says(rng):
    parents, lengths = (x.repeat(40_000, axis=0) for x in random_trees(rng, 6))
    trajectories = taken_apart(parents, lengths, rng)
    paths = np.sort(trajectories.joined, axis=2).reshape(len(parents), -1)
    _, firsts, counts = np.unique(paths, axis=0, return_index=True, return_counts=True)
    chances = np.exp(trajectories.log_prob_backward()[firsts])
    assert chances.sum() == pytest.approx(1)
    assert chisquare(counts, chances * len(parents)).pvalue > 0.001


@pytest.mark.parametrize("lengths", ["mixture", "bins"])
@pytest.mark.parametrize("n_taxa", [4, 21])
def test_step_by_step_and_one_pass_give_the_same_probability(rng, n_taxa, lengths):
    network = network_of(posterior_of(simulated(n_taxa, 60)), rng, lengths=lengths)
    trajectories, log_probs = network.roll_out(6, 0.3, rng)
    assert network.log_prob_forward(trajectories).tolist() == pytest.approx(log_probs, abs=5e-3)


def test_the_order_of_the_taxa_does_not_matter(rng):
    network = network_of(posterior_of(simulated(7, 40)), rng, noise=0.1)
    trajectories, log_probs = network.roll_out(10, 0.0, rng)
    order = rng.permutation(7)
    network.features.tips = network.features.tips[order]
    renamed = np.append(np.argsort(order), np.arange(7, 12))[trajectories.joined]
    swapped = trajectories._replace(
        joined=renamed[..., ::-1].copy(), lengths=trajectories.lengths[..., ::-1].copy()
    )
    assert np.ptp(log_probs) > 1
    assert network.log_prob_forward(swapped).tolist() == pytest.approx(log_probs, abs=2e-3)


@pytest.mark.parametrize("kind", [Mixture(3), Bins(6, 0.02)], ids=["mixture", "bins"])
def test_lengths_are_drawn_from_a_density_that_adds_up_to_one(rng, kind):
    outputs, grid = torch.tensor(rng.normal(0, 0.7, kind.n_outputs)), np.geomspace(1e-9, 50, 40_000)
    density = kind.log_prob(outputs.expand(len(grid), -1), torch.tensor(grid)).exp().numpy()
    assert trapezoid(density, grid) == pytest.approx(1, abs=2e-3)
    below = (density * np.gradient(grid)).cumsum()
    drawn = kind.draw(outputs.expand(4000, -1), rng)
    assert kstest(drawn, lambda lengths: np.interp(lengths, grid, below)).pvalue > 0.001


def test_an_untrained_networks_weights_give_the_evidence_and_the_topologies(rng):
    """Its trajectories reach the three quartets alike, so only P_B / P_F can put that right."""
    states = simulated(4, 6, seed=2, mean_length=0.15)
    log_evidence, probabilities, _ = oracle.brute_force(states, "exp:10")
    posterior = posterior_of(states)
    network = network_of(posterior, rng, 0.01, lengths="bins", bins=8, bin_width=0.015, width=8)
    trees, _, log_q = network.draw(60_000, rng)
    log_weights = posterior.log_joint(trees) - log_q
    assert log_mean(log_weights) == pytest.approx(log_evidence, abs=0.05)
    shares = Counter()
    for parents, weight in zip(trees.parents, np.exp(log_weights - log_evidence), strict=True):
        shares[oracle.topology_of(parents)] += weight / len(trees)
    assert shares == pytest.approx(probabilities, abs=0.04)
