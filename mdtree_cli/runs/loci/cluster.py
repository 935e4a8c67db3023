"""Jobs on a Dask cluster, which gives a lost worker's job to another."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from mdtree_cli.errors import InputError
from mdtree_cli.process import tune_process
from mdtree_cli.runs.loci.job import Done, Job, fit_locus

if TYPE_CHECKING:
    from distributed import Client

_CONNECTING_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[Client]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler: install mdtree with its 'dask' extra") from None
    if not address.strip():  # Dask would start a cluster of its own.
        raise InputError("--scheduler: give an address, such as tcp://HOST:8786")
    try:
        client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: cannot connect: {error}") from None
    with client:
        try:
            theirs = client.run_on_scheduler(version, "mdtree")
        except PackageNotFoundError:
            theirs = "none"
        if theirs != (ours := version("mdtree")):
            raise InputError(f"--scheduler {address}: needs mdtree {ours}, but has {theirs}")
        yield client


def run_on_cluster(
    client: Client, jobs: Sequence[Job], say: Callable[[str], None]
) -> Generator[Done, None, None]:
    from distributed import KilledWorker, as_completed

    if not client.nthreads():
        say("waiting for workers to join the cluster")
    futures = client.map(_fit_on_worker, jobs, pure=False)
    pending = dict(zip(futures, jobs, strict=True))
    try:
        for future in as_completed(futures, loop=client.loop):
            job = pending.pop(future)
            try:
                done = future.result()
            except KilledWorker:
                done = Done.failed(job, "its workers kept dying, perhaps for lack of memory")
            except CancelledError:
                done = Done.failed(job, "the cluster dropped it, or its scheduler has gone")
            except Exception as error:  # Not from the fit, which raises nothing.
                done = Done.failed(job, f"its worker could not run mdtree: {error!r}")
            future.release()  # Or a worker's death would have its finished jobs run again.
            yield done
    finally:
        if pending and client.status == "running":
            client.cancel(list(pending))


def _fit_on_worker(job: Job) -> Done:
    tune_process()
    return fit_locus(job)
