"""Slow, plain twins of the kernels, and simulated data. Nothing here uses mdtree's numerics."""

import functools
import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import logsumexp
from scipy.stats import qmc

JC = (np.ones((4, 4)) - 4 * np.eye(4)) / 3


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def names(n_taxa):
    return tuple(f"t{number}" for number in range(n_taxa))


def all_topologies(n_taxa):
    """Every unrooted topology, as a list of edges, by adding each taxon to each edge."""
    trees = [[(0, n_taxa), (1, n_taxa), (2, n_taxa)]]
    for taxon in range(3, n_taxa):
        joint = n_taxa + taxon - 2
        trees = [
            [*tree[:k], *tree[k + 1 :], (one, joint), (other, joint), (taxon, joint)]
            for tree in trees
            for k, (one, other) in enumerate(tree)
        ]
    return trees


def splits_of(edges):
    """For each edge, the taxa on its side away from taxon 0."""
    edges = [tuple(map(int, edge)) for edge in edges]
    n_taxa = (len(edges) + 3) // 2
    sides = {}

    def visit(node, came_by):
        side = {node} if node < n_taxa else set()
        for index, edge in enumerate(edges):
            if node in edge and index != came_by:
                sides[index] = frozenset(visit(sum(edge) - node, index))
                side |= sides[index]
        return side

    visit(0, None)
    return [sides[index] for index in range(len(edges))]


def topology_of(parents):
    return frozenset(splits_of(enumerate(parents)))


def site_likelihoods(edges, transitions, states, frequencies):
    """Felsenstein's pruning. `transitions` is (edges, ..., from, to); returns (..., sites)."""
    allowed = (states[..., None] >> np.arange(len(frequencies)) & 1).astype(float)

    def partials(node, came_by):
        product = allowed[node] if node < len(states) else 1.0
        for index, edge in enumerate(edges):
            if node in edge and index != came_by:
                below = partials(sum(edge) - node, index)
                product = product * (below @ np.swapaxes(transitions[index], -1, -2))
        return product

    return partials(0, None) @ frequencies


def rate_matrix(exchange_rates, frequencies):
    matrix = np.zeros((len(frequencies),) * 2)
    matrix[np.triu_indices(len(frequencies), 1)] = exchange_rates
    matrix = (matrix + matrix.T) * frequencies
    matrix -= np.diag(matrix.sum(axis=1))
    return matrix / -(matrix.diagonal() @ frequencies)


def jc_transitions(lengths):
    kept = np.exp(-4 / 3 * np.asarray(lengths))[..., None, None]
    return kept * np.eye(4) + (1 - kept) / 4


def brute_force(states, branch_prior, log_points=15):
    """The JC log evidence, and each topology's probability and mean tree length.

    Every topology's likelihood is averaged over a quasi-random grid on the prior.
    """
    return _brute_force(tuple(map(tuple, states)), branch_prior, log_points)


@functools.cache
def _brute_force(rows, branch_prior, log_points):
    states = np.array(rows)
    n_edges = 2 * len(states) - 3
    grid = -np.log(qmc.Sobol(n_edges + 1, seed=0).random_base2(log_points).T)
    if branch_prior == "compound":
        lengths = 10 * grid[-1] * grid[:-1] / grid[:-1].sum(axis=0)
    else:
        lengths = grid[:-1] / float(branch_prior.removeprefix("exp:"))
    transitions, trees = jc_transitions(lengths), all_topologies(len(states))
    log_likelihoods = np.array(
        [
            np.log(site_likelihoods(tree, transitions, states, np.full(4, 0.25))).sum(axis=1)
            for tree in trees
        ]
    )
    shares = np.exp(log_likelihoods - logsumexp(log_likelihoods))
    topologies = [frozenset(splits_of(tree)) for tree in trees]
    return (
        logsumexp(log_likelihoods) - np.log(shares.size),
        dict(zip(topologies, shares.sum(axis=1), strict=True)),
        shares.sum(axis=0) @ lengths.sum(axis=0),
    )


def fewest_changes(edges, states):
    """Parsimony, by trying every state at every internal node."""
    n_taxa, total = len(states), 0
    for column in states.T:
        choices = [[state for state in range(4) if cell >> state & 1] for cell in column]
        total += min(
            sum(labels[one] != labels[other] for one, other in edges)
            for labels in itertools.product(*choices, *[range(4)] * (n_taxa - 2))
        )
    return total


def simulate(parents, lengths, n_sites, rng, matrix=JC, site_rates=(1.0,)):
    """Bit masks (taxa, sites). Each site takes one of `site_rates` at random."""
    n_states = len(matrix)
    category = rng.integers(len(site_rates), size=n_sites)
    stationary = expm(1000 * matrix)[0]
    nodes = {len(parents): rng.choice(n_states, n_sites, p=stationary / stationary.sum())}
    for node in reversed(range(len(parents))):
        rows = np.array([expm(matrix * lengths[node] * rate) for rate in site_rates]).cumsum(axis=2)
        cumulative = rows[category, nodes[parents[node]], :-1]
        nodes[node] = (rng.random((n_sites, 1)) > cumulative).sum(axis=1)
    return np.array([1 << nodes[tip] for tip in range((len(parents) + 3) // 2)], np.uint32)


def write_fasta(path, states, taxa=None, alphabet="ACGT"):
    symbols = {1 << state: symbol for state, symbol in enumerate(alphabet)}
    symbols |= {5: "R", 10: "Y"} if alphabet == "ACGT" else {}
    rows = ("".join(symbols.get(cell, "?") for cell in row) for row in states.tolist())
    pairs = zip(taxa or names(len(states)), rows, strict=True)
    path.write_text("".join(f">{name}\n{row}\n" for name, row in pairs))
    return path


def write_newick(path, parents, lengths, taxa=None):
    texts = dict(enumerate(taxa or names((len(parents) + 3) // 2)))
    children = {}
    for node, parent in enumerate(parents):
        text = texts.get(node) or f"({','.join(children[node])})"
        children.setdefault(parent, []).append(f"{text}:{lengths[node]:.8f}")
    path.write_text(f"({','.join(children[len(parents)])});\n")
    return path


def iqtree_log_likelihood(alignment, tree, model, *options):
    command = ["iqtree2", "-s", alignment, "-te", tree, "-m", model, "-blfix", "-keep-ident"]
    command += ["-redo", "-nt", "1", "-blmin", "1e-9", "-pre", tree.with_name("iqtree"), *options]
    subprocess.run(command, check=True, capture_output=True)
    report = tree.with_name("iqtree.iqtree").read_text()
    return float(re.search(r"Log-likelihood of the tree: (\S+)", report)[1])


def overlaps(boxes):
    """How many pairs meet, of boxes given as their left, right, low and high edges."""
    left, right, low, high = np.array(boxes, float).T[:, :, None]
    meet = (left < right.T) & (right > left.T) & (low < high.T) & (high > low.T)
    return int(np.triu(meet, 1).sum())
