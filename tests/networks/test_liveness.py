"""Every part of the model is trained, and matters to q."""

import numpy as np
import pytest
import torch

from mdtree_cli.inference.component import RoundBudget
from mdtree_cli.inference.draws import Mixture, draw, weigh
from mdtree_cli.inference.wake_sleep import WakeSleep
from tests.building import PRESET, add_noise, model_of, posterior_of, simulated

POSTERIOR = posterior_of(simulated(24, 80, mean_length=0.05), "K80+G", "compound")
WEIGHTS = [name for name, _ in model_of(POSTERIOR).named_parameters()]
SWITCHES = [
    {"embeddings": False},
    {"ordering": "farthest"},
    {"ordering": "input"},
    {"attention": False},
    {"schedule": "linear"},
    {"schedule": "sequential"},
    {"dual_pass": False},
    {"dgcnn": False},
    {"parsimony": False},
    {"biases": False},
]


def trained(**switches):
    rng = np.random.default_rng(0)
    component = WakeSleep(model_of(POSTERIOR, **switches), PRESET.training)
    component.start(True, rng)
    component.adapt(RoundBudget(), rng)
    return component.model


@pytest.fixture(scope="module")
def model():
    return trained()


@pytest.fixture(scope="module")
def draws(model):
    return draw(model, 32, np.random.default_rng(1))


def test_the_default_has_every_part():
    parts = {".".join(name.removeprefix("inserter.").split(".")[:2]) for name in WEIGHTS}
    assert {"builder.read", "builder.attention", "ordering.layers"} <= parts
    assert {"branch_head.read_nodes", "branch_head.convolutions"} <= parts
    assert PRESET.model.schedule == "cosine"
    assert max(map(len, model_of(POSTERIOR).inserter.builder.blocks)) > 1


@pytest.mark.parametrize("name", WEIGHTS)
def test_each_weight_is_trained_and_changes_q(model, draws, rng, name):
    # Adam moves a weight by about its learning rate only where it gets a real gradient.
    moved = model.get_parameter(name) - model_of(POSTERIOR).get_parameter(name)
    assert moved.abs().max() > 1e-3
    changed = model_of(POSTERIOR)
    changed.restore(model.export())
    is_ordering = name.startswith("inserter.ordering")
    add_noise([changed.get_parameter(name)], 100 if is_ordering else 0.5, rng)
    changed.inserter.adopt_order()
    assert (
        np.abs(
            weigh(Mixture.from_component(changed), draws.trees, rng).log_weights - draws.log_weights
        ).max()
        > 0.01
    )


@pytest.mark.parametrize("switch", SWITCHES, ids=str)
def test_each_switch_changes_q_and_still_trains(model, draws, rng, switch):
    log_weights = weigh(Mixture.from_component(trained(**switch)), draws.trees, rng).log_weights
    assert np.isfinite(log_weights).all()
    assert np.abs(log_weights - draws.log_weights).max() > 0.01


def test_no_part_assumes_a_device(rng):
    """A tensor made without naming the model's device would land on `meta`, and fail."""
    component = WakeSleep(model_of(POSTERIOR), PRESET.training)
    with torch.device("meta"):
        component.start(True, rng)
        component.restore(component.export())
        assert np.isfinite(component.adapt(RoundBudget(), rng)[0].evidence.log_evidence)
