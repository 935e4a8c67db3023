"""a353 under GTR+G, on which MrBayes' runs disagree: do our seeds agree, and are they right?

python -m tests.benchmarks.patchy_locus DATA [--seeds 5] [--mrbayes-seconds 1620] [--work FOLDER]

The check is a MrBayes run with hotter chains and more of its time on topologies. --work keeps it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import harness

HEAT = "nchains=3 temp=0.2"
MOVES = """propset ExtSPR(Tau,V)$prob=20 ExtTBR(Tau,V)$prob=10 NNI(Tau,V)$prob=20
ParsSPR(Tau,V)$prob=10 TLMultiplier(V)$prob=0.5 Multiplier(Alpha)$prob=0.3;"""


def run_theirs(alignment, work, seconds):
    settings = f"{harness.GTR} mcmcp {HEAT}; {MOVES}"
    return harness.mrbayes_for(seconds, alignment, work, settings)


def compare(ours, stems):
    """List the splits on which MrBayes' runs differ most, from each other or from our mean."""
    theirs = [harness.supports_of(f"{stem}.t", burnin=0.1) for stem in stems]
    splits = list(set().union(*ours, *theirs))
    table = np.array([[each.get(split, 0) for each in (*theirs, *ours)] for split in splits])
    table = np.column_stack([table[:, :2], table[:, 2:].mean(axis=1)])
    harness.print_headings("MrBayes' first run", "its second", "mdtree")
    for row in table[np.argsort(-np.ptp(table, axis=1))[:5]]:
        harness.print_row(*(f"{support:.2f}" for support in row))
    print(f"\nits runs differ by up to {np.ptp(table[:, :2], axis=1).max():.3f}", end=", ")
    print(f"and their mean from ours by {np.abs(table @ [0.5, 0.5, -1]).max():.3f}")


def measure(alignment, seed):
    with tempfile.TemporaryDirectory() as temporary:
        folder, options = Path(temporary), ["--seed", seed, "--threads", 1]
        fit = harness.timed([harness.MDTREE, "fit", alignment, "--out", "run", *options], folder)
        command = [harness.MDTREE, "sample", "run", "-n", 5000, "--unconverged", *options]
        sample = harness.timed(command, folder, "trees")
        return fit.code == 0, fit.cpu, sample.cpu, harness.supports_of(folder / "trees")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--mrbayes-seconds", type=int, default=1620)
    parser.add_argument("--work", type=Path, default=Path(tempfile.mkdtemp()))
    arguments = parser.parse_args()
    alignment = arguments.data.resolve() / "benchmarks" / "alignments" / "a353.fasta"
    runs = harness.in_processes(measure, [(alignment, 1 + k) for k in range(arguments.seeds)])
    harness.print_headings("seed", "converged", "fit, CPU s", "sample, CPU s")
    for seed, (converged, fit, sample, _) in enumerate(runs, 1):
        harness.print_row(seed, converged, f"{fit:.0f}", f"{sample:.0f}")
    ours = [supports for *_, supports in runs]
    print(f"\nour seeds differ by up to {harness.largest_difference(ours):.3f}\n")
    compare(ours, run_theirs(alignment, arguments.work, arguments.mrbayes_seconds))


if __name__ == "__main__":
    main()
