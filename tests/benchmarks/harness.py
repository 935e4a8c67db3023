"""Timing mdtree and MrBayes as users run them."""

import json
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from Bio import SeqIO
from matplotlib import pyplot, ticker

from mdtree_cli import api
from mdtree_cli.process import ONE_BLAS_THREAD
from mdtree_cli.summaries.splits import smaller_side
from mdtree_cli.threads import available_cores
from tests import oracle
from tests.formats.tree_oracle import random_parents

MDTREE = shutil.which("mdtree", path=Path(sys.executable).parent) or shutil.which("mdtree")
EXAMPLE = Path(__file__).parents[2] / "examples" / "twelve_taxa.nex"
GTR = "lset nst=6 rates=gamma;"
GTR_ON_LARGE_TREES = f"set beagleprecision=double; {GTR}"
"""In single precision, MrBayes' chains freeze at false likelihoods on 128 taxa or more."""


@dataclass
class Timed:
    code: int
    output: str
    wall: float
    cpu: float
    megabytes: float


def timed(command, folder, output="output.txt", most_cpu=None):
    """`most_cpu` kills the command after so many CPU seconds."""
    start = time.monotonic()
    with (folder / output).open("w") as out, (folder / "messages.txt").open("a") as messages:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=messages,
        )
        if most_cpu:
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (most_cpu, most_cpu))
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3, -signal.SIGKILL if most_cpu else 0):
        raise SystemExit(f"{command} failed: see {folder}")
    wall, cpu = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    text = (folder / output).read_text(errors="replace")
    return Timed(process.returncode, text, wall, cpu, usage.ru_maxrss / 1024)


def run_mdtree(alignment, folder, seed, *options, with_parameters=False):
    """Fit, sample 5,000 trees to `sample.t` (their parameters to `sample.p`), and score."""
    seeded = ["--seed", seed]
    fit = timed([MDTREE, "fit", alignment, "--out", "run", "--force", *seeded, *options], folder)
    sampling = [MDTREE, "sample", "run", "-n", 5000, "--unconverged", *seeded]
    if with_parameters:
        sample = timed([*sampling, "--out", "sample", "--force"], folder)
    else:
        sample = timed(sampling, folder, "sample.t")
    score = timed([MDTREE, "score", "run", "--json", *seeded], folder)
    return fit, sample, json.loads(score.output)


def warm_up(folder):
    """Compile the kernels, so that no timing includes it."""
    run_mdtree(EXAMPLE, folder, 1)


def simulated_alignment(folder, n_taxa, n_sites, mean_length=0.03):
    """Under GTR+G, on a random tree whose branches are exponential."""
    rng = np.random.default_rng([n_taxa, n_sites])
    parents = random_parents(rng, n_taxa)
    matrix = oracle.rate_matrix([1.5, 4, 0.8, 1.2, 5, 1], np.array([0.3, 0.2, 0.22, 0.28]))
    lengths, site_rates = rng.exponential(mean_length, len(parents)), rng.gamma(0.6, 1 / 0.6, 100)
    states = oracle.simulate(parents, lengths, n_sites, rng, matrix, site_rates)
    return oracle.write_fasta(folder / f"simulated_{n_taxa}_{n_sites}.fasta", states)


def as_nexus(alignment, commands):
    """The alignment with a mrbayes block."""
    text = alignment.read_text()
    if form := {".fasta": "fasta", ".phy": "phylip-relaxed"}.get(alignment.suffix):
        rows = list(SeqIO.parse(alignment, form))
        text = (
            f"#NEXUS\nbegin data;\ndimensions ntax={len(rows)} nchar={len(rows[0])};\n"
            "format datatype=dna missing=? gap=-;\nmatrix\n"
            + "".join(f"{row.id} {row.seq}\n" for row in rows)
            + ";\nend;\n"
        )
    return f"{text}\nbegin mrbayes;\n{commands}\nend;\n"


def run_mrbayes(alignment, folder, settings, analysis, seed=1, most_cpu=None):
    """Default MrBayes (two runs of four chains) with BEAGLE. Its files are named `mb.*`."""
    commands = (
        f"set autoclose=yes nowarnings=yes seed={seed} swapseed={seed};\n"
        f"set usebeagle=yes beagleresource=0;\n{settings}\n{analysis} printfreq=100000 filename=mb;"
    )
    (folder / "mb.nex").write_text(as_nexus(alignment, commands))
    return timed(["mb", "mb.nex"], folder, "mb.log", most_cpu)


def mrbayes_for(cpu, alignment, folder, settings, options="", seed=1):
    """The stems of two runs, stopped after so many CPU seconds. A folder that has them is kept."""
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        analysis = f"mcmc ngen=1000000000 samplefreq=100 {options}"
        run_mrbayes(alignment, folder, settings, analysis, seed, cpu)
        for path in folder.glob("mb.run?.[pt]"):  # It may have been cut off within a line.
            path.write_text(path.read_text().rpartition("\n")[0] + "\n")
        (folder / "done").touch()
    return [folder / f"mb.run{run}" for run in (1, 2)]


def split_error(data, reference, *files, options=()):
    """By the judge that comes with the data, which shares no code with mdtree."""
    command = [sys.executable, data / "tools" / "split_error.py", reference, *files, *options]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["max"]


def in_processes(task, jobs):
    """For checks of accuracy, where times do not matter. Each job should use one thread."""
    os.environ |= ONE_BLAS_THREAD
    with ProcessPoolExecutor(available_cores(), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(task, *zip(*jobs, strict=True)))


def supports_of(*paths, burnin=None):
    return named_supports(api.consensus(*paths, burnin=burnin))


def named_supports(summary):
    """Each inner split's support, by the names on its side away from the least name."""
    taxa, table = summary.taxa, summary.table
    sides = (frozenset(taxa[k] for k in smaller_side(split, len(taxa))) for split in table.splits)
    keys = (frozenset(taxa) - side if min(taxa) in side else side for side in sides)
    return dict(list(zip(keys, table.support.tolist(), strict=True))[len(taxa) :])


def largest_difference(supports):
    return max(
        np.ptp([each.get(split, 0) for each in supports]) for split in set().union(*supports)
    )


def new_chart(rows, columns, size, **sharing):
    pyplot.rcParams["svg.fonttype"] = "none"
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained", **sharing)


def label_plainly(panel):
    panel.minorticks_off()
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(ticker.FormatStrFormatter("%g"))


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_headings(*headings):
    print_row(*headings)
    print_row(*["---"] * len(headings))
