"""Posteriors with several modes, against exact symmetry, confined fits and quadrature.

python -m tests.benchmarks.modes DATA [--parts symmetric sampled unequal constant] [--seeds 5]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from mdtree_cli import api
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.runs.findings import read_findings
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.summaries.consensus import Choice
from tests import multimodal, oracle
from tests.benchmarks import harness
from tests.building import posterior_of, train

SYMMETRIC = [
    ("DS1", 16, 800, 4, 1, "JC"),
    ("DS1", 24, 600, 6, 2, "JC"),
    ("DS2", 20, 600, 5, 1, "JC"),
    ("DS2", 28, 500, 10, 2, "JC"),
    ("DS3", 24, 500, 8, 1, "JC"),
    ("DS3", 36, 400, 6, 2, "JC"),
    ("DS4", 20, 600, 10, 1, "JC"),
    ("DS4", 40, 500, 5, 2, "JC"),
    ("DS5", 30, 378, 6, 1, "JC"),
    ("DS6", 24, 700, 6, 1, "JC"),
    ("DS7", 30, 600, 8, 2, "JC"),
    ("DS7", 50, 500, 6, 3, "JC"),
    ("DS8", 32, 600, 8, 1, "JC"),
    ("DS8", 50, 600, 4, 2, "JC"),
    ("a353", 20, 600, 4, 1, "JC"),
    ("DS2", 16, 500, 4, 3, "GTR+G"),
    ("DS3", 20, 500, 6, 3, "GTR+G"),
    ("DS4", 24, 500, 6, 3, "GTR+G"),
    ("DS5", 20, 378, 5, 2, "GTR+G"),
    ("DS7", 30, 400, 8, 4, "GTR+G"),
]
"""Source, taxa, sites of each gene, exchanged pairs, the seed that picks the taxa, and model."""
UNEQUAL = [(SYMMETRIC[index], mass) for index in (4, 10) for mass in (0.7, 0.9)]
CONSTANT_COUNTS = (12, 16, 21, 28, 40, 80)
TREE_COUNT, MAX_SECONDS, FIRST_SEED = 5000, 600, 11


def run_symmetry_tool(data, *arguments):
    command = [sys.executable, data / "tools" / "symmetry.py", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def write_symmetric(data, case, directory):
    source, taxon_count, site_count, pair_count, seed, _ = case
    options = ["--taxa", taxon_count, "--sites", site_count, "--pairs", pair_count, "--seed", seed]
    source, path = data / "benchmarks" / "alignments" / f"{source}.fasta", directory / "a.fasta"
    path.write_text(run_symmetry_tool(data, "build", source, *options))
    return path


def fit(alignment, directory, seed, **options):
    options |= {"max_seconds": MAX_SECONDS, "force": True, "seed": seed, "threads": 1}
    return api.fit(alignment, directory / "run", **options)


def draw_sample(directory, seed):
    return api.sample(directory / "run", TREE_COUNT, unconverged=True, seed=seed, threads=1)


def fit_and_sample(alignment, directory, seed, **options):
    return fit(alignment, directory, seed, **options), draw_sample(directory, seed)


def measure_symmetric(data, case, seed, should_sample):
    """The asymmetry is that of the fit's sampling phase, or of `sample` by the data's tool."""
    with tempfile.TemporaryDirectory() as temporary:
        directory, (_, taxon_count, _, pair_count, _, model) = Path(temporary), case
        alignment, start = write_symmetric(data, case, directory), time.process_time()
        history = fit(alignment, directory, seed, model=model)
        seconds = time.process_time() - start
        if should_sample:
            with (directory / "trees").open("w") as stream:
                draw_sample(directory, seed).write(stream)
            options = ["--taxa", taxon_count, "--pairs", pair_count]
            asymmetry = float(run_symmetry_tool(data, "check", directory / "trees", *options))
        else:
            findings = read_findings(RunFolder(directory / "run").read_trained(), Choice())
            frequencies = {
                frozenset(int(name[1:]) for name in side): support
                for side, support in harness.named_supports(findings.consensus).items()
            }
            asymmetry = multimodal.compute_asymmetry(frequencies, taxon_count, pair_count)
    print(*case, seed, history.outcome, asymmetry, f"{seconds:.0f} s", file=sys.stderr, flush=True)
    return history.converged, asymmetry, seconds


def report_symmetric(data, seeds, should_sample=False):
    harness.print_headings(
        "source", "taxa", "pairs", "model", "converged", "largest asymmetry", "median CPU s"
    )
    jobs = [(data, case, seed, should_sample) for seed in seeds for case in SYMMETRIC]
    results = np.array(harness.in_processes(measure_symmetric, jobs))
    for index, case in enumerate(SYMMETRIC):
        rows = results[index :: len(SYMMETRIC)]
        converged, asymmetries, seconds = rows.T
        harness.print_row(
            *(case[0], case[1], case[3], case[-1], f"{converged.sum():.0f} of {len(rows)}"),
            f"{asymmetries[converged > 0].max(initial=0):.3f}",
            f"{np.median(seconds):.0f}",
        )
    converged = results[results[:, 0] > 0]
    print(f"\n{len(converged)} of {len(jobs)} converged; largest asymmetry {converged[:, 1].max()}")


def tilt_alignment(states, sample, side, mass):
    """Repeat the site that gives the trees with `side` about `mass` of the posterior."""
    trees = Trees(sample.parents, sample.lengths, np.empty((len(sample.parents), 0)))[:200]
    has_split, patterns = multimodal.contains_split(trees.parents, side), np.unique(states, axis=1)
    log_ratios = []
    for pattern in patterns.T:
        likelihoods = np.exp(posterior_of(pattern[:, None]).log_likelihood(trees))
        log_ratios.append(np.log(likelihoods[has_split].mean() / likelihoods[~has_split].mean()))
    return np.hstack([states, patterns[:, [np.abs(np.array(log_ratios) - logit(mass)).argmin()]]])


def measure_unequal(data, case, mass, seeds):
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        alignment = write_symmetric(data, case, directory)
        sample = fit_and_sample(alignment, directory, 0, model="JC")[1]
        frequencies = multimodal.compute_split_frequencies(sample.parents)
        side = min(frequencies, key=lambda side: abs(frequencies[side] - 0.5))
        states = tilt_alignment(read_alignment(alignment).states, sample, side, mass)
        posterior = posterior_of(states, "JC", "compound")
        confined = [train(multimodal.confine(posterior, side, x)).history for x in (True, False)]
        assert all(history.converged for history in confined)
        expected = expit(np.subtract(*(each.diagnostics.log_evidence for each in confined)))
        oracle.write_fasta(alignment, states)
        fits = [fit_and_sample(alignment, directory, seed, model="JC") for seed in seeds]
    found = [multimodal.contains_split(x.parents, side).mean() for y, x in fits if y.converged]
    return expected, found


def report_unequal(data, seeds):
    harness.print_headings("source", "taxa", "mass by confined fits", "converged", "sampled")
    jobs = [(data, case, mass, seeds) for case, mass in UNEQUAL]
    results = harness.in_processes(measure_unequal, jobs)
    for (case, _), (expected, found) in zip(UNEQUAL, results, strict=True):
        harness.print_row(
            *(*case[:2], f"{expected:.3f}", f"{len(found)} of {len(seeds)}"),
            f"{min(found):.3f} to {max(found):.3f}",
        )


def measure_constant(constant_count, seed):
    with tempfile.TemporaryDirectory() as temporary:
        directory, gene = Path(temporary), multimodal.simulate_gene(3000)
        alignment, partitions = multimodal.write_constant_partition(directory, gene, constant_count)
        options = {"model": "JC+G", "partitions": partitions}
        history, sample = fit_and_sample(alignment, directory, seed, **options)
        log_evidence = history.diagnostics.log_evidence if history.converged else np.nan
        return history.converged, log_evidence, (sample.columns["m{2}"] > 10).mean()


def report_constant(_, seeds):
    harness.print_headings(
        *("constant sites", "converged", "P(rate > 10), quadrature", "sampled"),
        "largest error in log marginal likelihood",
    )
    jobs = [(count, seed) for count in CONSTANT_COUNTS for seed in seeds]
    results = np.split(np.array(harness.in_processes(measure_constant, jobs)), len(CONSTANT_COUNTS))
    for count, rows in zip(CONSTANT_COUNTS, results, strict=True):
        expected = multimodal.integrate_constant_partition(multimodal.simulate_gene(3000), count)
        converged, log_evidence, probabilities = rows.T
        harness.print_row(
            *(count, f"{converged.sum():.0f} of {len(rows)}", f"{expected[1]:.3f}"),
            f"{probabilities.min():.3f} to {probabilities.max():.3f}",
            f"{np.abs(log_evidence - expected[0]).max():.2f}",
        )


PARTS = {
    "symmetric": report_symmetric,
    "sampled": partial(report_symmetric, should_sample=True),
    "unequal": report_unequal,
    "constant": report_constant,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds benchmarks/ and tools/")
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=["symmetric", "unequal", "constant"]
    )
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.parts:
        PARTS[name](arguments.data.resolve(), range(FIRST_SEED, FIRST_SEED + arguments.seeds))
        print()


if __name__ == "__main__":
    main()
