"""A Gamma distribution for each branch of a topology, matched to the posterior along it."""

import math
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.compiled import as_index, kernel, subkernel
from mdtree_cli.evolution.edge_likelihood import focus, profile
from mdtree_cli.evolution.engine import Engine, Job
from mdtree_cli.evolution.lanes import load, zeros_like
from mdtree_cli.evolution.messages import list_from_top, take_in_hand, take_tree
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.partials import Pruner, new_pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory, own_blocks, own_trees, team_total

_MOST_PASSES = 4
_MOST_STEPS = 6
_LIKELIHOODS_PER_MATCH = 6
_SETTLED = 0.6
"""A branch has settled when a step moves it by less than this many standard deviations."""
_DISTURBING, _UNSETTLING = 0.2, 3.0
"""A move of this many calls for a first visit to the neighbouring branches, and for another."""
_CLEAR_OF_ZERO = 9.0
"""Above this shape, a branch's posterior has no mass near zero that is worth measuring."""


class Matched(NamedTuple):
    """The posterior along each branch, with the others at their means. All are (trees, edges)."""

    shape: Floats
    mean: Floats
    log_density_at_zero: Floats
    """Relative to that of an exponential with the same mean."""
    parent_overlap: Floats
    """The Fisher information shared with the edge above (edge 0, below the root), normalised."""
    sibling_overlap: Floats
    """The same with the sibling edge."""

    @staticmethod
    def unknown(lengths: Floats) -> "Matched":
        """Only where to start."""
        zeros = np.zeros(lengths.shape)
        return Matched(zeros, lengths, zeros, zeros, zeros)


class Itinerary(NamedTuple):
    """Working memory for matching one tree. All are (edges,)."""

    route: Ints
    is_due: Bools
    is_visited: Bools


def match_branches(
    engine: Engine, model: Processes, prior_rates: Floats, parents: Ints, start: Matched
) -> Matched:
    """Match each topology's branches under an exponential prior, from the means of `start`.

    A branch that has a shape there is known already, and is kept unless its neighbours disturb it.
    """
    matched = Matched(*np.array(start, order="C"))
    job = Job(match, (new_pruner, _new_itinerary), _LIKELIHOODS_PER_MATCH)
    engine.run(job, model, (prior_rates, parents), (matched,))
    return matched


def _new_itinerary(sites: SitePatterns, _: StateSets, memory: Memory) -> Itinerary:
    return Itinerary(*(memory.own((sites.n_edges,), dtype) for dtype in (np.int32, bool, bool)))


@subkernel
def matched_gamma(
    length: float, slope: float, curvature: float, prior_rate: float
) -> tuple[float, float]:
    """The shape and rate whose log density has the posterior's two derivatives at `length`.

    `slope` and `curvature` are the log-likelihood's. Where the posterior is flat or convex, the
    bounds keep the Gamma proper and its mean within four times the length.
    """
    shape = max(1 - length * length * curvature, 1.0)
    rate = prior_rate - slope + (shape - 1) / length
    return shape, max(rate, shape / (4 * length))


@subkernel
def log_gamma_density(length: float, shape: float, rate: float) -> float:
    return shape * math.log(rate * length) - rate * length - math.lgamma(shape) - math.log(length)


@kernel
def match(
    sites: SitePatterns,
    model: Processes,
    pruner: Pruner,
    itinerary: Itinerary,
    prior_rates: Floats,
    parents: Ints,
    matched: Matched,
) -> None:
    n_edges = parents.shape[1]
    route, is_due, is_visited = itinerary
    for tree in own_trees(len(parents)):
        take_tree(sites, model, pruner, parents, matched.mean, tree)
        for edge in range(n_edges):
            is_due[edge] = is_visited[edge] = False
        for edge in range(n_edges):
            if matched.shape[tree, edge] == 0:
                _call_around(pruner, edge, np.inf, is_visited, is_due)
        list_from_top(pruner, sites.n_taxa, route)
        for _ in range(_MOST_PASSES):
            for position in range(n_edges):
                edge = as_index(route[position])
                if is_due[edge]:
                    take_in_hand(sites, pruner, edge)
                    move = _settle(sites, pruner, prior_rates[tree], edge, matched, tree)
                    _call_around(pruner, edge, move, is_visited, is_due)
                    is_due[edge], is_visited[edge] = False, True
        for node in range(sites.n_taxa, n_edges + 1):
            # The root lists edge 0 first, and other nodes their own edge last.
            first, above = as_index(node == n_edges), node % n_edges
            left, right = pruner.edges_at[node, first], pruner.edges_at[node, first + 1]
            for edge in (left, right):
                if is_visited[edge] and is_visited[above]:
                    shared = _overlap(sites, pruner, matched, tree, edge, above)
                    matched.parent_overlap[tree, edge] = shared
            if is_visited[left] and is_visited[right]:
                shared = _overlap(sites, pruner, matched, tree, left, right)
                matched.sibling_overlap[tree, left] = matched.sibling_overlap[tree, right] = shared


@subkernel
def _call_around(pruner: Pruner, edge: int, move: float, is_visited: Bools, is_due: Bools) -> None:
    """Mark the edges at either end of one as due, if it has moved enough to matter to them."""
    for end in range(2):
        for slot in range(3):
            other = pruner.edges_at[pruner.ends[edge, end], slot]
            if other >= 0 and move > (_UNSETTLING if is_visited[other] else _DISTURBING):
                is_due[other] = True


@subkernel
def _settle(
    sites: SitePatterns,
    pruner: Pruner,
    prior_rate: float,
    edge: int,
    matched: Matched,
    tree: int,
) -> float:
    """Move the edge in hand to the mean of its matched Gamma. Returns the move, in deviations."""
    focus(sites, pruner, edge)
    mean = length = pruner.lengths[edge]
    shape = rate = value = 0.0
    for _ in range(_MOST_STEPS):
        length = mean
        value, slope, curvature = profile(sites, pruner, edge, length)
        shape, rate = matched_gamma(length, slope, curvature, prior_rate)
        mean = shape / rate
        if abs(math.log(mean / length)) * math.sqrt(shape) < _SETTLED:
            break
    move: float = abs(math.log(mean / pruner.lengths[edge])) * math.sqrt(shape)
    # The spare row of scores takes the by-product of this call, which leaves the edge's own.
    at_zero = -math.inf
    if shape < _CLEAR_OF_ZERO:
        at_zero = profile(sites, pruner, len(pruner.lengths), 0.0)[0]
    normaliser = value - prior_rate * length - log_gamma_density(length, shape, rate)
    matched.log_density_at_zero[tree, edge] = at_zero - normaliser + math.log(mean)
    matched.shape[tree, edge], matched.mean[tree, edge] = shape, mean
    pruner.lengths[edge] = mean
    return move


@subkernel
def _overlap(
    sites: SitePatterns, pruner: Pruner, matched: Matched, tree: int, edge: int, other: int
) -> float:
    """Ruled-out patterns have no scores: theirs stay zero."""
    n_blocks = len(sites.weights)
    products = zeros_like(sites.weights)
    for block in own_blocks(as_index(0), n_blocks):
        weighted = load(pruner.scores, edge * n_blocks + block) * load(sites.weights, block)
        products += weighted * load(pruner.scores, other * n_blocks + block)
    spreads = matched.mean[tree, edge] * matched.mean[tree, other]
    spreads /= math.sqrt(matched.shape[tree, edge] * matched.shape[tree, other])
    overlap: float = team_total(pruner.board, products) * spreads
    return overlap
