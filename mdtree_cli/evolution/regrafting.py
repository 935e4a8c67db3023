"""An SPR move, screened by parsimony, that leaves the posterior exactly invariant.

The two edges that a subtree leaves become one, and the edge that it reaches is cut in two, so the
tree's length and its prior stay as they are.
"""

import math

import numpy as np

from mdtree_cli.compiled import as_index, subkernel
from mdtree_cli.evolution.edge_likelihood import focus, profile
from mdtree_cli.evolution.jumps import Jumper, send_set, survey
from mdtree_cli.evolution.messages import take_in_hand
from mdtree_cli.evolution.partials import Pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.variates import Stream, below, uniform
from mdtree_cli.trees.topology import far_end, other_edges, regraft

_END_SHARE = 0.6
"""How often an edge is cut near one of its ends, as it must be to join a near-polytomy."""
_SCREENS = (0.6, 3.4)
"""The least that a Fitch step costs, and the range above that."""
_PATIENCE = 0.4
"""A jump is always tried if the weights of all its targets add up to this."""
_REACH, _THOROUGH_SHARE = 6.0, 0.04
"""Surveys stop at this cost, but for a share of them, which cross any valley."""
_THROWING_SCREEN, _THROWING_PATIENCE = 0.3, 1e-3


@subkernel
def hold(sites: SitePatterns, pruner: Pruner, jumper: Jumper, edge: int) -> None:
    """Take an edge in hand, and point the Fitch sets at it too."""
    for position in range(take_in_hand(sites, pruner, edge) - 1, 1, -1):
        sent, node = as_index(pruner.pending[position, 0]), as_index(pruner.pending[position, 1])
        send_set(jumper, pruner.edges_at, sent, node)


@subkernel
def try_jump(
    sites: SitePatterns,
    pruner: Pruner,
    jumper: Jumper,
    stem: int,
    joint: int,
    here: float,
    short: float,
    sure_gain: float,
) -> bool:
    """Offer the subtree on the edge in hand another place. Returns whether it has moved.

    `here` is the log-likelihood, and `short` about the length of a branch with no changes. A gain
    above `sure_gain` is taken with no more ado, so the move is valid only if that is infinite.
    """
    ends, edges_at, lengths, stream = pruner.ends, pruner.edges_at, pruner.lengths, jumper.stream
    screen, patience = _SCREENS[0] + _SCREENS[1] * uniform(stream) ** 2, _PATIENCE
    if sure_gain == -np.inf:
        screen, patience = _THROWING_SCREEN * screen, _THROWING_PATIENCE
    reach = np.inf if uniform(stream) < _THOROUGH_SHARE else _REACH
    send_set(jumper, edges_at, stem, far_end(ends, stem, joint))
    count, total = survey(jumper, ends, edges_at, stem, joint, screen, reach)
    mass = max(total, patience) * uniform(stream)
    if mass >= total:
        return False
    position = 0
    while position < count - 1 and mass >= jumper.weights[position]:
        mass -= jumper.weights[position]
        position += 1
    target, forth = (
        as_index(jumper.listed[position, 0]),
        jumper.weights[position] / max(total, patience),
    )

    kept, carried = other_edges(edges_at, joint, stem)
    before = lengths[kept], lengths[carried], lengths[target]
    whole, merged, part = before[2], before[0] + before[1], _draw_cut(stream, before[2], short)
    if not 0 < part < whole:
        return False
    forth *= _cut_density(part, whole, short)
    if uniform(stream) < 0.5:
        part = whole - part
    left, reached = far_end(ends, carried, joint), ends[target, below(stream, 2)]
    regraft(ends, edges_at, joint, kept, carried, target, as_index(reached))
    _relink(sites, pruner, jumper, stem, (kept, carried, target), (merged, part, whole - part))
    gain = focus(sites, pruner, stem) + profile(sites, pruner, stem, lengths[stem])[0] - here
    needed = math.log(uniform(stream) * forth / _cut_density(before[0], merged, short))
    if gain > sure_gain:
        return True
    if needed < gain:  # Then it depends on the chance of proposing the way back.
        count, total = survey(jumper, ends, edges_at, stem, joint, screen, reach)
        for position in range(count):
            back = jumper.weights[position] / max(total, patience)
            if jumper.listed[position, 0] == kept and needed < gain + math.log(back):
                return True
    regraft(ends, edges_at, joint, target, carried, kept, left)
    _relink(sites, pruner, jumper, stem, (kept, carried, target), before)
    return False


@subkernel
def _relink(
    sites: SitePatterns,
    pruner: Pruner,
    jumper: Jumper,
    stem: int,
    edges: tuple[int, int, int],
    lengths: tuple[float, float, float],
) -> None:
    for index in range(3):
        pruner.lengths[edges[index]], pruner.sources[edges[index]] = lengths[index], -1
    hold(sites, pruner, jumper, stem)


@subkernel
def _draw_cut(stream: Stream, whole: float, short: float) -> float:
    """The distance from either end: uniform, or an exponential that stops at the other."""
    if uniform(stream) < _END_SHARE:
        return -short * math.log1p(uniform(stream) * math.expm1(-whole / short))
    return whole * uniform(stream)


@subkernel
def _cut_density(part: float, whole: float, short: float) -> float:
    near_ends = math.exp(-part / short) + math.exp((part - whole) / short)
    near_ends /= -2 * short * math.expm1(-whole / short)
    return _END_SHARE * near_ends + (1 - _END_SHARE) / whole
