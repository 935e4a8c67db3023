"""ESM-2 on its real weights, and the other models on small random ones."""

import json
import os
import subprocess
import sys
from datetime import date

import numpy as np
import pytest
import safetensors.numpy
import torch
from scipy.special import erf, softmax

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.networks.language_models.catalogue import NAMED, Source, find_source
from mdtree_cli.networks.language_models.dnabert2 import DNABert2
from tests.commands.test_bad_input import BASE, refused
from tests.formats.tree_oracle import CASES
from tests.networks import checkpoints
from tests.networks.checkpoints import LIMIT, N_HEADS, N_LAYERS

transformers = pytest.importorskip("transformers")
hub_settings = pytest.importorskip("huggingface_hub.constants")
load_model = pytest.importorskip("mdtree_cli.networks.language_models.loading").load_model
PROTEIN = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ"


def fasta(folder, *sequences):
    path = folder / "sequences.fasta"
    path.write_text("".join(f">t{k}\n{text}\n" for k, text in enumerate(sequences)))
    return path


def embedded(folder, embedder, *sequences, **options):
    path = fasta(folder, *sequences)
    return api.embed(path, embedder=str(embedder), threads=1, **options).vectors


def random_dna(rng, *lengths):
    return ["".join(rng.choice(list("ACGT"), length)) for length in lengths]


def pooled(states_of, tokens, room):
    windows = np.array_split(tokens, np.ceil(len(tokens) / room))
    return np.concatenate([states_of(window.tolist()) for window in windows]).mean(axis=0)


@pytest.fixture
def dnabert2(tmp_path, rng):
    (tmp_path / "model").mkdir()
    checkpoints.write_dnabert2(tmp_path / "model", rng)
    return tmp_path / "model"


@pytest.fixture(scope="module")
def esm2():
    source = NAMED["esm2"]
    try:
        load_model(source, trust_remote_code=False)
    except OSError:
        pytest.skip("needs to download ESM-2")
    return [
        kind.from_pretrained(source.location, revision=source.revision)
        for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    ]


@pytest.mark.parametrize("name", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
@pytest.mark.parametrize(("configured", "expected"), [(1_500_000_000, 86_400), (30, 30)])
def test_hub_timeouts_are_capped(dnabert2, monkeypatch, name, configured, expected):
    monkeypatch.setattr(hub_settings, name, configured)
    load_model(find_source(str(dnabert2)), trust_remote_code=False)
    assert getattr(hub_settings, name) == expected


def test_esm2_matches_transformers(tmp_path, esm2, rng):
    tokenizer, model = esm2

    @torch.no_grad()
    def states(text):
        return model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, 1:-1].numpy()

    long = "".join(rng.choice(list(PROTEIN), 1023))  # One more than fits.
    vectors = embedded(tmp_path, "esm2", PROTEIN, f"--{PROTEIN.lower()}-*", "MKBEF", long)
    assert vectors.shape == (4, 320)
    assert np.array_equal(vectors[0], vectors[1])
    assert np.allclose(vectors[0], states(PROTEIN).mean(axis=0), atol=1e-5)
    assert np.allclose(vectors[2], states("MKXEF").mean(axis=0), atol=1e-5)
    halves = np.concatenate([states(long[:512]), states(long[512:])])
    assert np.allclose(vectors[3], halves.mean(axis=0), atol=1e-5)


def test_a_protein_model_is_known_by_its_vocabulary(tmp_path, esm2, mdtree):
    for part in esm2:
        part.save_pretrained(tmp_path / "model")
    result = mdtree("embed", BASE, "--out", tmp_path / "e", "--embedder", tmp_path / "model")
    refused(result, "reads protein, but the data are DNA")


def plain_dnabert2(weights, tokens):
    def linear(name, rows):
        return rows @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(name, rows):
        scaled = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-12)
        return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    slopes = 2.0 ** -np.array([1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5])
    distances = np.abs(np.subtract.outer(range(len(tokens)), range(len(tokens))))
    rows = weights["bert.embeddings.word_embeddings.weight"][tokens].astype(float)
    rows += weights["bert.embeddings.token_type_embeddings.weight"][0]
    rows = norm("bert.embeddings.LayerNorm", rows)
    for layer in (f"bert.encoder.layer.{number}" for number in range(N_LAYERS)):
        parts = np.hsplit(linear(f"{layer}.attention.self.Wqkv", rows), 3 * N_HEADS)
        heads = []
        for head, slope in enumerate(slopes):
            query, key, value = parts[head::N_HEADS]
            scores = query @ key.T / np.sqrt(key.shape[1]) - slope * distances
            heads.append(softmax(scores, axis=1) @ value)
        rows = rows + linear(f"{layer}.attention.output.dense", np.hstack(heads))
        rows = norm(f"{layer}.attention.output.LayerNorm", rows)
        gate, gated = np.hsplit(linear(f"{layer}.mlp.gated_layers", rows), 2)
        rows = rows + linear(f"{layer}.mlp.wo", gate * (1 + erf(gate / np.sqrt(2))) / 2 * gated)
        rows = norm(f"{layer}.mlp.layernorm", rows)
    return rows


