import numpy as np
import pytest

from mdtree_cli.networks.thinning import thinned_replay
from tests.building import model_of, posterior_of, simulated


@pytest.fixture
def replayed(rng):
    """A short alignment, so that the trees differ and few rows are offered to most of them."""
    inserter = model_of(posterior_of(simulated(40, 150, mean_length=0.05))).inserter
    made = inserter.builder.replay(inserter.guide, inserter.order, inserter.draw(100, rng)[0])
    return made, inserter.builder.weights(inserter.order, made.decisions)


def test_kept_rows_stand_for_all(rng, replayed):
    made, weights = replayed
    thinned, log_chances = thinned_replay(made, weights, rng)
    assert len(log_chances) < len(weights) / 2
    assert np.exp(-log_chances).sum() == pytest.approx(len(weights), rel=0.15)
    assert not log_chances[thinned.choice_row].any()


def test_a_hopeless_option_that_every_tree_is_offered_is_kept(rng, replayed):
    made, weights = replayed
    weights[np.setdiff1d(np.arange(len(weights)), made.choice_row)] = 1e-15
    first_options = thinned_replay(made, weights, rng)[0].decisions.offsets[1]
    assert first_options == made.decisions.offsets[1] == 3
