"""`fit --trees`."""

import shutil
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from mdtree_cli import api
from mdtree_cli.formats.tree_writer import newick
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.topology_models import TopologyModel
from mdtree_cli.trees.keys import first_of_each_topology
from tests import oracle
from tests.building import every_topology, random_trees
from tests.formats.tree_oracle import CASES

QUICK = "density: {builders: 2, builder_steps: 60, recall_steps: 150}"
LEFT, RIGHT = ["((a,b),c)", "((a,c),b)"], ["((x,y),z)", "((x,z),y)"]
LINKED = [f"({left},(m,(n,(o,p))),{right});" for left in LEFT for right in RIGHT]


def text_of(parents):
    labels = [*oracle.names((len(parents) + 3) // 2), *[""] * len(parents)]
    return f"{newick(parents.tolist(), labels)};"


@pytest.fixture
def quick(save):
    return save(QUICK, "quick.yaml")


@pytest.fixture(scope="module")
def seven(tmp_path_factory):
    """A run on 30 weighted topologies of 7 taxa, with those and their weights."""
    folder, rng = tmp_path_factory.mktemp("seven"), np.random.default_rng(0)
    parents, weights = rng.permutation(every_topology(7))[:30], rng.dirichlet(np.ones(30))
    lines = (f"[&W {w}] {text_of(row)}\n" for row, w in zip(parents, weights, strict=True))
    (folder / "trees").write_text("".join(lines))
    (folder / "quick.yaml").write_text(QUICK)
    divergence = api.fit_trees(
        folder / "trees", out=folder / "run", preset=folder / "quick.yaml", seed=1
    )
    return folder, weights, divergence


def test_it_learns_the_weights(seven):
    folder, weights, divergence = seven
    log_q = api.score_trees(folder / "run", folder / "trees").columns["log_q"]
    assert weights @ (np.log(weights) - log_q) == pytest.approx(divergence)
    assert 0 < divergence < 0.1


def test_q_is_positive_sums_to_one_and_is_what_sample_draws(seven):
    run, topologies, count = seven[0] / "run", every_topology(7), 50_000
    q = np.exp(TopologyModel.open(RunFolder(run), 1).log_prob(topologies))
    assert q.min() > 0
    assert q.sum() == pytest.approx(1, abs=1e-5)
    which = first_of_each_topology(np.vstack([topologies, api.sample(run, count, seed=1).parents]))[
        1
    ]
    bins = np.unique(np.where(count * q < 5, -1, np.arange(945)), return_inverse=True)[1]
    expected = count * np.bincount(bins, q) / q.sum()
    assert chisquare(np.bincount(bins[which[945:]]), expected).pvalue > 0.001


@pytest.mark.parametrize("counts", [(45, 5, 5, 45), (64, 16, 16, 4)], ids=["linked", "independent"])
def test_it_learns_whether_distant_parts_change_together(tmp_path, save, quick, counts):
    trees = save("\n".join(np.repeat(LINKED, 10 * np.array(counts))))
    api.fit_trees(trees, out=tmp_path / "run", preset=quick, seed=1)
    log_q = api.score_trees(tmp_path / "run", save("\n".join(LINKED), "four")).columns["log_q"]
    assert 100 * np.exp(log_q) == pytest.approx(counts, abs=1.5)


def test_a_sample_too_varied_to_replay_at_once_is_thinned(tmp_path, save, quick, rng, monkeypatch):
    monkeypatch.setattr("mdtree_cli.inference.density.most_replayed", lambda _: 40)
    parents = random_trees(rng, 9, 200)[0]
    trees = save("\n".join(map(text_of, [*parents, *[parents[0]] * 200])))
    api.fit_trees(trees, out=tmp_path / "run", preset=quick, seed=1)
    log_q = api.score_trees(tmp_path / "run", trees).columns["log_q"]
    assert np.exp(log_q[0]) == pytest.approx(0.5, abs=0.05)


def test_the_commands(tmp_path, mdtree, quick):
    chain, run = CASES / "tree_mrbayes.t", tmp_path / "run"
    n_trees = api.consensus(chain).n_trees
    fit = mdtree("fit", "--trees", chain, "--out", run, "--preset", quick, "--seed", 1)
    assert (fit.code, fit.out) == (0, "")
    assert f"6 taxa, {n_trees} trees" in fit.err
    sample = mdtree("sample", run, "-n", 200, "--format", "newick", "--seed", 1)
    assert "marked raw" in sample.err
    assert ":" not in sample.out.replace("&&NHX:", "").partition("[")[0]
    assert Counter(sample.out.splitlines()).most_common(1)[0][1] > 150
    (tmp_path / "drawn").write_text(sample.out)
    assert api.consensus(tmp_path / "drawn").n_trees == 200
    score = mdtree("score", run, "--trees", CASES / "base.nwk")
    assert score.out.startswith("tree\tlog_q\n")
    assert "already finished" in mdtree("fit", "--trees", chain, "--out", run, "--resume").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score RUN", "was fitted to trees"),
        ("sample RUN --out PREFIX", "no likelihoods"),
        ("fit ALIGNMENT --out RUN --resume", "was fitted to trees"),
        ("fit --trees TREES --out RUN", "already holds a run"),
        ("fit --trees NEWICK --out RUN --resume", "other trees"),
        ("fit --trees TREES --out NEW --model JC", "--model: is for an alignment"),
        ("fit --trees TREES --out NEW --preset paper", "need an alignment"),
        ("fit --trees STAR --out NEW", "polytomy"),
        ("fit --trees ALIGNMENT --out NEW", "base.fasta"),
        ("fit ALIGNMENT --out NEW --burnin 0.1", "for --trees"),
    ],
)
def test_refusals(tmp_path, mdtree, save, seven, arguments, cause):
    paths = {"RUN": shutil.copytree(seven[0] / "run", tmp_path / "run"), "NEW": tmp_path / "new"}
    paths |= {
        "ALIGNMENT": CASES / "base.fasta",
        "NEWICK": CASES / "base.nwk",
        "PREFIX": tmp_path / "p",
    }
    paths |= {"TREES": seven[0] / "trees", "STAR": save("(a,b,c,(d,e));")}
    result = mdtree(*(paths.get(word, word) for word in arguments.split()))
    assert result.code == 2
    assert cause in result.err.splitlines()[-1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "trees"]
