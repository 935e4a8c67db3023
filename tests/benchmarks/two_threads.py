"""How much sooner two threads finish than one, on jobs of half a minute or more.

python -m tests.benchmarks.two_threads DATA
"""

import argparse
import tempfile
from pathlib import Path

from tests.benchmarks import harness


def walls(alignment, folder, threads):
    """A seed gives the same run on any number of threads, so the work is the same."""
    options = ["--seed", 1, "--threads", threads]
    commands = ["fit", alignment, "--out", "run", "--force"], ["sample", "run", "-n", 5000]
    return [harness.timed([harness.MDTREE, *words, *options], folder).wall for words in commands]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    data = parser.parse_args().data.resolve()
    harness.print_headings("set", "command", "one thread, s", "two threads, s", "ratio")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        harness.warm_up(folder)
        for alignment in (
            data / "benchmarks" / "alignments" / "a353.fasta",
            harness.simulated_alignment(folder, 128, 1000),
        ):
            times = (walls(alignment, folder, threads) for threads in (1, 2))
            for command, one, two in zip(("fit", "sample"), *times, strict=True):
                harness.print_row(
                    alignment.stem, command, f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}"
                )


if __name__ == "__main__":
    main()
