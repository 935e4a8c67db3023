"""The log-likelihood of a batch of trees."""

import numpy as np

from mdtree_cli.arrays import Floats, Ints
from mdtree_cli.compiled import as_index, kernel
from mdtree_cli.evolution.edge_likelihood import focus, profile
from mdtree_cli.evolution.engine import Engine, Job
from mdtree_cli.evolution.four_states import climb, has_four_states, new_climber
from mdtree_cli.evolution.messages import load_tree, send
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.partials import Pruner, new_pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory, own_trees


def log_likelihoods(engine: Engine, model: Processes, parents: Ints, lengths: Floats) -> Floats:
    """Canonical trees, (trees, edges) twice -> (trees,)."""
    result, job = np.empty(len(parents)), Job(prune, (new_pruner, _new_stack), 1)
    if has_four_states(engine.sites):
        job = Job(climb, (new_climber,), 1)
    engine.run(job, model, (parents, lengths), (result,))
    return result


def _new_stack(sites: SitePatterns, _: StateSets, memory: Memory) -> Ints:
    return memory.own((sites.n_edges,), np.int64)


@kernel
def prune(
    sites: SitePatterns,
    model: Processes,
    pruner: Pruner,
    stack: Ints,
    parents: Ints,
    lengths: Floats,
    result: Floats,
) -> None:
    """Each message is used once, so they are kept on a stack, which stays in the cache."""
    edge, root = as_index(0), parents.shape[1]
    for depth in range(root):
        stack[depth] = depth * sites.n_rows
    for tree in own_trees(len(parents)):
        load_tree(sites, model, pruner, parents, lengths, tree)
        depth = 0
        for node in range(sites.n_taxa, root + 1):
            for slot in range(3):
                tip = as_index(pruner.edges_at[node, slot])
                if 0 < tip < sites.n_taxa:
                    pruner.first_rows[tip] = stack[depth]
                    send(sites, pruner, tip, tip)
                    depth += 1
            if node < root:
                pruner.first_rows[node] = stack[depth]
                send(sites, pruner, node, node)
                stack[depth - 2], stack[depth] = stack[depth], stack[depth - 2]
                depth -= 1
        scale = focus(sites, pruner, edge)
        result[tree] = scale + profile(sites, pruner, edge, pruner.lengths[edge])[0]
