"""Whole commands on a card: a simulated one, or a real one if there is one."""

import json

import numpy as np
import pytest
import torch

from mdtree_cli import api
from mdtree_cli.errors import DeviceError
from mdtree_cli.evolution.engine import Engine
from mdtree_cli.evolution.gpu import check
from mdtree_cli.evolution.gpu.check import check_card
from mdtree_cli.networks.branch_head import BranchHead
from mdtree_cli.runs.placement import gpu_pays
from tests import oracle
from tests.building import posterior_of, simulated
from tests.formats.tree_oracle import CASES
from tests.gpu import elsewhere
from tests.gpu.simulator import SimulatedCard

BASE = CASES / "base.fasta"
BASE_EVIDENCE = -173.63
"""By enumeration, and by MrBayes' stepping-stone."""
SIMPLE = ["--model", "JC", "--branch-prior", "exp:10", "--seed", 1]
QUARTET = np.array([[1, 1, 2, 2, 4], [1, 1, 2, 2, 4], [1, 1, 2, 8, 8], [1, 1, 2, 8, 8]])
BRIEF = "training: {walkers: 8, effort: 32, scouts: 1, builder_steps: 3, branch_steps: 2}"
RECIPES = [
    "{extends: paper, variational: {steps: 50}}",
    "{extends: phylogfn, balance: {steps: 50}}",
    "{extends: phylogfn, balance: {steps: 50}, joining: {lengths: bins}}",
]
WRONG_LOG = {"log": lambda lanes: np.log(lanes) * np.float32(1.001)}


class QuickCard(SimulatedCard):
    """With the CPU's kernels, for testing all that surrounds a card's."""

    def engine(self, sites, guide):
        engine = Engine(sites, guide)
        engine.members = 1
        return engine


def fit_for(n_rounds, *arguments, **options):
    """Returns the last round."""
    rounds = []

    def stop(latest):
        rounds.append(latest)
        if len(rounds) == n_rounds:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.fit(*arguments, show_round=stop, **options)
    return rounds[-1]


def get_log_evidence(latest):
    return np.mean([each.evidence.log_evidence for each in latest.metrics])


