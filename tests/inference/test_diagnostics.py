"""Each convergence criterion can fail, and R-hat and the effective sample sizes match ArviZ's."""

import math
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.diagnostics import Diagnostics, ParameterDiagnostics, SearchStatus
from mdtree_cli.inference.evidence import Estimate
from mdtree_cli.inference.history import History, Outcome, Round
from mdtree_cli.inference.rank_diagnostics import compute_bulk_ess, compute_r_hat, compute_tail_ess
from tests.building import every_topology, posterior_of

EVIDENCE = Estimate(-100.0, 0.01)
MIXED = ParameterDiagnostics("TL", 1.001, 900, 800)
GOOD = Diagnostics((EVIDENCE, EVIDENCE), 0.0, 0.01, 0.01, 0.05, 0.02, 128, 0.002, (MIXED,))
COMPLETE = SearchStatus(32, 12, 20, 14, 0)
QUARTETS = posterior_of(np.ones((4, 1), int))


def build_history(*diagnostics, search=COMPLETE):
    return History([Round(k + 1, (), each, search) for k, each in enumerate(diagnostics)])


def list_faults(diagnostics, search=COMPLETE):
    return build_history(None, None, None, diagnostics, search=search).faults


def compute_statistics(choices, rng):
    """From each chain's quartet at each step: (steps, chains)."""
    parents = every_topology(4)[choices.ravel()]
    trees = Trees(parents, rng.exponential(size=parents.shape), np.empty((len(parents), 0)))
    count = choices.shape[1]
    weights, chain_indices = np.ones(len(trees)), np.arange(len(trees)) % count
    return ChainStatistics.from_trees(QUARTETS, trees, weights, chain_indices, count)


def diagnose(choices, rng):
    return Diagnostics.from_statistics(compute_statistics(choices, rng), [EVIDENCE] * 2, 0, [MIXED])


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"discovered_mass": 0.1}, "the proposal misses"),
        ({"max_split_difference": 0.08}, "differ by 0.080 on a split"),
        ({"max_split_error": 0.02}, "split's standard error"),
        ({"max_split_error": math.nan}, "split's standard error"),
        ({"max_parameter_difference": 0.5}, "on a parameter"),
        ({"max_parameter_error": 0.1}, "parameter's standard error"),
        ({"evidence": (EVIDENCE, Estimate(-100.2, 0.01))}, "log marginal likelihood"),
        ({"asdsf": 0.02}, "ASDSF is 0.0200, over 0.01"),
        ({"parameters": (MIXED, replace(MIXED, r_hat=1.02))}, "R-hat is 1.0200, over 1.01"),
        ({"parameters": (MIXED, replace(MIXED, r_hat=math.nan))}, "R-hat is nan"),
        ({"parameters": (replace(MIXED, ess_bulk=399),)}, "bulk ESS is 399, under 400"),
        ({"parameters": (replace(MIXED, ess_tail=20),)}, "tail ESS is 20, under 400"),
    ],
)
def test_each_fault_is_named(change, fault):
    assert list_faults(GOOD) == ()
    (found,) = list_faults(replace(GOOD, **change))
    assert fault in found


@pytest.mark.parametrize(
    ("search", "fault"),
    [
        (replace(COMPLETE, hit_count=3), "by 3 of 32 independent searches, under 14"),
        (replace(COMPLETE, unresolved_count=2), "2 searches ended in modes that are not sampled"),
        (None, "the mode search has not been applied"),
    ],
)
def test_chains_that_agree_are_not_enough(search, fault):
    (found,) = list_faults(GOOD, search)
    assert fault in found


def test_only_a_sampling_round_can_converge():
    assert "2 of at least 3" in build_history(GOOD, GOOD).faults[0]
    history = build_history(None, None, GOOD, None)
    history.update_outcome(30)
    assert (history.outcome, history.diagnostics) == (Outcome.UNFINISHED, None)
    history = build_history(None, None, None, GOOD)
    history.update_outcome(30)
    assert history.converged


