"""Free parameters, against their priors and against quadrature."""

import json

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.special import logsumexp

from mdtree_cli import api
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.formats.alignments import read_alignment
from mdtree_cli.inference.draws import draw
from mdtree_cli.inference.laplace import place_parameters
from mdtree_cli.inference.moves import move, move_partition_rate
from mdtree_cli.runs.modelling import ModelOptions, define_posterior
from tests import mrbayes, oracle
from tests.building import add_noise, model_of, posterior_of, random_trees, simulated

NO_DATA = """#NEXUS
begin data; dimensions ntax=5 nchar=10; format datatype=mixed(dna:1-8,protein:9-10); matrix
{rows};end;
begin mrbayes; partition x=3: 1-5, 6-8, 9-10; set partition=x;
lset applyto=(1) nst=6 rates=invgamma; lset applyto=(2) nst=2;
prset applyto=(2) statefreqpr=fixed(equal); prset applyto=(3) aamodelpr=fixed(equalin);
prset applyto=(all) ratepr=variable; end;
""".format(rows="".join(f"t{k} ??????????\n" for k in range(5)))


def test_with_no_data_every_parameter_follows_its_prior(tmp_path):
    (tmp_path / "a.nex").write_text(NO_DATA)
    assert api.fit(tmp_path / "a.nex", tmp_path / "run", seed=1).converged
    score = api.score(tmp_path / "run", seed=1)
    assert score.log_marginal_likelihood == pytest.approx(0, abs=4 * score.standard_error)
    columns = api.sample(tmp_path / "run", 8000, seed=1).columns
    assert np.abs(columns.pop("LnL")).max() < 1e-3
    del columns["LnPr"]
    priors = {
        "TL": stats.expon(scale=10),
        "kappa": stats.betaprime(1, 1),
        "alpha": stats.expon(),
        "pinvar": stats.uniform(),
        "r(": stats.beta(1, 5),
        **{f"m{{{k}}}": stats.beta(1, 2, scale=10 / n) for k, n in ((1, 5), (2, 3), (3, 2))},
        **{f"pi({base})": stats.beta(1, 3) for base in "ACGT"},
        "pi(": stats.beta(1, 19),
    }
    assert len(columns) == 37
    for name, values in columns.items():
        prior = next(prior for start, prior in priors.items() if name.startswith(start))
        assert stats.kstest(values[:2000], prior.cdf).pvalue > 1e-4, name


@pytest.mark.parametrize("branch_prior", ["compound", "exp:10"])
def test_the_partition_rate_move_keeps_the_prior(save, rng, branch_prior):
    options = ModelOptions(branch_prior=branch_prior)
    posterior = define_posterior(read_alignment(save(NO_DATA)), "a", options, print)
    coordinates = rng.standard_normal((3000, posterior.n_parameters))
    parents = random_trees(rng, 5)[0].repeat(3000, axis=0)
    means = 1 / posterior.prior_rates(coordinates)[:, None]
    trees = start = Trees(parents, rng.exponential(means, parents.shape), coordinates)
    for _ in range(30):
        trees = move_partition_rate(posterior, trees, rng)
    for index in posterior.model.rate_coordinates:
        assert abs(np.corrcoef(start.parameters[:, index], trees.parameters[:, index])[0, 1]) < 0.4
        assert stats.kstest(trees.parameters[:, index], "norm").pvalue > 0.001
    shape, scale = (1, 10) if branch_prior == "compound" else (7, 0.1)
    assert stats.kstest(trees.lengths.sum(axis=1), "gamma", (shape, 0, scale)).pvalue > 0.001


def k80_by_quadrature(states, with_invariant_and_gamma):
    """The log evidence and the mean of kappa / (1 + kappa), under exp:4."""
    grid = stats.qmc.Sobol(8, seed=0).random_base2(18).T
    lengths, ratio = -np.log(grid[:5]) / 4, grid[5]
    rates, shares = np.ones((1, len(ratio))), np.ones((1, 1))
    if with_invariant_and_gamma:
        shape, invariant = -np.log(grid[6]), grid[7]
        lower = 2 * stats.gamma.cdf(stats.gamma.median(shape), shape + 1)
        rates = np.array([lower, 2 - lower, 0 * lower]) / (1 - invariant)
        shares = np.array([(1 - invariant) / 2, (1 - invariant) / 2, invariant])
    kappa = ratio / (1 - ratio)
    distances = (lengths[:, None] * rates / (kappa + 2))[..., None, None]
    same_kind = np.equal.outer(np.arange(4) % 2, np.arange(4) % 2)
    transitions = 0.25 + (0.5 * same_kind - 0.25) * np.exp(-4 * distances)
    transitions += (np.eye(4) - 0.5 * same_kind) * np.exp(
        -2 * distances * (kappa + 1)[:, None, None]
    )
    log_likelihoods = [
        np.log(
            (
                shares[..., None] * oracle.site_likelihoods(tree, transitions, states, [0.25] * 4)
            ).sum(0)
        ).sum(axis=1)
        for tree in oracle.all_topologies(4)
    ]
    total = logsumexp(log_likelihoods)
    return total - np.log(3 * len(ratio)), np.exp(log_likelihoods - total).sum(axis=0) @ ratio


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    folder, states = tmp_path_factory.mktemp("two"), simulated(4, 16, seed=2, mean_length=0.25)
    alignment = oracle.write_fasta(folder / "a.fasta", states)
    for name, model in (("plain", "K80"), ("rich", "K80+I+G2")):
        assert api.fit(
            alignment, folder / name, model=model, branch_prior="exp:4", seed=1
        ).converged
    return folder, k80_by_quadrature(states, False), k80_by_quadrature(states, True)


