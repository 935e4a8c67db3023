"""The log-likelihood's derivative in every branch length."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, kernel
from mdtree_cli.evolution.edge_likelihood import focus, profile
from mdtree_cli.evolution.engine import Engine, Job
from mdtree_cli.evolution.messages import list_from_top, take_in_hand, take_tree
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.partials import Pruner, new_pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory, own_trees

_LIKELIHOODS_PER_GRADIENT = 5


def likelihood_gradients(
    engine: Engine, model: Processes, parents: Ints, lengths: Floats
) -> tuple[Floats, Floats]:
    """Canonical trees -> their log-likelihoods (trees,), and its slopes (trees, edges)."""
    found = np.empty(len(parents)), np.empty(parents.shape)
    job = Job(differentiate, (new_pruner, _new_route), _LIKELIHOODS_PER_GRADIENT)
    engine.run(job, model, (parents, lengths), found)
    return found


def _new_route(sites: SitePatterns, _: StateSets, memory: Memory) -> Ints:
    return memory.own((sites.n_edges,), np.int32)


@kernel
def differentiate(
    sites: SitePatterns,
    model: Processes,
    pruner: Pruner,
    route: Ints,
    parents: Ints,
    lengths: Floats,
    values: Floats,
    slopes: Floats,
) -> None:
    for tree in own_trees(len(parents)):
        take_tree(sites, model, pruner, parents, lengths, tree)
        list_from_top(pruner, sites.n_taxa, route)
        for position in range(len(route)):
            edge = as_index(route[position])
            take_in_hand(sites, pruner, edge)
            scale = focus(sites, pruner, edge)
            value, slopes[tree, edge], _ = profile(sites, pruner, edge, pruner.lengths[edge])
            if position == 0:
                values[tree] = scale + value
