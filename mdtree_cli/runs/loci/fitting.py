"""A fit of many loci, from its options to its table."""

import hashlib
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from mdtree_cli.formats.destination import replacing_text
from mdtree_cli.inference.seeds import fresh_seed
from mdtree_cli.memory import memory_limit
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.loci.batch import Batch, Entry, Options, name_loci
from mdtree_cli.runs.loci.cluster import connected, run_on_cluster
from mdtree_cli.runs.loci.job import Done, Job
from mdtree_cli.runs.loci.table import Locus, read_locus, write_loci
from mdtree_cli.runs.loci.workers import run_locally
from mdtree_cli.runs.locking import locked
from mdtree_cli.runs.modelling import ModelOptions, check_spelling
from mdtree_cli.runs.planning import Request
from mdtree_cli.runs.presets import built_in_presets, load_preset
from mdtree_cli.threads import available_cores

_BYTES_PER_WORKER = 10**9


@dataclass(frozen=True)
class BatchRequest:
    files: Sequence[Path]
    options: Options
    threads: int | None
    device: str
    scheduler: str | None
    max_seconds: float | None
    """For each locus."""
    trust_remote_code: bool


def fit_batch(
    batch: Batch,
    request: BatchRequest,
    resume: bool,
    force: bool,
    say: Callable[[str], None],
    show_locus: Callable[[Locus], None],
) -> list[Locus]:
    """Returns the loci that were asked for. The folder's table also lists any others."""
    files, options = name_loci(request.files), request.options
    _check_once(request)
    batch.check_usable(resume or force)
    with ExitStack() as stack:
        address = request.scheduler
        client = None if address is None else stack.enter_context(connected(address))
        stack.enter_context(locked(batch.path))
        batch.check_usable(resume or force)  # Another fit may have come and gone since.
        asked = batch.entries_for(list(files), options, force, fresh_seed())
        entries, rows = batch.read() | asked, dict[str, Locus]()
        batch.write(entries)
        stack.callback(_finish, batch, entries, rows)

        cores = request.threads or (1 if client else available_cores())
        n_workers = 1 if client or request.device == "cuda" else min(cores, len(files))
        n_workers = max(1, min(n_workers, memory_limit() // _BYTES_PER_WORKER))
        jobs = [
            _job(batch.path / name, files[name], asked[name], request, cores // n_workers)
            for name in sorted(files, key=lambda name: -_size(files[name]))
        ]
        seeds = dict.fromkeys(str(entry.options.seed) for entry in asked.values())
        workers = f"scheduler {address}" if client else f"workers {n_workers}"
        say(f"{len(files)} loci; seed {', '.join(seeds)}; {workers}")
        results = run_on_cluster(client, jobs, say) if client else run_locally(jobs, n_workers)
        bugs = _collect(results, rows, say, show_locus)
    if bugs:
        raise RuntimeError(bugs[0])
    return [rows[name] for name in files]


def _check_once(request: BatchRequest) -> None:
    """Refuse what every locus would."""
    options = request.options
    check_spelling(ModelOptions(options.model, options.branch_prior))
    if options.preset is not None:
        load_preset(options.preset)
    if request.device == "cuda" and request.scheduler is None:
        from mdtree_cli.runs.placement import require_cuda

        require_cuda()


def _size(file: Path) -> int:
    """The largest go first, so that no long one is left running alone at the end."""
    with suppress(OSError):
        return file.stat().st_size
    return 0


def _job(folder: Path, file: Path, entry: Entry, request: BatchRequest, threads: int) -> Job:
    """A run that has begun knows its options, and is held only to those that are given again."""
    run = RunFolder(folder)
    has_begun = run.holds_run and run.fingerprint != entry.replaces
    options = request.options if has_begun else entry.options
    preset = options.preset if options.preset in built_in_presets() else _located(options.preset)
    wanted = Request(
        alignment=file.absolute(),
        modelling=ModelOptions(options.model, options.branch_prior, _located(options.partitions)),
        preset=preset,
        embedder=_located(options.embedder),
        embeddings=None,
        seed=None if options.seed is None else _own_seed(options.seed, folder.name),
        threads=threads,
        device="cuda" if request.device == "cuda" else "cpu",
        trust_remote_code=request.trust_remote_code,
    )
    return Job(folder.absolute(), wanted, entry.replaces, request.max_seconds)


def _located(choice: str | None) -> str | None:
    """For an option that is either a name or a path."""
    is_path = choice and ("/" in choice or "." in choice) and Path(choice).exists()
    return str(Path(choice or "").absolute()) if is_path else choice


def _own_seed(seed: int, name: str) -> int:
    """It does not depend on which other loci there are, or on their order."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:4]) >> 1


def _collect(
    results: Generator[Done, None, None],
    rows: dict[str, Locus],
    say: Callable[[str], None],
    show_locus: Callable[[Locus], None],
) -> list[str]:
    """Fill `rows`, and return the tracebacks of any bugs. Each model is described only once."""
    described, bugs = set(), []
    with closing(results):
        for done in results:
            name = done.locus.name
            rows[name] = done.locus
            for line in done.model:
                if line not in described:
                    described.add(line)
                    say(line)
            for note in done.notes:
                say(f"{name}: {note}")
            if done.bug:
                bugs.append(f"while fitting {name}:\n{done.bug}")
            show_locus(done.locus)
    return bugs


def _finish(batch: Batch, entries: Mapping[str, Entry], rows: Mapping[str, Locus]) -> None:
    """Record the failures and write the table, even after an interrupt."""
    failures = {
        name: entries[name].model_copy(update={"failure": row.note})
        for name, row in rows.items()
        if row.verdict == "failed"
    }
    batch.write({**entries, **failures})
    with replacing_text(batch.table) as stream:
        write_loci(
            stream,
            (
                rows.get(name) or read_locus(batch.path / name, name, entry)[0]
                for name, entry in entries.items()
            ),
        )
