"""Site patterns, packed in blocks for the likelihood kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.evolution.lanes import SITES_PER_BLOCK

_SITES_PER_UNIT = 32


class Partition(NamedTuple):
    """Sites that share a substitution process."""

    states: Ints
    """(taxa, sites): a bit mask of the states that each cell allows."""
    n_states: int
    n_categories: int
    ruled_out_at: int = 0
    """If not 0, `states` are not data, but the patterns that this many sites could not have had."""


class SitePatterns(NamedTuple):
    """Each partition's distinct columns, padded with weightless ones to whole blocks.

    Partial likelihoods take one row of lanes for each block, rate category and state, in that
    order.
    """

    masks: Ints
    """(taxa * blocks, lanes): the states that each taxon allows."""
    weights: Floats
    """(blocks, lanes): how many sites have each pattern. Its type sets the kernels' precision."""
    partitions: Ints
    """(partitions, 6): first block, last + 1, first row, states, categories, `ruled_out_at`."""
    n_taxa: int
    n_rows: int

    @property
    def n_edges(self) -> int:
        return 2 * self.n_taxa - 3

    @property
    def work(self) -> int:
        """A measure of a likelihood's cost. It is the same whatever the processor's lanes."""
        first, stop, _, n_states, n_categories, _ = self.partitions.T
        units = -(-(stop - first) * self.weights.shape[1] // _SITES_PER_UNIT)
        return self.n_taxa * int(units @ (padded(n_states) * n_categories))

    def in_precision(self, real: type[np.floating]) -> "SitePatterns":
        return self._replace(weights=self.weights.astype(real))


@register_jitable  # type: ignore[untyped-decorator]
def padded(n_states: int) -> int:
    """The kernels take states four at a time."""
    return (n_states + 3) // 4 * 4


def pack_patterns(partitions: Sequence[Partition], dtype: type[np.floating]) -> SitePatterns:
    parts = []
    for partition in partitions:
        columns, counts = distinct_columns(partition.states)
        parts.append((partition._replace(states=columns), counts.astype(dtype)))
    return in_blocks(parts, SITES_PER_BLOCK)


def in_blocks(parts: Sequence[tuple[Partition, Floats]], n_lanes: int) -> SitePatterns:
    """From each partition's patterns and their weights."""
    masks, weights, table = [], [], []
    n_blocks = n_rows = 0
    for (columns, n_states, n_categories, ruled_out_at), counts in parts:
        padding = -len(counts) % n_lanes
        masks.append(np.pad(columns, ((0, 0), (0, padding)), constant_values=(1 << n_states) - 1))
        weights.append(np.pad(counts, (0, padding)))
        blocks = len(weights[-1]) // n_lanes
        table.append((n_blocks, n_blocks + blocks, n_rows, n_states, n_categories, ruled_out_at))
        n_blocks += blocks
        n_rows += blocks * padded(n_states) * n_categories
    return SitePatterns(
        np.ascontiguousarray(np.hstack(masks), np.uint32).reshape(-1, n_lanes),
        np.concatenate(weights).reshape(-1, n_lanes),
        np.array(table, np.int64),
        len(masks[0]),
        n_rows,
    )


def out_of_blocks(sites: SitePatterns) -> list[tuple[Partition, Floats]]:
    """What `in_blocks` was given."""
    masks, parts = sites.masks.reshape(sites.n_taxa, *sites.weights.shape), []
    for first, stop, _, *description in sites.partitions.tolist():
        weights = sites.weights[first:stop]
        columns = masks[:, first:stop][:, weights > 0]
        parts.append((Partition(columns, *description), weights[weights > 0]))
    return parts


def distinct_columns(states: Ints) -> tuple[Ints, Ints]:
    """(taxa, sites) -> the distinct columns (taxa, patterns), and how often each occurs."""
    columns = np.ascontiguousarray(states.T)
    as_bytes = columns.view(np.dtype((np.void, columns[0].nbytes))).ravel()
    _, firsts, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return columns[firsts].T, counts


def relabel_states(states: Ints, n_states: int) -> Ints:
    """Rename each site's states in a standard way, for models that treat all states alike.

    Sites such as AAGG and CCTT then share a pattern, which saves about a fifth of the work.
    """
    taxon_keys = np.random.default_rng(0).integers(2**63, size=len(states), dtype=np.uint64)
    state_keys = [taxon_keys @ (states >> state & 1) for state in range(n_states)]
    relabelled = np.zeros_like(states)
    for new, old in enumerate(np.argsort(state_keys, axis=0).astype(states.dtype)):
        relabelled |= (states >> old & 1) << new
    return relabelled
