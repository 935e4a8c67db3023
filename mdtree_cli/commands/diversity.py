"""`mdtree diversity`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say, warn_of_mark


def diversity(
    files: options.TreeFiles = None,
    alignment: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Add parsimony scores, beside the best that a search finds.",
            readable=False,
        ),
    ] = None,
    missing_as_state: Annotated[
        bool,
        typer.Option(
            "--missing-as-state", help="In parsimony, count gaps and unknowns as a state."
        ),
    ] = False,
    burnin: options.Burnin = None,
    curve: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|-",
            help="Write the ranked split frequencies; - prints them, not the indices.",
            readable=False,
        ),
    ] = None,
    searches: Annotated[
        int, typer.Option(metavar="N", help="Random starts for the parsimony search.")
    ] = api.DEFAULT_SEARCHES,
    seed: options.Seed = None,
    force: Annotated[bool, typer.Option("--force", help="Let --curve replace a file.")] = False,
) -> None:
    """Compare tree samples: diversity, parsimony and ranked splits."""
    from mdtree_cli.formats.destination import check_destination, replacing_text

    prints_curves = curve == options.STANDARD_OUTPUT
    if curve and not prints_curves:
        check_destination(curve, force, [*(files or ()), *filter(None, [alignment])])
    result = api.diversity(
        *files or (),
        alignment=alignment,
        burnin=burnin,
        seed=seed,
        searches=searches,
        missing_as_state=missing_as_state,
    )
    if curve and not prints_curves:
        with replacing_text(curve) as stream:
            result.write_curves(stream)
    (result.write_curves if prints_curves else result.write)(sys.stdout)
    sys.stdout.flush()
    for note in result.notes:
        say(note)
    for file in result.files:
        for mark in file.marks:
            warn_of_mark(mark, f"{file.name} is ")