def test_dnabert2_matches_its_plain_twin(tmp_path, rng):
    weights, tokenizer = checkpoints.write_dnabert2(tmp_path, rng)
    sequences = random_dna(rng, 1, 20, 200)
    for vector, text in zip(embedded(tmp_path, tmp_path, *sequences), sequences, strict=True):
        tokens = tokenizer.encode(text).ids[1:-1]
        expected = pooled(
            lambda ids: plain_dnabert2(weights, [1, *ids, 2])[1:-1], tokens, LIMIT - 2
        )
        assert np.allclose(vector, expected, atol=1e-5)


def test_dnabert2_has_the_published_size(dnabert2):
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12}
    config = json.loads((dnabert2 / "config.json").read_text()) | sizes | {"vocab_size": 4096}
    with torch.device("meta"):
        assert sum(each.numel() for each in DNABert2(config).parameters()) == 116_477_952


def test_nucleotide_transformer(tmp_path, rng):
    model, vocabulary = checkpoints.write_nucleotide_transformer(tmp_path)

    @torch.no_grad()
    def states(tokens):
        return model(torch.tensor([[3, *tokens]])).last_hidden_state[0, 1:].numpy()

    sequences = random_dna(rng, 14, 6 * (LIMIT - 1), 6 * LIMIT, 302)
    for vector, text in zip(embedded(tmp_path, tmp_path, *sequences), sequences, strict=True):
        whole = len(text) // 6 * 6
        words = [*(text[start : start + 6] for start in range(0, whole, 6)), *text[whole:]]
        tokens = list(map(vocabulary.index, words))
        assert np.allclose(vector, pooled(states, tokens, LIMIT - 1), atol=1e-5)
    with pytest.raises(InputError, match="reads DNA, but the data are protein"):
        embedded(tmp_path, tmp_path, PROTEIN)


def test_hyenadna_runs_its_code_only_when_trusted(tmp_path, rng, mdtree):
    table, shared = checkpoints.write_hyenadna(tmp_path, rng)
    sequences = random_dna(rng, 5, LIMIT - 1, 50)
    command = ["embed", fasta(tmp_path, *sequences), "--out", tmp_path / "e", "--embedder"]
    refused(mdtree(*command, tmp_path), "--trust-remote-code")
    refused(mdtree(*command, "hyenadna"), "--trust-remote-code")

    # In a process of its own, where nothing but mdtree can be hiding the chatter.
    script = "from mdtree_cli.commands.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", script, *command, tmp_path, "--trust-remote-code", "--threads", "1"],
        capture_output=True,
        text=True,
        env=os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")},
    )
    assert (result.stdout, result.stderr) == ("3 taxa, 50 sites\n", f"embedded with {tmp_path}\n")
    vectors = safetensors.numpy.load_file(tmp_path / "e")["embeddings"]
    waves = np.sin(shared * np.sin(shared * table))
    for vector, text in zip(vectors, sequences, strict=True):
        tokens = [7 + "ACGT".index(base) for base in text]
        expected = pooled(lambda ids: waves[ids].cumsum(axis=0), tokens, LIMIT - 1)
        assert np.allclose(vector, expected, atol=1e-5)


def test_gaps_case_and_uracil_make_no_difference(tmp_path, dnabert2):
    aligned = embedded(tmp_path, dnabert2, "AC-GTTGCA-", "acugg??cau", "ACTRGNTCAT", "-" * 10)
    notes = []
    bare = embedded(tmp_path, dnabert2, "ACGTTGCA", "ACTGGCAT", "ACTYGTCAT", "", say=notes.append)
    assert np.array_equal(aligned, bare)
    assert len(np.unique(bare, axis=0)) == 4
    assert np.allclose(bare[3], bare[:3].mean(axis=0))
    assert "no DNA for t3" in notes[-1]


