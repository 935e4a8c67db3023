"""The published recipes beside the default: the cost of a step, tiny cases, and DS1.

python -m tests.benchmarks.recipes DATA steps
python -m tests.benchmarks.recipes DATA five-taxa|base [--minutes 3] [--presets paper ...]
python -m tests.benchmarks.recipes DATA DS1 --minutes 30 --threads 1
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from mdtree_cli import api
from mdtree_cli.inference.recipe import Moment
from mdtree_cli.networks.torch_threads import sharing_threads
from mdtree_cli.runs.fitting import new_training
from mdtree_cli.runs.folder import RunFolder
from tests import oracle
from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, OUR_MODEL, files_of
from tests.formats.tree_oracle import CASES
from tests.inference.test_posterior import states_of

PRESETS = ["default", "paper", "artree", "phylogfn"]
BASE_EVIDENCE = -173.63
STEPPED = {
    "artree": {"extends": "artree"},
    "paper": {"extends": "paper"},
    "artree, with 2 draws": {"extends": "artree", "variational": {"samples": 2}},
    "paper, with 10 draws": {"extends": "paper", "variational": {"samples": 10}},
    "phylogfn": {"extends": "phylogfn"},
}


def seconds_a_step(alignment, folder, changes):
    """CPU time on one thread, early in the schedule, with the ordering network's steps."""
    preset, run = folder / "preset.yaml", folder / "run"
    preset.write_text(json.dumps(changes))
    options = {"model": "JC", "branch_prior": "exp:10", "seed": 1, "force": True}
    api.fit(alignment, run, preset=preset, max_seconds=1e-3, **options)
    stored, rng = RunFolder(run).read_run(), np.random.default_rng(1)
    stepper = new_training(stored, stored.posterior).replicates[0].learner
    with sharing_threads(1):
        for count in (3, 20 if "phylogfn" in changes.values() else 400):
            began = time.process_time()
            for _ in range(count):
                stepper.step(Moment(stepper.schedule, 0.01, 1.0), rng)
                stepper.steps += 1
    return (time.process_time() - began) / count


def fit(alignment, folder, preset, arguments):
    """Returns the cells that every table has, and the score."""
    options = ["--preset", preset, "--embedder", "onehot", "--max-time", f"{arguments.minutes}m"]
    options += ["--seed", arguments.seed] + ["--threads", arguments.threads] * bool(
        arguments.threads
    )
    command = [harness.MDTREE, "fit", alignment, "--out", "run", "--force", *OUR_MODEL, *options]
    wall = harness.timed(command, folder).wall
    steps = RunFolder(folder / "run").read_trained().arrays.get("0/learner/steps")
    score = api.score(folder / "run", seed=arguments.seed, threads=arguments.threads)
    cells = [
        preset,
        f"{wall:.0f}",
        f"{steps:,}" if steps else "",
        "yes" if score.converged else "no",
    ]
    return cells, score


def evidence_cells(score, truth):
    return [
        f"{score.log_marginal_likelihood - truth:+.2f} ± {score.standard_error:.2f}",
        f"{score.raw_log_marginal_likelihood - truth:+.2f}",
        f"{truth - score.elbo:.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/ and tools/")
    parser.add_argument("case", choices=["steps", "five-taxa", "base", *AGREED])
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    data, case = arguments.data.resolve(), arguments.case
    headings = ["preset", "wall s", "steps", "converged", "evidence, less the true"]
    headings += ["from raw draws", "ELBO gap"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        run, options = folder / "run", {"seed": arguments.seed, "threads": arguments.threads}
        if case == "steps":
            harness.print_headings("preset", "ms a step")
            for label, changes in STEPPED.items():
                seconds = seconds_a_step(files_of("DS1", data)[0], folder, changes)
                harness.print_row(label, f"{1000 * seconds:.1f}")
        elif case == "five-taxa":
            states = states_of("mixed")
            truth, probabilities, _ = oracle.brute_force(states, "exp:10", 17)
            alignment = oracle.write_fasta(folder / "five.fasta", states)
            harness.print_headings(*headings, "total variation of `--raw`")
            for preset in arguments.presets:
                cells, score = fit(alignment, folder, preset, arguments)
                drawn = api.sample(run, 20_000, raw=True, **options).parents
                counts = Counter(map(oracle.topology_of, drawn))
                distance = sum(
                    abs(counts[key] / len(drawn) - p) for key, p in probabilities.items()
                )
                harness.print_row(*cells, *evidence_cells(score, truth), f"{distance / 2:.3f}")
        elif case == "base":
            harness.print_headings(*headings)
            for preset in arguments.presets:
                cells, score = fit(CASES / "base.fasta", folder, preset, arguments)
                harness.print_row(*cells, *evidence_cells(score, BASE_EVIDENCE))
        else:
            alignment, reference = files_of(case, data)
            harness.print_headings(*headings, "split error, raw", "corrected")
            for preset in arguments.presets:
                cells, score = fit(alignment, folder, preset, arguments)
                cells += evidence_cells(score, AGREED[case])
                for raw in (True, False):
                    with (folder / "sample.t").open("w") as stream:
                        api.sample(run, 1000, raw=raw, unconverged=True, **options).write(stream)
                    cells.append(f"{harness.split_error(data, reference, folder / 'sample.t'):.2f}")
                harness.print_row(*cells)


if __name__ == "__main__":
    main()
