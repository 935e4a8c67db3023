import errno
import itertools
import os
import shutil

import numpy as np
import pytest

from mdtree_cli import api
from mdtree_cli.errors import InputError
from mdtree_cli.runs.folder import RunFolder
from tests.formats.tree_oracle import CASES

BASE = CASES / "base.fasta"
OPTIONS = {"model": "JC", "branch_prior": "exp:10", "seed": 1}
FILES = ["mdtree-run.json", "mdtree-data.safetensors", "mdtree-weights.safetensors"]


@pytest.fixture
def run(tmp_path, fitted):
    return shutil.copytree(fitted, tmp_path / "moved")


def test_a_resumed_fit_ends_exactly_as_an_unbroken_one(tmp_path, fitted):
    def interrupt(latest):
        if latest.number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.fit(BASE, tmp_path, **OPTIONS, resume=True, show_round=interrupt)
    said = []
    assert api.fit(BASE, tmp_path, resume=True, say=said.append).converged
    assert "resuming from round 2" in said
    resumed, unbroken = (api.sample(folder, 50, seed=1) for folder in (tmp_path, fitted))
    assert np.array_equal(resumed.lengths, unbroken.lengths)


def test_resuming_a_finished_run_changes_nothing(run):
    before = (run / FILES[2]).read_bytes()
    assert api.fit(CASES / "plain.nex", run, **OPTIONS, resume=True).converged
    assert (run / FILES[2]).read_bytes() == before


@pytest.mark.parametrize(
    ("alignment", "change", "cause"),
    [
        (CASES / "case_names.fasta", {}, "other data"),
        (BASE, {"branch_prior": "compound"}, "--branch-prior"),
        (BASE, {"seed": 2}, "--seed"),
    ],
)
def test_resuming_something_else_is_refused(run, alignment, change, cause):
    with pytest.raises(InputError, match=cause):
        api.fit(alignment, run, **OPTIONS | change, resume=True)


def test_options_left_out_of_a_resume_keep_the_runs_values(tmp_path, save):
    halves, run = save("DNA, a = 1-20\nDNA, b = 21-40\n", "halves"), tmp_path / "run"
    api.fit(BASE, run, model="K80", partitions=halves, max_seconds=0.001)
    for same in ({"model": "K80"}, {"partitions": halves}):
        api.fit(BASE, run, **same, resume=True, max_seconds=0.001)
    moved = save("DNA, a = 1-19\nDNA, b = 20-40\n", "moved")
    renamed = save("JC, a = 1-20\nK80, b = 21-40\n", "renamed")
    for other in ({"model": "HKY"}, {"partitions": moved}, {"partitions": renamed}):
        with pytest.raises(InputError, match="another --model or --partitions"):
            api.fit(BASE, run, **other, resume=True)


@pytest.mark.parametrize("n_written", range(6))
def test_a_full_disk_at_any_write_loses_nothing(tmp_path, fitted, monkeypatch, n_written):
    writes = itertools.count()

    def fill_up(descriptor):
        if next(writes) >= n_written:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="no space left"):
        patch.setattr(os, "fsync", fill_up)
        api.fit(BASE, tmp_path, **OPTIONS)
    assert api.fit(BASE, tmp_path, **OPTIONS, resume=True).converged
    resumed, unbroken = (api.sample(folder, 50, seed=1) for folder in (tmp_path, fitted))
    assert np.array_equal(resumed.lengths, unbroken.lengths)


def test_force_keeps_the_users_files(run):
    (run / "notes.txt").write_text("mine")
    api.fit(BASE, run, seed=5, force=True, max_seconds=0.001)
    assert (run / "notes.txt").read_text() == "mine"
    assert RunFolder(run).read_trained().run.record.seed == 5


def test_two_fits_cannot_share_a_folder(run):
    with RunFolder(run).locked(), pytest.raises(InputError, match="another fit"):
        api.fit(BASE, run, force=True)
    assert api.score(run, 100).converged


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["cut", "changed", "removed"])
def test_damage_is_reported(run, name, damage):
    data = (run / name).read_bytes()
    changed = data.replace(b"exp:10", b"exp:11") if "json" in name else data[:-9] + b"123456789"
    (run / name).write_bytes(data[: len(data) // 2] if damage == "cut" else changed)
    if damage == "removed":
        (run / name).unlink()
    with pytest.raises(InputError, match="moved" if damage == "removed" else "damaged"):
        api.sample(run, 5)


def test_a_newer_format_is_reported(run):
    (run / FILES[0]).write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer mdtree"):
        api.score(run)
