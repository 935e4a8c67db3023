"""`consensus` beside MrBayes' sumt, on a real chain of 64 taxa and on ten times as many trees.

python -m tests.benchmarks.summaries DATA
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks import harness
from tests.benchmarks.standard_sets import MRBAYES_MODEL


def median_of(repeats, command, folder):
    runs = [harness.timed(command, folder) for _ in range(repeats)]
    return statistics.median(run.wall for run in runs), max(run.megabytes for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    alignment = parser.parse_args().data.resolve() / "benchmarks" / "alignments" / "DS8.fasta"
    ours = [harness.MDTREE, "consensus", "mb.t", "--burnin", 0, "--force"]
    everything = [*ours, "--splits", "splits.tsv", "--topologies", "set.trprobs", "--draw"]
    harness.print_headings(
        "trees", "wall s", "with both tables and the drawing", "peak MB", "sumt, wall s", "ratio"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n_trees, repeats in ((10_000, 5), (100_000, 1)):
            analysis = f"mcmc ngen={5 * (n_trees - 1)} nruns=1 nchains=1 samplefreq=5"
            harness.run_mrbayes(alignment, folder, MRBAYES_MODEL, analysis)
            sumt = "set autoclose=yes nowarn=yes;\nsumt filename=mb nruns=1 relburnin=no burnin=0;"
            (folder / "sumt.nex").write_text(harness.as_nexus(alignment, sumt))
            theirs, _ = median_of(repeats, ["mb", "sumt.nex"], folder)
            plain, _ = median_of(5, ours, folder)
            full, megabytes = median_of(5, everything, folder)
            cells = (f"{plain:.2f}", f"{full:.2f}", f"{megabytes:.0f}", f"{theirs:.1f}")
            harness.print_row(f"{n_trees:,}", *cells, f"{theirs / plain:.1f}")


if __name__ == "__main__":
    main()
