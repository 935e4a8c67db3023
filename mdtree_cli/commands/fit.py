"""`mdtree fit`."""

import re
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import require_converged, say
from mdtree_cli.commands.progress import showing_loci, showing_rounds
from mdtree_cli.errors import InputError, NotConvergedError
from mdtree_cli.process import surviving_broken_pipes

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d{1,9}(?:\.\d{1,9})?) *([dhms])(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? *"


def fit(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="ALIGNMENT...",
            help="NEXUS, FASTA or PHYLIP; - for standard input. Several are each fitted into "
            "RUN/<stem>. With --trees, tree files.",
            readable=False,
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.", readable=False)],
    trees: Annotated[
        bool, typer.Option("--trees", help="Learn the topologies of the tree files given.")
    ] = False,
    burnin: options.Burnin = None,
    model: options.Model = None,
    branch_prior: options.BranchPrior = None,
    partitions: options.Partitions = None,
    preset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE.yaml", help="default, paper, artree, phylogfn, or changes to one."
        ),
    ] = None,
    embedder: options.Embedder = None,
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use a file from mdtree embed.", readable=False),
    ] = None,
    trust_remote_code: options.TrustRemoteCode = False,
    seed: options.Seed = None,
    threads: options.Threads = None,
    device: options.Device = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit the loci on this Dask cluster.")
    ] = None,
    max_time: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Stop each fit after this long: 90s, 10m, 1h30m."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in RUN.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the run in RUN.")] = False,
) -> None:
    """Learn the posterior over trees for one locus or many, or the topologies of a tree sample."""
    from mdtree_cli.runs.loci.batch import Batch

    shared: dict[str, Any] = {"preset": preset, "seed": seed, "threads": threads}
    shared |= {"max_seconds": None if max_time is None else parse_duration(max_time)}
    shared |= {"resume": resume, "force": force}
    modelling: dict[str, Any] = {"model": model, "branch_prior": branch_prior}
    modelling |= {"partitions": partitions, "embedder": embedder}
    is_batch = len(files) > 1 or scheduler is not None or Batch(out).exists
    if trees:
        for name, value in (modelling | {"embeddings": embeddings, "scheduler": scheduler}).items():
            if value is not None:
                raise InputError(
                    f"--{name.replace('_', '-')}: is for an alignment, not for --trees"
                )
        if device not in ("auto", "cpu"):
            raise InputError(f"--device {device}: --trees is fitted on the CPU; leave it out")
    elif burnin is not None:
        raise InputError("--burnin: is for --trees")
    elif is_batch and embeddings:
        raise InputError("--embeddings: belong to one alignment; for many loci, use --embedder")
    modelling |= {"device": device, "trust_remote_code": trust_remote_code}

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if trees:
            _fit_trees(files, out, shared | {"burnin": burnin})
        elif is_batch:
            _fit_loci(files, out, shared | modelling | {"scheduler": scheduler})
        else:
            _fit_one(files[0], out, shared | modelling | {"embeddings": embeddings})
    except KeyboardInterrupt:
        raise NotConvergedError(f"{out}: interrupted; go on with --resume") from None


def _fit_trees(files: list[Path], out: Path, settings: dict[str, Any]) -> None:
    divergence = api.fit_trees(*files, out=out, say=say, **settings)
    say(f"fitted: the KL divergence from the sample to the model is {divergence:.4f}")


def _fit_loci(files: list[Path], out: Path, settings: dict[str, Any]) -> None:
    from mdtree_cli.runs.loci.table import write_loci

    with surviving_broken_pipes(), showing_loci(len(files)) as show_locus:
        loci = api.fit_loci(*files, out=out, say=say, show_locus=show_locus, **settings)
    write_loci(sys.stdout, loci)
    sys.stdout.flush()
    say(f"{sum(each.verdict == 'converged' for each in loci)} of {len(loci)} loci converged")
    require_converged(loci, str(out), "--resume does only what is left")


def _fit_one(file: Path, out: Path, settings: dict[str, Any]) -> None:
    with showing_rounds() as show_round:
        history = api.fit(file, out, say=say, show_round=show_round, **settings)
    diagnostics = history.diagnostics
    if not history.converged or diagnostics is None:
        raise NotConvergedError(
            f"{out}: not converged ({history.outcome}): {'; '.join(history.faults)}. "
            "Go on with --resume"
        )

    from mdtree_cli.inference.evidence import format_log_evidence

    evidence = format_log_evidence(diagnostics.log_evidence, diagnostics.standard_error)
    say(
        f"converged in {len(history.rounds)} rounds and {history.seconds:.0f} s: "
        f"log marginal likelihood {evidence}; {diagnostics.describe_mixing()}"
    )


def parse_duration(text: str) -> float:
    """A time such as 10m or 1h30m, in seconds. A bare number is seconds."""
    cleaned = text.strip().lower()
    cleaned += "s" * cleaned.replace(".", "").isdigit()
    if not re.fullmatch(f"(?:{_PART})+", cleaned):
        raise InputError(f"--max-time {text!r}: give a time such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, cleaned))
