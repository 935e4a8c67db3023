"""How each locus stands."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TextIO

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.scheme import describe_scheme
from mdtree_cli.formats.tables import write_rows
from mdtree_cli.inference.evidence import TOO_UNCERTAIN, is_usable
from mdtree_cli.inference.history import NO_SEARCH_WARNING
from mdtree_cli.runs.folder import RunFolder, Trained
from mdtree_cli.runs.loci.batch import Batch, Entry

Verdict = Literal["converged", "not converged", "not started", "failed"]


@dataclass(frozen=True)
class Locus:
    """A row of the table. What is not known is None or NaN."""

    name: str
    verdict: Verdict
    note: str = ""
    """Why it failed or has not converged, and any caveat on its results."""
    taxa: int | None = None
    sites: int | None = None
    model: str = ""
    log_marginal_likelihood: float = math.nan
    standard_error: float = math.nan
    seconds: float = math.nan

    @staticmethod
    def of(name: str, stored: Trained) -> "Locus":
        history, data = stored.history, stored.run.record.input
        diagnostics = history.diagnostics
        notes = [] if history.converged else [f"{history.outcome}: {'; '.join(history.faults)}"]
        notes += [NO_SEARCH_WARNING] * history.lacks_search
        if diagnostics and not is_usable(diagnostics.standard_error):
            notes.append(f"the marginal likelihood is {TOO_UNCERTAIN}")
        return Locus(
            name,
            "converged" if history.converged else "not converged",
            "; ".join(notes),
            len(data.taxa),
            data.sites,
            describe_scheme(stored.run.posterior.model.scheme),
            diagnostics.log_evidence if diagnostics else math.nan,
            diagnostics.standard_error if diagnostics else math.nan,
            history.seconds,
        )


def read_locus(path: Path, name: str, entry: Entry | None) -> tuple[Locus, Trained | None]:
    """`entry` is None for a run that is named by itself, which must then open."""
    folder = RunFolder(path)
    try:
        if entry and entry.failure:
            return Locus(name, "failed", entry.failure), None
        if entry and (not folder.holds_weights or folder.fingerprint == entry.replaces):
            return Locus(name, "not started"), None
        stored = folder.read_trained()
    except InputError as error:
        if entry is None:
            raise
        return Locus(name, "failed", str(error)), None
    return Locus.of(name, stored), stored


def read_loci(paths: Sequence[Path]) -> Iterator[tuple[Locus, Trained | None]]:
    """From batches and single runs, one at a time."""
    for path in paths:
        if (batch := Batch(path)).exists:
            for name, entry in batch.read().items():
                yield read_locus(path / name, name, entry)
        else:
            yield read_locus(path, path.resolve().name, None)


def write_loci(stream: TextIO, loci: Iterable[Locus]) -> None:
    headings = ["locus", "taxa", "sites", "model", "log_marginal_likelihood", "standard_error"]
    rows = (
        [
            *(x.name, x.taxa, x.sites, x.model),
            *(round(x.log_marginal_likelihood, 3), round(x.standard_error, 3)),
            *(x.verdict, round(x.seconds, 1), x.note),
        ]
        for x in loci
    )
    write_rows(stream, [*headings, "verdict", "seconds", "note"], rows)
