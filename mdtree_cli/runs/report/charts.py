"""Small charts, worked out in the coordinates of an SVG picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.summaries.layout import round_below

_BINS, _TAIL = 24, 0.002


@dataclass(frozen=True)
class Axis:
    """Values from `low` to `high` lie from `start` to `end` in the picture."""

    low: float
    high: float
    start: float
    end: float
    is_count: bool = False

    @staticmethod
    def around(values: Floats, start: float, end: float, is_count: bool = False) -> "Axis":
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
        margin = 0.04 * (high - low) or 0.5
        return Axis(low - margin, high + margin, start, end, is_count)

    def place(self, values: Floats) -> list[float]:
        shares = (values - self.low) / (self.high - self.low)
        return list(np.round(self.start + shares * (self.end - self.start), 1).tolist())

    @property
    def ticks(self) -> list[tuple[float, str]]:
        step = max(round_below(self.high - self.low, 2), self.is_count)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return list(zip(self.place(values), (f"{x:.10g}" for x in values), strict=True))


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: list[list[tuple[float, float]]]


def plot(xs: Floats, series: Sequence[Floats], is_count: bool = False) -> Chart:
    """Each series against `xs`, without its points that are not finite."""
    x, y = Axis.around(xs, 68, 290, is_count), Axis.around(np.array(series), 170, 8)
    return _chart(x, y, xs, series)


def scatter(xs: Floats, series: Sequence[Floats]) -> Chart:
    """For probabilities, on a square."""
    return _chart(Axis(0, 1, 68, 230), Axis(0, 1, 170, 8), xs, series)


def histogram(values: Floats, shares: Floats) -> Chart:
    """Its one series is the outline. The furthest tails are left out."""
    ends = np.quantile(values, [_TAIL, 1 - _TAIL], weights=shares, method="inverted_cdf")
    heights, edges = np.histogram(values, _BINS, tuple(ends), weights=shares)
    x, y = Axis.around(edges, 14, 186), Axis(0, heights.max(), 50, 2)
    return _chart(x, y, edges.repeat(2), [np.pad(heights.repeat(2), 1)])


def _chart(x: Axis, y: Axis, xs: Floats, series: Sequence[Floats]) -> Chart:
    points = [
        list(dict.fromkeys(zip(x.place(xs[is_shown]), y.place(ys[is_shown]), strict=True)))
        for ys in series
        for is_shown in [np.isfinite(ys)]
    ]
    return Chart(x, y, points)
