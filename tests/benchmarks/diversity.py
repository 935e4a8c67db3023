"""The paper's diversity indices, parsimony and ranked splits on DS1 to DS4, beside MrBayes'.

python -m tests.benchmarks.diversity DATA [--sets DS1 DS2] [--seed 1] [--plot docs/diversity.svg]
"""

import argparse
import tempfile
from itertools import zip_longest
from pathlib import Path

from mdtree_cli import api
from tests.benchmarks import harness

N_TREES = 10_000
SAMPLERS = ("mdtree", "MrBayes")


def compare(name, data, folder, seed):
    alignment = data / "benchmarks" / "alignments" / f"{name}.fasta"
    reference = data / "benchmarks" / "topologies" / name / "long.trprobs"
    run, ours = folder / name, folder / f"{name}.t"
    api.fit(alignment, run, model="JC", branch_prior="exp:10", seed=seed, threads=1)
    with ours.open("w") as stream:
        api.sample(run, N_TREES, seed=seed, threads=1).write(stream)
    return [
        api.diversity(ours, reference, alignment=alignment, seed=seed, missing_as_state=as_state)
        for as_state in (False, True)
    ]


def print_tables(results):
    harness.print_headings("set", "sample", "Simpson", "top frequency", "top 95%", "curve gap")
    for name, (result, _) in results.items():
        pairs = zip_longest(*(file.curve for file in result.files), fillvalue=0)
        gaps = (f"{max(abs(ours - theirs) for ours, theirs in pairs):.3f}", "")
        for sampler, file, gap in zip(SAMPLERS, result.files, gaps, strict=True):
            indices = (f"{file.simpson:.3f}", f"{file.top_frequency:.3f}", file.top_95)
            harness.print_row(name, sampler, *indices, gap)
    print()
    scores = (f"{sampler} {score}" for score in ("mean", "best") for sampler in SAMPLERS)
    harness.print_headings("set", "missing cells", *scores, "search")
    for name, both in results.items():
        for treatment, result in zip(("free", "a state"), both, strict=True):
            means = (f"{file.parsimony_mean:.1f}" for file in result.files)
            bests = (f"{file.parsimony_best:.0f}" for file in result.files)
            harness.print_row(name, treatment, *means, *bests, result.search.score)


def plot(results, path):
    figure, _ = harness.new_chart(1, len(results), (2.6 * len(results), 2.8), sharey=True)
    for panel, (name, (result, _)) in zip(figure.axes, results.items(), strict=True):
        for sampler, file, style in zip(SAMPLERS, result.files, ("-", "--"), strict=True):
            shown = file.curve[: 2 * len(result.taxa)]
            panel.plot(range(1, len(shown) + 1), shown, style, label=sampler)
        panel.set(title=name, xlabel="rank of split")
    figure.axes[0].set_ylabel("frequency")
    figure.axes[0].legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["DS1", "DS2", "DS3", "DS4"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = {
            name: compare(name, options.data, Path(folder), options.seed) for name in options.sets
        }
    print_tables(results)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
