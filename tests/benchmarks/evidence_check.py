"""A set's marginal likelihood by a route that uses neither our model's density nor our walkers.

python -m tests.benchmarks.evidence_check DATA [--set DS8] [--mrbayes-seconds 150] [--work FOLDER]

It is the mass of a few topologies over their share of the posterior. MrBayes gives the share, and
importance sampling from independent Gammas gives the mass.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.special import logsumexp
from scipy.stats import gamma

from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.formats.tree_reader import read_trees
from mdtree_cli.trees.resolution import resolved
from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, MRBAYES_MODEL, files_of
from tests.building import posterior_of

TOPOLOGIES, DRAWS, BATCHES = 60, 5000, 10


def log_weights(posterior, topology, rng):
    parents, means = np.array([topology], np.int32), np.full((1, len(topology)), 0.02)
    for _ in range(3):
        shapes, means, *_ = posterior.match(parents, means, np.empty((1, 0)))
    proposal = gamma(0.85 * shapes, scale=means / (0.85 * shapes))
    lengths = proposal.rvs((DRAWS, len(topology)), rng)
    trees = Trees(parents.repeat(DRAWS, axis=0), lengths, np.empty((DRAWS, 0)))
    return posterior.log_joint(trees) - proposal.logpdf(lengths).sum(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    parser.add_argument("--set", choices=AGREED, default="DS8")
    parser.add_argument("--mrbayes-seconds", type=int, default=150)
    parser.add_argument("--work", type=Path, default=Path(tempfile.mkdtemp()))
    arguments = parser.parse_args()
    path, rng = files_of(arguments.set, arguments.data.resolve())[0], np.random.default_rng(0)
    alignment, work = read_alignment(path), arguments.work / arguments.set
    stems = harness.mrbayes_for(arguments.mrbayes_seconds, path, work, MRBAYES_MODEL, "nchains=1")
    chains = [read_trees(Path(f"{stem}.t"), alignment.taxa).trees for stem in stems]
    chains = [list(map(tuple, resolved(x[len(x) // 20 :])[0].tolist())) for x in chains]
    # A tenth of the trees choose the topologies, and the rest measure their share.
    choosing = Counter(tree for chain in chains for tree in chain[: len(chain) // 10])
    chosen = dict(choosing.most_common(TOPOLOGIES))
    hits = [tree in chosen for chain in chains for tree in chain[len(chain) // 10 :]]
    shares = np.array([part.mean() for part in np.array_split(hits, 2 * BATCHES)])

    posterior = posterior_of(alignment.states)
    weights = logsumexp([log_weights(posterior, topology, rng) for topology in chosen], axis=0)
    masses = np.exp(weights - weights.max())
    evidence = weights.max() + np.log(masses.mean() / shares.mean())
    error = np.hypot(*(x.std(ddof=1) / x.mean() / np.sqrt(len(x)) for x in (masses, shares)))
    print(f"{TOPOLOGIES} topologies hold {shares.mean():.3f} of {len(hits):,} trees")
    print(f"{evidence:.2f} ± {error:.2f}, {evidence - AGREED[arguments.set]:+.2f} from the agreed")


if __name__ == "__main__":
    main()
