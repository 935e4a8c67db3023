"""A run that is fitted to a tree sample: from its files and options to its folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mdtree_cli.arrays import Arrays
from mdtree_cli.deadline import Deadline
from mdtree_cli.errors import InputError
from mdtree_cli.formats.array_files import checksum
from mdtree_cli.formats.limits import MAX_FITTED_TAXA
from mdtree_cli.inference.seeds import fresh_seed
from mdtree_cli.networks.embedders import principal_coordinates
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.inputs import LEAST_TAXA
from mdtree_cli.runs.presets import DEFAULT_PRESET, load_preset
from mdtree_cli.runs.record import TreeInput, TreeRecord
from mdtree_cli.runs.report.page import write_report
from mdtree_cli.summaries.sample import TreeSample, load_sample
from mdtree_cli.summaries.split_matrix import split_matrix
from mdtree_cli.summaries.splits import count_splits
from mdtree_cli.summaries.topologies import rank_topologies
from mdtree_cli.trees.resolution import resolved


@dataclass(frozen=True)
class TreeRequest:
    """None stands for the default or, on resuming, for what the run has."""

    files: Sequence[Path]
    burnin: float | None
    preset: str | Path | None
    seed: int | None
    threads: int


def fit_trees_in_folder(
    folder: RunFolder,
    request: TreeRequest,
    resume: bool,
    force: bool,
    deadline: Deadline,
    say: Callable[[str], None],
) -> float:
    """Returns the KL divergence from the sample to the model."""
    resuming = resume and folder.holds_run
    if not (resuming or force):
        folder.check_free()
    preset = load_preset(DEFAULT_PRESET if request.preset is None else request.preset)
    if preset.variational or preset.balance:
        raise InputError("--preset: the published recipes need an alignment, not --trees")
    sample = load_sample(request.files, request.burnin)
    data = _tabulate(sample)
    topologies = {name: data[name] for name in ("parents", "weights")}
    record = TreeRecord(
        input=TreeInput(
            name=", ".join(sample.files),
            sha256=checksum(topologies, {}),
            taxa=sample.taxa,
            trees=len(sample.trees),
            marks=sample.marks,
        ),
        preset=preset,
        seed=fresh_seed() if request.seed is None else request.seed,
        threads=request.threads,
    )
    if resuming:
        record, data = _same_run(folder, record, request)

    # Only now, since importing torch takes longer than any refusal above.
    from mdtree_cli.runs.topology_models import TopologyModel

    with folder.locked():
        if not resuming:
            if not force:
                folder.check_free()
            folder.write_start(record, data)
        for note in sample.notes:
            say(note)
        for mark in sample.marks:
            say(f"warning: the trees are marked {mark}")
        say(
            f"{len(sample.taxa)} taxa, {len(sample.trees)} trees, {len(data['weights'])} topologies"
        )
        say(f"seed {record.seed}; threads {request.threads}")
        if folder.holds_weights:
            say("the run had already finished")
            divergence = float(folder.read_weights(record)[1]["divergence"])
        else:
            model, weights = TopologyModel(record, data, request.threads), data["weights"]
            model.learn(deadline)
            divergence = float(weights @ (np.log(weights) - model.log_prob(data["parents"])))
            folder.upgrade_record()
            folder.write_weights(record, model.export(), {"divergence": repr(divergence)})
        if not folder.report.exists():
            write_report(folder)
    return divergence


def _tabulate(sample: TreeSample) -> Arrays:
    """The distinct topologies with their weights, and what stands in for an alignment."""
    first, n_taxa = next(iter(sample.files)), len(sample.taxa)
    if not LEAST_TAXA <= n_taxa <= MAX_FITTED_TAXA:
        raise InputError(
            f"{first}: {n_taxa:,} taxa, but a fit takes {LEAST_TAXA} to {MAX_FITTED_TAXA:,}"
        )
    for name, span in sample.files.items():
        if not all(tree.is_binary for tree in sample.trees[span]):
            raise InputError(f"{name}: has a tree with a polytomy; only binary trees can be fitted")
    table = count_splits(sample.trees, sample.weights)
    ranked, (states, vectors) = rank_topologies(table), split_matrix(table)
    counts = ranked.probabilities > 0
    return {
        "parents": resolved([sample.trees[tree] for tree in ranked.examples[counts]])[0],
        "weights": ranked.probabilities[counts],
        "states": states,
        "points": principal_coordinates(vectors),
    }


def _same_run(
    folder: RunFolder, asked: TreeRecord, request: TreeRequest
) -> tuple[TreeRecord, Arrays]:
    record, data = folder.read_start(TreeRecord)
    is_same_sample = (record.input.sha256, record.input.taxa) == (
        asked.input.sha256,
        asked.input.taxa,
    )
    for is_same, what in (
        (is_same_sample, f"other trees or another --burnin ({record.input.name})"),
        (request.preset is None or asked.preset == record.preset, "another --preset"),
        (request.seed in (None, record.seed), f"another --seed ({record.seed})"),
    ):
        folder.require_same(is_same, what)
    return record, data
