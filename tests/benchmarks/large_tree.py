"""436 taxa of rbcL under GTR+G, with the same CPU time for each program.

python -m tests.benchmarks.large_tree DATA [--seconds 1800] [--work FOLDER]

--work keeps MrBayes' run for next time.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mdtree_cli.runs.folder import RunFolder
from tests.benchmarks import harness
from tests.mrbayes import read_columns

FIT_SHARE = 0.9
"""The rest is for `sample`."""


def run_theirs(alignment, work, seconds):
    return harness.mrbayes_for(seconds, alignment, work / "mrbayes", harness.GTR_ON_LARGE_TREES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds inputs/")
    parser.add_argument("--seconds", type=int, default=1800)
    parser.add_argument("--work", type=Path, default=Path(tempfile.mkdtemp()))
    arguments = parser.parse_args()
    alignment = arguments.data.resolve() / "inputs" / "real" / "ng_rbcl_436.phy"
    work, options = arguments.work.resolve(), ["--seed", 1, "--threads", 1, "--force"]
    work.mkdir(exist_ok=True)
    harness.warm_up(work)
    limit = ["--max-time", FIT_SHARE * arguments.seconds]
    fit = harness.timed([harness.MDTREE, "fit", alignment, "--out", "run", *limit, *options], work)
    sampling = ["sample", "run", "-n", 300, "--unconverged", "--out", "sample", *options]
    sample = harness.timed([harness.MDTREE, *sampling], work)
    history = RunFolder(work / "run").read_trained().history
    sampled = [each.diagnostics for each in history.rounds if each.diagnostics]
    stems = run_theirs(alignment, work, arguments.seconds)

    theirs = [read_columns(Path(f"{stem}.p"))["LnL"] for stem in stems]
    supports = [harness.supports_of(f"{stem}.t") for stem in stems]
    harness.print_headings("program", "CPU s", "mean log-likelihood", "largest split difference")
    harness.print_row(
        "mdtree",
        f"{fit.cpu + sample.cpu:.0f}",
        f"{read_columns(work / 'sample.p')['LnL'].mean():.0f}",
        f"{sampled[-1].max_split_difference:.2f}" if sampled else "still adapting",
    )
    harness.print_row(
        f"MrBayes, {100 * len(theirs[0]):,} generations",
        arguments.seconds,
        " and ".join(f"{np.array_split(run, 4)[-1].mean():.0f}" for run in theirs),
        f"{harness.largest_difference(supports):.2f}",
    )
    print(f"\npeak {max(fit.megabytes, sample.megabytes):.0f} MB")
    print(f"{history.outcome}: {'; '.join(history.faults)}")


if __name__ == "__main__":
    main()
