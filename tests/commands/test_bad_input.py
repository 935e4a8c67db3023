"""Bad input gets one line and exit code 2, and nothing is written."""

import shutil

import pytest
import torch

from tests.formats.tree_oracle import CASES

BASE = CASES / "base.fasta"


def refused(result, *words):
    assert (result.code, result.out, len(result.err.splitlines())) == (2, "", 1), result.err
    assert all(str(word) in result.err for word in words), result.err


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "no such file"),
        ("", "is empty"),
        (">a\nACGT\n>b\nACG\n>c\nACGT\n>d\nACGT\n", "b has 3 sites"),
        (">a\nACGT\n>b\nACGT\n>a\nACGT\n>d\nACGT\n", "a occurs twice"),
        (">a\nACGT\n>b\nACGT\n>c\nACGT\n", "at least 4"),
        ("".join(f">t{k}\nACGT\n" for k in range(1001)), "1,001 taxa"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_alignments(tmp_path, mdtree, text, cause):
    if text is not None:
        (tmp_path / "a.fa").write_text(text)
    refused(mdtree("fit", tmp_path / "a.fa", "--out", tmp_path / "run"), "a.fa", cause)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "option",
    [
        ["--model", "XYZ"],
        ["--branch-prior", "exp:0"],
        ["--branch-prior", "exp:nan"],
        ["--preset", "nothing"],
        ["--embedder", "nothing"],
        ["--seed", "-1"],
        ["--seed", "x"],
        ["--threads", "0"],
        ["--device", "tpu"],
        ["--max-time", "soon"],
        ["--max-time", "0s"],
        ["--resume", "--force"],
        ["--no-such-option"],
        pytest.param(
            ["--device", "cuda"],
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs no GPU"),
        ),
    ],
    ids=" ".join,
)
def test_bad_options(tmp_path, mdtree, option):
    refused(mdtree("fit", BASE, "--out", tmp_path / "run", *option), option[0])
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model:\n  atention: false\n", "model.atention: unknown key"),
        ("attention: false\n", "attention: unknown key"),
        ("training:\n  replicates: 1\n", "training.replicates"),
        ("model:\n  steps: 4\nmodel:\n  dgcnn: false\n", "repeated"),
        ("model: [", "not valid YAML"),
        ("just words", "section"),
    ],
)
def test_bad_presets(tmp_path, mdtree, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    result = mdtree("fit", BASE, "--out", tmp_path / "run", "--preset", tmp_path / "p.yaml")
    refused(result, "p.yaml", cause)


def test_nothing_is_overwritten(tmp_path, fitted, mdtree):
    run = shutil.copytree(fitted, tmp_path / "run")
    before = contents(run)
    refused(mdtree("fit", BASE, "--out", run), run, "--force")
    refused(mdtree("fit", CASES / "refuse" / "ragged.fasta", "--out", run, "--force"), "ragged")
    refused(mdtree("fit", BASE, "--out", tmp_path), "not empty")
    refused(mdtree("fit", BASE, "--out", run / "mdtree-run.json", "--force"), "is a file")
    refused(mdtree("embed", BASE, "--out", run / "mdtree-data.safetensors"), "exists")
    assert contents(run) == before


def test_other_commands(tmp_path, fitted, mdtree):
    refused(mdtree("sample", tmp_path / "none"), "no such folder")
    refused(mdtree("sample", tmp_path), "not a run folder")
    refused(mdtree("sample", fitted, "-n", 0), "-n 0")
    refused(mdtree("score", BASE), "--trees")
    refused(mdtree("score", fitted, "--model", "JC"), "--model")
    refused(mdtree("embed", BASE, "--out", tmp_path / "none" / "e"), "cannot be written")
    refused(mdtree("fit", BASE, "--out", tmp_path / "r", "--embeddings", BASE), "safetensors")
    assert mdtree("embed", CASES / "case_names.fasta", "--out", tmp_path / "e").code == 0
    result = mdtree("fit", BASE, "--out", tmp_path / "r", "--embeddings", tmp_path / "e")
    refused(result, "no embedding for Rosa_canina")
    (tmp_path / "t").write_text((CASES / "base.nwk").read_text().replace(":", ":-", 1))
    refused(mdtree("score", fitted, "--trees", tmp_path / "t"), "negative")
