"""The GPU's kernels against the CPU's: in the simulator, and on a card if there is one."""

from dataclasses import replace

import numpy as np
import pytest
from numba.cuda.simulator.kernel import FakeCUDAKernel

from mdtree_cli.errors import DeviceError
from mdtree_cli.evolution.alignment import DataType
from mdtree_cli.evolution.engine import CPU
from mdtree_cli.evolution.gpu.card import Card
from mdtree_cli.evolution.gpu.check import check_card
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.runs.modelling import ModelOptions, define_posterior
from tests import oracle
from tests.building import posterior_of, random_trees, simulated
from tests.formats.tree_oracle import CASES
from tests.gpu import simulator
from tests.gpu.simulator import SimulatedCard

MODELS = {
    DataType.DNA: ["JC", "F81+I", "K80+G3", "HKY+I+G", "SYM+G8", "GTR+G", "GTR+G+ASC"],
    DataType.PROTEIN: ["POISSON", "LG+G2", "WAG+I", "JTT+F"],
    DataType.STANDARD: ["MK", "MK+G2+ASC"],
}
STATES = {DataType.DNA: 4, DataType.PROTEIN: 20, DataType.STANDARD: 5}
every_model = pytest.mark.parametrize(
    ("data_type", "model"), [(key, model) for key in MODELS for model in MODELS[key]]
)


@pytest.fixture(scope="module")
def card():
    return Card()


def posterior_for(data_type, model, n_taxa, n_sites, rng):
    size = STATES[data_type]
    parents, lengths = random_trees(rng, n_taxa, mean_length=0.3)
    matrix = oracle.rate_matrix(1.0, np.full(size, 1 / size))
    states = oracle.simulate(parents[0], lengths[0], 4 * n_sites, rng, matrix)
    states[rng.random(states.shape) < 0.05] = data_type.missing
    states = states[:, np.bitwise_and.reduce(states) == 0][:, :n_sites]
    return posterior_of(states, model, "compound", data_type)


def trees_for(posterior, count, rng):
    parameters = rng.normal(0, 0.5, (count, posterior.n_parameters))
    return Trees(*random_trees(rng, posterior.n_taxa, count), parameters)


def assert_same_likelihoods(posterior, card, trees):
    for double_precision, tolerance in ((False, 3e-6), (True, 1e-11)):
        exact = replace(posterior, double_precision=double_precision)
        expected = exact.log_likelihood(trees)
        assert exact.on(card).log_likelihood(trees) == pytest.approx(expected, rel=tolerance)


def assert_same_moves(posterior, card, trees, least_share=1, throws=None):
    """Both devices draw the same random numbers, so only rounding can part them."""
    matched, moved = [], []
    for each in (posterior.on(CPU), posterior.on(card)):
        matched.append(np.hstack(each.match(trees.parents, trees.lengths, trees.parameters)))
        moved.append(each.move(trees, 1, np.random.default_rng(1), throws))
    slopes = [
        np.column_stack(x.likelihood_gradients(trees)) for x in (posterior, posterior.on(card))
    ]
    assert slopes[1] == pytest.approx(slopes[0], rel=2e-3, abs=0.05)
    assert np.isclose(*matched, rtol=1e-3, atol=1e-3).all(axis=1).mean() >= least_share
    is_same = (moved[0].parents == moved[1].parents).all(axis=1)
    is_same &= np.isclose(moved[0].lengths, moved[1].lengths, rtol=1e-3, atol=0).all(axis=1)
    assert is_same.mean() >= least_share
    assert (moved[1].lengths != trees.lengths).any(axis=1).all()


@every_model
def test_every_model(rng, data_type, model):
    n_taxa, n_trees = (4, 1) if data_type is DataType.PROTEIN else (5, 2)
    posterior = posterior_for(data_type, model, n_taxa, 5, rng)
    trees = trees_for(posterior, n_trees, rng)
    assert_same_likelihoods(posterior, SimulatedCard(n_lanes=3), trees)
    assert_same_moves(posterior, SimulatedCard(n_lanes=3), trees)


@pytest.mark.parametrize("name", ["charsets_mrbayes.nex", "mixed_morphology.nex"])
def test_partitions_shared_out_in_a_team(rng, name):
    posterior = define_posterior(read_alignment(CASES / name), name, ModelOptions(), print)
    card, trees = SimulatedCard(n_lanes=2, multiprocessors=12), trees_for(posterior, 1, rng)
    assert card.engine(posterior.sites, posterior.guide).members == 3
    assert_same_likelihoods(posterior, card, trees)
    assert_same_moves(posterior, card, trees)


def test_jumps(rng):
    posterior = posterior_of(simulated(9, 40, mean_length=0.3)[:, :7])
    trees = trees_for(posterior, 3, rng)
    assert_same_moves(posterior, SimulatedCard(n_lanes=4), trees, throws=np.array([-1, 0, 3]))


