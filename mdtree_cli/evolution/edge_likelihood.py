"""The likelihood as a function of the length of the edge in hand, which costs no pruning."""

import math

from mdtree_cli.compiled import subkernel
from mdtree_cli.evolution.lanes import (
    Lanes,
    element,
    full_like,
    load,
    log,
    maximum,
    store,
    widened,
    zeros_like,
)
from mdtree_cli.evolution.partials import (
    Pruner,
    Side,
    add_weighted,
    layout_of,
    load_four,
    matrix_times,
    partial_of,
    scale_of,
    scaled,
    side_of,
    store_four,
)
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.team import own_blocks, team_total, team_totals
from mdtree_cli.evolution.transitions import set_terms

_LEAST_ALLOWED = 1e-6
"""The chance that a site varies is known no better than this in float32."""


@subkernel
def focus(sites: SitePatterns, pruner: Pruner, edge: int) -> float:
    """Overwrite `spectrum` for the edge in hand. Returns the log of the scale taken out of it.

    For each block and category, its rows are the likelihood at length 0, then the coefficient
    of each mode's expm1(eigenvalue * rate * length).
    """
    ends = pruner.ends[edge]
    near, near_exponent = side_of(sites, pruner, edge, min(ends[0], ends[1]))
    (_, left, right), far_exponent = side_of(sites, pruner, edge, max(ends[0], ends[1]))
    far, exponent = (-1, left, right), near_exponent + far_exponent  # It cannot be a tip.
    for partition in range(len(sites.partitions)):
        width, n_categories = layout_of(sites, partition)[3:]
        if width == 4 and n_categories == 1:
            exponent += _focus(sites, pruner, near, far, partition, 4, 1)
        elif width == 4:
            exponent += _focus(sites, pruner, near, far, partition, 4, n_categories)
        else:
            exponent += _focus(sites, pruner, near, far, partition, width, n_categories)
    return team_total(pruner.board, exponent) * math.log(2)


@subkernel
def _focus(
    sites: SitePatterns,
    pruner: Pruner,
    near: Side,
    far: Side,
    partition: int,
    width: int,
    n_categories: int,
) -> Lanes:
    first_block, last_block, first_row, _, _ = layout_of(sites, partition)
    modes, is_scaled = pruner.transitions.modes, not sites.partitions[partition, 5]
    first_entry = partition * pruner.transitions.matrix_rows * modes.shape[1]
    exponents = zeros_like(sites.weights)
    for block in own_blocks(first_block, last_block):
        row = first_row + (block - first_block) * width * n_categories
        near_exponent, near_factor = scale_of(pruner, near, row, width * n_categories, is_scaled)
        far_exponent, far_factor = scale_of(pruner, far, row, width * n_categories, is_scaled)
        exponents += (near_exponent + far_exponent) * load(sites.weights, block)
        for _ in range(n_categories):
            at_zero = zeros_like(sites.weights)
            for state in range(width):
                both = partial_of(sites, pruner, near, block, row, state) * near_factor
                both *= partial_of(sites, pruner, far, block, row, state)
                at_zero += both * element(modes, first_entry + state)
            for mode in range(0, width, 4):
                entry = first_entry + mode * width
                a, b, c, d = matrix_times(sites, pruner, near, block, row, modes, entry, width)
                a, b, c, d = scaled((a, b, c, d), near_factor)
                e, f, g, h = matrix_times(sites, pruner, far, block, row, modes, entry, width)
                products = (a * e if mode else at_zero, b * f, c * g, d * h)
                store_four(pruner.spectrum, row + mode, scaled(products, far_factor))
            row += width
    return widened(exponents)


@subkernel
def profile(
    sites: SitePatterns, pruner: Pruner, edge: int, length: float
) -> tuple[float, float, float]:
    """The log-likelihood, less the scale that `focus` returned, if `edge` had this length.

    Its first two derivatives in the length follow. Overwrites the edge's `scores`.
    """
    value = slope = curvature = 0.0
    slopes = curvatures = zeros_like(sites.weights)
    values = widened(slopes)
    for partition in range(len(sites.partitions)):
        first_block, last_block, first_row, width, n_categories = layout_of(sites, partition)
        n_terms, n_sites = n_categories * width, sites.partitions[partition, 5]
        stride = set_terms(pruner.transitions, length, partition, n_terms)
        if n_sites:
            allowed, loss, bend = _ascertain(sites, pruner, partition, stride)
            value -= n_sites * math.log(allowed)
            slope += n_sites * loss
            curvature += n_sites * (bend + loss * loss)
            continue
        for block in own_blocks(first_block, last_block):
            row = first_row + (block - first_block) * n_terms
            likelihood, first, second = _add_terms(pruner, row, n_terms, stride)
            weights = load(sites.weights, block)
            values += widened(log(maximum(likelihood, 0.0)) * weights)
            inverse = full_like(sites.weights, 1.0) / maximum(likelihood, 1e-15)
            score = first * inverse
            store(pruner.scores, edge * len(sites.weights) + block, score)
            slopes += score * weights
            curvatures += (second * inverse - score * score) * weights
    totals = team_totals(pruner.board, values, slopes, curvatures)
    return value + totals[0], slope + totals[1], curvature + totals[2]


@subkernel
def _ascertain(
    sites: SitePatterns, pruner: Pruner, partition: int, stride: int
) -> tuple[float, float, float]:
    """The chance of no ruled-out pattern, and minus its two derivatives as shares of it."""
    first_block, last_block, first_row, width, n_categories = layout_of(sites, partition)
    chances = firsts = seconds = zeros_like(sites.weights)
    for block in own_blocks(first_block, last_block):
        row = first_row + (block - first_block) * n_categories * width
        chance, first, second = _add_terms(pruner, row, n_categories * width, stride)
        weights = load(sites.weights, block)
        chances += chance * weights
        firsts += first * weights
        seconds += second * weights
    ruled_out, loss, bend = team_totals(pruner.board, chances, firsts, seconds)
    allowed = max(1 - ruled_out, _LEAST_ALLOWED)
    return allowed, loss / allowed, bend / allowed


@subkernel
def _add_terms(pruner: Pruner, row: int, n_terms: int, stride: int) -> tuple[Lanes, Lanes, Lanes]:
    """A block's likelihoods and their two derivatives, at the length given to `set_terms`."""
    terms = pruner.transitions.work
    likelihood = first = second = zeros_like(terms)
    for term in range(0, n_terms, 4):
        coefficients = load_four(pruner.spectrum, row + term)
        likelihood = add_weighted(likelihood, coefficients, terms, term)
        first = add_weighted(first, coefficients, terms, stride + term)
        second = add_weighted(second, coefficients, terms, 2 * stride + term)
    return likelihood, first, second
