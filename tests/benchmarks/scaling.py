"""Time and memory as taxa and sites grow, on simulated alignments under GTR+G.

python -m tests.benchmarks.scaling [--max-time 10m] [--plot docs/scaling.svg]
"""

import argparse
import json
import tempfile
from pathlib import Path

from tests.benchmarks import harness

SERIES = {
    "taxa, at 1,000 sites": {count: (count, 1000) for count in (32, 64, 128, 256, 512)},
    "sites, at 32 taxa": {count: (32, count) for count in (1000, 10_000, 100_000)},
}


def measure(folder, size, max_time):
    alignment = harness.simulated_alignment(folder, *size)
    options = ["--seed", 1, "--threads", 1]
    command = ["fit", alignment, "--out", "run", "--force", "--max-time", max_time]
    fit, sample, score = (
        harness.timed([harness.MDTREE, *words, *options], folder)
        for words in (
            command,
            ["sample", "run", "--unconverged"],
            ["score", "run", "--json", "-n", 1000],
        )
    )
    megabytes = max(fit.megabytes, sample.megabytes)
    error = json.loads(score.output)["standard_error"]
    harness.print_row(
        *(f"{count:,}" for count in size),
        "yes" if fit.code == 0 else "no",
        *(f"{figure:.0f}" for figure in (fit.cpu, sample.cpu, megabytes)),
        f"{error:.2f}",
    )
    return fit.cpu + sample.cpu, megabytes


def plot(results, path):
    figure, panels = harness.new_chart(2, 2, (7, 5), sharex="col", sharey="row")
    for column, (label, sizes) in zip(panels.T, SERIES.items(), strict=True):
        for row, panel in enumerate(column):
            panel.loglog(list(sizes), [results[size][row] for size in sizes.values()], marker="o")
            harness.label_plainly(panel)
        column[1].set(xlabel=label, xticks=list(sizes))
    panels[0, 0].set_ylabel("CPU seconds")
    panels[1, 0].set(ylabel="peak MB", yticks=[400, 800, 1600, 3200])
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-time", default="10m")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    sizes = sorted({size for series in SERIES.values() for size in series.values()})
    harness.print_headings(
        "taxa", "sites", "converged", "fit, CPU s", "sample, CPU s", "peak MB", "evidence ±"
    )
    with tempfile.TemporaryDirectory() as temporary:
        harness.warm_up(Path(temporary))
        results = {size: measure(Path(temporary), size, arguments.max_time) for size in sizes}
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
