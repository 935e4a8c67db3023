"""What a trained run gives: samples, evidence and Bayes factors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mdtree_cli.arrays import Floats
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.evolution.scheme import describe_scheme
from mdtree_cli.formats.marks import Mark, SampleMarks
from mdtree_cli.inference.correction import Picked, pick_corrected, pick_raw
from mdtree_cli.inference.estimates import estimate
from mdtree_cli.inference.evidence import Evidence, is_usable
from mdtree_cli.inference.seeds import Purpose, generator
from mdtree_cli.inference.weights import Interval
from mdtree_cli.networks.torch_threads import sharing_threads
from mdtree_cli.runs.fitting import open_fit
from mdtree_cli.runs.folder import Trained
from mdtree_cli.runs.placement import Placement
from mdtree_cli.runs.results import Comparison, FitDiagnostics, Sample, Score
from mdtree_cli.threads import thread_budget


@dataclass(frozen=True)
class Resources:
    device: str
    threads: int
    say: Callable[[str], None]

    def placement(self, posterior: Posterior) -> Placement:
        return Placement(self.device, posterior, self.threads, self.say)


def sample_run(stored: Trained, n_trees: int, raw: bool, seed: int, resources: Resources) -> Sample:
    posterior, converged = stored.run.posterior, stored.history.converged
    placement = resources.placement(posterior)

    def pick(placed: Posterior) -> Picked:
        fitted, rng = open_fit(stored, placed), generator(seed, Purpose.SAMPLE)
        if raw:
            return pick_raw(fitted, n_trees, rng)
        return pick_corrected(fitted, n_trees, converged, rng)

    with sharing_threads(resources.threads):
        picked = placement.run(pick)
    trees = picked.trees

    def list_columns() -> dict[str, Floats]:
        with thread_budget(resources.threads):
            likelihoods = placement.run(lambda placed: placed.log_likelihood(trees))
        return {"LnL": likelihoods, "LnPr": posterior.log_prior(trees)} | posterior.columns(trees)

    mark: Mark | None = "raw" if raw else None if converged else "unconverged"
    return Sample(
        posterior.alignment.taxa,
        trees.parents,
        trees.lengths,
        SampleMarks(picked.effective_size, mark, seed),
        list_columns,
    )


def score_run(
    stored: Trained, n_draws: int, seed: int, resources: Resources, position: int = 0
) -> Score:
    """Each `position` in a comparison has its own random numbers, for independent errors."""

    def measure(placed: Posterior) -> tuple[Evidence, dict[str, Interval]]:
        return estimate(open_fit(stored, placed), n_draws, generator(seed, Purpose.SCORE, position))

    with sharing_threads(resources.threads):
        exact = replace(stored.run.posterior, double_precision=True)
        evidence, parameters = resources.placement(exact).run(measure)
    return Score(
        **vars(evidence),
        marginal_likelihood_usable=stored.history.converged and is_usable(evidence.standard_error),
        converged=stored.history.converged,
        model=describe_scheme(stored.run.posterior.model.scheme),
        branch_prior=stored.run.record.branch_prior,
        seed=seed,
        parameters=parameters,
        diagnostics=FitDiagnostics.from_history(stored.history),
    )


def against_best(names: Sequence[str], scores: Sequence[Score]) -> list[Comparison]:
    best = max(scores, key=lambda score: score.log_marginal_likelihood)
    return [
        Comparison(
            name,
            score,
            score.log_marginal_likelihood - best.log_marginal_likelihood,
            0.0 if score is best else math.hypot(score.standard_error, best.standard_error),
            score.marginal_likelihood_usable and best.marginal_likelihood_usable,
        )
        for name, score in zip(names, scores, strict=True)
    ]
