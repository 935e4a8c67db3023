"""Many loci on a real Dask scheduler and workers, all on this machine."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from mdtree_cli import api
from mdtree_cli.process import ONE_BLAS_THREAD
from tests.formats.tree_oracle import CASES
from tests.shell import MDTREE, wait_for

pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """The address, and two workers. No nanny restarts them."""

    def start(*arguments):
        command = [MDTREE.with_name("dask"), *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        process = subprocess.Popen(
            [*command, "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact],
            cwd=contact.parent,
            env=os.environ | ONE_BLAS_THREAD,
            stderr=subprocess.DEVNULL,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    contact = tmp_path / "elsewhere" / "scheduler.json"
    contact.parent.mkdir()
    with ExitStack() as stack:
        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        wait_for(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        yield json.loads(contact.read_text())["address"], workers


def test_a_killed_workers_locus_is_finished_by_another(cluster, tmp_path):
    def fitting_worker():
        for worker in workers:
            for file in psutil.Process(worker.pid).open_files():
                weights = file.path.replace(".mdtree-lock", "mdtree-weights.safetensors")
                if weights != file.path and (tmp_path / weights).exists():
                    return worker

    address, workers = cluster
    files = [shutil.copy(CASES / "base.fasta", tmp_path / f"{x}.fasta").name for x in "abcd"]
    options = ["--out", "runs", "--model", "JC", "--branch-prior", "exp:10", "--scheduler", address]
    command = [MDTREE, "fit", *files, "lost.fasta", *options]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        wait_for(fitting_worker).kill()
        messages = process.communicate(timeout=300)[1]
    assert process.returncode == 2, messages
    *loci, lost = api.loci(tmp_path / "runs")
    assert [locus.verdict for locus in loci] == ["converged"] * 4
    assert [x.log_marginal_likelihood for x in loci] == pytest.approx([-173.63] * 4, abs=0.1)
    assert "no such file" in lost.note
    assert "Traceback" not in messages


def test_no_scheduler_is_one_clear_error(tmp_path, mdtree, monkeypatch):
    monkeypatch.setattr("mdtree_cli.runs.loci.cluster._CONNECTING_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        for address in ("", f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"):
            out = tmp_path / "runs"
            result = mdtree("fit", CASES / "base.fasta", "--out", out, "--scheduler", address)
            assert (result.code, result.err.count("\n"), out.exists()) == (2, 1, False)
            assert "--scheduler" in result.err
