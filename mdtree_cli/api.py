"""mdtree's commands as Python functions.

Bad input raises `InputError`. Functions print nothing; give `say` to hear their messages. Each
imports what it needs when called, so that only those which use the networks pay for torch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mdtree_cli.errors import InputError, NotConvergedError
from mdtree_cli.runs.arguments import (
    begin_fit,
    check_range,
    checked_device,
    checked_seed,
    checked_threads,
)
from mdtree_cli.threads import thread_budget

if TYPE_CHECKING:
    from mdtree_cli.inference.history import History, Round
    from mdtree_cli.runs.loci.gene_trees import GeneTrees
    from mdtree_cli.runs.loci.table import Locus
    from mdtree_cli.runs.results import Comparison, Embeddings, Sample, Score, TreeScores
    from mdtree_cli.summaries.consensus import Consensus
    from mdtree_cli.summaries.diversity import Diversity

DEFAULT_TREES = 1000
DEFAULT_DRAWS = 10_000
DEFAULT_SEARCHES, _MOST_SEARCHES = 100, 1_000_000
_MOST_TREES, _LEAST_DRAWS, _MOST_DRAWS = 1_000_000, 50, 100_000_000


def _ignore(_: object) -> None:
    pass


def _warn_if_unsearched(run: str | Path, history: History, say: Callable[[str], None]) -> None:
    from mdtree_cli.inference.history import NO_SEARCH_WARNING

    if history.lacks_search:
        say(f"warning: {run} {NO_SEARCH_WARNING}")


def embed(
    alignment: str | Path,
    out: str | Path | None = None,
    *,
    embedder: str | None = None,
    trust_remote_code: bool = False,
    threads: int | None = None,
    say: Callable[[str], None] = _ignore,
) -> Embeddings:
    """One vector for each taxon, saved to `out` if given. Only embeddings are ever overwritten.

    A language model also takes unaligned FASTA. Its own code runs only with `trust_remote_code`.
    """
    from mdtree_cli.formats.alignments import read_alignment
    from mdtree_cli.formats.embeddings import check_replaceable, write_embeddings
    from mdtree_cli.formats.limits import MAX_EMBEDDED_TAXA
    from mdtree_cli.networks.embedders import DEFAULT_EMBEDDER, embed_alignment
    from mdtree_cli.runs.results import Embeddings

    if out is not None:
        check_replaceable(Path(out))
    embedder = DEFAULT_EMBEDDER if embedder is None else embedder
    data = read_alignment(Path(alignment), may_be_unaligned=embedder != DEFAULT_EMBEDDER)
    if data.n_taxa > MAX_EMBEDDED_TAXA:
        raise InputError(
            f"{alignment}: {data.n_taxa:,} taxa, but embed takes {MAX_EMBEDDED_TAXA:,}"
        )
    notes = list(data.notes)  # Held back, so that a refusal is the only line.
    vectors = embed_alignment(
        data, embedder, trust_remote_code, checked_threads(threads), notes.append
    )
    if out is not None:
        write_embeddings(Path(out), data, vectors, embedder)
    for note in notes:
        say(note)
    return Embeddings(data.taxa, data.n_sites, vectors)


def fit(
    alignment: str | Path,
    out: str | Path,
    *,
    model: str | None = None,
    branch_prior: str | None = None,
    partitions: str | Path | None = None,
    preset: str | Path | None = None,
    embedder: str | None = None,
    embeddings: str | Path | None = None,
    trust_remote_code: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    max_seconds: float | None = None,
    resume: bool = False,
    force: bool = False,
    say: Callable[[str], None] = _ignore,
    show_round: Callable[[Round], None] = _ignore,
) -> History:
    """Learn the posterior into the folder `out`. See the result's `converged` and `faults`.

    An option left as None takes its default or, with `resume`, the value that the run has.
    """
    deadline = begin_fit(max_seconds, resume, force)
    if embedder is not None and embeddings is not None:
        raise InputError("--embedder and --embeddings: give only one")
    threads, device = checked_threads(threads), checked_device(device)

    from mdtree_cli.runs.folder import RunFolder
    from mdtree_cli.runs.modelling import ModelOptions
    from mdtree_cli.runs.planning import Request
    from mdtree_cli.runs.starting import Listener, fit_in_folder

    request = Request(
        alignment=Path(alignment),
        modelling=ModelOptions(model, branch_prior, partitions),
        preset=preset,
        embedder=embedder,
        embeddings=None if embeddings is None else Path(embeddings),
        seed=None if seed is None else checked_seed(seed),
        threads=threads,
        device=device,
        trust_remote_code=trust_remote_code,
    )
    listener = Listener(say, say, show_round)
    return fit_in_folder(RunFolder(Path(out)), request, resume, force, deadline, listener)


def fit_loci(
    *alignments: str | Path,
    out: str | Path,
    model: str | None = None,
    branch_prior: str | None = None,
    partitions: str | Path | None = None,
    preset: str | Path | None = None,
    embedder: str | None = None,
    trust_remote_code: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    max_seconds: float | None = None,
    resume: bool = False,
    force: bool = False,
    say: Callable[[str], None] = _ignore,
    show_locus: Callable[[Locus], None] = _ignore,
) -> list[Locus]:
    """Fit each alignment into `out/<stem>`, on this machine's cores or on a Dask `scheduler`.

    A bad locus raises nothing: see each result's `verdict`. `max_seconds` is for each locus.
    """
    begin_fit(max_seconds, resume, force)

    from mdtree_cli.runs.loci.batch import Batch, Options
    from mdtree_cli.runs.loci.fitting import BatchRequest, fit_batch

    options = Options(
        model=model,
        branch_prior=branch_prior,
        partitions=None if partitions is None else str(partitions),
        preset=None if preset is None else str(preset),
        embedder=embedder,
        seed=None if seed is None else checked_seed(seed),
    )
    request = BatchRequest(
        files=[Path(file) for file in alignments],
        options=options,
        threads=None if threads is None else checked_threads(threads),
        device=checked_device(device),
        scheduler=scheduler,
        max_seconds=max_seconds,
        trust_remote_code=trust_remote_code,
    )
    return fit_batch(Batch(Path(out)), request, resume, force, say, show_locus)


def loci(*folders: str | Path) -> list[Locus]:
    """How each locus stands, in folders from `fit_loci` or in single runs."""
    from mdtree_cli.runs.loci.table import read_loci

    return [locus for locus, _ in read_loci(list(map(Path, folders)))]


def gene_trees(
    *folders: str | Path, method: str | None = None, unconverged: bool = False
) -> GeneTrees:
    """Each locus' summary tree, from the fit's own chains. See the result's `left_out`."""
    from mdtree_cli.runs.loci.gene_trees import collect_gene_trees
    from mdtree_cli.summaries.consensus import Choice

    return collect_gene_trees(list(map(Path, folders)), Choice(method), unconverged)


