"""CPU time on DS1 to DS8 against another checkout of mdtree, which runs by turns with this one.

python -m tests.benchmarks.against_checkout DATA CHECKOUT [--sets DS1 DS2] [--seeds 1 2 3]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean

from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, OUR_MODEL, files_of

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); "
    "from mdtree_cli.commands.main import main; main()"
)


def measure_seconds(checkout, alignment, directory, seed):
    """Of `fit`, and of `sample -n 5000`, on one thread."""
    command, options = [sys.executable, "-c", SCRIPT, checkout], ["--seed", seed, "--threads", 1]
    fit = ["fit", alignment, "--out", "run", "--force", *OUR_MODEL]
    tasks = fit, ["sample", "run", "-n", 5000]
    return [harness.timed([*command, *task, *options], directory).cpu for task in tasks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds benchmarks/ and tools/")
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--sets", nargs="+", choices=AGREED, default=list(AGREED))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    checkouts, ratios = (ROOT, arguments.checkout.resolve()), []
    harness.print_headings("set", "fit, CPU s", "sample", "the other's fit", "sample", "ratio")
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for checkout in checkouts:  # Compiles the kernels.
            measure_seconds(checkout, harness.EXAMPLE, directory, 1)
        for name in arguments.sets:
            alignment = files_of(name, arguments.data.resolve())[0]
            rows = [
                [x for each in checkouts for x in measure_seconds(each, alignment, directory, seed)]
                for seed in arguments.seeds
            ]
            means = list(map(mean, zip(*rows, strict=True)))
            ratios.append(sum(means[:2]) / sum(means[2:]))
            harness.print_row(name, *(f"{x:.1f}" for x in means), f"{ratios[-1]:.2f}")
    print(f"\ngeometric mean of the ratios: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
