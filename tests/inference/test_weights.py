import numpy as np
import pytest
from scipy.stats import genpareto

from mdtree_cli.inference.weights import normalised, pareto_k, resample, thinned


@pytest.mark.parametrize("shape", [0.1, 0.5, 0.9])
def test_pareto_k_recovers_the_tail(rng, shape):
    found = [pareto_k(np.log(genpareto.rvs(shape, size=40_000, random_state=rng))) for _ in "12345"]
    assert np.mean(found) == pytest.approx(shape, abs=0.07)


def test_resampling_and_thinning_are_unbiased(rng):
    log_weights, repeats = rng.normal(0, 1.5, 30), 4000
    counts = np.array(
        [np.bincount(resample(log_weights, 20, rng), minlength=30) for _ in range(repeats)]
    )
    assert counts.mean(axis=0) == pytest.approx(20 * normalised(log_weights), abs=0.035)
    totals = np.zeros(30)
    for _ in range(repeats):
        kept, raised = thinned(log_weights, 0.0, rng)
        totals[kept] += np.exp(raised)
    assert totals / repeats == pytest.approx(np.exp(log_weights), abs=0.035)