def report(run: str | Path, *, outgroup: Sequence[str] = ()) -> Path:
    """Write a run's report.html again, and return its path. Every fit ends by writing one."""
    from mdtree_cli.runs.folder import RunFolder
    from mdtree_cli.runs.report.page import write_report

    folder = RunFolder(Path(run))
    write_report(folder, outgroup)
    return folder.report


def fit_trees(
    *files: str | Path,
    out: str | Path,
    burnin: float | None = None,
    preset: str | Path | None = None,
    seed: int | None = None,
    threads: int | None = None,
    max_seconds: float | None = None,
    resume: bool = False,
    force: bool = False,
    say: Callable[[str], None] = _ignore,
) -> float:
    """Learn the distribution of the pooled files' topologies, for `sample` and `score_trees`.

    Returns the KL divergence from the sample to the model. `burnin` is as for `consensus`.
    """
    deadline = begin_fit(max_seconds, resume, force)
    seed, threads = None if seed is None else checked_seed(seed), checked_threads(threads)

    from mdtree_cli.runs.folder import RunFolder
    from mdtree_cli.runs.tree_runs import TreeRequest, fit_trees_in_folder

    request = TreeRequest([Path(file) for file in files], burnin, preset, seed, threads)
    return fit_trees_in_folder(RunFolder(Path(out)), request, resume, force, deadline, say)


def sample(
    run: str | Path,
    n: int = DEFAULT_TREES,
    *,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    unconverged: bool = False,
    raw: bool = False,
    say: Callable[[str], None] = _ignore,
) -> Sample:
    """`n` trees from the posterior. A run that has not converged raises `NotConvergedError`.

    `unconverged` gives such a run's corrected draws anyway, and `raw` any run's draws from q.
    """
    check_range("-n", n, 1, _MOST_TREES)
    seed, threads, device = checked_seed(seed), checked_threads(threads), checked_device(device)

    from mdtree_cli.runs.folder import RunFolder

    folder = RunFolder(Path(run))
    if folder.holds_trees_run:
        if device == "cuda":
            raise InputError("--device cuda: a run that was fitted to trees uses the CPU")

        from mdtree_cli.runs.topology_models import TopologyModel

        return TopologyModel.open(folder, threads).sample(n, seed)
    stored = folder.read_trained()
    if not (stored.history.converged or unconverged or raw):
        raise NotConvergedError(
            f"{run}: has not converged: {'; '.join(stored.history.faults)}. "
            "Go on with 'fit --resume', or add --unconverged to sample it anyway"
        )
    _warn_if_unsearched(run, stored.history, say)

    from mdtree_cli.runs.using import Resources, sample_run

    return sample_run(stored, n, raw, seed, Resources(device, threads, say))


