"""Reversible substitution processes, in the spectral form that the kernels use."""

from typing import NamedTuple

import numpy as np

from mdtree_cli.arrays import Floats


class Processes(NamedTuple):
    """A process for each partition, for each of a batch of trees or one for them all.

    With a sum over the modes k that decay,

        P_ij(t) = [i = j] + sum_k expm1(eigenvalue_k * rate * t) * basis_ki * basis_kj / pi_i,

    which stays accurate on short branches. Partitions are padded to the most states and rate
    categories that any has.
    """

    frequencies: Floats
    """(batch, partitions, states)"""
    eigenvalues: Floats
    """(batch, partitions, states - 1)"""
    basis: Floats
    """(batch, partitions, states - 1, states)"""
    rates: Floats
    """(batch, partitions, categories)"""
    shares: Floats
    """(batch, partitions, categories): each rate category's prior probability."""

    def for_trees(self, trees: slice) -> "Processes":
        if len(self.rates) == 1:
            return self
        return Processes(*(values[trees] for values in self))


def reversible_process(
    exchange_rates: Floats, frequencies: Floats, rates: Floats, shares: Floats
) -> Processes:
    """One partition's processes, scaled to one expected change a site at rate 1.

    `exchange_rates` (batch, pairs) runs along the rows of the upper triangle: AC, AG, AT, CG...
    `frequencies` is (batch, states), and `rates` and `shares` are (batch, categories). Any
    may have one row for the whole batch. The kernels take what `join_partitions` makes of these.
    """
    batch, n_states = max(len(exchange_rates), len(frequencies)), frequencies.shape[1]
    frequencies = np.broadcast_to(frequencies, (batch, n_states))
    exchange = np.zeros((batch, n_states, n_states))
    rows, columns = np.triu_indices(n_states, 1)
    exchange[:, rows, columns] = exchange[:, columns, rows] = exchange_rates
    leaving = np.einsum("bij,bj->bi", exchange, frequencies)
    root = np.sqrt(frequencies)
    symmetric = exchange * root[:, :, None] * root[:, None, :]
    symmetric[:, np.arange(n_states), np.arange(n_states)] = -leaving
    symmetric /= (leaving * frequencies).sum(axis=1)[:, None, None]
    eigenvalues, vectors = np.linalg.eigh(symmetric)  # Ascending: the stationary mode is last.
    basis = vectors.transpose(0, 2, 1)[:, :-1] * root[:, None, :]
    parts = (frequencies, np.minimum(eigenvalues[:, :-1], 0), basis, rates, shares)
    return Processes(*(part[:, None] for part in parts))


def join_partitions(processes: list[Processes]) -> Processes:
    """Put the processes of several partitions side by side."""
    batch = max(len(part) for process in processes for part in process)

    def joined(parts: tuple[Floats, ...]) -> Floats:
        shape = np.max([part.shape for part in parts], axis=0)
        shape[:2] = batch, len(parts)
        padded = np.zeros(shape)
        for partition, part in enumerate(parts):
            padded[:, partition][(slice(None), *map(slice, part.shape[2:]))] = part[:, 0]
        return padded

    return Processes(*(joined(parts) for parts in zip(*processes, strict=True)))
