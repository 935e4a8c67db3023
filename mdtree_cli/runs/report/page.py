"""Filling in the report's templates. Jinja escapes every value, so users' names stay text."""

import functools
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import jinja2
import numpy as np

from mdtree_cli.formats.destination import write_atomically
from mdtree_cli.inference.evidence import is_usable
from mdtree_cli.inference.history import History
from mdtree_cli.inference.weights import weighted_interval
from mdtree_cli.runs.findings import read_findings
from mdtree_cli.runs.folder import RunFolder, Trained
from mdtree_cli.runs.modelling import describe
from mdtree_cli.runs.record import TreeRecord
from mdtree_cli.runs.report import charts
from mdtree_cli.runs.report.methods import methods_of_fit, methods_of_tree_fit
from mdtree_cli.summaries.consensus import Choice, Consensus, summarise_sample
from mdtree_cli.summaries.picture import picture_of
from mdtree_cli.summaries.sample import weighted_sample
from mdtree_cli.summaries.splits import count_splits

_NARROW_GLYPH, _WIDE_GLYPH = 0.62, 1.0
"""Typical widths, in multiples of the type size. The browser chooses the font."""


def write_report(folder: RunFolder, outgroup: Sequence[str] = ()) -> None:
    if folder.holds_trees_run:
        name, values = "tree_fit.html", _of_tree_fit(folder, outgroup)
    else:
        name, values = "fit.html", _of_fit(folder.read_trained(), outgroup)
    page = _templates().get_template(name).render(values, has_outgroup=bool(outgroup))
    write_atomically(folder.report, page.encode(errors="replace"))


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__name__.rpartition(".")[0], ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _of_fit(stored: Trained, outgroup: Sequence[str]) -> dict[str, Any]:
    record, history = stored.run.record, stored.history
    values: dict[str, Any] = {
        "title": PurePath(record.input.name).name,
        "record": record,
        "history": history,
        "diagnostics": history.diagnostics,
        "is_usable": is_usable,
        "model": describe(stored.run.posterior),
        "methods": methods_of_fit(stored),
    }
    if not history.rounds:
        return values
    findings = read_findings(stored, Choice(outgroup=outgroup, midpoint=not outgroup))
    shares = findings.consensus.sample.weights
    return values | {
        **_drawn(findings.consensus),
        **_plot_history(history),
        "agreement": charts.scatter(findings.supports[0], list(findings.supports[1:])),
        "n_trees": len(shares),
        "parameters": [
            (name, weighted_interval(column, shares), charts.histogram(column, shares))
            for name, column in findings.columns.items()
        ],
    }


def _plot_history(history: History) -> dict[str, charts.Chart]:
    """By round. A value that a round does not have is NaN, which the charts leave out."""
    rows = []
    for each in history.rounds:
        sampled = [np.nan] * 4
        if last := each.diagnostics:
            evidence = [x.log_evidence for x in last.evidence]
            is_shown = is_usable(last.standard_error)
            bounds = [min(evidence), max(evidence)] if is_shown else sampled[:2]
            sampled = [*bounds, last.max_split_difference, last.max_split_error]
        rows.append([each.number, max(x.elbo for x in each.metrics), *sampled])
    numbers, elbos, *series = np.array(rows).T
    plotted = {"elbo": [elbos], "evidence": series[:2], "errors": series[2:]}
    return {name: charts.plot(numbers, ys, is_count=True) for name, ys in plotted.items()}


def _of_tree_fit(folder: RunFolder, outgroup: Sequence[str]) -> dict[str, Any]:
    record, data = folder.read_start(TreeRecord)
    divergence = float(folder.read_weights(record)[1]["divergence"])
    parents, weights = data["parents"], data["weights"]
    sample = weighted_sample(record.input.taxa, parents, np.full(parents.shape, np.nan), weights)
    sample = replace(sample, marks=record.input.marks)
    table = count_splits(sample.trees, weights)
    return {
        "title": f"{record.input.trees:,} trees",
        "record": record,
        "n_topologies": len(weights),
        "divergence": divergence,
        "methods": methods_of_tree_fit(record, divergence),
        **_drawn(summarise_sample(sample, table, Choice(outgroup=outgroup))),
    }


def _drawn(consensus: Consensus) -> dict[str, Any]:
    picture = picture_of(consensus)
    width = max(label.x + label.size * _width(label.text) for label in picture.labels)
    return {"picture": picture, "picture_width": width}


def _width(text: str) -> float:
    is_wide = (unicodedata.east_asian_width(character) in "WF" for character in text)
    return sum(_WIDE_GLYPH if wide else _NARROW_GLYPH for wide in is_wide)
