"""A search for modes of the substitution parameters on a given topology. It does not use q.

Given the tree, partitions are nearly independent. So each search disperses one partition's
parameters over their prior, and maximises over them and that partition's rate alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.evolution.parameters import compute_simplex_coordinates
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.inference.quasi_newton import maximise
from mdtree_cli.inference.settling import approximate_log_masses, settled

MIN_MODE_DISTANCE = 0.4
"""Two maxima are one mode unless some coordinate, whose prior has unit scale, differs by this."""
_BATCH_SIZE, _MAX_BATCH_COUNT, _MIN_HIT_COUNT = 12, 4, 2
_NEGLIGIBLE_LOG_MASS = 10.0
_MAX_MODE_COUNT = 16
_START_SPREAD, _LOG_RATE_RANGE = 1.5, 3.0
_MAX_COORDINATE, _MAX_LOG_RATE = 7.0, 20.0
_LOWEST_LOG_DENSITY = -1e15
_MAX_REFINEMENT_COUNT, _MIN_REFINEMENT_GAIN = 8, 0.5


class _Block(NamedTuple):
    """One partition's parameters."""

    indices: Ints
    """In a point, with the partition's rate last."""
    posterior: Posterior
    """With only the sites whose likelihood depends on them."""


class _Surface:
    """The log posterior on one topology whose branch lengths keep their proportions.

    A point has the model's coordinates and one more. Those of the partitions' rates, and that
    last one, are replaced by the log of each rate times the tree length. A change in one partition
    then leaves the others' likelihoods as they are.
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, model = posterior, posterior.model
        owners = [model.parameters[owner] for owner in model.owners]
        self.kinds = np.array([*(owner.kind for owner in owners), "rates"])
        self._is_rate = self.kinds == "rates"
        rates = model.rate_parameter
        self.site_fractions = model.get_site_fractions(rates) if rates else np.ones(1)
        rate_indices = np.flatnonzero(self._is_rate).tolist()
        own_rates = dict(zip(rates.partitions if rates else (), rate_indices, strict=False))
        # The tree length is the mean of the own rates, and scales every other partition.
        scaled = set(range(len(model.scheme))) - set(own_rates)
        self.blocks: list[_Block] = []
        for partition in range(len(model.scheme)):
            own = [k for k, x in enumerate(owners) if partition in x.partitions and x is not rates]
            indices = np.array([*own, own_rates.get(partition, rate_indices[-1])])
            if not any(np.array_equal(indices, block.indices) for block in self.blocks):
                affected = scaled.union(*(owners[k].partitions for k in own))
                affected |= {x for x, index in own_rates.items() if index == indices[-1]}
                self.blocks.append(_Block(indices, posterior.select_subsets(affected)))

    def to_point(self, tree: Trees) -> Floats:
        model = self._posterior.model
        point = np.append(tree.parameters[0, : model.n_coordinates], 0)
        shares = model.values(tree.parameters)[-1][0] if len(self.site_fractions) > 1 else 1
        point[self._is_rate] = np.log(shares / self.site_fractions * tree.lengths.sum())
        return point

    def to_trees(self, tree: Trees, points: Floats) -> Trees:
        """Copies of `tree` at `points`."""
        log_rates = points[:, self._is_rate].clip(-_MAX_LOG_RATE, _MAX_LOG_RATE)
        lengths = self.site_fractions * np.exp(log_rates)
        tree_lengths = lengths.sum(axis=1, keepdims=True)
        trees = tree[np.zeros(len(points), int)]
        coordinates = trees.parameters[:, : self._posterior.model.n_coordinates]
        coordinates[:] = points[:, :-1].clip(-_MAX_COORDINATE, _MAX_COORDINATE)
        coordinates[:, self._is_rate[:-1]] = compute_simplex_coordinates(lengths / tree_lengths)
        return replace(trees, lengths=trees.lengths * tree_lengths / tree.lengths.sum())

    def maximise_block(
        self, tree: Trees, block: _Block, starts: Floats, known: Sequence[Floats] = ()
    ) -> Floats:
        """The points where maximisations end, from `starts`, (starts, the block's indices).

        One ends early if it comes close to a point in `known`.
        """
        posterior, origin = block.posterior, self.to_point(tree)

        def expand(values: Floats) -> Floats:
            points = np.tile(origin, (len(values), 1))
            points[:, block.indices] = values
            return points

        def compute_log_densities(values: Floats) -> Floats:
            trees = self.to_trees(tree, expand(values))
            log_densities = posterior.model.compute_mode_log_prior(trees.parameters)
            log_densities += posterior.log_likelihood(trees) + np.log(trees.lengths).sum(axis=1)
            log_densities += posterior.branch_prior.log_density(trees.lengths)
            return np.fmax(log_densities, _LOWEST_LOG_DENSITY)

        def find_known(values: Floats) -> Bools:
            differences = expand(values)[:, None] - np.reshape(known, (-1, len(origin)))
            return np.asarray((np.abs(differences) < MIN_MODE_DISTANCE / 2).all(axis=2).any(axis=1))

        return expand(maximise(compute_log_densities, starts, find_known))


class _Mode(NamedTuple):
    tree: Trees
    point: Floats
    log_mass: float


class ParameterSearch:
    """It collects modes, each of which is one tree with its parameters."""

    def __init__(self, posterior: Posterior, known: Trees, rng: np.random.Generator) -> None:
        """`known` has the modes of earlier searches."""
        self._posterior, self._rng, self._surface = posterior, rng, _Surface(posterior)
        self._modes = [self._measure(known[index : index + 1]) for index in range(len(known))]
        self.search_count = 0

    def list_modes(self) -> Trees:
        """Those that may matter, the highest first."""
        return Trees.join([mode.tree for mode in self._list_best()])

    def optimise(self, tree: Trees) -> None:
        """Add the mode above one tree's parameters, on its topology."""
        self._add(self._refine(tree, self._surface.to_point(tree), self._surface.blocks))

    def disperse(self, topology: Trees) -> None:
        """Add the modes that searches from dispersed starts reach, on one tree's topology."""
        blocks = self._surface.blocks
        origin = self._refine(topology, self._surface.to_point(topology), blocks)
        found, multimodal = {self._add(origin): origin}, []
        for block in blocks:
            reached = self._search_block(max(found.values(), key=lambda x: x.log_mass), block)
            multimodal += [block] * (len(reached) > 1)
            found |= {index: self._modes[index] for index in reached}
        # The modes of different partitions combine.
        pending = list(found) * (len(multimodal) > 1)
        for count, index in enumerate(pending):
            if count < _MAX_MODE_COUNT and self._matters(self._modes[index]):
                for block in multimodal:
                    pending += sorted(self._search_block(self._modes[index], block) - {*pending})

    def _search_block(self, origin: _Mode, block: _Block) -> set[int]:
        """Search until each mode that matters has been reached twice. Returns their indices."""
        hits: list[int] = []
        for _ in range(_MAX_BATCH_COUNT):
            starts = self._draw_starts(origin, block.indices)
            known = [mode.point for mode in self._modes]
            for point in self._surface.maximise_block(origin.tree, block, starts, known):
                index = self._find_nearby(point)
                if index is None:
                    index = self._add(self._refine(origin.tree, point, [block]))
                hits.append(index)
            self.search_count += len(starts)
            reached = {index for index in hits if self._matters(self._modes[index])}
            if all(hits.count(index) >= _MIN_HIT_COUNT for index in reached):
                break
        return reached

    def _draw_starts(self, origin: _Mode, block: Ints) -> Floats:
        """A Latin hypercube: wider than the prior, with rates from small to the prior's largest."""
        strata = self._rng.permuted(np.tile(np.arange(_BATCH_SIZE), (len(block), 1)), axis=1).T
        uniforms = (strata + self._rng.random(strata.shape)) / _BATCH_SIZE
        starts = _START_SPREAD * ndtri(uniforms)
        rate_index = (self._surface.kinds[: block[-1]] == "rates").sum()
        log_range = 2 * _LOG_RATE_RANGE - np.log(self._surface.site_fractions[rate_index])
        lowest = np.log(origin.tree.lengths.sum()) - _LOG_RATE_RANGE
        starts[:, -1] = lowest + log_range * uniforms[:, -1]
        # Base frequencies stay near the composition of the data.
        is_frequency = self._surface.kinds[block] == "frequencies"
        return np.asarray(np.where(is_frequency, origin.point[block], starts))

    def _add(self, mode: _Mode) -> int:
        """Returns its index. Of two at the same parameters, the higher is kept."""
        if (index := self._find_nearby(mode.point)) is None:
            self._modes.append(mode)
            return len(self._modes) - 1
        self._modes[index] = max(self._modes[index], mode, key=lambda each: each.log_mass)
        return index

    def _find_nearby(self, point: Floats) -> int | None:
        distances = [np.abs(mode.point - point).max() for mode in self._modes]
        return int(np.argmin(distances)) if min(distances, default=1) < MIN_MODE_DISTANCE else None

    def _refine(self, tree: Trees, point: Floats, blocks: list[_Block]) -> _Mode:
        """Optimise the branch lengths and `blocks` by turns, from `point`."""
        surface = self._surface
        mode = self._measure(self._optimise_lengths(surface.to_trees(tree, point[None])))
        for _ in range(_MAX_REFINEMENT_COUNT):
            tree, before = mode.tree, mode.log_mass
            for block in blocks:
                start = surface.to_point(tree)[None, block.indices]
                tree = surface.to_trees(tree, surface.maximise_block(tree, block, start))
            mode = self._measure(self._optimise_lengths(tree))
            if mode.log_mass < before + _MIN_REFINEMENT_GAIN:
                break
        return mode

    def _measure(self, tree: Trees) -> _Mode:
        log_mass = np.fmax(approximate_log_masses(self._posterior, tree), _LOWEST_LOG_DENSITY)
        return _Mode(tree, self._surface.to_point(tree), log_mass.item())

    def _optimise_lengths(self, tree: Trees) -> Trees:
        tree = self._posterior.with_prior_rates_drawn(tree, self._rng)
        tree = replace(tree, lengths=settled(self._posterior, tree))
        return self._posterior.with_prior_rates_drawn(tree, self._rng)

    def _matters(self, mode: _Mode) -> bool:
        return mode.log_mass >= max(each.log_mass for each in self._modes) - _NEGLIGIBLE_LOG_MASS

    def _list_best(self) -> list[_Mode]:
        return sorted(filter(self._matters, self._modes), key=lambda mode: -mode.log_mass)