def test_chains_that_never_move_fail_however_many_agree(rng):
    stuck = np.tile(np.arange(2000) % 10 == 0, (20, 1)).astype(int)
    diagnostics = diagnose(stuck, rng)
    assert (diagnostics.max_split_difference, diagnostics.max_split_error < 0.01) == (0, True)
    assert "split's standard error" in list_faults(diagnostics)[0]
    assert not list_faults(diagnose(rng.permuted(stuck, axis=1), rng))


def test_the_asdsf_leaves_out_rare_splits_as_mrbayes_does(rng):
    choices = np.repeat([0, 1, 2, 0, 1, 2], [70, 25, 5, 60, 38, 2])[None]
    assert diagnose(choices, rng).asdsf == pytest.approx((0.10 + 0.13) / 2 / math.sqrt(2))


def simulate_draws(case, shape, rng):
    noise, chain_indices = rng.standard_normal(shape), np.arange(shape[0])[:, None]
    return {
        "independent": noise,
        "autocorrelated": lfilter([1], [1, -0.9], noise),
        "antithetic": lfilter([1], [1, 0.5], noise),
        "shifted": noise + chain_indices,
        "scaled": noise * 3.0**chain_indices,
        "drifting": noise + np.linspace(0, 2, shape[1]),
        "heavy tails": rng.standard_cauchy(shape),
        "ties": noise.round(1),
    }[case]


@pytest.mark.parametrize("shape", [(2, 1000), (4, 251), (3, 40)])
@pytest.mark.parametrize(
    "case",
    [
        *("independent", "autocorrelated", "antithetic", "shifted"),
        *("scaled", "drifting", "heavy tails", "ties"),
    ],
)
def test_rank_diagnostics_match_arviz(rng, case, shape):
    draws = simulate_draws(case, shape, rng)
    assert compute_r_hat(draws) == pytest.approx(array_stats.rhat(draws, method="rank"), rel=1e-9)
    assert compute_bulk_ess(draws) == pytest.approx(array_stats.ess(draws, method="bulk"), rel=1e-6)
    expected = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    assert compute_tail_ess(draws) == pytest.approx(expected, rel=1e-6)


def test_rank_diagnostics_of_too_few_or_constant_draws_are_nan(rng):
    for draws in (rng.random((2, 5)), np.ones((2, 100))):
        values = [f(draws) for f in (compute_r_hat, compute_bulk_ess, compute_tail_ess)]
        assert np.isnan(values).all()


def test_joined_short_chains_show_drift_and_stuck_chains(rng):
    draws = rng.standard_normal((2, 64, 10))
    mixed = ParameterDiagnostics.from_draws("x", draws)
    assert (mixed.r_hat < 1.01, mixed.ess_bulk) == (True, pytest.approx(1280, rel=0.2))
    assert ParameterDiagnostics.from_draws("x", draws + np.linspace(0, 1, 10)).r_hat > 1.02
    stuck = ParameterDiagnostics.from_draws("x", draws[..., :1] + 0.01 * draws)
    assert stuck.ess_bulk == pytest.approx(128, rel=0.4)


@pytest.mark.parametrize("repeats", [1, 10])
def test_the_effective_size_allows_for_slow_chains(rng, repeats):
    choices = rng.integers(3, size=(40 // repeats, 500)).repeat(repeats, axis=0)
    # Of the four splits that it averages over, the one that it adds is independent.
    expected = 20_000 * (2 / 3 + 0.25) / (2 / 3 * repeats + 0.25)
    assert compute_statistics(choices, rng).effective_size() == pytest.approx(expected, rel=0.15)


def test_a_stall_is_when_errors_stop_shrinking():
    def has_stalled(errors):
        return build_history(*(replace(GOOD, max_split_error=x) for x in errors)).has_stalled(10)

    assert has_stalled([0.1] * 20)
    assert not has_stalled([0.3 / math.sqrt(k + 1) for k in range(20)])
    assert build_history(*[None] * 20).has_stalled(10)
