"""Sweeps of branch-length, NNI and SPR moves that leave the posterior exactly invariant.

A sweep follows the tour round the tree, so most moves need one new message. The tour depends
on the topology, which the moves change. To stay valid, the state is extended with a cyclic order
of the edges at each node and a directed edge in hand, both drawn uniformly. Every move is then
reversible, and every step of the tour is a one-to-one map of the extended states.
"""

import math
from typing import TypeAlias

import numpy as np

from mdtree_cli.arrays import Floats, Ints, Words
from mdtree_cli.compiled import as_index, kernel, subkernel
from mdtree_cli.evolution.edge_likelihood import focus, profile
from mdtree_cli.evolution.engine import Engine, Job
from mdtree_cli.evolution.jumps import Jumper, new_jumper, send_set
from mdtree_cli.evolution.matching import log_gamma_density, matched_gamma
from mdtree_cli.evolution.messages import advance, load_tree
from mdtree_cli.evolution.partials import Pruner, new_pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.regrafting import hold, try_jump
from mdtree_cli.evolution.team import own_trees
from mdtree_cli.evolution.variates import Stream, below, standard_gamma, uniform
from mdtree_cli.trees.topology import canonical_trees, far_end, replace_end, slot_of

_EXPONENTIAL_SHARE = 0.15
"""How often a length is proposed from an exponential, which unlike a Gamma can return to zero."""
_INNER_LENGTH_SHARE = 0.6
"""How often a visit to an internal edge, which gets two a sweep, proposes a length alone."""
_SURE_SHAPE, _LEAST_INTEREST = 10.0, 0.1
_SHORT_CHANGES = 2.0
_LIKELIHOODS_PER_SWEEP = 20
_NO_SEARCH, _CLEAR_GAIN = -1, 2.0

Point: TypeAlias = tuple[float, float, float, float]
"""A length, its log posterior, and the shape and rate of the Gamma matched there."""


