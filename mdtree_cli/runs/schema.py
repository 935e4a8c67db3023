"""The names in a checkpoint of the present format.

A key is a path of names and indices, such as `components/0/chains/lengths`. In memory the names
are those of Python attributes. Each must be listed here, so renaming an attribute cannot change
the format: it fails at the first write, until its entry maps it to the stored name.
"""

import re
from collections.abc import Mapping
from typing import Any

_RENAMED = {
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
    "matches": "gamma_approximations",
    "model": "proposal",
    "read": "input",
    "read_edges": "edge_input",
    "read_nodes": "node_input",
    "readings": "output_embeddings",
    "ridges": "pinvar_shape_transform",
    "think": "feed_forward",
    "traces": "input_embeddings",
    "trust": "parsimony_weight",
}
_UNCHANGED = """
    components chains parents lengths parameters round_count undercovered_fraction evidence
    order weights slopes keys values curves pairs
    weight bias biases builder attention identity query roles ordering layers score recall start
    branch_head combine convolutions correct stretch parameter_flow couplings length_spread
    on_lengths own features policy blocks edges norm pairing pairing_weights summary
    trainer moments steps buffer log_masses log_evidence best branches means surrogate
    surrogate_weights
    search search_traces parameter_modes response_counts parameter_search_counts
    sampling draw_log_weights monitored thinning step_count
    statistics totals split_sums log_moments trees log_weights group_weights
    rounds outcome stall_start scheduled_rounds number events seconds
    metrics elbo discovered_mass
    diagnostics max_split_difference max_split_error max_parameter_difference max_parameter_error
    chain_count asdsf name r_hat ess_bulk ess_tail
    topology_search_count parameter_search_count hit_count required_hit_count unresolved_count
"""
STORED_NAMES = {name: name for name in _UNCHANGED.split()} | _RENAMED
_MEMORY_NAMES = {stored: name for name, stored in STORED_NAMES.items()}
_NAME = re.compile(r"[a-z]\w*")


def encode_keys(value: Any) -> Any:
    """From the names in memory to the stored ones. An unlisted name raises `KeyError`."""
    return rename_keys(value, STORED_NAMES)


def decode_keys(value: Any) -> Any:
    return rename_keys(value, _MEMORY_NAMES)


def rename_keys(value: Any, names: Mapping[str, str], keep_unlisted: bool = False) -> Any:
    """Replace each name in the keys of all dictionaries in `value`."""

    def rename(match: re.Match[str]) -> str:
        return names.get(match[0], match[0]) if keep_unlisted else names[match[0]]

    if isinstance(value, dict):
        return {
            _NAME.sub(rename, key): rename_keys(item, names, keep_unlisted)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [rename_keys(item, names, keep_unlisted) for item in value]
    return value
