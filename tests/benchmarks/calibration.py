"""On data simulated from the prior, how often supports and intervals hold the truth.

python -m tests.benchmarks.calibration [--count 200]

Each set has 8 taxa and 100 sites under HKY+G, with exponential branch lengths.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import stats

from mdtree_cli import api
from tests import oracle
from tests.benchmarks import harness
from tests.building import tree_from_prior

N_TAXA, N_SITES = 8, 100
BINS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.01)


def measure(seed):
    rng = np.random.default_rng(seed)
    (parents,), (lengths,) = tree_from_prior(rng, N_TAXA)
    kappa, shape = stats.betaprime.rvs(1, 1, random_state=rng), rng.exponential()
    frequencies = rng.dirichlet(np.ones(4))
    rates = 4 * np.diff(stats.gamma.cdf(stats.gamma.ppf(np.linspace(0, 1, 5), shape), shape + 1))
    matrix = oracle.rate_matrix([1, kappa, 1, 1, kappa, 1], frequencies)
    states = oracle.simulate(parents, lengths, N_SITES, rng, matrix, rates)
    truth = {"TL": lengths.sum(), "kappa": kappa, "alpha": shape, "pi(A)": frequencies[0]}
    with tempfile.TemporaryDirectory() as temporary:
        run, options = Path(temporary, "run"), {"seed": seed, "threads": 1}
        alignment = oracle.write_fasta(Path(temporary, "a.fasta"), states)
        history = api.fit(alignment, run, model="HKY+G", branch_prior="exp:10", **options)
        sample = api.sample(run, 1000, unconverged=True, **options)
        intervals = api.score(run, 3000, **options).parameters
    counts = {}
    for row in sample.parents:
        for split in oracle.splits_of(enumerate(row))[N_TAXA:]:
            counts[split] = counts.get(split, 0) + 1
    true_splits = oracle.topology_of(parents)
    supports = [(count / 1000, split in true_splits) for split, count in counts.items()]
    covered = {
        name: intervals[name].lower <= x <= intervals[name].upper for name, x in truth.items()
    }
    return history.converged, supports, covered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    jobs = [(seed,) for seed in range(parser.parse_args().count)]
    converged, supports, covered = zip(*harness.in_processes(measure, jobs), strict=True)
    print(f"{sum(converged)} of {len(jobs)} converged\n")
    support, is_true = np.concatenate(supports).T
    harness.print_headings("support", "splits", "mean support", "share that are true")
    for low, high in pairwise(BINS):
        within = (low <= support) & (support < high)
        shares = (f"{x[within].mean():.3f}" for x in (support, is_true))
        harness.print_row(f"{low:g} to {min(high, 1):g}", within.sum(), *shares)
    print()
    for name in covered[0]:
        print(f"95% intervals of {name} cover {np.mean([each[name] for each in covered]):.1%}")


if __name__ == "__main__":
    main()
