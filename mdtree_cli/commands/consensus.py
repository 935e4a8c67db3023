"""`mdtree consensus`."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say, warn_of_mark
from mdtree_cli.errors import InputError
from mdtree_cli.formats.tree_format import TreeFormat

if TYPE_CHECKING:
    from mdtree_cli.summaries.consensus import Consensus

_MOST_DRAWN_UNASKED = 200
_MOST_ASDSF, _MOST_DEVIATION = 0.01, 0.05


def consensus(
    files: options.TreeFiles = None,
    format: Annotated[
        TreeFormat,
        typer.Option(
            help="Annotated NEXUS, or Newick with support as node labels.", case_sensitive=False
        ),
    ] = TreeFormat.NEXUS,
    burnin: options.Burnin = None,
    method: options.SummaryMethod = None,
    onto: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Map the support onto this tree.", readable=False),
    ] = None,
    outgroup: options.Outgroup = None,
    midpoint: Annotated[
        bool, typer.Option("--midpoint", help="Root at the middle of the longest path.")
    ] = False,
    splits: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|-",
            help="Write the table of splits, with Monte Carlo errors; - prints it, not the tree.",
            readable=False,
        ),
    ] = None,
    min_support: Annotated[
        float, typer.Option(metavar="SHARE", help="The least support that --splits lists.")
    ] = 0.01,
    topologies: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE|-",
            help="Write the credible set of topologies; - prints it, not the tree.",
            readable=False,
        ),
    ] = None,
    credible: Annotated[
        float, typer.Option(metavar="SHARE", help="The probability that the credible set holds.")
    ] = 0.95,
    draw: Annotated[
        bool | None,
        typer.Option(help="Draw the tree on standard error. Default: if that is a terminal."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the tree as .pdf, .svg or .png.", readable=False),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Let --splits, --topologies and --plot replace files.")
    ] = False,
) -> None:
    """Pool trees and summarise them: a consensus tree, splits and topologies."""
    from mdtree_cli.formats.destination import check_destination, replacing_text
    from mdtree_cli.summaries.consensus_text import format_consensus
    from mdtree_cli.summaries.drawing import draw_tree
    from mdtree_cli.summaries.listings import write_splits, write_topologies

    for option, share in (("--min-support", min_support), ("--credible", credible)):
        if not 0 <= share <= 1:
            raise InputError(f"{option} is a share from 0 to 1, not {share:g}")
    if plot:
        from mdtree_cli.summaries.figure import figure_format

        figure_format(plot)
    outputs = [path for path in (splits, topologies, plot) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--splits, --topologies and --plot need a file each")
    for path in outputs:
        if path != options.STANDARD_OUTPUT:
            check_destination(path, force, [*(files or ()), *filter(None, [onto])])
    summary = api.consensus(
        *files or (),
        burnin=burnin,
        method=method,
        onto=onto,
        outgroup=outgroup or (),
        midpoint=midpoint,
    )
    if plot:
        api.plot(summary, plot, force=force)
    with ExitStack() as stack:

        def opened(path: Path) -> TextIO:
            is_file = path != options.STANDARD_OUTPUT
            return stack.enter_context(replacing_text(path)) if is_file else sys.stdout

        if splits:
            write_splits(opened(splits), summary, min_support)
        if topologies:
            write_topologies(opened(topologies), summary, credible)
    if options.STANDARD_OUTPUT not in (splits, topologies):
        sys.stdout.write(format_consensus(summary, format))
        sys.stdout.flush()
    if draw or (draw is None and sys.stderr.isatty() and len(summary.taxa) <= _MOST_DRAWN_UNASKED):
        say(draw_tree(summary, shutil.get_terminal_size().columns))
    for line in _report(summary, credible):
        say(line)
    for mark in summary.sample.marks:
        warn_of_mark(mark)


def _report(summary: Consensus, credible: float) -> Iterator[str]:
    yield from summary.sample.notes
    size = summary.sample.effective_size
    yield f"{summary.n_trees} trees" + (f", effective size {size:.0f}" if size else "")
    if summary.support_error is not None:
        yield f"largest Monte Carlo error of a support {summary.support_error.max():.3f}"
    if summary.n_trees > 1:
        topologies = summary.topologies
        size = topologies.credible_size(credible)
        is_short = not summary.sample.is_weighted and int(topologies.counts[size - 1]) == 1
        yield (
            f"{100 * credible:g}% credible set: {size} of {len(topologies.counts)} topologies, "
            f"the best with probability {topologies.probabilities[0]:.3g}"
            + "; some were seen only once, so the true set may be much larger"
            * is_short
        )
    if agreement := summary.agreement:
        yield f"ASDSF between files {agreement.average:.6f}, largest {agreement.largest:.6f}"
        if agreement.average > _MOST_ASDSF or agreement.largest > _MOST_DEVIATION:
            yield (
                f"warning: the files disagree (aim for an ASDSF under {_MOST_ASDSF}, "
                f"and no split over {_MOST_DEVIATION})"
            )
