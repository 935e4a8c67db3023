"""Models with free parameters: splits and parameters against MrBayes.

python -m tests.benchmarks.richer_models DATA [--sets primates cynmix] [--work FOLDER]

Sets without a stored reference get one from a long MrBayes run, which --work keeps for next time.
MrBayes is then timed on doubling numbers of generations, until it meets the same targets.
"""

import argparse
import json
import math
import re
import runpy
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.benchmarks import harness
from tests.mrbayes import read_columns

CYNMIX = """set partition=favored; lset applyto=(1) rates=gamma;
lset applyto=(2,3,4,5) rates=invgamma nst=6;
unlink revmat=(all) pinvar=(all) shape=(all) statefreq=(all);
prset applyto=(all) ratepr=variable;"""
TARGETS = (0.05, 0.2, 0.15)


class Case(NamedTuple):
    alignment: str | tuple[int, int]
    """A file under the data folder, or the taxa and sites to simulate."""
    settings: str
    reference: str = ""


CASES = {
    "primates": Case("benchmarks/alignments/primates.fasta", "lset nst=6 rates=invgamma;"),
    "DS4-GTR": Case("benchmarks/alignments/DS4.fasta", harness.GTR),
    "a353": Case("benchmarks/alignments/a353.fasta", harness.GTR),
    "cynmix": Case("inputs/real/mb_cynmix.nex", CYNMIX, "ngen=500000 samplefreq=100"),
    "avian": Case(
        "inputs/real/mb_avian_ovomucoids.nex",
        "prset aamodelpr=fixed(lg); lset rates=gamma;",
        "ngen=7250000 nchains=1 samplefreq=500 burninfrac=0.05",
    ),
    "128-taxa": Case(
        (128, 1000), harness.GTR_ON_LARGE_TREES, "ngen=1500000 nchains=1 samplefreq=100"
    ),
}


def pooled_columns(files, burnin):
    tables = [read_columns(path) for path in files]
    return {
        name: np.concatenate([table[name][int(burnin * len(table[name])) :] for table in tables])
        for name in list(tables[0])[3:]
    }


def make_reference(case, data, folder):
    """Writes splits and parameters in the form of the stored references."""
    if not (folder / "mb.run2.t").exists():
        analysis = f"mcmc {case.reference}"
        harness.run_mrbayes(data / case.alignment, folder, case.settings, analysis, seed=2)
    *_, asdsf = re.findall(r"Average standard deviation.*: (\S+)", (folder / "mb.log").read_text())
    print(f"{folder.parent.name}: the reference's ASDSF is {asdsf}", file=sys.stderr)
    judge = runpy.run_path(str(data / "tools" / "split_error.py"))
    taxa = re.findall(r"(?m)^\s+\d+ (\S+)[,;]$", (folder / "mb.run1.t").read_text())
    runs = [judge["read_trees"](folder / f"mb.run{run}.t", taxa) for run in (1, 2)]
    supports = judge["frequencies"](tree for run in runs for tree in run[len(run) // 10 :])
    rows = [["taxa", *taxa]] + [
        ["".join(".*"[split >> bit & 1] for bit in range(len(taxa))), str(support)]
        for split, support in supports.items()
    ]
    (folder / "splits.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    columns = pooled_columns([folder / f"mb.run{run}.p" for run in (1, 2)], 0.1)
    moments = {name: [values.mean(), values.std()] for name, values in columns.items()}
    (folder / "parameters.json").write_text(json.dumps(moments))
    return folder / "splits.tsv", folder / "parameters.json"


def errors(data, reference, stems, burnin):
    """The largest error in a split, in a mean (in deviations), and in a deviation (as a share)."""
    splits, parameters = reference
    columns = pooled_columns([Path(f"{stem}.p") for stem in stems], burnin)
    expected = json.loads(parameters.read_text())
    trees, options = [f"{stem}.t" for stem in stems], ["--burnin", str(burnin)]
    return (
        harness.split_error(data, splits, *trees, options=options) if splits.exists() else math.nan,
        max(abs(columns[name].mean() - mean) / spread for name, (mean, spread) in expected.items()),
        max(abs(columns[name].std() / spread - 1) for name, (_, spread) in expected.items()),
    )


def measure(name, data, folder, arguments):
    case = CASES[name]
    (folder / "reference").mkdir(parents=True, exist_ok=True)
    if isinstance(case.alignment, tuple):
        case = case._replace(alignment=harness.simulated_alignment(folder, *case.alignment))
    stored = data / "benchmarks" / "reference"
    reference = stored / f"{name}.splits.tsv", stored / f"{name}.parameters.json"
    if case.reference:
        reference = make_reference(case, data, folder / "reference")
    (folder / "data.nex").write_text(harness.as_nexus(data / case.alignment, case.settings))
    options = ["--max-time", arguments.max_time]
    fit, sample, score = harness.run_mdtree(
        "data.nex", folder, arguments.seed, *options, with_parameters=True
    )
    ours, cpu = errors(data, reference, [folder / "sample"], 0), fit.cpu + sample.cpu
    generations, peer_time = arguments.first_generations, "not run"
    while not arguments.no_mrbayes:
        analysis = f"mcmc ngen={generations} samplefreq=20"
        peer = harness.run_mrbayes(data / case.alignment, folder, case.settings, analysis)
        theirs = errors(data, reference, [folder / "mb.run1", folder / "mb.run2"], 0.25)
        is_met = not any(error > most for error, most in zip(theirs, TARGETS, strict=True))
        peer_time = f"{'' if is_met else 'over '}{peer.cpu:.0f} ({generations:,})"
        if is_met or peer.cpu > cpu:
            break
        generations *= 2
    harness.print_row(
        name + " (not converged)" * (not score["converged"]),
        f"{score['log_marginal_likelihood']:.2f} ± {score['standard_error']:.2f}",
        *(f"{error:.3f}" for error in ours),
        f"{max(fit.megabytes, sample.megabytes):.0f}",
        f"{cpu:.0f}",
        peer_time,
    )


def stepping_stone(data, folder):
    case = CASES["primates"]
    analysis = "ss ngen=5000000 nsteps=50 nchains=1 samplefreq=100 diagnfreq=1000000"
    peer = harness.run_mrbayes(data / case.alignment, folder, case.settings, analysis)
    runs = re.findall(r"(?m)^\s+[12]\s+(-\d+\.\d+)\s*$", peer.output)
    print(f"\nprimates by stepping-stone: {' and '.join(runs)}, in {peer.cpu:.0f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/ and tools/")
    parser.add_argument("--sets", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--work", type=Path, default=Path(tempfile.mkdtemp()))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--max-time", default="20m")
    parser.add_argument("--first-generations", type=int, default=25_000)
    parser.add_argument("--no-mrbayes", action="store_true")
    parser.add_argument("--stepping-stone", action="store_true")
    arguments = parser.parse_args()
    data, work = arguments.data.resolve(), arguments.work.resolve()
    work.mkdir(exist_ok=True)
    harness.warm_up(work)
    harness.print_headings(
        *("set", "log marginal likelihood", "split error", "worst mean", "worst spread"),
        *("peak MB", "CPU s", "MrBayes CPU s (generations)"),
    )
    for name in arguments.sets:
        measure(name, data, work / name, arguments)
    if arguments.stepping_stone:
        stepping_stone(data, work)


if __name__ == "__main__":
    main()
