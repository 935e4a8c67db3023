"""One tree's substitution processes, laid out so that a branch's coefficients cost a few lanes.

A process's *terms* run by rate category and then by mode, with the stationary mode first.
"""

from typing import NamedTuple

from numba.extending import register_jitable

from mdtree_cli.arrays import Floats
from mdtree_cli.compiled import subkernel
from mdtree_cli.evolution.lanes import (
    SITES_PER_BLOCK,
    Lanes,
    element,
    expm1,
    full_like,
    load,
    maximum,
    set_element,
    store,
    zeros_like,
)
from mdtree_cli.evolution.patterns import SitePatterns, padded
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory, synchronise

_FULL_DECAY = -80.0


class Transitions(NamedTuple):
    """Arrays of lanes, with an equal part for each partition."""

    terms: Floats
    """Each term's speed, its category's share, and that share again if it is stationary."""
    flows: Floats
    """For each mode, the matrix by which its decay changes P. The first is the identity."""
    modes: Floats
    """One matrix: the frequencies, and then the basis."""
    work: Floats
    """What `set_matrices` or `set_terms` last wrote."""
    term_rows: int
    matrix_rows: int
    n_modes: int


def new_transitions(sites: SitePatterns, memory: Memory) -> Transitions:
    n_states, n_categories = sites.partitions[:, 3:5].max(axis=0).tolist()
    n_states, count, n_lanes = padded(n_states), len(sites.partitions), sites.weights.shape[1]
    term_rows = rows_for(n_categories * n_states, n_lanes)
    matrix_rows = rows_for(n_states**2, n_lanes)

    def lanes(rows: int) -> Floats:
        return memory.own((rows, n_lanes), sites.weights.dtype)

    return Transitions(
        terms=lanes(count * 3 * term_rows),
        flows=lanes(count * n_states * matrix_rows),
        modes=lanes(count * matrix_rows),
        work=lanes(n_categories * matrix_rows + 3 * term_rows),
        term_rows=term_rows,
        matrix_rows=matrix_rows,
        n_modes=n_states,
    )


@subkernel
def load_process(sites: SitePatterns, model: Processes, tables: Transitions, draw: int) -> None:
    """Overwrite the tables with one of a batch's processes."""
    synchronise()
    for partition in range(len(sites.partitions)):
        n_states, n_categories = sites.partitions[partition, 3], sites.partitions[partition, 4]
        basis, frequencies = model.basis[draw, partition], model.frequencies[draw, partition]
        rows, width = tables.term_rows, padded(n_states)
        for category in range(n_categories):
            share, term = model.shares[draw, partition, category], category * width
            _put(tables.terms, (3 * partition + 2) * rows, term, share)
            for mode in range(1, n_states):
                speed = model.eigenvalues[draw, partition, mode - 1]
                speed *= model.rates[draw, partition, category]
                _put(tables.terms, 3 * partition * rows, term + mode, speed)
                _put(tables.terms, (3 * partition + 1) * rows, term + mode, share)
        rows = tables.matrix_rows
        for source in range(n_states):
            first_row = partition * tables.n_modes * rows
            _put(tables.flows, first_row, source * width + source, 1.0)
            _put(tables.modes, partition * rows, source, frequencies[source])
            for mode in range(1, n_states):
                _put(
                    tables.modes,
                    partition * rows,
                    mode * width + source,
                    basis[mode - 1, source],
                )
                for target in range(n_states):
                    share = flow(model, draw, partition, mode - 1, source, target)
                    _put(tables.flows, first_row + mode * rows, source * width + target, share)


@subkernel
def set_matrices(
    tables: Transitions, length: float, partition: int, n_states: int, n_categories: int
) -> int:
    """Overwrite `work` with each category's P(length). Returns the entries from one to the next."""
    rows: int = rows_for(n_states * n_states, SITES_PER_BLOCK)
    flows, decays = partition * tables.n_modes * tables.matrix_rows, n_categories * rows
    synchronise()
    for row in range(rows_for(n_categories * n_states, SITES_PER_BLOCK)):
        speeds = load(tables.terms, 3 * partition * tables.term_rows + row)
        store(tables.work, decays + row, decay(speeds * full_like(tables.terms, length)))
    synchronise()
    for category in range(n_categories):
        first_term = decays * SITES_PER_BLOCK + category * n_states
        for row in range(rows):
            change = zeros_like(tables.flows)
            for mode in range(1, n_states):
                shares = load(tables.flows, flows + mode * tables.matrix_rows + row)
                change += shares * element(tables.work, first_term + mode)
            probabilities = maximum(change + load(tables.flows, flows + row), 0.0)
            store(tables.work, category * rows + row, probabilities)
    synchronise()
    return rows * SITES_PER_BLOCK


@subkernel
def set_terms(tables: Transitions, length: float, partition: int, n_terms: int) -> int:
    """Overwrite `work` with each term's weight in a likelihood, and then in its two derivatives.

    Returns the entries from one of the three to the next.
    """
    rows = tables.term_rows
    synchronise()
    for row in range(rows_for(n_terms, SITES_PER_BLOCK)):
        speeds = load(tables.terms, 3 * partition * rows + row)
        shares = load(tables.terms, (3 * partition + 1) * rows + row)
        stationary = load(tables.terms, (3 * partition + 2) * rows + row)
        weights = shares * decay(speeds * full_like(tables.terms, length))
        store(tables.work, row, weights + stationary)
        store(tables.work, rows + row, (weights + shares) * speeds)
        store(tables.work, 2 * rows + row, (weights + shares) * speeds * speeds)
    synchronise()
    return rows * SITES_PER_BLOCK


@subkernel
def decay(exponents: Lanes) -> Lanes:
    """From a mode's speed times a length."""
    return expm1(maximum(exponents, _FULL_DECAY))


@subkernel
def flow(model: Processes, draw: int, partition: int, mode: int, source: int, target: int) -> float:
    """What a mode's decay is multiplied by in one entry of P."""
    basis = model.basis[draw, partition, mode]
    leaving: float = basis[source] / model.frequencies[draw, partition, source]
    return leaving * float(basis[target])


@register_jitable  # type: ignore[untyped-decorator]
def rows_for(n_entries: int, n_lanes: int) -> int:
    return (n_entries + n_lanes - 1) // n_lanes


@subkernel
def _put(lanes: Floats, first_row: int, entry: int, value: float) -> None:
    set_element(lanes, first_row * SITES_PER_BLOCK + entry, value)
