"""Reading a checkpoint of format 1 as one of format 2. The other files of a run are the same."""

import math
from typing import Any

import numpy as np

from mdtree_cli.arrays import Arrays, group_of, nested
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.chain_statistics import ChainStatistics
from mdtree_cli.inference.chain_summary import ChainSummary
from mdtree_cli.runs.schema import encode_keys, rename_keys

_ARRAY_NAMES = {
    "ask": "attention_input",
    "base_trust": "base_parsimony_weight",
    "centre": "location",
    "completion": "continuous",
    "decide": "output",
    "drawn": "proposal_draws",
    "factor": "scale_tril",
    "haste": "step_compression",
    "hear": "attention_output",
    "heights": "log_densities",
    "inserter": "topology_proposal",
    "known": "decision_keys",
    "known_branches": "branch_approximations",
    "learner": "trainer",
    "matches": "gamma_approximations",
    "missed_share": "undercovered_fraction",
    "model": "proposal",
    "read": "input",
    "read_edges": "edge_input",
    "read_nodes": "node_input",
    "readings": "output_embeddings",
    "ridges": "pinvar_shape_transform",
    "rounds": "round_count",
    "think": "feed_forward",
    "traces": "input_embeddings",
    "trust": "parsimony_weight",
    "walkers": "chains",
}
"""Unlike the table in `schema`, which follows the attributes, this one never changes."""
_HISTORY_NAMES = {
    "check": "diagnostics",
    "found": "discovered_mass",
    "looks": "metrics",
    "missed_share": "undercovered_fraction",
    "n_walkers": "chain_count",
    "parameter_difference": "max_parameter_difference",
    "parameter_error": "max_parameter_error",
    "patient_from": "stall_start",
    "split_difference": "max_split_difference",
    "split_error": "max_split_error",
}


def migrate_checkpoint(arrays: Arrays, history: Any | None) -> tuple[Arrays, Any | None]:
    """`history` is the stored JSON value, or None for a run that was fitted to trees.

    Each replicate becomes a component in adaptation. Its mass is unknown, which weights the
    components equally, as format 1 did.
    """
    if history is None:
        return rename_keys(arrays, _ARRAY_NAMES, keep_unlisted=True), None
    count = len({key.partition("/")[0] for key in arrays})
    replicates = [group_of(arrays, str(index)) for index in range(count)]
    components = {
        str(index): {key: x for key, x in own.items() if not key.startswith(("window/", "trail/"))}
        | {"evidence": np.array([0, math.inf])}
        for index, own in enumerate(replicates)
    }
    groups = {"components": rename_keys(nested(components), _ARRAY_NAMES, keep_unlisted=True)}
    history = rename_keys(history, _HISTORY_NAMES, keep_unlisted=True)
    for each in history["rounds"]:
        each["diagnostics"] |= {"asdsf": None, "parameters": []}
        each["search"] = None
    history["stall_start"] = len(history["rounds"])
    if history["rounds"]:
        groups["summary"] = encode_keys(_summarise_replicates(replicates).export())
    return nested(groups), history


def _summarise_replicates(replicates: list[Arrays]) -> ChainSummary:
    statistics = [_select_rounds(group_of(each, "window")) for each in replicates]
    samples = [group_of(each, "trail") for each in replicates]
    return ChainSummary(
        ChainStatistics.joined(statistics),
        np.array([each.totals.sum() for each in statistics]),
        Trees.join([Trees(x["parents"], x["lengths"], x["parameters"]) for x in samples]),
        np.concatenate([each["log_weights"] for each in samples]),
    )


def _select_rounds(window: Arrays) -> ChainStatistics:
    """Format 1 kept the statistics of several spans of rounds, and used the best last few."""
    spans = [group_of(window, str(start)) for start in window["starts"].tolist()]
    parts = [ChainStatistics(x["totals"], x["keys"], x["splits"], x["logs"]) for x in spans]
    return min(
        (ChainStatistics.added(parts[first:]) for first in range(len(parts))),
        key=lambda each: (each.support_errors**2).sum() + (each.mean_errors**2).mean(),
    )
