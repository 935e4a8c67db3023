"""Messages for people. They go to standard error, which leaves standard output to results."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mdtree_cli.errors import InputError, NotConvergedError
from mdtree_cli.formats.marks import MEANINGS, Mark
from mdtree_cli.formats.taxa import list_names

if TYPE_CHECKING:
    from mdtree_cli.runs.loci.table import Locus


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warn_of_mark(mark: Mark, subject: str = "") -> None:
    say(f"warning: {subject}marked {mark}: {MEANINGS[mark]}")


def require_converged(loci: Sequence[Locus], subject: str, remedy: str) -> None:
    """Name the loci that have not, in an error whose exit code is the worst one's."""
    groups: dict[str, list[str]] = {}
    for locus in loci:
        if locus.verdict != "converged":
            groups.setdefault(locus.verdict, []).append(locus.name)
    if groups:
        lists = (
            f"{len(names)} {verdict} ({list_names(names)})" for verdict, names in groups.items()
        )
        error = InputError if "failed" in groups else NotConvergedError
        raise error(f"{subject}: {', '.join(lists)}. {remedy}")
