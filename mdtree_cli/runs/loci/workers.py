"""Jobs on this machine's cores, in processes that each pay for start-up once."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait

from loky import ProcessPoolExecutor

from mdtree_cli.process import ONE_BLAS_THREAD, tune_process
from mdtree_cli.runs.loci.job import Done, Job, fit_locus


def run_locally(jobs: Sequence[Job], n_workers: int) -> Generator[Done, None, None]:
    """Each worker is a pool of its own, so that its death harms no other's job."""
    waiting, lost_once = deque(jobs), set()
    pools = [_new_pool() for _ in range(n_workers)]
    idle = list(range(n_workers))
    running: dict[Future[Done], tuple[int, Job]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                worker, job = idle.pop(), waiting.popleft()
                running[_submit(pools[worker], job)] = worker, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                idle.append(worker)
                if not isinstance(future.exception(), BrokenExecutor):
                    yield future.result()
                    continue
                pools[worker].shutdown()
                pools[worker] = _new_pool()
                if job.folder in lost_once:
                    yield Done.failed(job, "its worker died twice, perhaps for lack of memory")
                else:
                    lost_once.add(job.folder)
                    waiting.append(job)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _submit(pool: ProcessPoolExecutor, job: Job) -> "Future[Done]":
    future: Future[Done] = Future()
    try:
        future = pool.submit(fit_locus, job)
    except BrokenExecutor as error:  # The worker died between jobs.
        future.set_exception(error)
    return future


def _new_pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=ONE_BLAS_THREAD)


def _start(parent: int) -> None:
    def leave_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all; the parent answers it.
    threading.Thread(target=leave_with_parent, daemon=True).start()
