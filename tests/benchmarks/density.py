"""Topology density estimation: fit each short MrBayes run, and measure KL from the long one.

python -m tests.benchmarks.density DATA [--sets DS1 DS2] [--runs 10] [--preset FILE.yaml]
    [--held-out]

Tune only with --held-out, which measures from the other short runs and never opens the long one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mdtree_cli import api
from mdtree_cli.summaries.sample import load_sample
from mdtree_cli.trees.keys import distinct_topologies
from mdtree_cli.trees.resolution import resolved
from tests.benchmarks import harness

BEST_PUBLISHED = {"DS1": 0.0036, "DS2": 0.0097, "DS3": 0.0446, "DS4": 0.0216}


def divergence(run, files, threads):
    """From the pooled files to the model."""
    sample = load_sample(files)
    which = distinct_topologies(resolved(sample.trees)[0])[1]
    p = np.bincount(which, sample.weights)[which]
    log_q = [api.score_trees(run, file, threads=threads).columns["log_q"] for file in files]
    counts = sample.weights > 0
    return sample.weights[counts] @ (np.log(p[counts]) - np.concatenate(log_q)[counts])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    parser.add_argument("--sets", nargs="+", choices=BEST_PUBLISHED, default=BEST_PUBLISHED)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    harness.print_headings("set", "mean KL", "least", "most", "best published", "longest fit, s")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name in arguments.sets:
            home = arguments.data.resolve() / "benchmarks" / "topologies" / name
            shorts, found, walls = [home / f"short{k}.trprobs" for k in range(1, 11)], [], []
            for short in shorts[: arguments.runs]:
                options = ["--force", "--seed", 1, "--threads", 1, "--preset", arguments.preset]
                command = [harness.MDTREE, "fit", "--trees", short, "--out", "run", *options]
                walls.append(harness.timed(command, folder).wall)
                others = [other for other in shorts if other != short]
                truth = others if arguments.held_out else [home / "long.trprobs"]
                found.append(divergence(folder / "run", truth, 1))
            figures = (np.mean(found), min(found), max(found), BEST_PUBLISHED[name])
            harness.print_row(name, *(f"{x:.4f}" for x in figures), f"{max(walls):.0f}")


if __name__ == "__main__":
    main()
