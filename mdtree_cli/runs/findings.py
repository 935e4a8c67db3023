"""The posterior as a fit's own chains saw it. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdtree_cli.arrays import Floats, group_of
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.inference.weights import normalised
from mdtree_cli.runs.folder import Trained
from mdtree_cli.summaries.consensus import Choice, Consensus, summarise_sample
from mdtree_cli.summaries.sample import weighted_sample
from mdtree_cli.summaries.splits import count_splits
from mdtree_cli.trees.keys import keys_of_splits


@dataclass(frozen=True, eq=False)
class Findings:
    consensus: Consensus
    """Supports are from every step, and lengths from a subsample."""
    supports: Floats
    """(groups of chains, splits)"""
    columns: dict[str, Floats]
    """The tree length and the parameters of each tree of the consensus' sample."""


def read_findings(stored: Trained, choice: Choice) -> Findings:
    """The run must have had a round."""
    record, summary = stored.run.record, read_chain_summary(stored)
    trees, weights = summary.trees, normalised(summary.log_weights)
    sample = weighted_sample(record.input.taxa, trees.parents, trees.lengths, weights)
    sample = replace(sample, marks=() if stored.history.converged else ("unconverged",))
    table, pooled = count_splits(sample.trees, weights), summary.pool_groups()
    inner = _look_up_supports(table.splits[table.n_taxa :], table.n_taxa, pooled)
    table = replace(table, known_support=np.append(np.ones(table.n_taxa), inner))
    return Findings(
        summarise_sample(sample, table, choice),
        np.array([each.supports for each in summary.groups]),
        stored.run.posterior.columns(trees),
    )


def read_chain_summary(stored: Trained) -> ChainSummary:
    return ChainSummary.from_arrays(group_of(stored.arrays, "summary"))


def _look_up_supports(splits: Sequence[int], n_taxa: int, statistics: ChainStatistics) -> Floats:
    supports = dict(
        zip(statistics.keys.tolist(), statistics.supports.clip(0, 1).tolist(), strict=True)
    )
    return np.array([supports.get(key, 0.0) for key in keys_of_splits(splits, n_taxa).tolist()])
