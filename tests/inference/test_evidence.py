"""Log weights that are normal under q are so under the posterior, but higher by their variance."""

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.inference.evidence import bridge, estimate_evidence


def weights_with_gap(gap, rng, steps=8):
    drawn = rng.normal(-5000 - gap, np.sqrt(2 * gap), 4000)
    walked = rng.normal(-5000 + gap, np.sqrt(2 * gap), (steps // 2, 64))
    return drawn, walked.repeat(2, axis=0)


@pytest.mark.parametrize("gap", [0.5, 3, 10])
def test_the_estimate_and_its_error(rng, gap):
    estimates, errors = np.array([bridge(*weights_with_gap(gap, rng)) for _ in range(200)]).T
    assert estimates.mean() == pytest.approx(-5000, abs=0.25 * estimates.std())
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.2)


@pytest.mark.parametrize("gap", [40, 300])
def test_the_error_is_wide_where_the_weights_do_not_meet(rng, gap):
    for _ in range(20):
        estimate, error = bridge(*weights_with_gap(gap, rng))
        assert abs(estimate + 5000) < error


def test_mass_that_q_misses_is_counted(rng):
    drawn, walked = weights_with_gap(0.5, rng, steps=200)
    walked[:, :16] += 30
    evidence = estimate_evidence(drawn, walked)
    assert evidence.log_marginal_likelihood == pytest.approx(-5000 - np.log(0.75), abs=0.08)
    assert evidence.raw_log_marginal_likelihood == pytest.approx(-5000, abs=0.08)
    assert evidence.elbo == pytest.approx(-5000.5, abs=0.05)
    assert evidence.ess == pytest.approx(4000 / np.e, rel=0.25)


def test_the_error_of_a_run_matches_its_spread_over_seeds(fitted):
    scores = [api.score(fitted, 500, seed=seed) for seed in range(60)]
    spread = np.std([score.log_marginal_likelihood for score in scores], ddof=1)
    assert np.mean([score.standard_error for score in scores]) == pytest.approx(spread, rel=0.3)
