"""A summary tree as lines and labels, in points, for a figure or a web page to draw.

The type never shrinks below a legible size: more taxa make the picture taller.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from mdtree_cli.formats.marks import MEANINGS
from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.summaries.layout import lay_out

_TREE_WIDTH, _PAGE_HEIGHT = 330, 640
_LEAST_TYPE, _MOST_TYPE = 6.5, 10.0
# In multiples of the names' size:
_LEAST_ROW, _MOST_ROW, _SMALL, _GAP = 1.25, 2.2, 0.85, 0.3
_SUPPORT_WIDTH = 2.25
"""Of a label such as 0.95, in multiples of its own size."""

Line = tuple[tuple[float, float], ...]


class Label(NamedTuple):
    """`x` is its left end, and `y` its middle."""

    kind: Literal["taxon", "support", "note", "warning"]
    text: str
    x: float
    y: float
    size: float


@dataclass(frozen=True)
class Picture:
    """y runs downwards from 0."""

    branches: list[Line]
    """With the scale bar."""
    leaders: list[Line]
    """From a tip to its name, where that had to make way for a support."""
    labels: list[Label]
    height: float


def picture_of(consensus: Consensus) -> Picture:
    layout, n_taxa = lay_out(consensus), len(consensus.taxa)
    room = _PAGE_HEIGHT / n_taxa
    size = min(max(room / _LEAST_ROW, _LEAST_TYPE), _MOST_TYPE)
    row, small = min(max(room, _LEAST_ROW * size), _MOST_ROW * size), _SMALL * size
    xs, gap = (layout.depths * _TREE_WIDTH).tolist(), _GAP * size
    ys = [row * (each + 1) / 2 for each in layout.rows]

    branches: list[Line] = []
    labels, support_ends = [], np.zeros(2 * n_taxa + 1)
    for node, parent in enumerate(layout.parents):
        branches.append(((xs[parent], ys[parent]), (xs[parent], ys[node]), (xs[node], ys[node])))
        if node >= n_taxa:
            text = _support_text(layout.support[node])
            labels.append(Label("support", text, xs[node] + gap, ys[node], small))
            support_ends[layout.rows[node] + 1] = xs[node] + gap + _SUPPORT_WIDTH * small
    leaders: list[Line] = []
    for tip, name in enumerate(consensus.taxa):
        beside = support_ends[layout.rows[tip] : layout.rows[tip] + 3]
        start = max(xs[tip], float(beside.max()))
        labels.append(Label("taxon", name, start + gap, ys[tip], size))
        if start > xs[tip] + gap:
            leaders.append(((xs[tip] + gap, ys[tip]), (start, ys[tip])))

    y, end, note = row * n_taxa + 1.5 * size, 0.0, "branch lengths are not drawn"
    if layout.scale_bar:
        length, share = layout.scale_bar
        end, note = share * _TREE_WIDTH, f"{length:g}"
        branches += [((0, y), (end, y)), *(((x, y - gap), (x, y + gap)) for x in (0, end))]
    labels.append(
        Label("note", note + "; unrooted" * (not consensus.tree.root), end + gap, y, small)
    )
    for mark in consensus.sample.marks:
        y += 1.5 * size
        labels.append(Label("warning", f"Warning: {MEANINGS[mark]}", 0, y, small))
    return Picture(branches, leaders, labels, y + size)


def _support_text(support: float) -> str:
    """Never rounded up, since readers take 0.95 and 1.00 as thresholds."""
    return f"{int(100 * support + 1e-6) / 100:.2f}"
