"""The simulator checks no types, so the kernels are also compiled, which needs no GPU."""

import functools
import re
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from numba import cuda
from numba.cuda.typing.typeof import typeof

from mdtree_cli.evolution import likelihood
from mdtree_cli.evolution.gpu.lanes import SITES_PER_BLOCK
from mdtree_cli.evolution.gpu.twins import Twins
from mdtree_cli.evolution.posterior import Trees
from tests.building import KERNEL_TASKS, posterior_of, random_trees, simulated
from tests.gpu.simulator import SimulatedCard

HOPPER = (9, 0)
MOST_PARAMETER_BYTES = 4096


class Compiled(Exception):
    pass


class CompilingTwins(Twins):
    def compile_entry(self, function):
        def compile_for(*arguments):
            device = SimpleNamespace(compute_capability=HOPPER)
            with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
                raise Compiled(
                    cuda.compile_ptx(function, tuple(map(typeof, arguments)), cc=HOPPER)[0]
                )

        return mock.MagicMock(**{"__getitem__.return_value": compile_for})


@pytest.fixture(scope="module")
def card():
    card = SimulatedCard(SITES_PER_BLOCK)
    card.twins = functools.cache(lambda variant: CompilingTwins(variant, {}))
    return card


def compiled(card, rng, task, model, real=np.float32):
    posterior = replace(posterior_of(simulated(5, 10), model), double_precision=real is np.float64)
    trees = Trees(*random_trees(rng, 5), np.zeros((1, posterior.n_parameters)))
    with pytest.raises(Compiled) as stopped:
        KERNEL_TASKS[task](posterior.on(card), trees)
    ptx = stopped.value.args[0]
    n_parameters = len(re.findall(r"^\s*\.param \.[uf]64 \S+_param_", ptx, re.M))
    assert 0 < 8 * n_parameters <= MOST_PARAMETER_BYTES
    return ptx


@pytest.mark.parametrize(
    ("task", "model"),
    [("likelihood", "HKY+I+G"), ("gradients", "GTR+G"), ("match", "HKY+I+G"), ("sweep", "GTR+G")],
)
def test_kernels_compile(rng, card, task, model):
    ptx = compiled(card, rng, task, model)
    # A stray Python number would turn partial likelihoods into float64.
    assert ptx.count("fma.rn.f32") > ptx.count("fma.rn.f64")
    if task != "likelihood":
        # The 32-bit integers are mostly the tree in hand, which threads must wait before writing.
        steps = " ".join(re.findall(r"^\s*(bar\.sync|st\.global\.u32)", ptx, re.M))
        assert steps.count("bar.sync st") > 2 / 3 * steps.count("st")


@pytest.mark.parametrize("pruning", ["general", "four states"])
def test_exact_likelihoods_compile(rng, card, pruning, monkeypatch):
    monkeypatch.setattr(likelihood, "has_four_states", lambda _: pruning != "general")
    assert "fma.rn.f32" not in compiled(card, rng, "likelihood", "HKY+I+G", np.float64)