def test_evidence_and_bayes_factor_match_quadrature(two_runs, mdtree):
    folder, (plain, _), (rich, _) = two_runs
    result = mdtree("score", folder / "plain", folder / "rich", "--json", "-n", 40_000, "--seed", 1)
    first, second = json.loads(result.out)["runs"]
    assert first["log_marginal_likelihood"] == pytest.approx(plain, abs=0.03)
    assert second["log_marginal_likelihood"] == pytest.approx(rich, abs=0.03)
    factor = first["log_bayes_factor"] - second["log_bayes_factor"]
    assert factor == pytest.approx(plain - rich, abs=0.04)
    assert 0 < first["log_bayes_factor_error"] + second["log_bayes_factor_error"] < 0.02
    assert "log Bayes factor" in mdtree("score", folder / "plain", folder / "rich").out


def test_parameters_match_quadrature(two_runs, mdtree):
    folder, _, (_, mean_ratio) = two_runs
    kappas = api.sample(folder / "rich", 10_000, seed=1).columns["kappa"]
    assert (kappas / (1 + kappas)).mean() == pytest.approx(mean_ratio, abs=0.01)
    lines = mdtree("score", folder / "rich", "--seed", 1).out.splitlines()
    _, median, lower, _, upper = next(line for line in lines if line.startswith("kappa")).split()
    shares = [(kappas < float(bound)).mean() for bound in (lower, median, upper)]
    assert shares == pytest.approx([0.025, 0.5, 0.975], abs=0.02)


def test_runs_on_other_data_have_no_bayes_factor(two_runs, fitted, mdtree):
    result = mdtree("score", two_runs[0] / "plain", fitted)
    assert (result.code, "other data" in result.err) == (2, True)


def test_trees_are_scored_at_the_posterior_means(two_runs, tmp_path, mdtree):
    folder = two_runs[0]
    (tmp_path / "t").write_text("(t0:.1,t1:.2,(t2:.3,t3:.1):.1);")
    result = mdtree("score", folder / "plain", "--trees", tmp_path / "t")
    assert "posterior means" in result.err
    refused = mdtree("score", folder / "a.fasta", "--trees", tmp_path / "t", "--model", "K80")
    assert (refused.code, "free parameters" in refused.err) == (2, True)


@oracle.needs("mb")
def test_mrbayes_summarises_our_files(two_runs, tmp_path, mdtree):
    assert mdtree("sample", two_runs[0] / "rich", "-n", 400, "--out", tmp_path / "x").out == ""
    mrbayes.run(tmp_path, "x.mb.nex")
    ours = mrbayes.read_columns(tmp_path / "x.p")
    assert list(ours) == ["Gen", "LnL", "LnPr", "TL", "kappa", "alpha", "pinvar"]
    rows = [line.split("\t") for line in (tmp_path / "x.pstat").read_text().splitlines()[-4:]]
    means = {name: float(mean) for name, mean, *_ in rows}
    assert means == pytest.approx({name: ours[name].mean() for name in list(ours)[3:]}, rel=1e-5)
    assert (tmp_path / "x.con.tre").exists()
    assert mdtree("sample", two_runs[0] / "rich", "--out", tmp_path / "x").code == 2


@pytest.fixture
def bent_model(rng):
    """On no data, with a q that is neither the prior nor simple."""
    model = model_of(posterior_of(np.full((4, 5), 15), "K80+I+G", "compound"))
    place_parameters(model, draw(model, 2, rng).trees)
    add_noise([*model.parameter_flow.parameters(), model.branch_head.stretch], 0.05, rng)
    return model


def test_the_flow_has_the_density_that_it_claims(bent_model, rng):
    flow = bent_model.parameter_flow
    points = flow.draw(200_000, rng)
    narrow = stats.norm.logpdf(points, 0.1, 0.6).sum(axis=1)
    assert np.exp(narrow - flow.log_prob(points)).mean() == pytest.approx(1, abs=0.02)
    with torch.no_grad():
        base = flow._to_base(flow.whiten(points[:5000]))[0].numpy()
    assert stats.kstest(base[:, -1], stats.t(flow.freedom).cdf).pvalue > 0.001


def test_parameter_moves_keep_the_posterior(bent_model, rng):
    trees = draw(bent_model, 3000, rng).trees
    trees.parameters[:] = rng.standard_normal(trees.parameters.shape)
    rates = bent_model.posterior.prior_rates(trees.parameters)
    trees.lengths[:] = rng.exponential(1 / rates[:, None], trees.lengths.shape)
    moved = move(bent_model, trees, 8, rng)
    assert abs(np.corrcoef(trees.parameters[:, 0], moved.parameters[:, 0])[0, 1]) < 0.2
    for column in moved.parameters.T:
        assert stats.kstest(column, "norm").pvalue > 0.001
