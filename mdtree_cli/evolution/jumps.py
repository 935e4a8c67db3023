"""Where parsimony would put the subtree on the edge in hand, beyond the reach of an NNI.

As with the likelihood's messages, every other edge holds the Fitch set of all that lies behind it.
"""

import math
from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, subkernel
from mdtree_cli.evolution.parsimony import (
    Fitch,
    StateSets,
    copy_taxon,
    join,
    new_fitch,
    steps_between,
)
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.team import Memory
from mdtree_cli.evolution.variates import Stream
from mdtree_cli.trees.topology import far_end, other_edges

_LARGEST_COST = 10.0
"""No edge has under exp(-this) of the weight of staying, however bad parsimony finds it."""


class Jumper(NamedTuple):
    """Working memory for a sweep's jumps."""

    sets: StateSets
    fitch: Fitch
    """By edge. `below` points towards the edge in hand, and `above` away from it."""
    listed: Ints
    """(edges, 2): each edge that the survey reached, and its far end."""
    weights: Floats
    """Of the edges listed."""
    stream: Stream


def new_jumper(sites: SitePatterns, guide: StateSets, memory: Memory) -> Jumper:
    return Jumper(
        sets=guide,
        fitch=new_fitch(guide, sites.n_edges + 1, memory.own),
        listed=memory.own((sites.n_edges, 2), np.int32),
        weights=memory.own((sites.n_edges,), float),
        stream=memory.own((1,), np.uint64),
    )


@subkernel
def send_set(jumper: Jumper, edges_at: Ints, edge: int, node: int) -> None:
    """Overwrite the set on `edge` with the one that leaves its end `node`."""
    fitch = jumper.fitch
    if edges_at[node, 1] < 0:
        copy_taxon(jumper.sets, node, fitch.below, edge)
    else:
        left, right = other_edges(edges_at, node, edge)
        join(fitch, fitch.below, left, fitch.below, right, fitch.below, edge)


@subkernel
def survey(
    jumper: Jumper, ends: Ints, edges_at: Ints, stem: int, joint: int, screen: float, reach: float
) -> tuple[int, float]:
    """List the edges that the subtree on `stem`, which must have its set, could leave `joint` for.

    Each has the weight exp(-cost), for a cost of `screen` times its extra Fitch steps. The survey
    goes no further where the cost passes `reach`. Returns the number listed and their weight.
    """
    fitch, listed, weights, scratch = jumper.fitch, jumper.listed, jumper.weights, len(ends)
    one, other = other_edges(edges_at, joint, stem)
    join(fitch, fitch.below, one, fitch.below, other, fitch.on_edge, scratch)
    present = steps_between(fitch, fitch.on_edge, scratch, fitch.below, stem)
    for start, (edge, behind) in enumerate(((one, other), (other, one))):
        join(fitch, fitch.below, behind, fitch.below, behind, fitch.above, edge)
        listed[start, 0], listed[start, 1], weights[start] = edge, far_end(ends, edge, joint), 0
    position, count, total = 0, 2, 0.0
    while position < count:
        edge, node = as_index(listed[position, 0]), as_index(listed[position, 1])
        position += 1
        if node < 0 or edges_at[node, 1] < 0:
            continue
        left, right = other_edges(edges_at, node, edge)
        for target, beside in ((left, right), (right, left)):
            join(fitch, fitch.above, edge, fitch.below, beside, fitch.above, target)
            join(fitch, fitch.above, target, fitch.below, target, fitch.on_edge, scratch)
            extra = steps_between(fitch, fitch.on_edge, scratch, fitch.below, stem) - present
            listed[count, 0] = target
            listed[count, 1] = far_end(ends, target, node) if screen * extra <= reach else -1
            weights[count] = _weight(screen * extra) if position > 2 else 0.0  # Else an NNI.
            total += weights[count]
            count += 1
    return count, total


@subkernel
def _weight(cost: float) -> float:
    return math.exp(min(-cost, 100.0)) if cost < _LARGEST_COST else math.exp(-_LARGEST_COST)
