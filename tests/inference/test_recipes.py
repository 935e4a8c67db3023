"""The published recipes. `tests/benchmarks/recipes.py` trains them for longer."""

import itertools
import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.inference.recipe import Moment
from mdtree_cli.inference.variational import vimco_signals
from mdtree_cli.runs.presets import load_preset
from tests import oracle
from tests.building import posterior_of, random_trees, simulated
from tests.formats.tree_oracle import CASES
from tests.inference.test_posterior import states_of

BASE = CASES / "base.fasta"
BINS = {"lengths": "bins", "bin_width": 0.02, "bins": 16}
RECIPES = {"paper": "variational", "artree": "variational", "phylogfn": "balance"}


@pytest.fixture
def shortened(save):
    """Narrow networks that take few, long steps."""

    def shortened(name, steps, rounds=3, rate=3e-3, joining=None, **changes):
        schedule = {"steps": steps, "rounds": rounds, "annealing_steps": steps // 4}
        schedule |= {"learning_rate": rate, "most_learning_rate": rate} | changes
        sections = {RECIPES[name]: schedule, "training": {"walkers": 32, "effort": 200}}
        if name == "phylogfn":
            sections["joining"] = {"width": 32, "layers": 1} | (joining or {})
        else:
            sections["model"] = {"builder_width": 32, "branch_width": 16}
        return save(json.dumps({"extends": name} | sections), "short.yaml")

    return shortened


@pytest.mark.parametrize("model", ["JC", "GTR+I+G"])
def test_gradients_match_differences_of_the_likelihood(rng, model):
    posterior = posterior_of(simulated(9, 70), model)
    exact = type(posterior)(posterior.alignment, posterior.model, posterior.branch_prior, True)
    parents, lengths = random_trees(rng, 9, 2)
    trees = Trees(parents, lengths + 0.01, rng.normal(size=(2, posterior.n_parameters)))
    values, slopes = posterior.likelihood_gradients(trees)
    assert values == pytest.approx(exact.log_likelihood(trees), abs=1e-3)
    for edge, step in enumerate(1e-6 * np.eye(15)):
        up, down = (Trees(parents, trees.lengths + x, trees.parameters) for x in (step, -step))
        difference = (exact.log_likelihood(up) - exact.log_likelihood(down)) / 2e-6
        assert slopes[:, edge] == pytest.approx(difference, rel=1e-3, abs=1e-2)


@pytest.mark.parametrize("count", [2, 3])
def test_vimco_is_an_unbiased_gradient_of_the_bound(rng, count):
    """Over every way to draw from a distribution on three things."""
    logits, log_p = rng.normal(size=(2, 3))
    draws = np.array(list(itertools.product(range(3), repeat=count)))

    def bound(logits):
        q = softmax(logits)
        return q[draws].prod(axis=1) @ logsumexp((log_p - np.log(q))[draws], axis=1)

    q = softmax(logits)
    found = sum(
        q[each].prod() * vimco_signals((log_p - np.log(q))[each]) @ (np.eye(3)[each] - q)
        for each in draws
    )
    expected = [(bound(logits + step) - bound(logits - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "steps", "changes", "most_distance"),
    [
        ("paper", 600, {"samples": 32}, 0.1),
        ("artree", 600, {"samples": 32, "estimator": "rws"}, 0.1),
        ("phylogfn", 300, {"rate": 5e-3, "samples": 48}, 0.05),
        ("phylogfn", 400, {"rate": 5e-3, "samples": 48, "joining": BINS}, 0.06),
    ],
    ids=["paper", "artree with RWS", "phylogfn", "phylogfn with bins"],
)
def test_five_taxa_match_brute_force(tmp_path, shortened, name, steps, changes, most_distance):
    states, run = states_of("mixed"), tmp_path / "run"
    log_evidence, probabilities, _ = oracle.brute_force(states, "exp:10", 17)
    alignment, preset = (
        oracle.write_fasta(tmp_path / "a.fasta", states),
        shortened(name, steps, **changes),
    )
    options = {"seed": 1, "threads": 1}
    assert api.fit(
        alignment, run, model="JC", branch_prior="exp:10", preset=preset, **options
    ).converged
    assert api.score(run, **options).log_marginal_likelihood == pytest.approx(
        log_evidence, abs=0.06
    )
    for raw, bound in ((True, most_distance), (False, 0.04)):
        counts = Counter(map(oracle.topology_of, api.sample(run, 5000, raw=raw, **options).parents))
        assert sum(abs(counts[key] / 5000 - p) for key, p in probabilities.items()) / 2 < bound


@pytest.mark.parametrize("name", RECIPES)
def test_free_parameters_get_the_defaults_evidence(tmp_path, shortened, name):
    options = {"model": "K80+G", "seed": 1, "threads": 1}
    api.fit(BASE, tmp_path / "default", **options)
    preset = shortened(name, 120 if name == "phylogfn" else 240)
    assert api.fit(BASE, tmp_path / name, preset=preset, **options).converged
    expected, found = (api.score(tmp_path / run, seed=1) for run in ("default", name))
    assert found.standard_error < 0.1
    assert found.log_marginal_likelihood == pytest.approx(
        expected.log_marginal_likelihood, abs=4 * found.standard_error + 0.03
    )
    assert found.parameters["kappa"].median == pytest.approx(
        expected.parameters["kappa"].median, rel=0.15
    )


@pytest.mark.parametrize("name", RECIPES)
def test_a_resumed_recipe_goes_on_exactly(tmp_path, shortened, name):
    options = {"model": "JC", "seed": 1, "preset": shortened(name, 12, rounds=4), "resume": True}
    rounds = []

    def stop(latest):
        rounds.append(latest)
        if len(rounds) in (3, 6, 8):
            raise KeyboardInterrupt

    for run in ("unbroken", "resumed"):
        with pytest.raises(KeyboardInterrupt):
            api.fit(BASE, tmp_path / run, show_round=stop, **options)
    with pytest.raises(KeyboardInterrupt):
        api.fit(BASE, tmp_path / "resumed", show_round=stop, **options)
    assert [latest.number for latest in rounds] == [1, 2, 3, 1, 2, 3, 3, 4]
    assert rounds[6].metrics == rounds[2].metrics


def test_a_time_limit_shrinks_the_whole_schedule(tmp_path, monkeypatch):
    """Each look at the clock takes a hundredth of a second."""
    ticks = itertools.count()
    clock = SimpleNamespace(monotonic=lambda: next(ticks) / 100)
    monkeypatch.setattr("mdtree_cli.deadline.time", clock)
    options = {"model": "JC", "branch_prior": "exp:10", "seed": 1, "threads": 1}
    history = api.fit(BASE, tmp_path, preset="paper", max_seconds=40, **options)
    assert history.converged
    assert len(history.rounds) >= load_preset("paper").variational.rounds
    assert history.rounds[-1].metrics[0].elbo > history.rounds[0].metrics[0].elbo + 3


def test_the_schedule_is_the_papers():
    settings = load_preset("paper").variational
    start, middle, late = (Moment(settings, step / 500_000, 1) for step in (0, 200_000, 400_000))
    assert [x.annealed for x in (start, middle, late)] == pytest.approx([0, 0.5, 1], abs=1e-5)
    assert [x.rate() for x in (start, middle, late)] == pytest.approx([1e-4, 7.5e-5, 5.625e-5])
    assert Moment(settings, 0, 1000).rate() == pytest.approx(1e-3)


def test_phylogfn_scores_trees_with_no_log_q(tmp_path, mdtree, shortened):
    api.fit(BASE, tmp_path / "run", model="JC", preset=shortened("phylogfn", 3), max_seconds=1e-3)
    result = mdtree("score", tmp_path / "run", "--trees", CASES / "base.nwk")
    assert result.out.splitlines()[0] == "tree\tlog_likelihood\tlog_prior\tparsimony"
    assert "no log_q" in result.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extends: papers", "extends: use one of artree, default, paper, phylogfn"),
        ("variational: {samples: 4}", "variational.steps"),
        ("{extends: artree, variational: {estimator: none}}", "the surrogate must be on"),
        ("{extends: phylogfn, joining: {width: 30}}", "must divide width"),
    ],
)
def test_bad_presets(save, text, cause):
    with pytest.raises(InputError, match=cause):
        load_preset(save(text, "bad.yaml"))


def test_phylogfn_refuses_what_it_cannot_use(tmp_path):
    large = oracle.write_fasta(tmp_path / "a.fasta", simulated(129, 10))
    with pytest.raises(InputError, match="PhyloGFN takes 128"):
        api.fit(large, tmp_path / "run", preset="phylogfn")
    with pytest.raises(InputError, match="reads the alignment itself"):
        api.fit(BASE, tmp_path / "run", preset="phylogfn", embedder="dnabert2")
