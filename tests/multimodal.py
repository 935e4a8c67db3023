"""Simulated posteriors with several modes, and what is known of them without mdtree's sampler."""

import numpy as np
from scipy import optimize, special, stats

from mdtree_cli.evolution.posterior import Posterior, Trees
from mdtree_cli.trees.keys import keys_of_splits, split_keys
from tests import oracle

SIX_TAXA = np.array([9, 6, 6, 7, 7, 8, 9, 8, 9])
"""As parents: ((t1,t2),((t3,t4),t5),t0)."""
SIX_LENGTHS = np.array([0.12, 0.08, 0.15, 0.1, 0.07, 0.14, 0.1, 0.09, 0.11])
_TREE_LENGTH_RATE = 0.1


def exchange_pairs(taxon_count, pair_count):
    """The image of each taxon when t0 and t1, t2 and t3 and so on are exchanged."""
    taxa = np.arange(taxon_count)
    return np.where(taxa < 2 * pair_count, taxa ^ 1, taxa)


def build_symmetric(gene, pair_count):
    """The gene, and a copy with pairs exchanged. A split and its image are equally probable."""
    return np.hstack([gene, gene[exchange_pairs(len(gene), pair_count)]])


def compute_split_frequencies(parents):
    """By the side of each inner split that is away from taxon 0."""
    topologies, counts = np.unique(parents, axis=0, return_counts=True)
    frequencies, taxon_count = {}, (parents.shape[1] + 3) // 2
    for topology, count in zip(topologies, counts, strict=True):
        for side in oracle.splits_of(enumerate(topology))[taxon_count:]:
            frequencies[side] = frequencies.get(side, 0) + count / len(parents)
    return frequencies


def map_split(side, taxon_count, pair_count):
    image = frozenset(exchange_pairs(taxon_count, pair_count)[list(side)].tolist())
    return frozenset(range(taxon_count)) - image if 0 in image else image


def compute_asymmetry(frequencies, taxon_count, pair_count):
    return max(
        abs(frequency - frequencies.get(map_split(side, taxon_count, pair_count), 0))
        for side, frequency in frequencies.items()
    )


