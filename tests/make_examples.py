"""Simulate the files in `examples/`: python -m tests.make_examples"""

import numpy as np

from tests import oracle
from tests.formats.tree_oracle import random_parents
from tests.shell import EXAMPLES

TAXA = [f"taxon_{letter}" for letter in "ABCDEFGHIJKL"]
LOCI = {"gene1": (400, ""), "gene2": (600, "C"), "gene3": (500, "FK")}
"""Each one's sites, and the taxa that it lacks."""


def simulate(parents, lengths, n_sites, rng):
    matrix = oracle.rate_matrix([1, 4, 1, 1, 4, 1], np.array([0.3, 0.2, 0.2, 0.3]))
    site_rates = rng.gamma(0.8, 1 / 0.8, 200)
    states = oracle.simulate(parents, lengths, n_sites, rng, matrix, site_rates / site_rates.mean())
    rows = ["".join("ACGT"[cell.bit_length() - 1] for cell in row) for row in states.tolist()]
    return list(zip(TAXA, rows, strict=True))


def main():
    rng = np.random.default_rng(12)
    parents = random_parents(rng, len(TAXA))
    lengths = (0.015 + rng.exponential(0.06, len(parents))).round(4)
    (EXAMPLES / "twelve_taxa.nex").write_text(
        "#NEXUS\n[Simulated on twelve_taxa.nwk under HKY: kappa 4, frequencies 0.3 0.2 0.2 0.3,"
        " gamma shape 0.8.]\nbegin data;\ndimensions ntax=12 nchar=900;\nformat datatype=dna;\n"
        "matrix\n"
        + "".join(f"{name} {row}\n" for name, row in simulate(parents, lengths, 900, rng))
        + ";\nend;\n"
    )
    oracle.write_newick(EXAMPLES / "twelve_taxa.nwk", parents, lengths, TAXA)
    (EXAMPLES / "loci").mkdir(exist_ok=True)
    for locus, (n_sites, lacking) in LOCI.items():
        rows = simulate(parents, lengths, n_sites, rng)
        text = "".join(f">{name}\n{row}\n" for name, row in rows if name[-1] not in lacking)
        (EXAMPLES / "loci" / f"{locus}.fasta").write_text(text)


if __name__ == "__main__":
    main()
