import numpy as np
import pytest
import torch

from mdtree_cli import api
from mdtree_cli.inference.adam import Adam
from mdtree_cli.inference.objectives import TopologyLoss
from mdtree_cli.runs.folder import RunFolder
from tests.formats.tree_oracle import CASES


def new_parameters():
    return [torch.tensor(x, requires_grad=True) for x in ([[1.0, -2.0], [0.5, 3.0]], [0.3])]


def compute_loss(parameters):
    return (parameters[0] ** 4).sum() + (parameters[0].sum() * parameters[1]).sin().sum()


@pytest.mark.parametrize("clip", [None, 2.0])
def test_steps_match_those_of_torch(clip):
    ours, expected = new_parameters(), new_parameters()
    adam = Adam(ours, floor=1e-4, clip=clip, memory=0.95)
    reference = torch.optim.Adam(expected, lr=0.05, betas=(0.9, 0.95), eps=1e-4)
    for _ in range(30):
        adam.descend(compute_loss(ours), 0.05)
        reference.zero_grad()
        compute_loss(expected).backward()
        torch.nn.utils.clip_grad_norm_(expected, clip or np.inf)
        reference.step()
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)


def test_a_restored_optimiser_goes_on_exactly():
    parameters = new_parameters()
    adam = Adam(parameters)
    adam.descend(compute_loss(parameters), 0.1)
    copies = [x.detach().clone().requires_grad_() for x in parameters]
    restored = Adam(copies)
    restored.restore(adam.export())
    adam.descend(compute_loss(parameters), 0.1)
    restored.descend(compute_loss(copies), 0.1)
    torch.testing.assert_close(copies, parameters, atol=0, rtol=0)


@pytest.mark.parametrize("clip", [None, 2.0])
@pytest.mark.parametrize("factor", [np.nan, np.inf, 1e25])
def test_a_gradient_that_is_not_finite_or_overflows_changes_nothing(factor, clip):
    parameters = new_parameters()
    adam = Adam(parameters, clip=clip)
    adam.descend(factor * compute_loss(parameters), 0.1)
    torch.testing.assert_close(parameters, new_parameters(), atol=0, rtol=0)
    assert not any(values.any() for values in adam.export().values())


def test_a_gradient_that_is_not_finite_does_not_reach_the_checkpoint(tmp_path, monkeypatch):
    compute, factors = TopologyLoss.__call__, iter([1, np.nan, 1, np.inf])
    monkeypatch.setattr(TopologyLoss, "__call__", lambda loss: next(factors, 1) * compute(loss))
    assert api.fit(CASES / "base.fasta", tmp_path, model="JC", seed=1, threads=1).converged
    arrays = RunFolder(tmp_path).read_trained().arrays
    assert next(factors, None) is None
    assert all(np.isfinite(values).all() for values in arrays.values())