def test_a_small_fit_in_the_simulator_goes_on_on_the_cpu_and_back(tmp_path, save, plug_in):
    alignment, run = oracle.write_fasta(tmp_path / "a.fasta", QUARTET), tmp_path / "run"
    evidence = oracle.brute_force(QUARTET, "exp:10")[0]
    options = {"model": "JC", "branch_prior": "exp:10", "seed": 1, "threads": 1}
    options["preset"] = save(BRIEF, "brief.yaml")
    plug_in(SimulatedCard(n_lanes=1))
    said = []
    simulated_round = fit_for(2, alignment, run, device="cuda", say=said.append, **options)
    assert "seed 1; threads 1; device cpu (simulator)" in said
    assert get_log_evidence(simulated_round) == pytest.approx(evidence, abs=0.3)
    twin = fit_for(2, alignment, tmp_path / "twin", device="cpu", **options)
    assert get_log_evidence(simulated_round) == pytest.approx(get_log_evidence(twin), abs=1e-3)

    api.fit(alignment, run, device="cpu", resume=True, say=said.append)
    assert "resuming from round 1" in said
    scores = [api.score(run, 200, seed=1, device=device) for device in ("cpu", "cuda")]
    assert scores[1].log_marginal_likelihood == pytest.approx(evidence, abs=0.2)
    assert scores[1].elbo == pytest.approx(scores[0].elbo, abs=1e-3)
    samples = [api.sample(run, 5, seed=1, device=x, unconverged=True) for x in ("cpu", "cuda")]
    assert samples[1].columns["LnL"] == pytest.approx(samples[0].columns["LnL"], abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*non-meta parameter")
def test_the_networks_keep_their_tensors_on_their_device(tmp_path, plug_in, monkeypatch):
    card, devices, forward = QuickCard(), set(), BranchHead.forward
    card.name = elsewhere.NAME
    plug_in(card)

    def watched(head, branches):
        devices.add(branches.features.device.type)
        return forward(head, branches)

    monkeypatch.setattr(BranchHead, "forward", watched)
    options = {"model": "HKY+I+G", "seed": 1, "threads": 1}
    with elsewhere.Elsewhere():
        found = fit_for(2, BASE, tmp_path / "run", device="cuda", **options)
        fit_for(1, BASE, tmp_path / "run", device="cuda", resume=True, **options)
        trees = api.sample(tmp_path / "run", 20, threads=1, device="cuda", unconverged=True)
        score = api.score(tmp_path / "run", 1000, seed=1, threads=1, device="cuda")
    assert devices == {elsewhere.NAME}
    assert len(trees.parents) == 20
    expected = api.score(tmp_path / "run", 1000, seed=1, device="cpu")
    assert score.elbo == pytest.approx(expected.elbo, abs=0.01)
    assert get_log_evidence(found) == pytest.approx(expected.log_marginal_likelihood, abs=0.5)


@pytest.mark.filterwarnings("ignore:.*non-meta parameter")
@pytest.mark.parametrize("preset", RECIPES)
def test_the_recipes_keep_their_tensors_on_their_device(tmp_path, save, plug_in, preset):
    card = QuickCard()
    card.name = elsewhere.NAME
    plug_in(card)
    options = {"model": "JC", "seed": 1, "threads": 1, "preset": save(preset, "brief.yaml")}
    with elsewhere.Elsewhere():
        found = fit_for(1, BASE, tmp_path / "run", device="cuda", **options)
    expected = fit_for(1, BASE, tmp_path / "twin", device="cpu", **options)
    assert found.metrics[0].elbo == pytest.approx(expected.metrics[0].elbo, abs=0.01)


@pytest.mark.parametrize(
    ("changes", "what"),
    [
        (WRONG_LOG, "log-likelihoods"),
        ({"_overlap": lambda *_: 0.0}, "branch derivatives"),
        ({"standard_gamma": lambda stream, shape: shape}, "local moves"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_check_finds_a_wrong_kernel(changes, what):
    with pytest.raises(DeviceError, match=f"its {what} differ"):
        check_card(SimulatedCard(n_lanes=1, changes=changes), posterior_of(QUARTET))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [(WRONG_LOG, "differ from the CPU's"), ({"load": None}, "did not start")],
    ids=["wrong", "broken"],
)
def test_cuda_stops_at_a_bad_card_and_auto_uses_the_cpu(tmp_path, mdtree, plug_in, changes, cause):
    plug_in(SimulatedCard(changes=changes))
    stopped = mdtree("fit", BASE, "--out", tmp_path / "run", *SIMPLE, "--device", "cuda")
    assert stopped.code == 2
    assert cause in stopped.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()
    went_on = mdtree("fit", BASE, "--out", tmp_path / "run", *SIMPLE)
    assert went_on.code == 0
    assert cause in went_on.err
    assert "; device cpu\n" in went_on.err


@pytest.fixture
def cramp(plug_in, monkeypatch):
    """Run out of memory, after some use, until batches have shrunk to a scale."""

    def cramp(scale):
        card, calls, forward = QuickCard(), [], BranchHead.forward
        plug_in(card)
        monkeypatch.setattr(check, "check_card", lambda *_: None)

        def greedy(head, branches):
            calls.append(None)
            is_on_card = torch.are_deterministic_algorithms_enabled()
            if is_on_card and len(calls) > 80 and card.batch_scale > scale:
                raise torch.OutOfMemoryError
            return forward(head, branches)

        monkeypatch.setattr(BranchHead, "forward", greedy)

    return cramp


def test_running_out_of_memory_shrinks_the_batches_and_goes_on(tmp_path, mdtree, cramp, fitted):
    cramp(2)
    result = mdtree("fit", BASE, "--out", tmp_path, *SIMPLE, "--device", "cuda")
    assert result.code == 0
    before, _, after = result.err.split("going on with smaller batches")
    assert "round 1:" in before
    assert "round 1:" not in after
    shrunk, unbroken = (api.sample(run, 50, seed=1, device="cpu") for run in (tmp_path, fitted))
    assert np.array_equal(shrunk.lengths, unbroken.lengths)


@pytest.mark.parametrize(("device", "code"), [("cuda", 2), ("auto", 0)])
def test_a_card_too_small_for_any_batch(tmp_path, mdtree, cramp, device, code):
    cramp(0)
    result = mdtree("fit", BASE, "--out", tmp_path, *SIMPLE, "--device", device)
    assert result.code == code
    assert "too little free memory" in result.err
    assert api.fit(BASE, tmp_path, device="cpu", resume=True).converged


def test_auto_wants_a_gpu_for_long_alignments_only():
    short, long = (posterior_of(simulated(40, n), "GTR+G") for n in (1000, 30_000))
    assert [gpu_pays(x, 16) for x in (short, long)] == [False, True]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs no GPU")
@pytest.mark.parametrize("command", ["sample", "score"])
def test_cuda_without_a_gpu_is_refused(mdtree, fitted, command):
    result = mdtree(command, fitted, "--device", "cuda")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("mdtree: --device cuda: torch")


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_run_moves_between_devices(tmp_path, mdtree, first, second):
    fit_for(2, BASE, tmp_path, model="JC", branch_prior="exp:10", seed=1, device=first)
    resumed = mdtree("fit", BASE, "--out", tmp_path, "--resume", "--device", second)
    assert resumed.code == 0
    assert f"device {second}" in resumed.err
    for device in (first, second):
        assert mdtree("sample", tmp_path, "-n", 100, "--device", device).code == 0
        score = mdtree("score", tmp_path, "-n", 4000, "--json", "--seed", 1, "--device", device)
        found = json.loads(score.out)["log_marginal_likelihood"]
        assert found == pytest.approx(BASE_EVIDENCE, abs=0.1)


@pytest.mark.gpu
@pytest.mark.parametrize("preset", ["model:", *RECIPES])
def test_a_fit_on_a_card_repeats_itself_exactly(tmp_path, save, preset):
    options = {"model": "HKY+G", "seed": 1, "device": "cuda", "preset": save(preset, "a.yaml")}
    first, second = (fit_for(2, BASE, tmp_path / run, **options) for run in "ab")
    assert first.metrics == second.metrics
