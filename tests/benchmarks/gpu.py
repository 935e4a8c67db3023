"""The GPU tests, and then the GPU against all of this machine's cores. `gpu.sh` runs it offline.

python -m tests.benchmarks.gpu DATA [--out docs/gpu-benchmark.json] [--minutes 9]
"""

import argparse
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from mdtree_cli import api
from mdtree_cli.deadline import Deadline
from mdtree_cli.evolution.engine import CPU
from mdtree_cli.evolution.gpu.card import Card
from mdtree_cli.evolution.posterior import Trees
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.placement import gpu_pays
from mdtree_cli.threads import available_cores
from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, OUR_MODEL, files_of
from tests.building import KERNEL_TASKS, posterior_of, random_trees

DEVICES = ("cuda", "cpu")
TIMED_ROUND = 3
SECONDS_FOR_A_SET = 60


class Timed(Exception):
    pass


def compile_kernel(device, model, task):
    rng, card = np.random.default_rng(0), Card() if device == "cuda" else CPU
    posterior = posterior_of(1 << np.arange(15).reshape(5, 3) % 4, model).on(card)
    trees = Trees(*random_trees(rng, 5), np.zeros((1, posterior.n_parameters)))
    KERNEL_TASKS[task](posterior, trees)
    if task == "likelihood":
        replace(posterior, double_precision=True).log_likelihood(trees)


def compile_kernels(deadline):
    """On all cores, so that neither the tests nor any timing include that."""
    models = {"cuda": ["JC", "GTR+G", "GTR+I+G"], "cpu": ["JC"]}
    jobs = [(x, model, task) for task in KERNEL_TASKS for x in DEVICES for model in models[x]]
    jobs += [(device, "JC+ASC", "likelihood") for device in DEVICES]
    harness.in_processes(compile_kernel, jobs)
    return {"seconds": round(deadline.elapsed)}


def run_tests(deadline, selection):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/gpu", "-m", "gpu"]
    began = deadline.elapsed
    try:
        result = subprocess.run([*command, "-k", selection], timeout=deadline.remaining / 2)
        outcome = "failed" if result.returncode else "passed"
    except subprocess.TimeoutExpired:
        outcome = "out of time"
    return {"outcome": outcome, "seconds": round(deadline.elapsed - began)}


def time_a_round(folder, size, deadline):
    """The GPU fits from the start. The CPU goes on from a copy of its first round."""
    alignment, row = harness.simulated_alignment(folder, *size), {"taxa": size[0], "sites": size[1]}
    for device in DEVICES:
        ends = {}

        def note(latest, device=device, ends=ends):
            if device == "cuda" and latest.number == TIMED_ROUND - 1:
                shutil.copytree(folder / "cuda", folder / "cpu")
            ends[latest.number] = time.monotonic()
            if latest.number == TIMED_ROUND:
                raise Timed

        options = {"seed": 1, "device": device, "resume": True, "show_round": note}
        with suppress(Timed):
            api.fit(alignment, folder / device, max_seconds=deadline.remaining + 1e-3, **options)
        if TIMED_ROUND not in ends:
            return row | {"not run": "out of time"}
        row[f"{device}_seconds"] = round(ends[TIMED_ROUND] - ends[TIMED_ROUND - 1], 3)
    ratio = round(row["cpu_seconds"] / row["cuda_seconds"], 2)
    return row | {"cpu_over_cuda": ratio, "auto": choice_of_auto(folder / "cpu")}


def choice_of_auto(run):
    return "cuda" if gpu_pays(RunFolder(run).read_run().posterior, available_cores()) else "cpu"


def measure_set(name, data, folder, deadline):
    """`fit` is timed as a command, start-up included."""
    if deadline.remaining < SECONDS_FOR_A_SET:
        return {"not run": "out of time"}
    alignment, reference = files_of(name, data)
    run, row = folder / "run", {}
    for device in DEVICES:
        options = [*OUR_MODEL, "--seed", 1, "--device", device, "--force"]
        options += ["--max-time", f"{deadline.remaining / 2:.0f}s"]
        fit = harness.timed([harness.MDTREE, "fit", alignment, "--out", run, *options], folder)
        with (folder / "sample.t").open("w") as stream:
            api.sample(run, 5000, seed=1, device=device, unconverged=True).write(stream)
        score = api.score(run, 4000, seed=1, device=device)
        row[device] = {
            "fit_seconds": round(fit.wall, 2),
            "fit_cpu_seconds": round(fit.cpu, 2),
            "converged": score.converged,
            "split_error": harness.split_error(data, reference, folder / "sample.t"),
            "log_marginal_likelihood": round(score.log_marginal_likelihood, 3),
            "less_agreed": round(score.log_marginal_likelihood - AGREED[name], 3),
            "elbo": round(score.elbo, 3),
        }
    return row | {"auto": choice_of_auto(run)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/ and tools/")
    parser.add_argument("--out", type=Path, default=Path("docs/gpu-benchmark.json"))
    parser.add_argument("--minutes", type=float, default=9, help="what does not fit is left out")
    parser.add_argument("--sets", nargs="*", choices=AGREED, default=AGREED)
    parser.add_argument("--size", type=int, nargs=2, default=(100, 50_000), help="taxa and sites")
    parser.add_argument("--tests", default="", help="only those that match, as for pytest -k")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no CUDA device, so nothing was measured")
    deadline, data = Deadline(60 * arguments.minutes), arguments.data.resolve()
    packages = ("mdtree", "torch", "numba", "numba-cuda", "numpy")
    report = {
        "card": torch.cuda.get_device_name(),
        "cores": available_cores(),
        "versions": {name: version(name) for name in packages}
        | {"cuda": torch.version.cuda, "python": platform.python_version()},
    }

    def record(name, row):
        report[name] = row
        print(name, json.dumps(row), flush=True)
        arguments.out.write_text(json.dumps(report, indent=2) + "\n")

    record("compiling", compile_kernels(deadline))
    record("tests", run_tests(deadline, arguments.tests))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        harness.warm_up(folder)
        record("round", time_a_round(folder, arguments.size, deadline))
        for name in arguments.sets:
            record(name, measure_set(name, data, folder, deadline))
    raise SystemExit(report["tests"]["outcome"] != "passed")


if __name__ == "__main__":
    main()
