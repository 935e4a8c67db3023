"""Whether converged runs are right, and their errors honest, over many seeds.

python -m tests.benchmarks.verdicts DATA [--sets DS1 DS5 DS6] [--seeds 20]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mdtree_cli import api
from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, files_of


def measure(name, data, seed):
    alignment, reference = files_of(name, data)
    with tempfile.TemporaryDirectory() as temporary:
        run, trees = Path(temporary, "run"), Path(temporary, "trees")
        options = {"seed": seed, "threads": 1}
        history = api.fit(alignment, run, model="JC", branch_prior="exp:10", **options)
        with trees.open("w") as stream:
            api.sample(run, 5000, unconverged=True, **options).write(stream)
        score = api.score(run, 5000, **options)
        error = harness.split_error(data, reference, trees)
    return history.converged, error, score.log_marginal_likelihood, score.standard_error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/ and tools/")
    parser.add_argument("--sets", nargs="+", choices=AGREED, default=["DS1", "DS5", "DS6"])
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    harness.print_headings(
        *("set", "converged", "median split error", "largest"),
        *("evidence, spread over seeds", "its reported error"),
    )
    for name in arguments.sets:
        jobs = [(name, arguments.data.resolve(), 100 + seed) for seed in range(arguments.seeds)]
        results = np.array(harness.in_processes(measure, jobs))
        _, errors, evidence, reported = results[results[:, 0] > 0].T
        figures = np.median(errors), errors.max(), evidence.std(ddof=1), reported.mean()
        harness.print_row(name, f"{len(errors)} of {len(jobs)}", *(f"{x:.3f}" for x in figures))


if __name__ == "__main__":
    main()
