"""Sharing a budget of threads between replicates and the kernels that they call."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import TypeVar

from mdtree_cli.deadline import pieces

Item = TypeVar("Item")
Result = TypeVar("Result")

_budget: ContextVar[int] = ContextVar("threads", default=1)
_SMALLEST_CHUNK = 50_000
"""The least work that is worth a thread, in the units of `SitePatterns.work`."""


def available_cores() -> int:
    """The cores that this process may use, which on a cluster are fewer than the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def thread_budget(threads: int) -> Iterator[None]:
    token = _budget.set(threads)
    try:
        yield
    finally:
        _budget.reset(token)


def turns_for(n_tasks: int) -> int:
    """How many of this many tasks `in_parallel` runs one after another."""
    return -(-n_tasks // _budget.get())


def in_parallel(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run `task` on each item, giving each running task an equal share of the budget."""
    workers = min(_budget.get(), len(items))
    if workers <= 1:
        return [task(item) for item in items]
    with thread_budget(_budget.get() // workers):
        context = copy_context()

    def run(item: Item) -> Result:
        return context.copy().run(task, item)

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(run, item) for item in items]
        wait(futures)  # For all, even if one fails: none may still be at work afterwards.
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # But an interrupt should not have to wait.


def in_chunks(task: Callable[[slice], None], count: int, work_each: int) -> None:
    """Run `task` on slices that cover `range(count)`. How they are cut must not matter to it."""

    def run(chunk: slice) -> None:
        for piece in pieces(chunk):
            task(piece)

    chunks = max(1, min(_budget.get(), count, count * work_each // _SMALLEST_CHUNK))
    bounds = [count * chunk // chunks for chunk in range(chunks + 1)]
    in_parallel(run, [slice(start, stop) for start, stop in pairwise(bounds)])
