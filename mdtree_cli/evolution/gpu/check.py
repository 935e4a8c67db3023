"""The test that a card must pass before it is used: its kernels against the CPU's."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.errors import DeviceError
from mdtree_cli.evolution.engine import Engine
from mdtree_cli.evolution.gpu.card import Card
from mdtree_cli.evolution.lanes import SITES_PER_BLOCK
from mdtree_cli.evolution.likelihood import log_likelihoods
from mdtree_cli.evolution.local_moves import sweep_trees
from mdtree_cli.evolution.matching import Matched, match_branches
from mdtree_cli.evolution.parsimony import guide_sets
from mdtree_cli.evolution.patterns import SitePatterns, in_blocks, out_of_blocks
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.evolution.process import Processes
from mdtree_cli.trees.insertion import draw_uniform_topologies

_TREES, _LEAST_AGREEING = 6, 4
"""Rounding can tip one of a move's decisions, and then all that follows differs."""
_TAXA, _PATTERNS = 8, 600
_MEAN_LENGTH = 0.1
_ROUNDINGS = 16
_CLOSE = 0.01


def check_card(card: Card, posterior: Posterior) -> None:
    """Likelihoods are compared on all of the data, and matching and sweeps on a corner of it."""
    rng = np.random.default_rng(0)
    coordinates = rng.normal(0, 0.3, (_TREES, posterior.n_parameters))
    model = posterior.model.processes(posterior.model.values(coordinates))
    for real in (np.float32, np.float64)[: 1 + posterior.double_precision]:
        sites = posterior.sites.in_precision(real)
        engines = Engine(sites, posterior.guide), card.engine(sites, posterior.guide)
        _compare_likelihoods(*engines, model.for_trees(slice(2)), rng)

    sites = _corner(posterior.sites)
    guide = guide_sets(posterior.alignment.states[:_TAXA])
    on_card = card.engine(sites, guide)
    on_card.members = engines[1].members
    parents, lengths = _random_trees(sites.n_taxa, _TREES, rng)
    rates = np.full(_TREES, 1 / _MEAN_LENGTH)

    def matched(engine: Engine) -> Floats:
        result = match_branches(engine, model, rates, parents, Matched.unknown(lengths))
        at_zero = np.exp(result.log_density_at_zero.clip(max=0))
        return np.hstack([*np.log(result[:2]), at_zero, *result[3:]])

    def swept(engine: Engine) -> Floats:
        seeded = np.random.default_rng(1)
        moved = sweep_trees(engine, model, rates, parents, lengths, 1, None, seeded)
        return np.hstack([moved[0], np.log(moved[1])])

    for name, find in (("branch derivatives", matched), ("local moves", swept)):
        differences = np.abs(find(on_card) - find(Engine(sites, guide))).max(axis=1)
        if (differences < _CLOSE).sum() < _LEAST_AGREEING:
            raise DeviceError(f"its {name} differ from the CPU's")


def _compare_likelihoods(
    cpu: Engine, on_card: Engine, model: Processes, rng: np.random.Generator
) -> None:
    sites = cpu.sites
    trees = _random_trees(sites.n_taxa, 2, rng)
    expected, found = (log_likelihoods(engine, model, *trees) for engine in (cpu, on_card))
    scale = np.abs(expected) + sites.weights.sum() * np.sqrt(sites.n_edges)
    errors = np.abs(found - expected)
    if not (errors < _ROUNDINGS * np.finfo(sites.weights.dtype).eps * scale).all():
        raise DeviceError(f"its log-likelihoods differ from the CPU's by {errors.max():.3g}")


def _corner(sites: SitePatterns) -> SitePatterns:
    """A few taxa and some of each partition's patterns, so that rounding errors stay small."""
    most, parts = max(2, _PATTERNS // len(sites.partitions)), []
    for partition, weights in out_of_blocks(sites):
        stride = 1 if partition.ruled_out_at else -(-len(weights) // most)
        states = partition.states[:_TAXA, ::stride]
        few = partition._replace(states=states, ruled_out_at=min(partition.ruled_out_at, 1))
        parts.append((few, np.ones_like(weights[::stride])))
    return in_blocks(parts, SITES_PER_BLOCK)


def _random_trees(n_taxa: int, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    parents = draw_uniform_topologies(n_taxa, count, rng)
    return parents, rng.exponential(_MEAN_LENGTH, parents.shape)