@pytest.mark.parametrize("n_lanes", [1, 2, 5])
def test_guides_longer_than_a_block_give_the_same_fitch_steps(n_lanes):
    guide = posterior_of(simulated(7, 900, mean_length=0.3)).guide
    regrouped = guide.regrouped(np.uint16, n_lanes)

    def steps(sets):
        planes = sets.tips.reshape(7, sets.n_blocks, sets.n_states, -1)
        shared = np.bitwise_or.reduce(planes[:, None] & planes, axis=3)
        return np.bitwise_count(~shared).sum(axis=(2, 3))

    assert min(guide.n_blocks, regrouped.n_blocks) > 1
    assert np.array_equal(steps(regrouped), steps(guide))


@pytest.mark.parametrize("double_precision", [False, True])
def test_rescaling(rng, double_precision):
    """On very long branches a site's likelihood is 4^-600, which underflows either precision."""
    parents, lengths = random_trees(rng, 600)
    posterior = posterior_of(1 << rng.integers(4, size=(600, 3)))
    posterior = replace(posterior, double_precision=double_precision, device=SimulatedCard())
    trees = Trees(parents, lengths + 30, np.empty((1, 0)))
    assert posterior.log_likelihood(trees)[0] == pytest.approx(-1800 * np.log(4), abs=1e-3)


def test_results_depend_on_neither_the_batch_nor_the_memory(rng):
    posterior = posterior_for(DataType.DNA, "K80", 4, 3, rng)
    trees, results = trees_for(posterior, 5, rng), []
    for memory, teams in ((2**30, 4), (1, 1)):
        card = SimulatedCard(multiprocessors=2, memory=memory)
        assert card.engine(posterior.sites, posterior.guide).teams == teams
        results.append(posterior.on(card).move(trees, 1, np.random.default_rng(1)).lengths)
    assert np.array_equal(*results)


def test_the_simulator_as_it_comes_gives_the_same(rng, monkeypatch):
    monkeypatch.setattr(simulator, "SimulatedKernel", FakeCUDAKernel)
    posterior = posterior_for(DataType.DNA, "HKY+G", 4, 3, rng)
    assert_same_likelihoods(posterior, SimulatedCard(), trees_for(posterior, 1, rng))


def test_a_team_that_cannot_meet_gives_an_error_and_does_not_hang(rng, monkeypatch):
    monkeypatch.setattr(simulator, "SimulatedKernel", FakeCUDAKernel)  # One block at a time.
    posterior = posterior_for(DataType.DNA, "JC", 5, 12, rng)
    card = SimulatedCard(n_lanes=1, multiprocessors=8, changes={"_MOST_POLLS": 10})
    with pytest.raises(DeviceError, match="do not all run at once"):
        posterior.on(card).log_likelihood(trees_for(posterior, 1, rng))


@pytest.mark.gpu
@every_model
@pytest.mark.parametrize(("n_taxa", "n_sites"), [(4, 1), (13, 257), (9, 3001)])
def test_every_model_on_a_card(rng, card, data_type, model, n_taxa, n_sites):
    posterior = posterior_for(data_type, model, n_taxa, n_sites, rng)
    trees = trees_for(posterior, 12, rng)
    assert_same_likelihoods(posterior, card, trees)
    assert_same_moves(posterior, card, trees, least_share=0.7)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["charsets_mrbayes.nex", "mixed_morphology.nex"])
def test_partitions_on_a_card(card, name):
    check_card(card, define_posterior(read_alignment(CASES / name), name, ModelOptions(), print))


@pytest.mark.gpu
@pytest.mark.parametrize(("n_taxa", "n_sites", "n_trees"), [(1000, 40, 2), (20, 40_000, 20)])
def test_large_data_on_a_card(rng, card, n_taxa, n_sites, n_trees):
    posterior = posterior_for(DataType.DNA, "GTR+G", n_taxa, n_sites, rng)
    check_card(card, posterior)
    assert_same_likelihoods(posterior, card, trees_for(posterior, n_trees, rng))


@pytest.mark.gpu
def test_a_card_repeats_itself_exactly(rng, card):
    """A missing barrier would show as a difference."""
    posterior = posterior_for(DataType.DNA, "GTR+G", 12, 4000, rng).on(card)
    trees = trees_for(posterior, 2 * card.most_blocks, rng)
    first, second = (posterior.move(trees, 1, np.random.default_rng(1)) for _ in range(2))
    assert np.array_equal(first.lengths, second.lengths)
    assert np.array_equal(
        posterior.log_likelihood(trees)[-1:], posterior.log_likelihood(trees[-1:])
    )