def sweep_trees(
    engine: Engine,
    model: Processes,
    prior_rates: Floats,
    parents: Ints,
    lengths: Floats,
    sweeps: int,
    throws: Ints | None,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Move each tree, under an exponential branch prior with its own rate.

    Given `throws`, this is a search and does not keep the posterior: each tree first makes that
    many jumps whatever they cost, and then takes any that clearly gains.
    """
    ends, moved = np.empty((*parents.shape, 2), np.int32), lengths.copy()
    count = len(parents)
    given = (
        np.full(count, sweeps),
        np.full(count, _SHORT_CHANGES / float(engine.sites.weights.sum())),
        prior_rates,
        np.full(count, _NO_SEARCH) if throws is None else throws,
        rng.integers(2**64, size=count, dtype=np.uint64),
        parents,
    )
    job = Job(sweep, (new_pruner, new_jumper), _LIKELIHOODS_PER_SWEEP * sweeps)
    engine.run(job, model, given, (ends, moved))
    return canonical_trees(ends, moved)


@kernel
def sweep(
    sites: SitePatterns,
    model: Processes,
    pruner: Pruner,
    jumper: Jumper,
    sweeps: Ints,
    shorts: Floats,
    prior_rates: Floats,
    throws: Ints,
    seeds: Words,
    parents: Ints,
    ends: Ints,
    lengths: Floats,
) -> None:
    """Overwrites `ends` and `lengths` with the moved trees."""
    n_edges, stream = parents.shape[1], jumper.stream
    for tree in own_trees(len(parents)):
        stream[0], rate, short = seeds[tree], prior_rates[tree], shorts[tree]
        load_tree(sites, model, pruner, parents, lengths, tree)
        edge, head = _start_anywhere(pruner, stream, sites.n_taxa)
        hold(sites, pruner, jumper, edge)
        to_throw = throws[tree]
        for _ in range(2 * n_edges * sweeps[tree]):
            tail = far_end(pruner.ends, edge, head)
            if tail >= sites.n_taxa:  # A tip's edge needs one visit.
                here = _update(sites, pruner, stream, rate, edge, head >= sites.n_taxa)
                sure_gain = -np.inf if to_throw > 0 else _CLEAR_GAIN if to_throw == 0 else np.inf
                has_jumped = try_jump(sites, pruner, jumper, edge, tail, here, short, sure_gain)
                to_throw -= has_jumped and to_throw > 0
            send_set(jumper, pruner.edges_at, edge, tail)
            edge, head = advance(sites, pruner, edge, head)
        for edge in range(n_edges):
            ends[tree, edge, 0], ends[tree, edge, 1] = pruner.ends[edge, 0], pruner.ends[edge, 1]
            lengths[tree, edge] = pruner.lengths[edge]


@subkernel
def _start_anywhere(pruner: Pruner, stream: Stream, n_taxa: int) -> tuple[int, int]:
    """Draw the cyclic orders, and an edge with its head."""
    n_edges, slots = len(pruner.lengths), pruner.edges_at
    for node in range(n_taxa, n_edges + 1):
        if uniform(stream) < 0.5:
            slots[node, 0], slots[node, 1] = slots[node, 1], slots[node, 0]
    edge = below(stream, n_edges)
    return edge, as_index(pruner.ends[edge, below(stream, 2)])


@subkernel
def _update(
    sites: SitePatterns,
    pruner: Pruner,
    stream: Stream,
    prior_rate: float,
    edge: int,
    internal: bool,
) -> float:
    """Propose a new length for the edge in hand; then, if it is internal, an NNI with another.

    Returns the log-likelihood.
    """
    scale = focus(sites, pruner, edge)
    here = _evaluate(sites, pruner, prior_rate, edge, pruner.lengths[edge], scale)
    if not internal or uniform(stream) < _INNER_LENGTH_SHARE:
        there = _evaluate(sites, pruner, prior_rate, edge, _propose(stream, here), scale)
        if _accepts(stream, here, there, 1.0):
            here = there
    if internal and uniform(stream) < _interest(here):
        near_turn, far_turn = 1 + below(stream, 2), 1 + below(stream, 2)
        _interchange(pruner, edge, near_turn, far_turn)
        scale = focus(sites, pruner, edge)
        there = _evaluate(sites, pruner, prior_rate, edge, _propose(stream, here), scale)
        if _accepts(stream, here, there, _interest(there) / _interest(here)):
            here = there
        else:
            _interchange(pruner, edge, near_turn, far_turn)
    pruner.lengths[edge] = here[0]
    return here[1] + prior_rate * here[0]


@subkernel
def _evaluate(
    sites: SitePatterns,
    pruner: Pruner,
    prior_rate: float,
    edge: int,
    length: float,
    scale: float,
) -> Point:
    value, slope, curvature = profile(sites, pruner, edge, length)
    shape, rate = matched_gamma(length, slope, curvature, prior_rate)
    return length, scale + value - prior_rate * length, shape, rate


@subkernel
def _interest(point: Point) -> float:
    """The chance of trying an NNI, which seldom helps a branch that is clearly not zero."""
    return min(max((_SURE_SHAPE / point[2]) ** 2, _LEAST_INTEREST), 1.0)


@subkernel
def _propose(stream: Stream, point: Point) -> float:
    _, _, shape, rate = point
    if uniform(stream) < _EXPONENTIAL_SHARE:
        return -math.log(uniform(stream)) * shape / rate
    return standard_gamma(stream, shape) / rate


@subkernel
def _log_proposal(point: Point, length: float) -> float:
    _, _, shape, rate = point
    exponential = math.log(_EXPONENTIAL_SHARE * rate / shape) - length * rate / shape
    gamma = math.log(1 - _EXPONENTIAL_SHARE) + log_gamma_density(length, shape, rate)
    return max(exponential, gamma) + math.log1p(math.exp(-abs(exponential - gamma)))


@subkernel
def _accepts(stream: Stream, here: Point, there: Point, odds: float) -> bool:
    hastings = _log_proposal(there, here[0]) - _log_proposal(here, there[0])
    return math.log(uniform(stream) / odds) < there[1] - here[1] + hastings


@subkernel
def _interchange(pruner: Pruner, edge: int, near_turn: int, far_turn: int) -> None:
    """Swap a subtree at one end of `edge` with one at the other. Doing it again undoes it."""
    near, far = pruner.ends[edge, 0], pruner.ends[edge, 1]
    near_slot = (slot_of(pruner.edges_at, near, edge) + near_turn) % 3
    far_slot = (slot_of(pruner.edges_at, far, edge) + far_turn) % 3
    leaving, arriving = pruner.edges_at[near, near_slot], pruner.edges_at[far, far_slot]
    replace_end(pruner.ends, pruner.edges_at, leaving, near, far, arriving)
    replace_end(pruner.ends, pruner.edges_at, arriving, far, near, leaving)
