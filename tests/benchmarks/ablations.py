"""The paper's ablations, on the default preset and on the published recipe: one change at a time.

python -m tests.benchmarks.ablations DATA [--presets default paper] [--groups estimator ...]
    [--sets DS1] [--seeds 3] [--seconds 60] [--trust-remote-code] [--plot FILE.svg]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mdtree_cli import api
from mdtree_cli.errors import InputError
from tests.benchmarks import harness
from tests.benchmarks.standard_sets import AGREED, files_of


def model(**keys):
    return {"model": keys}


def sizes(heads, ordering_widths, builder_widths):
    """`heads` gives each count a builder width that it divides."""
    return (
        {f"heads: {n}": model(attention_heads=n, builder_width=heads[n]) for n in heads}
        | {f"ordering width: {n}": model(ordering_width=n) for n in ordering_widths}
        | {f"builder width: {n}": model(builder_width=n) for n in builder_widths}
    )


ON_BOTH = {
    "ordering": {
        "farthest-first order": model(ordering="farthest"),
        "the file's order": model(ordering="input"),
    },
    "schedule": {
        "linear schedule": model(schedule="linear"),
        "one taxon a step": model(schedule="sequential"),
    },
    "networks": {
        "no attention": model(attention=False),
        "no dual pass": model(dual_pass=False),
        "no DGCNN": model(dgcnn=False),
    },
    "embedder": {"no embeddings": model(embeddings=False)}
    | {name: {"embedder": name} for name in ("dnabert2", "hyenadna", "nt")},
}
CHANGES = {
    "default": ON_BOTH
    | {
        "estimator": {
            "builder untrained": {"training": {"builder_steps": 0}},
            "branch head untrained": {"training": {"branch_steps": 0}},
        },
        "sizes": sizes({1: 32, 2: 32}, (8, 64), (16, 100)),
    },
    "paper": ON_BOTH
    | {
        "estimator": {
            "RWS for VIMCO": {"variational": {"estimator": "rws"}},
            "VIMCO without LAX": {"variational": {"surrogate": False}},
            "LAX without VIMCO": {"variational": {"estimator": "none"}},
        },
        "sizes": sizes({1: 100, 2: 100, 3: 102}, (8, 16, 64), (52, 152, 200)),
    },
}
USUAL = {
    "default": {"sets": ["DS4", "DS8"], "seeds": 3, "seconds": 20},
    "paper": {"sets": ["DS1"], "seeds": 1, "seconds": 80},
}
LEAST_PLAIN_SEEDS = 3
"""The unchanged preset gets this many, to show what chance alone does."""


def measure(alignment, preset, change, seed, seconds, trust_remote_code=False):
    """The score, the history, and the CPU time of a fit and, if it converged, its sample."""
    with tempfile.TemporaryDirectory() as temporary:
        run, file = Path(temporary, "run"), Path(temporary, "preset.yaml")
        sections = {"extends": preset} | change
        fitting = {"embedder": sections.pop("embedder", None), "max_seconds": seconds}
        fitting |= {"model": "JC", "branch_prior": "exp:10", "preset": file}
        file.write_text(json.dumps(sections))
        options, start = {"seed": seed, "threads": 1}, time.process_time()
        history = api.fit(alignment, run, trust_remote_code=trust_remote_code, **fitting, **options)
        if history.converged:
            api.sample(run, 5000, **options)
        cpu = time.process_time() - start
        return api.score(run, 1000, **options), history, cpu


def cells_of(runs, truth):
    gaps = [truth - score.elbo for score, _, _ in runs]
    raw = np.median([score.raw_log_marginal_likelihood - truth for score, _, _ in runs])
    over = "over " * (not np.median([history.converged for _, history, _ in runs]))
    spread = f" ({min(gaps):.3g} to {max(gaps):.3g})" * (len(gaps) > 1)
    cpu = np.median([cpu for _, _, cpu in runs])
    return [f"{np.median(gaps):.3g}{spread}", f"{raw:+.2f}", f"{over}{cpu:.1f}"]


def curve_of(history, truth):
    """The ELBO gap after each round, as a mean over the replicates."""
    elbos = np.array([np.mean([x.elbo for x in each.metrics]) for each in history.rounds])
    return [each.seconds for each in history.rounds], truth - elbos


def tabulate(preset, arguments):
    """Print a preset's table. Returns each change's curve, for the last set and the first seed."""
    usual = {key: vars(arguments)[key] or value for key, value in USUAL[preset].items()}
    columns = ("ELBO gap", "raw evidence", "CPU s")
    harness.print_headings(preset, *(f"{name}, {x}" for name in usual["sets"] for x in columns))
    changes, curves = {"no change": {}}, {}
    for group in arguments.groups:
        changes |= CHANGES[preset][group]
    for label, change in changes.items():
        seeds, cells = max(usual["seeds"], LEAST_PLAIN_SEEDS * (not change)), []
        try:
            for name in usual["sets"]:
                job = (files_of(name, arguments.data)[0], preset, change)
                limits = (usual["seconds"], arguments.trust_remote_code)
                runs = [measure(*job, seed, *limits) for seed in range(seeds)]
                cells += cells_of(runs, AGREED[name])
                curves[label] = curve_of(runs[0][1], AGREED[name])
        except InputError as error:
            if "embedder" not in change:
                raise
            print(error, file=sys.stderr)
            cells = ["not run"]
        harness.print_row(label, *cells)
    return name, curves


def plot(results, groups, path):
    size = (4.5 * len(results), 2.1 * len(groups))
    figure, panels = harness.new_chart(len(groups), len(results), size, squeeze=False)
    for column, (preset, (name, curves)) in zip(panels.T, results.items(), strict=True):
        for panel, group in zip(column, groups, strict=True):
            panel.semilogy(*curves["no change"], color="black", label="no change")
            for label in CHANGES[preset][group]:
                if label in curves:
                    panel.semilogy(*curves[label], linewidth=1, label=label)
            panel.set_title(f"{preset}, {name}: {group}", fontsize="medium")
            panel.set_ylabel("ELBO gap")
            panel.legend(fontsize="x-small", ncols=1 + (group == "sizes"))
        column[-1].set_xlabel("seconds")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/")
    parser.add_argument("--presets", nargs="+", choices=CHANGES, default=list(CHANGES))
    groups = list(CHANGES["paper"])
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups)
    parser.add_argument("--sets", nargs="+", choices=AGREED)
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--seconds", type=float, help="the most for a fit")
    parser.add_argument("--trust-remote-code", action="store_true")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    measure(harness.EXAMPLE, "default", {}, 1, None)  # Loads the kernels.
    results = {preset: tabulate(preset, arguments) for preset in arguments.presets}
    if arguments.plot:
        plot(results, arguments.groups, arguments.plot)


if __name__ == "__main__":
    main()
