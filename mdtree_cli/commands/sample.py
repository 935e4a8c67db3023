"""`mdtree sample`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say, warn_of_mark
from mdtree_cli.errors import InputError
from mdtree_cli.formats.tree_format import TreeFormat


def sample(
    run: options.Run,
    n: Annotated[int, typer.Option("-n", metavar="N", help="Trees to write.")] = api.DEFAULT_TREES,
    format: Annotated[
        TreeFormat, typer.Option(help="The file format.", case_sensitive=False)
    ] = TreeFormat.NEXUS,
    seed: options.Seed = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    unconverged: Annotated[
        bool, typer.Option("--unconverged", help="Sample a run that has not converged.")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Write the model's draws, not corrected to the posterior.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PREFIX",
            help="Write PREFIX.t and PREFIX.p for MrBayes and Tracer.",
            readable=False,
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Let --out replace files.")] = False,
) -> None:
    """Write equally weighted trees from the posterior."""
    if out is not None:
        from mdtree_cli.formats.mrbayes_files import check_prefix

        if format is not TreeFormat.NEXUS:
            raise InputError("--out writes NEXUS, as MrBayes needs; leave out --format")
        check_prefix(out, force)
    result = api.sample(
        run, n, seed=seed, threads=threads, device=device, unconverged=unconverged, raw=raw, say=say
    )
    marks = result.marks
    say(f"{n} trees, effective size {marks.effective_size:.0f}; seed {marks.seed}")
    if marks.mark:
        warn_of_mark(marks.mark)
    if out is None:
        result.write(sys.stdout, format)
    else:
        say(f"wrote {', '.join(map(str, result.write_for_mrbayes(out, force)))}")
