"""100 simulated loci of 30 taxa under GTR+G: time, memory and accuracy, beside MrBayes.

python -m tests.benchmarks.many_loci [--loci 100] [--compared 8] [--threads 1] [--keep FOLDER]

MrBayes runs on some of the loci only. --keep stores its runs, and uses them again.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from mdtree_cli import api
from mdtree_cli.runs.findings import read_findings
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.summaries.consensus import Choice
from tests.benchmarks import harness

N_TAXA, MEAN_LENGTHS = 30, (0.005, 0.01, 0.02, 0.04, 0.08)
REFERENCE_CPU, RACE_CPU = 120, 120
SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


def simulate(folder, count):
    """From 300 to 1,300 sites, and from few informative ones to many."""
    folder.mkdir(parents=True, exist_ok=True)
    sites = np.linspace(300, 1300, count).astype(int).tolist()
    return [
        harness.simulated_alignment(folder, N_TAXA, n, MEAN_LENGTHS[k % len(MEAN_LENGTHS)])
        for k, n in enumerate(sites)
    ]


def run_mrbayes(locus, folder):
    """The tree files of a reference, which is unheated, and of a default run."""
    unheated = harness.mrbayes_for(REFERENCE_CPU, locus, folder / "long", harness.GTR, "nchains=1")
    default = harness.mrbayes_for(RACE_CPU, locus, folder / "race", harness.GTR, seed=2)
    return [[Path(f"{stem}.t") for stem in stems] for stems in (unheated, default)]


def beginning(files, share, folder):
    """Copies of tree files, as they were after a share of their run."""
    for file in files:
        lines = file.read_text().splitlines(keepends=True)
        header = next(k for k, line in enumerate(lines) if "gen.0" in line)
        copy = folder / file.name
        copy.write_text("".join(lines[: header + round(share * (len(lines) - header))]))
        yield copy


def fit_all(loci, folder, threads):
    """The CPU time of the command and its workers, and their memory as the loci finish."""
    command = [harness.MDTREE, "fit", *loci, "--out", "runs", "--seed", 1, "--threads", threads]
    with (folder / "table.tsv").open("w") as table:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=table, stderr=subprocess.PIPE, text=True
        )
        parent, megabytes = psutil.Process(process.pid), []
        for line in process.stderr:
            if line.startswith("[") and len(megabytes) < len(loci) - threads:
                family = [parent, *parent.children(recursive=True)]
                megabytes.append(sum(each.memory_info().rss for each in family) / 2**20)
        process.wait()
    return megabytes


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def our_supports(run):
    return harness.named_supports(read_findings(RunFolder(run).read_trained(), Choice()).consensus)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loci", type=int, default=100)
    parser.add_argument("--compared", type=int, default=8)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        kept = (arguments.keep or folder).resolve()
        loci = simulate(kept / "loci", arguments.loci)
        stride = len(loci) // arguments.compared
        compared = loci[stride // 2 :: stride][: arguments.compared]
        theirs = [run_mrbayes(locus, kept / locus.stem) for locus in compared]
        harness.warm_up(folder)

        before, start = children_cpu(), time.monotonic()
        megabytes = fit_all(loci, folder, arguments.threads)
        harness.timed([harness.MDTREE, "gene-trees", "runs"], folder)
        cpu, wall = children_cpu() - before, time.monotonic() - start
        rows = {row.name: row for row in api.loci(folder / "runs")}
        print(
            f"{sum(row.verdict == 'converged' for row in rows.values())} of {len(loci)} converged"
        )
        print(f"{cpu:.0f} CPU s and {wall:.0f} s in all, with gene-trees")
        quarters = [f"{part.max():.0f}" for part in np.array_split(np.array(megabytes), 4)]
        print(f"most MB in each quarter of the loci: {', '.join(quarters)}\n")

        overhead = cpu / sum(row.seconds for row in rows.values())
        headings = [f"MrBayes at {share * RACE_CPU:g} s" for share in SHARES]
        harness.print_headings("sites", "CPU s", "split error", *headings)
        table = []
        for locus, (reference, race) in zip(compared, theirs, strict=True):
            truth, row = harness.supports_of(*reference, burnin=0.1), rows[locus.stem]
            found = [our_supports(folder / "runs" / locus.stem)]
            found += [harness.supports_of(*beginning(race, share, folder)) for share in SHARES]
            errors = [harness.largest_difference([truth, each]) for each in found]
            table.append([overhead * row.seconds, *errors])
            harness.print_row(row.sites, f"{table[-1][0]:.1f}", *(f"{x:.3f}" for x in errors))
        seconds, ours, *curve = np.mean(table, axis=0)
        harness.print_row("mean", f"{seconds:.1f}", *(f"{x:.3f}" for x in (ours, *curve)))
        best = np.minimum.accumulate(curve)
        needed = RACE_CPU * np.exp(np.interp(-np.log(ours), -np.log(best), np.log(SHARES)))
        over = "over " * bool(ours < best[-1])
        print(
            f"\nMrBayes needs {over}{needed:.0f} s for our mean error: {needed / seconds:.1f} times"
        )


if __name__ == "__main__":
    main()