def contains_split(parents, side):
    key = keys_of_splits([sum(1 << taxon for taxon in side)], (parents.shape[1] + 3) // 2)
    return (split_keys(parents) == key).any(axis=1)


def confine(posterior, side, is_present):
    """The posterior, with next to no mass outside the trees that have (or lack) a split."""

    def is_outside(trees):
        return contains_split(trees.parents, side) != is_present

    class Confined(Posterior):
        def log_likelihood(self, trees, values=None):
            return super().log_likelihood(trees, values) - 300 * is_outside(trees)

        def move(self, trees, *arguments):
            moved = super().move(trees, *arguments)
            is_rejected = is_outside(moved) & ~is_outside(trees)
            return Trees.join([moved, trees])[np.arange(len(trees)) + len(trees) * is_rejected]

    return Confined(posterior.alignment, posterior.model, posterior.branch_prior)


def simulate_gene(site_count, seed=0):
    """On `SIX_TAXA` under JC+G. With 1,000 sites or more, no other topology matters."""
    rng, rates = np.random.default_rng(seed), compute_gamma_rates(np.array(1.0))
    return oracle.simulate(SIX_TAXA, SIX_LENGTHS, site_count, rng, site_rates=rates)


def write_constant_partition(directory, gene, constant_count):
    """The paths of an alignment of `gene` and constant sites, and of its two partitions."""
    constant = np.tile(1 << np.arange(constant_count) % 4, (len(gene), 1))
    alignment = oracle.write_fasta(directory / "constant.fasta", np.hstack([gene, constant]))
    partitions, end = directory / "constant.part", gene.shape[1]
    partitions.write_text(f"DNA, gene = 1-{end}\nDNA, spacer = {end + 1}-{end + constant_count}\n")
    return alignment, partitions


def compute_gamma_rates(shapes):
    """(...,) -> (..., 4): the mean of each quarter."""
    bounds = special.gammaincinv(shapes[..., None], np.arange(5) / 4)
    return 4 * np.diff(special.gammainc(shapes[..., None] + 1, bounds))


def integrate_constant_partition(gene, constant_count):
    """The log evidence, and P(the constant partition's rate > 10), under JC+G and default priors.

    In terms of the gene's own branch lengths, the gene's likelihood does not depend on the rates.
    It is integrated by importance sampling, and the other partition's rate and shape on a grid.
    """
    edges, edge_count = list(enumerate(SIX_TAXA)), len(SIX_TAXA)
    log_gene_mass, gene_lengths = _integrate_gene(gene)
    fraction = constant_count / (constant_count + gene.shape[1])
    logits, logit_step = np.linspace(-18, 9, 500, retstep=True)
    log_shapes, log_shape_step = np.linspace(-12, 3, 200, retstep=True)
    shares, shapes = special.expit(logits), np.exp(log_shapes)
    gene_rates, own_rates = (1 - shares) / (1 - fraction), shares / fraction
    relative_rates = (own_rates / gene_rates)[:, None, None] * compute_gamma_rates(shapes)
    log_grid, masses = np.linspace(-25, 15, 1500), 0
    for lengths in gene_lengths:
        transitions = oracle.jc_transitions(lengths[:, None] * np.exp(log_grid))
        constant = np.ones((len(gene), 1), int)
        curve = oracle.site_likelihoods(edges, transitions, constant, np.full(4, 0.25))[:, 0]
        relative = np.interp(np.log(relative_rates + 1e-300), log_grid, 4 * curve).mean(axis=2)
        by_share = relative**constant_count @ (shapes * np.exp(-shapes)) * log_shape_step
        prior = np.exp(-_TREE_LENGTH_RATE * lengths.sum() / gene_rates) / gene_rates
        masses += by_share * prior * shares * (1 - shares) * logit_step / len(gene_lengths)
    constants = np.log(_TREE_LENGTH_RATE) + special.gammaln(edge_count) - np.log(105)
    log_evidence = log_gene_mass + np.log(masses.sum()) + constants - constant_count * np.log(4)
    return log_evidence, masses[own_rates > 10].sum() / masses.sum()


def _integrate_gene(gene):
    """The log of its likelihood's integral over lengths and shape, and 50 posterior lengths."""
    edges, (patterns, counts) = (
        list(enumerate(SIX_TAXA)),
        np.unique(gene, axis=1, return_counts=True),
    )

    def compute_log_density(logs):
        lengths, shapes = np.exp(logs[..., :-1]), np.exp(logs[..., -1])
        distances = np.moveaxis(
            lengths[..., None] * compute_gamma_rates(shapes)[..., None, :], -2, 0
        )
        transitions = oracle.jc_transitions(distances)
        sites = oracle.site_likelihoods(edges, transitions, patterns, np.full(4, 0.25)).mean(-2)
        prior = -shapes - (len(edges) - 1) * np.log(lengths.sum(axis=-1))
        return np.log(sites) @ counts + prior + logs.sum(axis=-1)

    mode = optimize.minimize(lambda x: -compute_log_density(x), np.log([*SIX_LENGTHS, 1])).x
    steps = 0.01 * np.eye(len(mode))
    hessian = sum(
        a * b * compute_log_density(mode + a * steps[:, None] + b * steps) / 4e-4
        for a in (-1, 1)
        for b in (-1, 1)
    )
    rng = np.random.default_rng(0)
    proposal = stats.multivariate_t(mode, np.linalg.inv(-hessian), df=30, seed=rng)
    draws = proposal.rvs(2000)
    log_weights = np.concatenate([compute_log_density(x) for x in np.split(draws, 20)])
    log_weights -= proposal.logpdf(draws)
    chosen = rng.choice(len(draws), 50, p=special.softmax(log_weights))
    return special.logsumexp(log_weights) - np.log(len(draws)), np.exp(draws[chosen, :-1])
