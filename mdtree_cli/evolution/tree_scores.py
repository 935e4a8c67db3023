"""The likelihood, prior and parsimony of trees that a user brings."""

from collections.abc import Callable, Sequence

import numpy as np

from mdtree_cli.arrays import Bools, Floats, Ints
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.parsimony import pack_state_sets, parsimony_scores
from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.evolution.substitution import Values
from mdtree_cli.trees.resolution import resolved
from mdtree_cli.trees.topology import child_pairs
from mdtree_cli.trees.tree import Tree


def score_given_trees(
    posterior: Posterior,
    values: Values,
    given: Sequence[Tree],
    log_q: Callable[[Ints], Floats] | None,
) -> dict[str, Floats]:
    """The columns that apply to any of the trees, with NaN for those to which they do not.

    The likelihood and prior need every branch's length. All but the likelihood need a binary tree.
    """
    parents, lengths = resolved(given)
    for number in np.flatnonzero((lengths < 0).any(axis=1))[:1]:
        raise InputError(f"tree {number + 1} has a negative branch length")
    is_binary = np.array([tree.is_binary for tree in given])
    has_lengths = ~np.isnan(lengths.sum(axis=1))
    trees = Trees(parents, lengths, np.empty((len(parents), 0)))
    sets = pack_state_sets(posterior.alignment.states)

    measures: dict[str, tuple[Callable[[Trees], Floats | Ints], Bools]] = {
        "log_likelihood": (lambda some: posterior.log_likelihood(some, values), has_lengths),
        "log_prior": (lambda some: posterior.log_prior(some, values), has_lengths & is_binary),
        "parsimony": (lambda some: parsimony_scores(sets, child_pairs(some.parents)), is_binary),
    }
    if log_q is not None:
        measures["log_q"] = (lambda some: log_q(some.parents), is_binary)
    columns: dict[str, Floats] = {}
    for name, (measure, applies) in measures.items():
        if applies.any():
            columns[name] = np.full(len(trees), np.nan)
            columns[name][applies] = measure(trees[applies])
    if not columns:
        raise InputError("its trees have polytomies and no branch lengths, so no score applies")
    return columns
