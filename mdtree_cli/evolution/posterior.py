"""The distribution that mdtree samples: an alignment, its model and the priors."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.evolution.branch_priors import BranchPrior, log_exponentials
from mdtree_cli.evolution.engine import CPU, Device, Engine
from mdtree_cli.evolution.gradients import likelihood_gradients
from mdtree_cli.evolution.likelihood import log_likelihoods
from mdtree_cli.evolution.local_moves import sweep_trees
from mdtree_cli.evolution.matching import Matched, match_branches
from mdtree_cli.evolution.parameters import log_standard_normal
from mdtree_cli.evolution.parsimony import StateSets, guide_sets
from mdtree_cli.evolution.patterns import SitePatterns, pack_patterns
from mdtree_cli.evolution.substitution import SubstitutionModel, Values
from mdtree_cli.trees.topology import log_topology_count

_ENTRIES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Trees:
    """A batch of points in the posterior."""

    parents: Ints
    """(trees, edges): canonical topologies."""
    lengths: Floats
    """(trees, edges)"""
    parameters: Floats
    """(trees, coordinates): the substitution model's, then the branch prior's."""

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, which: Ints | Bools | slice) -> "Trees":
        return Trees(self.parents[which], self.lengths[which], self.parameters[which])

    @staticmethod
    def join(batches: Sequence["Trees"]) -> "Trees":
        return Trees(
            np.concatenate([batch.parents for batch in batches]),
            np.concatenate([batch.lengths for batch in batches]),
            np.concatenate([batch.parameters for batch in batches]),
        )


@dataclass(frozen=True)
class Posterior:
    alignment: Alignment
    model: SubstitutionModel
    branch_prior: BranchPrior
    double_precision: bool = False
    """Whether likelihoods use float64. Proposals use float32 either way, so q stays the same."""
    device: Device = CPU

    @property
    def n_taxa(self) -> int:
        return self.alignment.n_taxa

    @property
    def n_parameters(self) -> int:
        return self.model.n_coordinates + self.branch_prior.n_coordinates

    @cached_property
    def related_parameters(self) -> Bools:
        """(coordinates, coordinates): whether two act on some partition together."""
        acts_on = np.ones((self.n_parameters, len(self.model.scheme)), int)
        for coordinate, owner in enumerate(self.model.owners):
            partitions = self.model.parameters[owner].partitions
            acts_on[coordinate] = np.isin(np.arange(acts_on.shape[1]), partitions)
        return acts_on @ acts_on.T > 0

    @cached_property
    def guide(self) -> StateSets:
        return guide_sets(self.alignment.states)

    @cached_property
    def sites(self) -> SitePatterns:
        return pack_patterns(self.model.partitions, np.float32)

    @cached_property
    def _engine(self) -> Engine:
        return self.device.engine(self.sites, self.guide)

    @cached_property
    def _likelihood_engine(self) -> Engine:
        if not self.double_precision:
            return self._engine
        return self.device.engine(self.sites.in_precision(np.float64), self.guide)

    def on(self, device: Device) -> "Posterior":
        """The same on another device, without packing the data again."""
        moved = replace(self, device=device)
        vars(moved).update(sites=self.sites, guide=self.guide)
        return moved

    def select_subsets(self, indices: Collection[int]) -> "Posterior":
        """With a likelihood of only some subsets of the scheme."""
        if len(indices) == len(self.model.scheme):
            return self
        selected = replace(self, model=self.model.select_subsets(indices))
        vars(selected).update(guide=self.guide)
        return selected

    @property
    def work(self) -> int:
        """A measure of a likelihood's cost: taxa, by blocks of patterns, states and categories."""
        return self.sites.work

    def log_likelihood(self, trees: Trees, values: Values | None = None) -> Floats:
        """At each tree's own parameters, unless one set of `values` is given for them all."""
        result = np.empty(len(trees))
        for part in self._batches(len(trees)):
            own = self.model.values(trees.parameters[part]) if values is None else values
            processes = self.model.processes(own)
            result[part] = log_likelihoods(
                self._likelihood_engine, processes, trees.parents[part], trees.lengths[part]
            )
        return result

    def log_prior(self, trees: Trees, values: Values | None = None) -> Floats:
        """As MrBayes' LnPr: a density of the values, with the branch prior's own integrated out."""
        values = self.model.values(trees.parameters) if values is None else values
        of_tree = self.branch_prior.log_density(trees.lengths) - log_topology_count(self.n_taxa)
        return of_tree + self.model.log_prior(values)

    def log_joint(self, trees: Trees) -> Floats:
        """Likelihood times prior, with every constant: its integral is the evidence."""
        return self.log_likelihood(trees) + self.log_joint_prior(trees)

    def log_joint_prior(self, trees: Trees) -> Floats:
        """The prior's part of that: a density of the coordinates."""
        prior = log_exponentials(trees.lengths, self.prior_rates(trees.parameters))
        return prior + log_standard_normal(trees.parameters) - log_topology_count(self.n_taxa)

    def likelihood_gradients(self, trees: Trees) -> tuple[Floats, Floats]:
        """For a small batch: the log-likelihoods, and their slopes in each branch's length."""
        processes = self.model.processes(self.model.values(trees.parameters))
        return likelihood_gradients(self._engine, processes, trees.parents, trees.lengths)

    def columns(self, trees: Trees) -> dict[str, Floats]:
        """The tree length and every free parameter, by MrBayes' names."""
        name = "TL" if len(self.model.scheme) == 1 else "TL{all}"
        values = self.model.values(trees.parameters)
        return {name: trees.lengths.sum(axis=1)} | self.model.columns(values)

    def prior_rates(self, parameters: Floats) -> Floats:
        """The rate of the exponential prior on each tree's branches, given its parameters."""
        own = parameters[:, self.model.n_coordinates :]
        return self.branch_prior.rates(own, 2 * self.n_taxa - 3)

    def with_prior_rates_drawn(self, trees: Trees, rng: np.random.Generator) -> Trees:
        """A Gibbs move on the branch prior's own parameter."""
        drawn = self.branch_prior.draw_coordinates(trees.lengths, rng)
        kept = trees.parameters[:, : self.model.n_coordinates]
        return replace(trees, parameters=np.hstack([kept, drawn]))

    def match(self, parents: Ints, start: Floats | Matched, parameters: Floats) -> Matched:
        """Match Gammas to each topology's branches. `parameters` has one row, or one for each."""
        rates = self.prior_rates(parameters) * np.ones(len(parents))
        processes = self.model.processes(self.model.values(parameters))
        start = start if isinstance(start, Matched) else Matched.unknown(start)
        return match_branches(self._engine, processes, rates, parents, start)

    def move(
        self, trees: Trees, sweeps: int, rng: np.random.Generator, throws: Ints | None = None
    ) -> Trees:
        """Local MCMC that leaves the posterior invariant, and the substitution model as it is.

        With `throws` it is a search instead: see `sweep_trees`.
        """
        moved = []
        for part in self._batches(len(trees)):
            own = trees[part]
            processes = self.model.processes(self.model.values(own.parameters))
            rates = self.prior_rates(own.parameters)
            own_throws = None if throws is None else throws[part]
            parents, lengths = sweep_trees(
                self._engine, processes, rates, own.parents, own.lengths, sweeps, own_throws, rng
            )
            moved.append(Trees(parents, lengths, own.parameters))
        return self.with_prior_rates_drawn(Trees.join(moved), rng)

    def _batches(self, n_trees: int) -> list[slice]:
        """Each tree's processes take a matrix for each partition."""
        pieces = self.model.partitions
        entries = len(pieces) * max(piece.n_states for piece in pieces) ** 2
        size = max(64, _ENTRIES_AT_ONCE // entries)
        return [slice(start, start + size) for start in range(0, n_trees, size)]
