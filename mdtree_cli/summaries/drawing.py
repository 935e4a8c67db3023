"""A summary tree drawn with text, to scale."""

import numpy as np

from mdtree_cli.summaries.consensus import Consensus
from mdtree_cli.summaries.layout import lay_out

_LEAST_COLUMNS, _MOST_COLUMNS = 20, 500


def draw_tree(consensus: Consensus, width: int = 80) -> str:
    """Nodes carry their support in percent. A branch takes at least one column."""
    taxa, layout = consensus.taxa, lay_out(consensus)
    parents, rows, root = layout.parents, layout.rows, layout.preorder[0]
    room = max(width - max(map(len, taxa)) - 4, _LEAST_COLUMNS)
    columns = (layout.depths * room).round().astype(int)
    for node in layout.preorder[1:]:
        columns[node] = min(max(columns[node], columns[parents[node]] + 1), _MOST_COLUMNS)

    grid = np.full((2 * len(taxa) - 1, columns.max() + 1), " ")
    labels = {rows[tip]: (columns[tip], name) for tip, name in enumerate(taxa)}
    for node in reversed(layout.preorder):
        if below := layout.children[node]:
            bar = grid[:, columns[node]]
            bar[rows[below[0]] : rows[below[-1]]] = "│"
            bar[[rows[child] for child in below]] = ["┌", *"├" * (len(below) - 2), "└"]
            if node != root:
                bar[rows[node]] = "┤"
                labels[rows[node]] = columns[node], f"{100 * layout.support[node]:.0f}"
        if node != root:
            grid[rows[node], columns[parents[node]] + 1 : columns[node] + (not below)] = "─"
    lines = ["".join(cells).rstrip() for cells in grid.tolist()]
    for row, (column, label) in labels.items():
        lines[row] = f"{lines[row][: column + 1]} {label}"
    footer = "branch lengths are not drawn"
    if layout.scale_bar:
        length, share = layout.scale_bar
        footer = f"├{'─' * (round(share * room) - 1)}┤ {length:g}"
    return "\n".join(
        [*lines, "", f"{footer}; support in %{'; unrooted' * (not consensus.tree.root)}"]
    )
