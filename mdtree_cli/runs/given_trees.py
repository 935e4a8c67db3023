"""Scoring a file of trees, under an alignment's fixed model or under a run's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.substitution import Values
from mdtree_cli.evolution.tree_scores import score_given_trees
from mdtree_cli.formats.source import blaming, source_name
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.inference.weights import normalised
from mdtree_cli.runs.findings import read_chain_summary
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.inputs import read_input
from mdtree_cli.runs.modelling import ModelOptions, define_posterior, describe
from mdtree_cli.runs.results import TreeScores


def score_tree_file(
    source: Path, trees: Path, options: ModelOptions, threads: int, say: Callable[[str], None]
) -> TreeScores:
    notes: list[str] = []  # Held back, so that a refusal is the only line.
    folder = RunFolder(source)
    if folder.holds_run and options != ModelOptions():
        raise InputError(f"{source}: a run has its own model and priors; give its alignment")
    if folder.holds_trees_run:
        from mdtree_cli.runs.topology_models import TopologyModel

        return TopologyModel.open(folder, threads).score(trees, say)
    stored = folder.read_trained() if source.is_dir() else None
    if stored:
        posterior = stored.run.posterior
    else:
        alignment, name = read_input(source, notes.append)[0], source_name(source)
        equal_rates = options.model is not None
        posterior = define_posterior(alignment, name, options, notes.append, equal_rates)
        if posterior.model.parameters:
            raise InputError(
                f"{name}: the model has free parameters; fix each in braces, as in "
                "--model 'GTR{1,2,1,1,2}+F{.3,.2,.2,.3}+G{0.5}', or give a run"
            )
    given = read_trees(trees, posterior.alignment.taxa)
    notes += [*given.notes, *describe(posterior)]
    values: Values = []
    log_q = None
    if stored:
        # Only a run needs torch.
        from mdtree_cli.runs.fitting import open_fit

        fitted = open_fit(stored)
        visited, shares = fitted.chains, np.full(len(fitted.chains), 1 / len(fitted.chains))
        if stored.history.rounds:
            summary = read_chain_summary(stored)
            visited, shares = summary.trees, normalised(summary.log_weights)
        values = [shares[None] @ each for each in posterior.model.values(visited.parameters)]
        if fitted.mixture.main_component.has_exact_topologies:
            log_q = fitted.mixture.compute_log_q_topologies
        else:
            notes += ["no log_q: PhyloGFN reaches a topology by too many paths to add up"]
        notes += ["parameters are at their posterior means"] * bool(values)
        notes += ["warning: the run has not converged"] * (not stored.history.converged)
    with blaming(source_name(trees)):
        exact = replace(posterior, double_precision=True)
        columns = score_given_trees(exact, values, given.trees, log_q)
    for note in notes:
        say(note)
    return TreeScores(given.names, columns)
