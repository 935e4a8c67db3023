"""The whole MDTree model: q(topology) q(parameters) q(lengths | topology, parameters)."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.networks.branch_head import Branches, BranchHead
from mdtree_cli.networks.branch_lengths import BranchLengths
from mdtree_cli.networks.inserter import Inserter
from mdtree_cli.networks.known_branches import KnownBranches
from mdtree_cli.networks.layers import as_array, as_tensor
from mdtree_cli.networks.log_normal_head import LogNormalHead, LogNormals
from mdtree_cli.networks.settings import ModelSettings
from mdtree_cli.networks.tree_model import FIRST_LENGTH, TreeModel, seeded_weights
from mdtree_cli.trees.keys import distinct_topologies

_EDGES_AT_ONCE = 32_768

Lengths = BranchLengths | LogNormals


class InsertionModel(TreeModel):
    """A topology by insertion, and then its lengths from a branch head."""

    def __init__(
        self,
        posterior: Posterior,
        points: Floats,
        settings: ModelSettings,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(posterior, rng)
        with seeded_weights(rng):
            self.inserter = Inserter(
                posterior.guide, points, settings, posterior.device.batch_scale
            )
            self._add_branch_head(settings)
        self.to(posterior.device.name)

    @abstractmethod
    def _add_branch_head(self, settings: ModelSettings) -> None: ...

    @abstractmethod
    def unshifted_lengths(self, parents: Ints) -> Lengths:
        """Their distribution where the parameters are at their peak."""

    def draw(self, n_trees: int, rng: np.random.Generator) -> tuple[Trees, Floats, Floats]:
        parents, log_q_topology = self.inserter.draw(n_trees, rng)
        trees, log_q_rest = self.complete(parents, rng)
        return trees, log_q_topology, log_q_rest

    def log_prob_topologies(self, parents: Ints) -> Floats:
        return self.inserter.log_prob(parents)

    def complete(self, parents: Ints, rng: np.random.Generator) -> tuple[Trees, Floats]:
        """Draw lengths and parameters for topologies. Returns their log q too."""
        lengths, log_probs = np.empty(parents.shape), np.empty(len(parents))
        for trees, distribution in self._length_distributions(parents):
            lengths[trees] = distribution.draw(rng)
            log_probs[trees] = _log_prob(distribution, lengths[trees])
        completed, added = self.with_parameters(parents, lengths, rng)
        return completed, log_probs + added

    def log_prob_completions(self, trees: Trees, rng: np.random.Generator) -> Floats:
        lengths, log_probs = self.without_parameters(trees)
        for which, distribution in self._length_distributions(trees.parents):
            log_probs[which] += _log_prob(distribution, lengths[which])
        return log_probs

    def _length_distributions(self, parents: Ints) -> Iterator[tuple[Ints, Lengths]]:
        """Groups of trees with their distributions in float64. Each topology is read once."""
        topologies, which = distinct_topologies(parents)
        size = max(1, int(self.posterior.device.batch_scale * _EDGES_AT_ONCE / parents.shape[1]))
        for first in range(0, len(topologies), size):
            with torch.no_grad():
                narrow = self.unshifted_lengths(topologies[first : first + size])
            wide = type(narrow)(*(x.double() if x.is_floating_point() else x for x in narrow))
            members = np.flatnonzero((which >= first) & (which < first + size))
            for trees in np.array_split(members, -(-len(members) // (4 * size))):
                yield trees, wide.for_trees(as_tensor(which[trees] - first, wide[0]))

    def export(self) -> Arrays:
        return super().export() | {"order": self.inserter.order}

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.inserter.order = arrays["order"]


class MDTree(InsertionModel):
    """The default: its head corrects Gammas that are matched to the likelihood."""

    def _add_branch_head(self, settings: ModelSettings) -> None:
        self.branch_head = BranchHead(self.inserter.features, settings)
        self.known_branches = KnownBranches.none(FIRST_LENGTH)

    def unshifted_lengths(self, parents: Ints) -> BranchLengths:
        corrected: BranchLengths = self.branch_head(self.read_branches(parents))
        return corrected

    def learn_branches(self, parents: Ints) -> None:
        """Match these topologies in full, so that matching others can start from them."""
        topologies, known = distinct_topologies(parents)[0], self.known_branches
        start = known.first_lengths(topologies)
        matched = self.posterior.match(topologies, start, self.parameter_flow.peak)
        self.known_branches = known.updated(topologies, matched)

    def read_branches(self, parents: Ints) -> Branches:
        start = self.known_branches.start(parents)
        matched = self.posterior.match(parents, start, self.parameter_flow.peak)
        return self.branch_head.prepare(parents, matched)

    def export(self) -> Arrays:
        return super().export() | nested({"known_branches": self.known_branches.export()})

    def restore(self, arrays: Arrays) -> None:
        super().restore(arrays)
        self.known_branches = KnownBranches.restored(group_of(arrays, "known_branches"))


class LogNormalMDTree(InsertionModel):
    """As published: its head sees only the topology."""

    def _add_branch_head(self, settings: ModelSettings) -> None:
        self.branch_head = LogNormalHead(self.inserter.features, settings)

    def unshifted_lengths(self, parents: Ints) -> LogNormals:
        distribution: LogNormals = self.branch_head(parents)
        return distribution


def _log_prob(distribution: Lengths, lengths: Floats) -> Floats:
    values: Tensor = distribution.log_prob(as_tensor(lengths, distribution[0]))
    return as_array(values)