def test_mixed_data_is_embedded_by_its_molecule(tmp_path, dnabert2, save):
    mixed = save(
        "#NEXUS\nbegin data; dimensions ntax=2 nchar=8;\n"
        "format datatype=mixed(standard:1-2,dna:3-8); matrix\nt0 01ACGTAC\nt1 10AC-TTC\n;end;\n"
    )
    notes = []
    vectors = api.embed(mixed, embedder=str(dnabert2), threads=1, say=notes.append).vectors
    assert np.array_equal(vectors, embedded(tmp_path, dnabert2, "ACGTAC", "ACTTC"))
    assert "only the DNA sites were embedded" in notes


@pytest.mark.parametrize(
    ("embedder", "sequences", "cause"),
    [
        ("esm2", ["ACGT", "AC"], "reads protein, but the data are DNA"),
        ("nt", [PROTEIN], "reads DNA, but the data are protein"),
        (None, [PROTEIN], "reads DNA, but the data are protein"),
        (None, ["0101", "1100"], "the data are morphology"),
        (None, ["--", "N"], "every DNA cell is a gap or missing"),
        (None, ["ACGT", "A.G"], "'.' has no meaning"),
        (None, ["ACGT", "A!G"], "'!' in t1, site 2"),
        ("onehot", ["ACGT", "ACGT", "ACG"], "must be aligned"),
        ("./nowhere", ["ACGT"], "a model's folder"),
        ("", ["ACGT"], "a model's folder"),
    ],
)
def test_refusals(tmp_path, dnabert2, mdtree, embedder, sequences, cause):
    options = ["--out", tmp_path / "e", "--embedder", dnabert2 if embedder is None else embedder]
    refused(mdtree("embed", fasta(tmp_path, *sequences), *options), cause)
    assert not (tmp_path / "e").exists()


def test_broken_checkpoints_are_refused(tmp_path, dnabert2, mdtree):
    def check(*words):
        result = mdtree("fit", BASE, "--out", tmp_path / "run", "--embedder", dnabert2)
        refused(result, "cannot be loaded", "The folder needs", *words)
        assert not (tmp_path / "run").exists()

    path = dnabert2 / "pytorch_model.bin"
    weights = torch.load(path)
    torch.save(weights | {"made": date(2020, 1, 1)}, path)
    check("Weights only")
    torch.save({key: weights[key] for key in weights if "1.mlp.wo.bias" not in key}, path)
    check("weights for encoder.layer.1.mlp.wo.bias")
    path.unlink()
    check("pytorch_model.bin")

    checkpoints.write_nucleotide_transformer(dnabert2)
    (dnabert2 / "tokenizer.json").unlink()
    config = json.loads((dnabert2 / "config.json").read_text())
    checkpoints.write_json(dnabert2 / "config.json", **config | {"num_hidden_layers": 3})
    check("weights for encoder.layer.2")
    checkpoints.write_json(dnabert2 / "config.json", **config | {"intermediate_size": 7})
    check("weights for encoder.layer.0.intermediate")
    (dnabert2 / "config.json").unlink()
    check("config.json")


def test_a_model_out_of_reach_says_how_to_get_it(tmp_path, mdtree, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    command = ["embed", BASE, "--out", tmp_path / "e", "--embedder", "dnabert2"]
    refused(mdtree(*command), "hf download zhihan1996/DNABERT-2-117M --revision 7bce263")
    monkeypatch.setitem(sys.modules, "transformers", None)
    refused(mdtree(*command), "pip install")


def test_hub_ids_keep_their_pins():
    assert find_source("facebook/esm2_t6_8M_UR50D") == find_source("ESM2") == NAMED["esm2"]
    assert find_source("some/model@v1.0") == Source("some/model", "v1.0")


def test_fit_with_a_language_model(tmp_path, dnabert2, mdtree):
    options = ["--model", "JC", "--branch-prior", "exp:10", "--seed", 1, "--threads", 1]
    fit = mdtree(
        "fit", CASES / "plain.nex", "--out", tmp_path / "r", "--embedder", dnabert2, *options
    )
    assert (fit.code, fit.out) == (0, "")
    evidence = api.score(tmp_path / "r", 2000, seed=1, threads=1).log_marginal_likelihood
    assert evidence == pytest.approx(-173.63, abs=0.15)
