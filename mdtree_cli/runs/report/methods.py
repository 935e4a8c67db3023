"""What was done, as a paragraph for a paper. It names no path and claims only what was tested."""

from mdtree_cli.evolution.scheme import Scheme
from mdtree_cli.inference.evidence import TOO_UNCERTAIN, is_usable
from mdtree_cli.inference.history import History
from mdtree_cli.runs.folder import Trained
from mdtree_cli.runs.modelling import describe_priors
from mdtree_cli.runs.record import Record, TreeRecord


def methods_of_fit(stored: Trained) -> str:
    record, posterior = stored.run.record, stored.run.posterior
    return " ".join(
        [
            f"We inferred unrooted trees from an alignment of {len(record.input.taxa):,} taxa and "
            f"{record.input.sites:,} sites by Bayesian inference in mdtree "
            f"{record.versions['mdtree']} (seed {record.seed}), {_model(posterior.model.scheme)}.",
            f"The priors were: {describe_priors(posterior)}.",
            f"We trained {record.preset.training.replicates} independent replicates of "
            f"{_network(record)}, and corrected draws from their mixture to the posterior by "
            "importance weights and Markov chains.",
            _outcome(stored.history),
        ]
    )


def methods_of_tree_fit(record: TreeRecord, divergence: float) -> str:
    return (
        f"We fitted the MDTree model to the topologies of {record.input.trees:,} trees of "
        f"{len(record.input.taxa):,} taxa by maximum likelihood, in mdtree "
        f"{record.versions['mdtree']} (seed {record.seed}). The Kullback-Leibler divergence from "
        f"that sample to the model was {divergence:.4f}."
    )


def _model(scheme: Scheme) -> str:
    if len(scheme) == 1:
        return f"under the {scheme[0].spec} model"
    parts = (
        f"{number}. {subset.name}, {len(subset.sites):,} sites, {subset.spec}"
        for number, subset in enumerate(scheme, 1)
    )
    return f"with {len(scheme)} partitions that shared their tree ({'; '.join(parts)})"


def _network(record: Record) -> str:
    if record.preset.joining:
        return "the PhyloGFN model by trajectory balance"
    how = "variational inference" if record.preset.variational else "reweighted wake-sleep"
    return f"the MDTree model by {how}"


def _outcome(history: History) -> str:
    last, search = history.diagnostics, history.search
    if not history.converged or last is None:
        return f"The analysis DID NOT CONVERGE: {'; '.join(history.faults)}."
    sentences = [
        f"The analysis met mdtree's convergence criteria after {len(history.rounds)} rounds: the "
        f"replicates differed by at most {last.max_split_difference:.3f} in the posterior "
        "probability of any split, and the largest Monte Carlo standard error of such a "
        f"probability was {last.max_split_error:.3f}."
    ]
    if search:
        sentences += [
            f"With the proposal fixed, the average standard deviation of split frequencies was "
            f"{last.asdsf:.4f}; over the log posterior and all parameters, the rank-normalised "
            f"R-hat was at most {last.max_r_hat:.3f}, and the bulk and tail effective sample sizes "
            f"were at least {last.min_ess_bulk:.0f} and {last.min_ess_tail:.0f}.",
            f"None of {search.topology_search_count + search.parameter_search_count} independent "
            "searches found a mode of comparable mass that was left out of the sample.",
        ]
    if is_usable(last.standard_error):
        sentences.append(
            f"The log marginal likelihood, by bridge sampling, was {last.log_evidence:.2f} "
            f"(standard error {last.standard_error:.2g})."
        )
    else:
        sentences.append(f"The marginal likelihood was {TOO_UNCERTAIN}.")
    return " ".join(sentences)
