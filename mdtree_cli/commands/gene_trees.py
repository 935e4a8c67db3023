"""`mdtree gene-trees`."""

import sys
from typing import Annotated

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import require_converged, say, warn_of_mark
from mdtree_cli.formats.taxa import list_names


def gene_trees(
    folders: options.Runs,
    method: options.SummaryMethod = None,
    unconverged: Annotated[
        bool, typer.Option("--unconverged", help="Include loci that have not converged.")
    ] = False,
) -> None:
    """Write each locus' consensus tree, one a line, for ASTRAL."""
    found = api.gene_trees(*folders, method=method, unconverged=unconverged)
    found.write(sys.stdout)
    sys.stdout.flush()
    for name, label in found.labels.items():
        if label != name:
            say(f"{name} is written as {label}")
    for each in found.trees:
        if each.locus.verdict != "converged":
            warn_of_mark("unconverged", f"{each.locus.name}: ")

    from mdtree_cli.inference.history import NO_SEARCH_WARNING

    if names := [x.locus.name for x in found.trees if NO_SEARCH_WARNING in x.locus.note]:
        say(f"warning: {list_names(names)} {NO_SEARCH_WARNING}")
    say(f"{len(found.trees)} trees")
    require_converged(found.left_out, "left out", "Go on with 'fit --resume'")
