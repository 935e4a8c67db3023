"""Every command and its Python function, on a small and a large simulated input.

python -m tests.benchmarks.commands [--sizes small large]
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

from mdtree_cli import api
from mdtree_cli.process import tune_process
from tests.benchmarks import harness

SIZES = {"small": (9, 350, 1000, 2), "large": (70, 3000, 10_000, 100)}
"""Taxa, sites, trees and loci."""
ONE = {"seed": 1, "threads": 1}


def jobs(n_trees, n_loci):
    """Each one's label, command line and function. Later ones use what earlier ones leave."""

    def sample():
        with Path("trees.nex").open("w") as stream:
            api.sample("run", n_trees, **ONE).write(stream)

    one, runs = "--seed 1 --threads 1", ["run"] * n_loci
    return [
        ("embed", "embed a.fasta --out e", lambda: api.embed("a.fasta", "e")),
        ("fit", f"fit a.fasta --out twin {one}", lambda: api.fit("a.fasta", "run", **ONE)),
        ("sample", f"sample run -n {n_trees} {one}", sample),
        ("score", f"score run {one}", lambda: api.score("run", **ONE)),
        ("score RUN RUN", f"score run twin {one}", lambda: api.compare(["run", "twin"], **ONE)),
        (
            "score --trees",
            "score run --trees trees.nex --threads 1",
            lambda: api.score_trees("run", "trees.nex", threads=1),
        ),
        ("consensus", "consensus trees.nex", lambda: api.consensus("trees.nex")),
        (
            "consensus --plot",
            "consensus trees.nex --plot a.pdf",
            lambda: api.plot(api.consensus("trees.nex"), "b.pdf"),
        ),
        (
            "diversity --alignment",
            "diversity trees.nex --alignment a.fasta",
            lambda: api.diversity("trees.nex", alignment="a.fasta"),
        ),
        ("report", "report run", lambda: api.report("run")),
        ("loci", f"loci {' '.join(runs)}", lambda: api.loci(*runs)),
        ("gene-trees", f"gene-trees {' '.join(runs)}", lambda: api.gene_trees(*runs)),
        (
            "fit --trees",
            f"fit --trees trees.nex --out t1 {one}",
            lambda: api.fit_trees("trees.nex", out="t2", **ONE),
        ),
    ]


def measure(n_taxa, n_sites, n_trees, n_loci, with_commands=True):
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        harness.simulated_alignment(Path(), n_taxa, n_sites).rename("a.fasta")
        for label, line, function in jobs(n_trees, n_loci):
            if not with_commands and label in ("score RUN RUN", "fit --trees"):
                continue
            command = with_commands and harness.timed([harness.MDTREE, *line.split()], Path())
            start = time.process_time()
            function()
            if command:
                yield label, command.cpu, time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    tune_process()
    list(measure(6, 100, 10, 1, with_commands=False))  # Loads the libraries and the kernels.
    for size in parser.parse_args().sizes:
        harness.print_headings(size, "command, CPU s", "function, CPU s")
        for label, *seconds in measure(*SIZES[size]):
            harness.print_row(f"`{label}`", *(f"{x:.2f}" for x in seconds))


if __name__ == "__main__":
    main()
