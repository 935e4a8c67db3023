"""Whole fits against answers that are known by other means."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from mdtree_cli import api
from mdtree_cli.evolution.parsimony import pack_state_sets, parsimony_scores
from mdtree_cli.inference.chains import KernelSchedule
from mdtree_cli.inference.correction import pick_corrected
from mdtree_cli.inference.draws import Mixture, draw
from mdtree_cli.inference.estimates import estimate
from mdtree_cli.inference.fitted import Fitted
from mdtree_cli.trees.topology import child_pairs
from tests import oracle
from tests.building import every_topology, model_of, posterior_of

BITS = {"A": 1, "C": 2, "G": 4, "T": 8, "R": 5, "?": 15}
PRIORS = ["exp:10", "compound"]
FIVE_TAXA = {
    "mixed": "AACGTAAGCCTA AACGTCAGCTTR ACCGTCGGCCTA ACCTTAGGCT?A GACGTAAGCCTA",
    "identical sequences": "AACGTAAGCCTA AACGTAAGCCTA AACGTAAGCCTA ACCTTAGGCTTA AACGTAAGCCTA",
    "star": "CACGTAAGCCTA AGCGTAAGCCTA AATGTAAGCCTA AACATAAGCCTA AACGCAAGCCTA",
    "no data for one": "AACGTAAGCCTA AACGTAAGCTTA ???????????? ACCTTAGGCCTA ACCTTAGGCCTG",
}


def states_of(case):
    return np.array([[BITS[cell] for cell in row] for row in FIVE_TAXA[case].split()])


def fit(tmp_path, states, prior):
    alignment = oracle.write_fasta(tmp_path / "a.fasta", states)
    if (states == 15).all():  # With no symbols at all, FASTA would not say what the data are.
        rows = "".join(f"{name} {'?' * states.shape[1]}\n" for name in oracle.names(len(states)))
        size = f"ntax={len(states)} nchar={states.shape[1]}"
        alignment.write_text(
            f"#NEXUS\nbegin data; dimensions {size}; format datatype=dna; matrix\n{rows};end;"
        )
    assert api.fit(alignment, tmp_path / "run", model="JC", branch_prior=prior, seed=1).converged
    return api.score(tmp_path / "run", 40_000, seed=2), api.sample(tmp_path / "run", 20_000, seed=3)


@pytest.mark.parametrize(
    ("case", "prior"), [("mixed", "compound"), *((case, "exp:10") for case in FIVE_TAXA)]
)
def test_five_taxa_match_brute_force(tmp_path, case, prior):
    states = states_of(case)
    log_evidence, probabilities, tree_length = oracle.brute_force(states, prior, 17)
    assert max(probabilities.values()) < 0.8
    score, sample = fit(tmp_path, states, prior)
    assert score.log_marginal_likelihood == pytest.approx(log_evidence, abs=0.04)
    assert score.elbo < log_evidence
    counts = Counter(map(oracle.topology_of, sample.parents))
    assert {key: counts[key] / 20_000 for key in probabilities} == pytest.approx(
        probabilities, abs=0.015
    )
    assert sample.lengths.sum(axis=1).mean() == pytest.approx(tree_length, rel=0.05)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("n_taxa", [6, 20])
def test_no_data_gives_the_prior_and_evidence_zero(tmp_path, prior, n_taxa):
    score, sample = fit(tmp_path, np.full((n_taxa, 10), 15), prior)
    assert score.standard_error < 0.015
    assert score.log_marginal_likelihood == pytest.approx(0, abs=4 * score.standard_error)
    shape, scale = (1, 10) if prior == "compound" else (2 * n_taxa - 3, 0.1)
    assert kstest(sample.lengths[:2000].sum(axis=1), "gamma", (shape, 0, scale)).pvalue > 0.001
    if n_taxa == 6:
        counts = Counter(map(oracle.topology_of, sample.parents[:2000]))
        assert len(counts) == 105
        assert chisquare(list(counts.values())).pvalue > 0.001


def test_chains_correct_a_model_that_misses_most_of_the_posterior(rng):
    states = states_of("mixed")
    log_evidence, probabilities, _ = oracle.brute_force(states, "exp:10", 17)
    model, topologies = model_of(posterior_of(states)), every_topology(5)
    ranked = sorted(topologies, key=lambda row: -probabilities[oracle.topology_of(row)])
    only = ranked[1]
    model.inserter.draw = lambda count, _: (np.tile(only, (count, 1)), np.zeros(count))
    model.log_prob_topologies = lambda parents: -50.0 * (parents != only).any(axis=1)
    chains = model.posterior.move(draw(model, 128, rng).trees, 20, rng)
    fitted = Fitted(Mixture.from_component(model), chains, KernelSchedule(2, 4))
    picked = pick_corrected(fitted, 10_000, True, rng)
    counts = Counter(map(oracle.topology_of, picked.trees.parents))
    assert {key: counts[key] / 10_000 for key in probabilities} == pytest.approx(
        probabilities, abs=0.025
    )
    evidence = estimate(fitted, 40_000, rng)[0]
    assert evidence.raw_log_marginal_likelihood < log_evidence - 1
    assert evidence.log_marginal_likelihood == pytest.approx(log_evidence, abs=0.15)


def test_long_branch_attraction_does_not_mislead(tmp_path, rng):
    """The long branches, to taxa 0 and 2, are not sisters, though parsimony is sure they are."""
    truth, lengths = np.array([5, 5, 4, 4, 5], np.int32), np.array([0.9, 0.03, 0.9, 0.03, 0.03])
    states = oracle.simulate(truth, lengths, 20_000, rng)
    quartets = every_topology(4)
    best = quartets[parsimony_scores(pack_state_sets(states), child_pairs(quartets)).argmin()]
    assert frozenset({1, 3}) in oracle.topology_of(best)
    _, sample = fit(tmp_path, states, "exp:10")
    assert (sample.parents == truth).all(axis=1).mean() > 0.99


def test_the_base_case_has_the_evidence_found_by_enumeration(fitted):
    assert api.score(fitted, seed=1).log_marginal_likelihood == pytest.approx(-173.63, abs=0.04)