def score(
    run: str | Path,
    n: int = DEFAULT_DRAWS,
    *,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    say: Callable[[str], None] = _ignore,
) -> Score:
    """The marginal likelihood and the parameters from `n` fresh draws, converged or not."""
    return compare([run], n, seed=seed, threads=threads, device=device, say=say)[0].score


def compare(
    runs: Sequence[str | Path],
    n: int = DEFAULT_DRAWS,
    *,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    say: Callable[[str], None] = _ignore,
) -> list[Comparison]:
    """Each run's score, and its Bayes factor against the best.

    All must be on the same data, and condition on the same sites being variable.
    """
    check_range("-n", n, _LEAST_DRAWS, _MOST_DRAWS)
    seed, threads, device = checked_seed(seed), checked_threads(threads), checked_device(device)

    from mdtree_cli.runs.folder import RunFolder

    stored = [RunFolder(Path(run)).read_trained() for run in runs]
    first, *others = (each.run.posterior for each in stored)
    for run, other in zip(runs[1:], others, strict=True):
        if not other.alignment.has_data_of(first.alignment):
            raise InputError(f"{run}: has other data than {runs[0]}, so no Bayes factor exists")
        if (count := (other.model.ascertained_sites != first.model.ascertained_sites).sum()) > 0:
            raise InputError(
                f"{run} and {runs[0]}: only one of them conditions on variable sites (+ASC), at "
                f"{count:,} sites, so no Bayes factor exists; score each run by itself"
            )
    for run, each in zip(runs, stored, strict=True):
        _warn_if_unsearched(run, each.history, say)

    from mdtree_cli.runs.using import Resources, against_best, score_run

    resources = Resources(device, threads, say)
    scores = [score_run(each, n, seed, resources, place) for place, each in enumerate(stored)]
    return against_best(list(map(str, runs)), scores)


def score_trees(
    source: str | Path,
    trees: str | Path,
    *,
    model: str | None = None,
    branch_prior: str | None = None,
    partitions: str | Path | None = None,
    threads: int | None = None,
    say: Callable[[str], None] = _ignore,
) -> TreeScores:
    """Score each tree of a file. `source` is an alignment, or a run, which adds `log_q`."""
    from mdtree_cli.runs.given_trees import score_tree_file
    from mdtree_cli.runs.modelling import ModelOptions

    options, threads = ModelOptions(model, branch_prior, partitions), checked_threads(threads)
    with thread_budget(threads):
        return score_tree_file(Path(source), Path(trees), options, threads, say)


def consensus(
    *files: str | Path,
    burnin: float | None = None,
    method: str | None = None,
    onto: str | Path | None = None,
    outgroup: Sequence[str] = (),
    midpoint: bool = False,
) -> Consensus:
    """The summary of the pooled files, or of standard input if there are none.

    Args:
        burnin: The share of each file to drop. By default 0.25 of an MCMC chain, else 0.
        method: `majority` (the default), `allcompat` or `mcc`.
        onto: A file with the tree to map the support onto, in place of a method.
        outgroup: The taxa to root on. Each item is a name, or names joined by commas.
        midpoint: Root at the middle of the longest path.
    """
    from mdtree_cli.summaries.consensus import Choice, summarise

    choice = Choice(method, None if onto is None else Path(onto), outgroup, midpoint)
    return summarise([Path(file) for file in files], burnin, choice)


def plot(summary: Consensus, path: str | Path, *, force: bool = False) -> None:
    """Draw a summary tree, with its support and a scale bar, as PDF, SVG or PNG."""
    from mdtree_cli.formats.destination import check_destination
    from mdtree_cli.summaries.figure import write_figure

    check_destination(Path(path), force)
    write_figure(summary, Path(path))


def diversity(
    *files: str | Path,
    alignment: str | Path | None = None,
    burnin: float | None = None,
    seed: int | None = None,
    searches: int = DEFAULT_SEARCHES,
    missing_as_state: bool = False,
) -> Diversity:
    """How varied the trees of each file are, or those of standard input if there are none.

    Args:
        alignment: Adds parsimony scores, and the best tree that a search finds.
        burnin: The share of each file to drop. By default 0.25 of an MCMC chain, else 0.
        seed: For that search.
        searches: How many times it starts afresh.
        missing_as_state: Count gaps and unknown cells as one more state.
    """
    if missing_as_state and alignment is None:
        raise InputError("--missing-as-state is for parsimony, and needs --alignment")
    check_range("--searches", searches, 1, _MOST_SEARCHES)

    from mdtree_cli.summaries.diversity import measure_diversity

    data = None if alignment is None else Path(alignment)
    paths = list(map(Path, files))
    return measure_diversity(paths, data, burnin, checked_seed(seed), searches, missing_as_state)
