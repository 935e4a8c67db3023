import threading
import time

import numpy as np
import psutil
import pytest

from mdtree_cli import memory
from mdtree_cli.evolution.engine import Engine, Job, working_bytes
from mdtree_cli.evolution.partials import new_pruner
from mdtree_cli.threads import thread_budget
from tests.building import posterior_of, simulated
from tests.formats.tree_oracle import CASES


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "5000"}, 5000),
        ("4:memory:/job", {"memory/job/memory.limit_in_bytes": "7000"}, 7000),
        ("4:memory:/unseen", {"memory/memory.limit_in_bytes": "9000"}, 9000),
        ("0::/", {"memory.max": "max"}, psutil.virtual_memory().total),
    ],
)
def test_a_job_gets_its_own_share(tmp_path, save, monkeypatch, line, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        save(f"{text}\n", name)
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", save(f"2:cpu,cpuacct:/other\n{line}\n", "own"))
    assert memory.memory_limit.__wrapped__() == expected


def test_threads_take_turns_where_memory_is_short(monkeypatch):
    posterior, running, most = posterior_of(simulated(5, 50)), set(), []
    room_for_two = 4 * working_bytes(posterior.sites, posterior.guide)
    monkeypatch.setattr("mdtree_cli.evolution.engine.memory_limit", lambda: room_for_two)

    def kernel(*_):
        running.add(threading.get_ident())
        time.sleep(0.05)
        most.append(len(running))
        running.remove(threading.get_ident())

    model = posterior.model.processes([])
    with thread_budget(6):
        engine = Engine(posterior.sites, posterior.guide)
        engine.run(Job(kernel, (new_pruner,), 10**6), model, (np.zeros(6),), ())
    assert len(most) == 6
    assert max(most) <= 2


def test_data_too_large_for_the_memory_are_refused(tmp_path, mdtree, monkeypatch):
    monkeypatch.setattr("mdtree_cli.runs.planning.memory_limit", lambda: 1000)
    result = mdtree("fit", CASES / "base.fasta", "--out", tmp_path / "run")
    assert result.code == 2
    assert "GB of memory; use fewer sites" in result.err
    assert not (tmp_path / "run").exists()
