"""BFGS from many starts at once, with finite differences, so that each call is one batch."""

from collections.abc import Callable

import numpy as np

from mdtree_cli.arrays import Bools, Floats

Objective = Callable[[Floats], Floats]
"""(points, coordinates) -> (points,)."""

_DIFFERENCE_STEP = 0.1
"""Large enough for the rounding of float32 likelihoods, in coordinates of about unit scale."""
_STEP_SIZES = np.array([0.02, 0.12, 0.45, 1.0, 2.2])
_MAX_STEP = 0.7
_MAX_ITERATIONS = 80
_TOLERANCE = 0.01


def maximise(
    objective: Objective, starts: Floats, should_stop: Callable[[Floats], Bools]
) -> Floats:
    """The local maximum above each row of `starts`, or the first point marked by `should_stop`."""
    points, identity = starts.copy(), np.eye(starts.shape[1])
    values = objective(points)
    gradients, variances = _differentiate(objective, points, values)
    inverse_hessians = variances[:, None] * identity
    active, has_failed = np.arange(len(points)), np.zeros(len(points), bool)
    for _ in range(_MAX_ITERATIONS):
        directions = (inverse_hessians[active] @ gradients[active, :, None])[..., 0]
        directions /= np.maximum(1, np.abs(directions).max(axis=1, keepdims=True) / _MAX_STEP)
        trials = points[active, None] + _STEP_SIZES[:, None] * directions[:, None]
        trial_values = objective(trials.reshape(-1, len(identity))).reshape(len(active), -1)
        gains = trial_values.max(axis=1) - values[active]
        steps = (gains > 0)[:, None] * _STEP_SIZES[trial_values.argmax(axis=1), None] * directions
        points[active] += steps
        values[active] += gains.clip(min=0)
        # A step that fails is repeated once, from the diagonal of the Hessian.
        is_failure = gains < _TOLERANCE
        continues = ~(is_failure & has_failed[active] | should_stop(points[active]))
        has_failed[active] = is_failure
        active, steps = active[continues], steps[continues]
        if not len(active):
            break
        new_gradients, variances = _differentiate(objective, points[active], values[active])
        changes = gradients[active] - new_gradients
        gradients[active] = new_gradients
        products = (steps * changes).sum(axis=1)[:, None, None]
        is_updated = (products > 0) & ~has_failed[active, None, None]
        scaled_steps = steps[:, :, None] / np.where(is_updated, products, 1)
        projections = identity - scaled_steps * changes[:, None]
        updated = projections @ inverse_hessians[active] @ projections.swapaxes(1, 2)
        inverse_hessians[active] = np.where(
            is_updated, updated + scaled_steps * steps[:, None], variances[:, None] * identity
        )
    return points


def _differentiate(objective: Objective, points: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The gradients, and the inverse curvature along each axis, which is at most 1."""
    count, size = points.shape
    offsets = _DIFFERENCE_STEP * np.vstack([np.eye(size), -np.eye(size)])
    shifted = objective((points[:, None] + offsets).reshape(-1, size)).reshape(count, 2, size)
    above, below = shifted[:, 0], shifted[:, 1]
    curvatures = np.abs(2 * values[:, None] - above - below) / _DIFFERENCE_STEP**2
    return (above - below) / (2 * _DIFFERENCE_STEP), 1 / np.maximum(curvatures, 1)
