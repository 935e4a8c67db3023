"""How a fit is going: a live bar on a terminal, and a plain line a round or locus elsewhere."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mdtree_cli.commands.console import say

if TYPE_CHECKING:
    from mdtree_cli.inference.history import Round
    from mdtree_cli.runs.loci.table import Locus


@contextmanager
def showing_rounds() -> Iterator[Callable[[Round], None]]:
    def show(latest: Round) -> None:
        if sys.stderr.isatty():
            update(_describe(latest), 0)
        else:
            say(f"{_describe(latest)}, {latest.seconds:.0f} s")
        for event in latest.events:
            say(f"after round {latest.number}: {event}")

    if not sys.stderr.isatty():
        yield show
        return

    with _bar("starting (the first fit compiles its kernels)", None) as update:
        yield show


@contextmanager
def showing_loci(total: int) -> Iterator[Callable[[Locus], None]]:
    """On a terminal, only the loci that have not converged get a line."""
    verdicts: Counter[str] = Counter()

    def line(locus: Locus) -> str:
        verdicts[locus.verdict] += 1
        outcome = f": {locus.note}" if locus.note else f" in {locus.seconds:.0f} s"
        return f"[{verdicts.total()}/{total}] {locus.name}: {locus.verdict}{outcome}"

    if not sys.stderr.isatty():
        yield lambda locus: say(line(locus))
        return

    def show(locus: Locus) -> None:
        text = line(locus)
        if locus.verdict != "converged":
            say(text)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
        update(f"{total} loci: {counts}", verdicts.total())

    with _bar(f"{total} loci", total) as update:
        yield show


@contextmanager
def _bar(text: str, total: int | None) -> Iterator[Callable[[str, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(20 if total else 10), TimeElapsedColumn())
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task(text, total=total)
        yield lambda text, done: progress.update(task, description=text, completed=done)


def _describe(latest: Round) -> str:
    from mdtree_cli.inference.evidence import format_log_evidence

    if diagnostics := latest.diagnostics:
        evidence = format_log_evidence(diagnostics.log_evidence, diagnostics.standard_error, 2)
        parts = [f"sampling; log marginal likelihood {evidence}", diagnostics.describe_mixing()]
    else:
        elbo = max(each.elbo for each in latest.metrics)
        parts = [f"adaptation; {len(latest.metrics)} proposal components, best ELBO {elbo:.2f}"]
    if (search := latest.search) and search.hit_count < search.required_hit_count:
        parts.append(f"mode search hits {search.hit_count} of {search.required_hit_count}")
    return f"round {latest.number}: {', '.join(parts)}"
