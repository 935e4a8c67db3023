"""The race on DS1 to DS8 under JC, and on DS4 under GTR+G: accuracy and time beside MrBayes.

python -m tests.benchmarks.standard_sets DATA [--sets DS1 DS2] [--seeds 1 2 3] [--no-mrbayes]
    [--plot docs/race.svg]
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import geometric_mean, mean, median, stdev

from mdtree_cli import api
from tests.benchmarks import harness

AGREED = {
    "DS1": -7108.41,
    "DS2": -26367.70,
    "DS3": -33735.10,
    "DS4": -13329.93,
    "DS5": -8214.42,
    "DS6": -6724.19,
    "DS7": -37331.91,
    "DS8": -8650.45,
}
OUR_MODEL = ["--model", "JC", "--branch-prior", "exp:10"]
MRBAYES_MODEL = "lset nst=1; prset statefreqpr=fixed(equal) brlenspr=unconstrained:exp(10);"
RICH = "DS4-GTR"


def files_of(name, data):
    folder = data / "benchmarks"
    return folder / "alignments" / f"{name[:3]}.fasta", folder / "reference" / f"{name}.splits.tsv"


def run_ours(name, data, folder, seed):
    alignment, reference = files_of(name, data)
    fit, sample, score = harness.run_mdtree(alignment, folder, seed, *OUR_MODEL * (name != RICH))
    return score | {
        "cpu": fit.cpu + sample.cpu,
        "fit_cpu": fit.cpu,
        "megabytes": max(fit.megabytes, sample.megabytes),
        "error": harness.split_error(data, reference, folder / "sample.t"),
    }


def our_curve(name, data, folder, run):
    """Smaller samples from the last fit, and then its own."""
    points = []
    for n_trees in (200, 1000):
        command = [harness.MDTREE, "sample", "run", "-n", n_trees, "--seed", 1, "--unconverged"]
        cpu = run["fit_cpu"] + harness.timed(command, folder, "few.t").cpu
        points.append((cpu, harness.split_error(data, files_of(name, data)[1], folder / "few.t")))
    return [*points, (run["cpu"], run["error"])]


def their_curve(name, data, folder):
    """Beginnings of one run, each less a quarter for burn-in. The last is the whole run."""
    alignment, reference = files_of(name, data)
    generations = json.loads((data / "benchmarks" / "mrbayes-generations.json").read_text())[name]
    model = harness.GTR if name == RICH else MRBAYES_MODEL
    cpu = harness.run_mrbayes(
        alignment, folder, model, f"mcmc ngen={generations} samplefreq=100"
    ).cpu
    runs = [folder / f"mb.run{run}.t" for run in (1, 2)]
    cuts = {share: ["--burnin", "0.25", "--first", str(share)] for share in (0.03, 0.1, 0.3, 1)}
    return [
        (share * cpu, harness.split_error(data, reference, *runs, options=options))
        for share, options in cuts.items()
    ]


def evidence_row(name, runs, folder):
    """The deviations are those of the last seed's run."""
    scores = [api.score(folder / "run", 1000, seed=seed) for seed in range(10)]
    evidence = mean(run["log_marginal_likelihood"] for run in runs)
    agreed = AGREED.get(name, evidence)
    return [
        name,
        f"{evidence:.2f} ± {mean(run['standard_error'] for run in runs):.2f}",
        f"{evidence - agreed:+.2f}" * (name in AGREED),
        f"{stdev(score.log_marginal_likelihood for score in scores):.2f}",
        f"{stdev(score.raw_log_marginal_likelihood for score in scores):.2f}",
        f"{agreed - mean(run['elbo'] for run in runs):.1f}",
    ]


def plot(curves, path):
    figure, panels = harness.new_chart(-(-len(curves) // 3), 3, (8, 6), sharex=True, sharey=True)
    for panel, (name, both) in zip(panels.flat, curves.items(), strict=False):
        for label, points in zip(("mdtree", "MrBayes"), both, strict=True):
            panel.loglog(*zip(*points, strict=True), marker="o", markersize=3, label=label)
        panel.axhline(0.03, color="grey", linewidth=0.5)
        panel.set_title(name, fontsize=10)
        harness.label_plainly(panel)
    panels.flat[0].legend(frameon=False)
    figure.supxlabel("CPU seconds")
    figure.supylabel("largest split error")
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmarks/ and tools/")
    parser.add_argument("--sets", nargs="+", choices=[*AGREED, RICH], default=[*AGREED, RICH])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--no-mrbayes", action="store_true")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    data, ratios, curves, evidence_rows = arguments.data.resolve(), [], {}, []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        harness.warm_up(folder)
        help_times = [harness.timed([harness.MDTREE, "--help"], folder).wall for _ in range(5)]
        print(f"mdtree --help: {median(help_times):.2f} s\n")
        harness.print_headings(
            "set", "split error", "peak MB", "CPU s", "MrBayes CPU s", "its split error", "ratio"
        )
        for name in arguments.sets:
            runs = [run_ours(name, data, folder, seed) for seed in arguments.seeds]
            cpu, error = (median(run[key] for run in runs) for key in ("cpu", "error"))
            label = name + " (not converged)" * (not all(run["converged"] for run in runs))
            cells = [label, f"{error:.3f}", f"{max(run['megabytes'] for run in runs):.0f}"]
            evidence_rows.append(evidence_row(name, runs, folder))
            if arguments.no_mrbayes:
                harness.print_row(*cells, f"{cpu:.1f}", "", "", "")
                continue
            curves[name] = our_curve(name, data, folder, runs[-1]), their_curve(name, data, folder)
            theirs, their_error = curves[name][1][-1]
            ratios += [theirs / cpu] * (name in AGREED)
            harness.print_row(
                *cells, f"{cpu:.1f}", f"{theirs:.0f}", f"{their_error:.3f}", f"{theirs / cpu:.1f}"
            )
    if ratios:
        print(f"\ngeometric mean of the ratios under JC: {geometric_mean(ratios):.1f}")
    print()
    harness.print_headings(
        "set", "log marginal likelihood", "less agreed", "deviation", "of raw draws", "ELBO gap"
    )
    for row in evidence_rows:
        harness.print_row(*row)
    if arguments.plot:
        plot(curves, arguments.plot)


if __name__ == "__main__":
    main()
