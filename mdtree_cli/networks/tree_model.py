"""What every model of the posterior offers, and the part that all share: q(parameters)."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from mdtree_cli.arrays import Arrays, Floats, Ints, group_of, nested
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.networks.layers import as_array, export_weights, restore_weights
from mdtree_cli.networks.parameter_flow import ParameterFlow
from mdtree_cli.networks.ridges import Ridges
from mdtree_cli.networks.split_table import SplitTable
from mdtree_cli.trees.keys import split_keys

FIRST_LENGTH = 0.02
_FIRST_SCATTER = 0.3
_LARGEST_SHIFT = 12.0
_SEEDING = threading.Lock()


@contextmanager
def seeded_weights(rng: np.random.Generator) -> Iterator[None]:
    """Layers draw their first weights from torch's one global generator."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


class TreeModel(nn.Module, ABC):
    """Its log density is the sum of two parts: the topology's, and the completion's."""

    has_exact_topologies = True
    """Otherwise the topology's part is 0, and the completion's holds everything."""

    def __init__(self, posterior: Posterior, rng: np.random.Generator) -> None:
        super().__init__()
        self.posterior = posterior
        self.slopes = SplitTable.constant(np.zeros(posterior.n_parameters))
        """How the log of each length follows the `slope_features`."""
        lengths = np.full((1, 2 * posterior.n_taxa - 3), FIRST_LENGTH)
        centre = np.append(
            rng.normal(0, _FIRST_SCATTER, posterior.model.n_coordinates),
            posterior.branch_prior.draw_coordinates(lengths, rng),
        )
        self.parameter_flow = ParameterFlow(centre, posterior.related_parameters)

    @abstractmethod
    def draw(self, n_trees: int, rng: np.random.Generator) -> tuple[Trees, Floats, Floats]:
        """Trees, and the two parts of their log density."""

    @abstractmethod
    def log_prob_topologies(self, parents: Ints) -> Floats: ...

    @abstractmethod
    def log_prob_completions(self, trees: Trees, rng: np.random.Generator) -> Floats:
        """log q(lengths, parameters | topology). Only a model with no exact q uses `rng`."""

    def slope_features(self, parameters: Floats) -> Floats:
        """The straight coordinates, with the log of the branch prior's rate for its own."""
        features = self.parameter_flow.ridges.straighten(parameters)
        log_rates = np.log(self.posterior.prior_rates(parameters))
        features[:, self.posterior.model.n_coordinates :] = log_rates[:, None]
        return features

    def matched_shifts(self, parents: Ints, parameters: Floats) -> Floats:
        """(trees, edges): how far each tree's parameters move the log of each matched length."""
        centre = self.slope_features(self.parameter_flow.peak)
        by_split = (self.slope_features(parameters) - centre) @ self.slopes.values.T
        shifts = np.take_along_axis(by_split, self.slopes.rows(split_keys(parents)), axis=1)
        return np.asarray(shifts.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT))

    @torch.no_grad()
    def length_shifts(self, parents: Ints, parameters: Floats) -> Floats:
        """The same, with the flow's learned correction."""
        if not self.posterior.n_parameters:
            return np.zeros(parents.shape)
        learned = self.parameter_flow.length_shift(self.parameter_flow.whiten(parameters))
        return np.asarray(self.matched_shifts(parents, parameters) + as_array(learned))

    def with_parameters(
        self, parents: Ints, unshifted: Floats, rng: np.random.Generator
    ) -> tuple[Trees, Floats]:
        """Draw parameters, and carry lengths along. Returns what that adds to the log density."""
        if not self.posterior.n_parameters:
            return Trees(parents, unshifted, np.empty((len(parents), 0))), np.zeros(len(parents))
        parameters = self.parameter_flow.draw(len(parents), rng)
        shifts = self.length_shifts(parents, parameters)
        log_probs = self.parameter_flow.log_prob(parameters) - shifts.sum(axis=1)
        return Trees(parents, unshifted * np.exp(shifts), parameters), log_probs

    def without_parameters(self, trees: Trees) -> tuple[Floats, Floats]:
        """The unshifted lengths, and what `with_parameters` would have added."""
        shifts = self.length_shifts(trees.parents, trees.parameters)
        log_probs = self.parameter_flow.log_prob(trees.parameters) - shifts.sum(axis=1)
        return trees.lengths * np.exp(-shifts), log_probs

    def export(self) -> Arrays:
        """Everything that training changes, as named arrays."""
        flow = self.parameter_flow
        weights = export_weights(self)
        groups = {"weights": weights, "slopes": vars(self.slopes), "ridges": vars(flow.ridges)}
        return nested(groups) | {"centre": flow.centre, "factor": flow.factor}

    def restore(self, arrays: Arrays) -> None:
        restore_weights(self, group_of(arrays, "weights"))
        self.slopes = SplitTable(**group_of(arrays, "slopes"))
        self.parameter_flow.ridges = Ridges(**group_of(arrays, "ridges"))
        self.parameter_flow.centre, self.parameter_flow.factor = arrays["centre"], arrays["factor"]
