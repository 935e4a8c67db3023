"""Where the nodes of a summary tree go, in any drawing.

Tips take the even rows. Each inner node takes the odd row between two of its children, where
nothing lies to its right, so there is always room for its support.
"""

import math
from dataclasses import dataclass

import numpy as np

from mdtree_cli.arrays import Floats
from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.trees.rooting import hung_from_root


@dataclass(frozen=True, eq=False)
class Layout:
    """All but `preorder` are by node. The root is last, and has no parent or support."""

    parents: list[int]
    children: list[list[int]]
    """From the top down, the smaller clades first."""
    preorder: list[int]
    rows: list[int]
    depths: Floats
    """As shares of the deepest tip's."""
    support: Floats
    scale_bar: tuple[float, float] | None
    """A round length, and the share of the depth that it spans. None if lengths are unknown."""


def lay_out(consensus: Consensus) -> Layout:
    tree = consensus.tree
    parents, edges, shares = hung_from_root(tree)
    is_scaled = not np.isnan(tree.lengths).any() and tree.lengths.max() > 0
    lengths = tree.lengths[edges].clip(0) * shares if is_scaled else np.ones(len(edges))
    children, preorder = _ladderised(parents)
    depths = np.zeros(len(children))
    for node in preorder[1:]:
        depths[node] = depths[parents[node]] + lengths[node]

    rows, last_rows = [0] * len(children), [0] * len(children)
    for number, tip in enumerate(node for node in preorder if not children[node]):
        rows[tip] = last_rows[tip] = 2 * number
    for node in reversed(preorder):
        if below := children[node]:
            rows[node] = last_rows[below[(len(below) - 1) // 2]] + 1
            last_rows[node] = last_rows[below[-1]]
    height = float(depths.max())
    bar = round_below(height, 3)
    scale_bar = (bar, bar / height) if is_scaled else None
    support = consensus.support[edges]
    return Layout(parents, children, preorder, rows, depths / height, support, scale_bar)


def round_below(whole: float, parts: int) -> float:
    """The largest of 1, 2 and 5 times a power of ten that fits `parts` times into `whole`."""
    power = 10.0 ** math.floor(math.log10(whole) - math.log10(parts))
    return max(step * power for step in (1, 2, 5) if step == 1 or step * power <= whole / parts)


def _ladderised(parents: list[int]) -> tuple[list[list[int]], list[int]]:
    children: list[list[int]] = [[] for _ in range(len(parents) + 1)]
    for node, parent in enumerate(parents):
        children[parent].append(node)

    def walk() -> list[int]:
        preorder, pending = [], [len(parents)]
        while pending:
            preorder.append(pending.pop())
            pending += reversed(children[preorder[-1]])
        return preorder

    sizes = [0] * len(children)
    for node in reversed(walk()):
        children[node].sort(key=sizes.__getitem__)
        sizes[node] = sum(sizes[child] for child in children[node]) or 1
    return children, walk()
