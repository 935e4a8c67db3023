import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import AMINO_ACIDS
from mdtree_cli.evolution.model_names import parse_model
from tests import oracle
from tests.building import random_trees

FREQUENCIES = "+F{0.4,0.1,0.2,0.3}"
RESIDUES = "+F{" + ",".join(["0.03", "0.07"] * 10) + "}"
NUCLEOTIDE_MODELS = [
    "JC+I{0.2}",
    f"F81{FREQUENCIES}",
    "K80{3.5}+G4{0.4}",
    f"HKY{{6}}{FREQUENCIES}+I{{0.1}}+G4{{1.5}}",
    "SYM{1.5,4,0.5,0.8,6}+G8{0.1}",
    f"GTR{{1.5,4,0.5,0.8,6}}{FREQUENCIES}+G4{{0.5}}",
    f"GTR{{1.5,4,0.5,0.8,6}}{FREQUENCIES}+G4{{0.5}}+ASC",
]
PROTEIN_MODELS = ["POISSON", "LG+G4{0.7}", "WAG+I{0.2}", "JTT", f"LG{RESIDUES}+G4{{2}}", "WAG+ASC"]


def compare_with_iqtree(tmp_path, rng, model, alphabet, *options):
    size = len(alphabet)
    parents, lengths = random_trees(rng, 10, mean_length=0.15)
    matrix = oracle.rate_matrix(1.0, np.full(size, 1 / size))
    states = oracle.simulate(parents[0], lengths[0], 300, rng, matrix)
    states[rng.random(states.shape) < 0.05] = 2**size - 1
    if "ASC" in model:
        states = states[:, np.bitwise_and.reduce(states) == 0]
    if model.startswith("MK"):  # IQ-TREE gives every character the same number of states.
        states = states[:, (states == 1 << size - 1).any(axis=0)]
    alignment = oracle.write_fasta(tmp_path / "a.fasta", states, alphabet=alphabet)
    tree = oracle.write_newick(tmp_path / "t.nwk", parents[0], lengths[0])
    (ours,) = api.score_trees(alignment, tree, model=model).columns["log_likelihood"]
    theirs = oracle.iqtree_log_likelihood(alignment, tree, model, *options)
    assert ours == pytest.approx(theirs, abs=0.01)


@oracle.needs("iqtree2")
@pytest.mark.parametrize("model", NUCLEOTIDE_MODELS)
def test_nucleotide_models_match_iqtree(tmp_path, rng, model):
    compare_with_iqtree(tmp_path, rng, model, "ACGT")


@oracle.needs("iqtree2")
@pytest.mark.parametrize("model", PROTEIN_MODELS, ids=lambda model: model[:12])
def test_protein_models_match_iqtree(tmp_path, rng, model):
    compare_with_iqtree(tmp_path, rng, model, AMINO_ACIDS)


@oracle.needs("iqtree2")
@pytest.mark.parametrize("alphabet", ["01", "012", "01234"])
@pytest.mark.parametrize("model", ["MK", "MK+ASC", "MK+G4{0.8}+ASC"])
def test_mk_matches_iqtree(tmp_path, rng, model, alphabet):
    compare_with_iqtree(tmp_path, rng, model, alphabet, "-st", "MORPH")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("gtr + g4 + i", "GTR+I+G"),
        ("JC69+F", "F81"),
        ("HKY85+FQ", "K80"),
        ("K2P{2}+FO", "HKY{2}"),
        ("GTR{1/2/1/1/2}+F{.3,.2,.2,.3}+G6{1e+0}", "GTR{1,2,1,1,2,1}+F{0.3,0.2,0.2,0.3}+G6{1}"),
        ("Poisson+F", "POISSON+F"),
        ("LG+G4m", "LG+G"),
        ("Mk+ASC_LEWIS", "MK+ASC"),
    ],
)
def test_names_have_one_spelling(typed, name):
    assert str(parse_model(typed)) == name
    assert parse_model(name) == parse_model(typed)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("TIM2", "unknown model TIM2; use one of"),
        ("GTR+R4", "unknown modifier"),
        ("GTR+G+G8", "twice"),
        ("GTR+I+ASC", "keep one"),
        ("GTR{1,2}", "5 or 6"),
        ("HKY{0}", "above 0"),
        ("HKY{nan}", "must be from"),
        ("JC{1}", "no rates"),
        ("JC+G1", "2 to 32"),
        ("JC+I{1}", "below 1"),
        ("F81+F{1,1,1,1}", "sum to 4"),
        ("MK+F", "equal frequencies"),
        ("GTR+", "not a model's name"),
    ],
)
def test_bad_names_are_explained(name, cause):
    with pytest.raises(InputError, match=cause):
        parse_model(name)
