from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, kstest, ttest_1samp

from mdtree_cli.evolution.parsimony import pack_state_sets, parsimony_scores
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.trees.topology import child_pairs
from tests import oracle
from tests.building import (
    every_topology,
    model_of,
    posterior_of,
    random_trees,
    simulated,
    tree_from_prior,
)


def test_parsimony_matches_enumeration(rng):
    states = rng.choice([1, 2, 4, 8, 5, 15], (6, 12)).astype(np.uint32)
    parents = random_trees(rng, 6, 4)[0]
    expected = [oracle.fewest_changes(list(enumerate(row)), states) for row in parents]
    many_blocks = pack_state_sets(np.tile(states, 50))
    assert (parsimony_scores(many_blocks, child_pairs(parents)) / 50).tolist() == expected


def test_moves_keep_the_prior_on_a_tree_large_enough_for_far_jumps(rng):
    """Parsimony steers the jumps by real data here, but the likelihood sees none."""
    posterior, count = posterior_of(np.full((7, 50), 15), branch_prior="exp:20"), 30_000
    vars(posterior)["guide"] = pack_state_sets(simulated(7, 12, mean_length=0.3))
    topologies = every_topology(7)
    parents = topologies[rng.integers(len(topologies), size=count)]
    trees = Trees(parents, rng.exponential(1 / 20, parents.shape), np.empty((count, 0)))
    moved = posterior.move(trees, 3, rng)
    counts = np.unique(moved.parents, axis=0, return_counts=True)[1]
    assert len(counts) == 945
    assert chisquare(counts).pvalue > 0.001
    for edge in (0, 3, 8):
        assert kstest(moved.lengths[:, edge], "expon", (0, 1 / 20)).pvalue > 0.001


def test_moves_keep_the_posterior_of_data_simulated_from_each_tree(rng):
    """A tree is a draw from the posterior of its own data, so moved trees follow the prior."""
    gains, ratios, changed = [], [], 0
    for _ in range(1500):
        tree = Trees(*tree_from_prior(rng, 12), np.empty((1, 0)))
        posterior = posterior_of(oracle.simulate(tree.parents[0], tree.lengths[0], 30, rng))
        moved = posterior.move(tree, 4, rng)
        before, after = (
            parsimony_scores(posterior.guide, child_pairs(x.parents)) for x in (tree, moved)
        )
        gains.append([*(after - before), *(posterior.log_joint(moved) - posterior.log_joint(tree))])
        ratios.append(np.log(moved.lengths).mean() - np.log(tree.lengths).mean())
        changed += not np.array_equal(tree.parents, moved.parents)
    assert changed > 1300
    assert (ttest_1samp(np.column_stack([gains, ratios]), 0).pvalue > 0.001).all()


@pytest.mark.parametrize("prior", ["exp:4", "compound"])
def test_local_moves_reach_the_brute_force_posterior(rng, prior):
    states, count = simulated(5, 10, seed=3, mean_length=0.2), 6000
    _, probabilities, tree_length = oracle.brute_force(states, prior)
    posterior = posterior_of(states, branch_prior=prior)
    parents, lengths = random_trees(rng, 5, count)
    trees = Trees(parents, lengths, posterior.branch_prior.draw_coordinates(lengths, rng))
    for _ in range(30 if prior == "exp:4" else 250):
        trees = posterior.move(trees, 1, rng)
    counts = Counter(map(oracle.topology_of, trees.parents))
    expected = count * np.array(list(probabilities.values()))
    assert chisquare([counts[topology] for topology in probabilities], expected).pvalue > 0.001
    totals = trees.lengths.sum(axis=1)
    assert totals.mean() == pytest.approx(tree_length, abs=4 * totals.std() / np.sqrt(count))


def test_matched_gammas_have_the_likelihoods_derivatives(rng):
    parents, lengths = random_trees(rng, 8)
    posterior = posterior_of(oracle.simulate(parents[0], lengths[0] + 0.05, 4000, rng))
    matched = posterior.match(parents, np.full(parents.shape, 0.02), np.empty((1, 0)))
    matched = posterior.match(parents, matched.mean, np.empty((1, 0)))
    states, edges = posterior.alignment.states, list(enumerate(parents[0]))

    def log_posterior(lengths):
        sites = oracle.site_likelihoods(edges, oracle.jc_transitions(lengths), states, [0.25] * 4)
        return np.log(sites).sum() - 10 * lengths.sum()

    mean, shape = matched.mean[0], matched.shape[0]
    for edge, step in enumerate(np.diag(mean / np.sqrt(shape))):
        low, middle, high = (log_posterior(mean + k * step) for k in (-1, 0, 1))
        assert abs(high - low) / 2 < 0.5, edge
        assert 2 * middle - low - high == pytest.approx(1, abs=0.15), edge


def test_matching_from_known_branches_is_close_to_matching_them_all(rng):
    parents, lengths = random_trees(rng, 40, 1, 0.03)
    posterior = posterior_of(oracle.simulate(parents[0], lengths[0], 400, rng))
    copies = Trees(parents, lengths, np.empty((1, 0)))[np.zeros(80, int)]
    seen, fresh = np.split(posterior.move(copies, 10, rng).parents, 2)
    model = model_of(posterior)
    for _ in range(2):
        model.learn_branches(seen)
    known, no_parameters = model.known_branches, np.empty((1, 0))
    start = known.start(fresh)
    quick = posterior.match(fresh, start, no_parameters)
    full = posterior.match(fresh, known.first_lengths(fresh), no_parameters)
    assert (quick.shape >= 1).all()
    assert (quick.shape == start.shape).mean() > 0.3
    deviations = np.log(quick.mean / full.mean) * np.sqrt(full.shape)
    assert deviations.std() < 0.1
    assert np.abs(quick.parent_overlap - full.parent_overlap).mean() < 0.01
    # q is a density only if a topology's match does not depend on its batch.
    alone = posterior.match(fresh[-1:], known.start(fresh[-1:]), no_parameters)
    assert np.array_equal(np.array(alone)[:, 0], np.array(quick)[:, -1])
