"""The model of a run that was fitted to a tree sample: an equal mixture of several builders."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.deadline import Deadline
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.parsimony import pack_state_sets
from mdtree_cli.formats.marks import SampleMarks
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.inference.density import learn_density
from mdtree_cli.inference.seeds import Purpose, generator
from mdtree_cli.networks.recall import RecallingBuilder
from mdtree_cli.networks.torch_threads import in_torch_threads, sharing_threads
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.record import TreeRecord
from mdtree_cli.runs.results import Sample, TreeScores
from mdtree_cli.threads import turns_for
from mdtree_cli.trees.resolution import resolved

_TRAINING_SHARE = 0.8


class TopologyModel:
    def __init__(self, record: TreeRecord, data: Arrays, threads: int) -> None:
        self._record, self._data, self._threads = record, data, threads
        guide, preset = pack_state_sets(data["states"]), record.preset
        self._builders = [
            RecallingBuilder(guide, data["points"], preset.model, preset.density.recall_width, rng)
            for rng in generator(record.seed, Purpose.TRAIN, 0).spawn(preset.density.builders)
        ]

    @staticmethod
    def open(folder: RunFolder, threads: int) -> "TopologyModel":
        record, data = folder.read_start(TreeRecord)
        model = TopologyModel(record, data, threads)
        model.restore(folder.read_weights(record)[0])
        return model

    def learn(self, deadline: Deadline) -> None:
        sample = self._data["parents"], self._data["weights"]
        rngs = generator(self._record.seed, Purpose.TRAIN, 1).spawn(len(self._builders))
        with sharing_threads(self._threads):
            seconds = _TRAINING_SHARE * deadline.remaining / turns_for(len(rngs))
            settings = self._record.preset.density
            in_torch_threads(
                lambda k: learn_density(self._builders[k], *sample, settings, seconds, rngs[k]),
                range(len(rngs)),
            )

    def log_prob(self, parents: Ints) -> Floats:
        with sharing_threads(self._threads):
            log_probs = in_torch_threads(lambda each: each.log_prob(parents), self._builders)
        return np.asarray(np.logaddexp.reduce(log_probs) - np.log(len(log_probs)))

    def sample(self, n_trees: int, seed: int) -> Sample:
        """They have no lengths, and are marked raw, since no likelihood has corrected them."""
        rng, count = generator(seed, Purpose.SAMPLE), len(self._builders)
        counts = rng.multinomial(n_trees, np.full(count, 1 / count))
        jobs = [job for job in zip(self._builders, counts, rng.spawn(count), strict=True) if job[1]]
        with sharing_threads(self._threads):
            drawn = in_torch_threads(lambda job: job[0].draw(*job[1:]), jobs)
        parents = rng.permutation(np.concatenate(drawn))

        def no_columns() -> dict[str, Floats]:
            raise InputError("a run that was fitted to trees has no likelihoods or parameters")

        lengths, marks = np.full(parents.shape, np.nan), SampleMarks(n_trees, "raw", seed)
        return Sample(self._record.input.taxa, parents, lengths, marks, no_columns)

    def score(self, path: Path, say: Callable[[str], None]) -> TreeScores:
        given = read_trees(path, self._record.input.taxa)
        is_binary = np.array([tree.is_binary for tree in given.trees])
        if not is_binary.any():
            raise InputError(f"{path}: its trees have polytomies, so no score applies")
        log_q = np.where(is_binary, self.log_prob(resolved(given.trees)[0]), np.nan)
        for note in given.notes:
            say(note)
        return TreeScores(given.names, {"log_q": log_q})

    def export(self) -> Arrays:
        return nested({str(index): each.export() for index, each in enumerate(self._builders)})

    def restore(self, arrays: Arrays) -> None:
        for index, each in enumerate(self._builders):
            each.restore(group_of(arrays, str(index)))
