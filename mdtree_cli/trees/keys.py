"""64-bit keys for splits and topologies, so that a batch computes each distinct thing once."""

from collections.abc import Sequence

import numpy as np

from mdtree_cli.arrays import Ints, Words
from mdtree_cli.compiled import kernel, subkernel


@subkernel
def scramble(value: np.uint64) -> np.uint64:
    """A one-to-one map under which every input bit affects every output bit (SplitMix64)."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def split_keys(parents: Ints) -> Words:
    """A key for the split on each edge: (trees, edges) -> (trees, edges).

    Run folders store these keys, so changing them changes the run format.
    """
    n_trees, n_edges = parents.shape
    n_taxa = (n_edges + 3) // 2
    keys = np.zeros((n_trees, n_edges), np.uint64)
    for tree in range(n_trees):
        for node in range(n_edges):
            if node < n_taxa:
                keys[tree, node] = scramble(np.uint64(node))
            if parents[tree, node] < n_edges:
                keys[tree, parents[tree, node]] ^= keys[tree, node]
    return keys


def keys_of_splits(splits: Sequence[int], n_taxa: int) -> Words:
    """The `split_keys` of canonical topologies, for bit masks of the side away from taxon 0."""
    tips = split_keys(np.full((1, 2 * n_taxa - 3), 2 * n_taxa - 3, np.int32))[0, :n_taxa]
    width = -(-n_taxa // 8)
    packed = np.frombuffer(b"".join(x.to_bytes(width, "little") for x in splits), np.uint8)
    keys = np.zeros(len(splits), np.uint64)
    for taxon, key in enumerate(tips):
        keys ^= key * (packed[taxon // 8 :: width] >> taxon % 8 & 1)
    return keys


@kernel
def context_keys(parents: Ints) -> Words:
    """A key for each edge's split together with those of the edges next to it.

    Run folders store these keys too.
    """
    keys = split_keys(parents)
    at_node = np.empty(parents.shape[1] + 1, np.uint64)
    for tree in range(len(parents)):
        at_node[:] = 0
        for edge, parent in enumerate(parents[tree]):
            at_node[edge] += scramble(keys[tree, edge])
            at_node[parent] += scramble(keys[tree, edge])
        for edge, parent in enumerate(parents[tree]):
            keys[tree, edge] = scramble(at_node[edge]) + at_node[parent]
    return keys


@kernel
def row_keys(rows: Words) -> Words:
    """A key for each row: (rows, words) -> (rows,)."""
    keys = np.zeros(len(rows), np.uint64)
    for row in range(len(rows)):
        for word in range(rows.shape[1]):
            keys[row] = scramble(keys[row] ^ rows[row, word])
    return keys


@kernel
def distinct(keys: Words) -> tuple[Ints, Ints]:
    """Where each distinct key first occurs, and which of those each key is.

    As `numpy.unique`, but in linear time and in order of first occurrence.
    """
    firsts = np.empty(len(keys), np.int64)
    which = np.empty(len(keys), np.int32)
    seen = np.empty(len(keys), np.uint64)
    done = count = 0
    size = 1024
    while done < len(keys):
        table = np.zeros(size, np.int32)
        for known in range(count):
            table[_slot(table, seen, seen[known])] = known + 1
        done, count = _number_keys(keys, done, count, table, seen, firsts, which)
        size *= 4
    return firsts[:count], which


@subkernel
def _number_keys(
    keys: Words, start: int, count: int, table: Ints, seen: Words, firsts: Ints, which: Ints
) -> tuple[int, int]:
    """Number keys from `start` until the table is a third full. Returns the new start and count."""
    for position in range(start, len(keys)):
        slot = _slot(table, seen, keys[position])
        if table[slot] == 0:
            if 3 * count > len(table):
                return position, count
            seen[count] = keys[position]
            firsts[count] = position
            count += 1
            table[slot] = count
        which[position] = table[slot] - 1
    return len(keys), count


@subkernel
def _slot(table: Ints, seen: Words, key: np.uint64) -> int:
    """The slot that holds `key`'s number plus one, or else the empty slot where it belongs."""
    last = len(table) - 1
    slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(33)) & last
    while table[slot] != 0 and seen[table[slot] - 1] != key:
        slot = (slot + 1) & last
    return slot  # type: ignore[return-value]


def first_of_each_topology(parents: Ints) -> tuple[Ints, Ints]:
    """`distinct`, for a batch of canonical topologies."""
    return distinct(row_keys(parents.astype(np.uint64)))


def distinct_topologies(parents: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of a batch of canonical topologies, and which of them each tree is."""
    firsts, which = first_of_each_topology(parents)
    return parents[firsts], which
