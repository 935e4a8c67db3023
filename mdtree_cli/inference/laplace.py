"""Placing q(parameters): Newton's method on the posterior with the branches integrated out.

The branches are not really integrated. They are held at their matched means, and follow the
parameters along slopes that are found by matching again at nearby values.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.ridge_tracing import trace_ridges
from mdtree_cli.inference.settling import settled
from mdtree_cli.networks.parameter_flow import ParameterFlow
from mdtree_cli.networks.split_table import SplitTable
from mdtree_cli.networks.tree_model import TreeModel
from mdtree_cli.trees.keys import split_keys

_MOST_HESSIANS, _MOST_STEPS = 8, 8
_SETTLED = 1.0
"""Another Hessian is due if the centre moved by more than this many deviations on any axis."""
_SAME_PEAK = 2.0
_NEGLIGIBLE = 4.0
_LONGEST_STEP = 1.5
_STEP_SIZES = np.array([0, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5])
_EDGES_AT_ONCE = 1_000_000

Surface = Callable[[Floats], Floats]
"""(points, straight coordinates) -> the log posterior at each."""


def place_parameters(model: TreeModel, trees: Trees) -> bool:
    """Set the flow's centre and factor, and the model's slopes, by climbing from the first tree.

    The other trees' topologies are averaged in, so that no one topology decides. The flow moves
    only to a higher peak. Returns whether the lower of the two peaks is negligible.
    """
    flow, gain = model.parameter_flow, np.inf
    old_centre, flow.centre = flow.centre, flow.ridges.straighten(trees.parameters)[0]
    if len(model.slopes.keys) > 1:  # Placed before: most often the climb ends at the same peak.
        trees = _step(model, trees, measure_curvature=False)
        if _deviations(flow, old_centre) < _SAME_PEAK:
            flow.centre = old_centre
            return False
        gain = _height(model, trees, flow.centre) - _height(model, trees, old_centre)
        if gain < 0:  # The slopes are those of the other peak, so they are measured again.
            flow.centre = old_centre
            _step(model, trees, measure_curvature=False)
            flow.centre = old_centre
            return gain < -_NEGLIGIBLE
    flow.forget()
    trees = _find_peak(model, trees)
    shape, mean, *_ = model.posterior.match(trees.parents[:1], trees.lengths[:1], flow.peak)
    flow.length_spread.fill_(np.sqrt((mean**2 / shape).sum()) / mean.sum())
    if len(model.posterior.model.ridges):
        spreads = np.linalg.norm(flow.factor, axis=1)
        bent_spreads = (
            np.ptp(flow.ridges.bend(flow.centre + np.outer([-1, 1], spreads)), axis=0) / 2
        )
        flow.ridges = trace_ridges(model.posterior, trees[:1], bent_spreads)
        flow.centre = flow.ridges.straighten(trees.parameters)[0]
        for coordinate in flow.ridges.pairs.ravel():
            flow.factor[coordinate] = np.eye(len(spreads))[coordinate]
        _find_peak(model, trees)
    return gain > _NEGLIGIBLE


def _height(model: TreeModel, trees: Trees, centre: Floats) -> float:
    ridges = model.parameter_flow.ridges
    trees = _settled_at(model, trees, ridges.bend(centre[None]))
    log_volumes = np.log(trees.lengths).sum(axis=1) + ridges.log_jacobian(trees.parameters)
    return float((model.posterior.log_joint(trees) + log_volumes).mean())


def _settled_at(model: TreeModel, trees: Trees, parameters: Floats) -> Trees:
    trees = replace(trees, parameters=parameters.repeat(len(trees), axis=0))
    for _ in range(2):
        trees = replace(trees, lengths=settled(model.posterior, trees))
    return trees


def _deviations(flow: ParameterFlow, point: Floats) -> float:
    return float(np.abs(np.linalg.solve(flow.factor, point - flow.centre)).max())


def _find_peak(model: TreeModel, trees: Trees) -> Trees:
    flow = model.parameter_flow
    for _ in range(_MOST_HESSIANS):
        centre, scales = flow.centre, flow.factor.diagonal()
        trees = _step(model, trees, measure_curvature=True)
        reshaped = np.abs(np.log(flow.factor.diagonal() / scales)).max()
        if _deviations(flow, centre) < _SETTLED and reshaped < 1:
            break
    return trees


def _step(model: TreeModel, trees: Trees, measure_curvature: bool) -> Trees:
    """Settle the branches at the centre, and climb from there. Returns the trees at the top."""
    flow, parents = model.parameter_flow, trees.parents
    lengths = _settled_at(model, trees, flow.peak).lengths
    model.slopes = _measure_slopes(model, parents, lengths)
    if measure_curvature:
        on_first = _surface(model, parents[:1], lengths[:1])
        flow.factor = _curvature_factor(on_first, flow.centre, flow.factor)
    centre = _climb(_surface(model, parents, lengths), flow.centre, flow.factor)
    peaks = flow.ridges.bend(np.tile(centre, (len(trees), 1)))
    lengths = lengths * np.exp(model.matched_shifts(parents, peaks))
    flow.centre = centre
    return Trees(parents, lengths, peaks)


def _measure_slopes(model: TreeModel, parents: Ints, lengths: Floats) -> SplitTable:
    flow = model.parameter_flow
    points = flow.ridges.bend(flow.centre + np.vstack([np.zeros_like(flow.centre), flow.factor.T]))
    changes = model.slope_features(points)[1:] - model.slope_features(points[:1])
    slopes = []
    for topology, start in zip(parents, lengths, strict=True):
        copies, means = np.tile(topology, (len(points), 1)), np.tile(start, (len(points), 1))
        means = settled(model.posterior, Trees(copies, means, points))
        slopes.append(np.linalg.lstsq(changes, np.log(means[1:] / means[0]))[0].T)
    # A split that these topologies lack is a short one.
    default = np.array(slopes)[lengths <= np.quantile(lengths, 0.3)].mean(axis=0)
    return SplitTable.constant(default).updated(split_keys(parents), np.array(slopes), default)


def _surface(model: TreeModel, parents: Ints, lengths: Floats) -> Surface:
    def on_topology(tree: int, points: Floats) -> Floats:
        copies = np.tile(parents[tree], (len(points), 1))
        shifts = model.matched_shifts(copies, points)
        trees = Trees(copies, lengths[tree] * np.exp(shifts), points)
        return np.asarray(model.posterior.log_joint(trees) + shifts.sum(axis=1))

    def mean_over_topologies(points: Floats) -> Floats:
        bent = model.parameter_flow.ridges.bend(points)
        mean = np.mean([on_topology(tree, bent) for tree in range(len(parents))], axis=0)
        return np.asarray(mean + model.parameter_flow.ridges.log_jacobian(bent))

    def surface(points: Floats) -> Floats:
        parts = np.array_split(points, 1 + len(points) * parents.shape[1] // _EDGES_AT_ONCE)
        return np.concatenate([mean_over_topologies(part) for part in parts])

    return surface


def _curvature_factor(surface: Surface, centre: Floats, factor: Floats) -> Floats:
    """The Cholesky factor of the inverse curvature, by differences along the last factor's axes."""
    size, axes = len(centre), factor.T
    rows, columns = np.triu_indices(size, 1)
    steps = np.vstack([np.zeros(size), axes, -axes, axes[rows] + axes[columns]])
    values = surface(centre + steps)
    ups, downs, pairs = np.split(values[1:] - values[0], [size, 2 * size])
    curvature = np.diag(-ups - downs)
    curvature[rows, columns] = curvature[columns, rows] = ups[rows] + ups[columns] - pairs
    # Far from the peak it may be flat or convex. No direction may be much wider than the prior.
    inverse = np.linalg.inv(factor)
    precisions, directions = np.linalg.eigh(inverse.T @ np.nan_to_num(curvature) @ inverse)
    return np.linalg.cholesky(directions / np.clip(np.abs(precisions), 0.5, 1e10) @ directions.T)


def _climb(surface: Surface, centre: Floats, factor: Floats) -> Floats:
    """Newton's steps with one Hessian, each as long as a search along it finds best."""
    axes = 0.5 * factor.T
    for _ in range(_MOST_STEPS):
        ups, downs = np.split(surface(centre + np.vstack([axes, -axes])), 2)
        step = factor @ (ups - downs)
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        candidates = centre + _STEP_SIZES[:, None] * step
        values = surface(candidates)
        centre = candidates[np.nanargmax(values)]
        if np.nanmax(values) - values[0] < 0.05:
            break
    return centre
