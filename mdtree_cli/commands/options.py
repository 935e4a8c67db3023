"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from mdtree_cli.summaries.method import Method

STANDARD_OUTPUT = Path("-")

# Files are checked where they are read, so that every command gives the same message.
AlignmentFile = Annotated[
    Path,
    typer.Argument(
        metavar="ALIGNMENT", help="NEXUS, FASTA or PHYLIP; - for standard input.", readable=False
    ),
]
TreeFiles = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE...|-]",
        help="NEXUS, Newick or RevBayes traces. Default: standard input.",
        readable=False,
    ),
]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A folder from fit.", readable=False)]
Runs = Annotated[
    list[Path],
    typer.Argument(
        metavar="FOLDER...", help="A folder of loci from fit, or run folders.", readable=False
    ),
]
Outgroup = Annotated[
    list[str] | None, typer.Option(metavar="TAXA", help="Root on these taxa, separated by commas.")
]
SummaryMethod = Annotated[
    Method | None,
    typer.Option(
        help="Majority rule (the default), all compatible splits, or the sampled tree of "
        "maximum clade credibility.",
        case_sensitive=False,
    ),
]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Substitution model, such as HKY+I+G. Default: the mrbayes block's, or else GTR+G, "
        "LG+G or MK+ASC.",
    ),
]
Partitions = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|NAME",
        help="A RAxML or IQ-TREE file, a partition in the alignment, charsets, or codon.",
    ),
]
BranchPrior = Annotated[
    str | None,
    typer.Option(
        metavar="compound|exp:RATE",
        help="Prior on branch lengths. Default: compound, MrBayes' compound Dirichlet.",
    ),
]
Embedder = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="How to embed the taxa: onehot (the default), dnabert2, hyenadna, nt, esm2, "
        "a Hugging Face id or a model's folder.",
    ),
]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let the embedder run its own Python code.")
]
Burnin = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", help="Share of each file to drop. Default: 0.25 of an MCMC chain, else 0."
    ),
]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="Random seed. Default: a fresh one, printed.")
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="Threads to use. Default: one for each core.")
]
Device = Annotated[
    str,
    typer.Option(metavar="auto|cpu|cuda", help="Where to compute. auto takes a GPU on large data."),
]
