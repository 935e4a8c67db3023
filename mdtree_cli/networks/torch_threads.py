"""Threads that call torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from mdtree_cli.threads import Item, Result, in_parallel, thread_budget


@contextmanager
def sharing_threads(threads: int) -> Iterator[None]:
    """Give the threads to replicates and kernels. The networks are too small to gain from them."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with thread_budget(threads):
            yield
    finally:
        torch.set_num_threads(before)


def in_torch_threads(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """As `in_parallel`. A new thread would use all cores for BLAS, and round differently."""

    def run(item: Item) -> Result:
        torch.init_num_threads()
        return task(item)

    return in_parallel(run, items)
