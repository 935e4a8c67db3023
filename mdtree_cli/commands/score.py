"""`mdtree score`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say
from mdtree_cli.errors import InputError


def score(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN...|ALIGNMENT",
            help="Folders from fit or, with --trees, an alignment.",
            readable=False,
        ),
    ],
    n: Annotated[
        int | None,
        typer.Option("-n", metavar="DRAWS", help=f"Fresh draws. Default: {api.DEFAULT_DRAWS}."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    trees: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Score these trees, one a row.", readable=False),
    ] = None,
    model: options.Model = None,
    branch_prior: options.BranchPrior = None,
    partitions: options.Partitions = None,
    seed: options.Seed = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
) -> None:
    """Give marginal likelihoods, Bayes factors or tree scores."""
    if trees is not None:
        from mdtree_cli.formats.tables import write_table

        if as_json or n is not None or len(sources) > 1:
            raise InputError("--trees takes one run or alignment, and neither --json nor -n")
        if device not in ("auto", "cpu"):
            raise InputError(f"--device {device}: --trees is scored on the CPU; leave it out")
        scores = api.score_trees(
            sources[0],
            trees,
            model=model,
            branch_prior=branch_prior,
            partitions=partitions,
            threads=threads,
            say=say,
        )
        write_table(sys.stdout, "tree", scores.names, scores.columns)
        return

    from mdtree_cli.commands import score_text as text

    if sources[0].is_file():
        raise InputError(f"{sources[0]}: is not a run; to score trees on it, add --trees FILE")
    if (model, branch_prior, partitions) != (None, None, None):
        raise InputError("--model, --branch-prior and --partitions: a run has its own")
    n = api.DEFAULT_DRAWS if n is None else n
    runs = api.compare(sources, n, seed=seed, threads=threads, device=device, say=say)
    if len(runs) > 1:
        print(text.comparison_json(runs) if as_json else text.comparison_text(runs))
        say(f"seed {runs[0].score.seed}")
    else:
        print(text.score_json(runs[0].score) if as_json else text.score_text(runs[0].score))
    for each in runs:
        if warning := text.warning(each.score):
            say(f"warning: {each.run} {warning}")
