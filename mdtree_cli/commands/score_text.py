"""Scores and Bayes factors, for people and as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mdtree_cli.inference.evidence import TOO_UNCERTAIN
from mdtree_cli.runs.results import Comparison, Score


def score_text(score: Score) -> str:
    mark = _get_mark(score.marginal_likelihood_usable)
    facts = [
        ("log marginal likelihood", f"{score.log_marginal_likelihood:.3f}{mark}"),
        ("standard error", f"{score.standard_error:.3f}"),
        ("from raw draws alone", f"{score.raw_log_marginal_likelihood:.3f}{mark}"),
        ("ELBO", f"{score.elbo:.3f}"),
        ("ESS", f"{score.ess:.0f} of {score.draws}"),
        ("Pareto k", f"{score.pareto_k:.2f}"),
        ("converged", "yes" if score.converged else "no"),
    ]
    if fit := score.diagnostics:
        facts += [
            ("fit: max R-hat", f"{fit.max_r_hat:.3f}"),
            ("fit: min bulk, tail ESS", f"{fit.min_ess_bulk:.0f}, {fit.min_ess_tail:.0f}"),
            ("fit: ASDSF", f"{fit.asdsf:.4f}"),
        ]
    facts += [
        ("model", score.model),
        ("branch prior", score.branch_prior),
        ("seed", str(score.seed)),
    ]
    parameters = [
        (name, f"{each.median:.4g}", f"{each.lower:.4g} to {each.upper:.4g}")
        for name, each in score.parameters.items()
    ]
    return (
        f"{_aligned(facts)}\n\n{_aligned([('parameter', 'median', '95% interval'), *parameters])}"
    )


def comparison_text(comparisons: Sequence[Comparison]) -> str:
    rows = [
        (
            each.run,
            f"{each.score.log_marginal_likelihood:.3f} +/- {each.score.standard_error:.3f}"
            + _get_mark(each.score.marginal_likelihood_usable),
            f"{each.log_bayes_factor:.3f} +/- {each.standard_error:.3f}{_get_mark(each.is_usable)}"
            if each.standard_error
            else "best",
            "yes" if each.score.converged else "no",
            f"{each.score.model}; {each.score.branch_prior}",
        )
        for each in comparisons
    ]
    headings = ("run", "log marginal likelihood", "log Bayes factor", "converged", "model")
    return _aligned([headings, *rows])


def _get_mark(is_usable: bool) -> str:
    return "" if is_usable else f" ({TOO_UNCERTAIN})"


def score_json(score: Score) -> str:
    return json.dumps(_finite(asdict(score)))


def comparison_json(comparisons: Sequence[Comparison]) -> str:
    runs = [
        {"run": each.run}
        | asdict(each.score)
        | {"log_bayes_factor": each.log_bayes_factor, "log_bayes_factor_error": each.standard_error}
        | {"log_bayes_factor_usable": each.is_usable}
        for each in comparisons
    ]
    return json.dumps({"runs": [_finite(run) for run in runs]})


def warning(score: Score) -> str | None:
    if not score.converged:
        return "has not converged, so its estimate may be far too low"
    if not score.marginal_likelihood_usable:
        return f"has a marginal likelihood that is {TOO_UNCERTAIN}; raise -n"
    return None


def _finite(value: Any) -> Any:
    """JSON has no infinity, so such a figure becomes null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
