"""Running a kernel on a batch of trees. These classes do it on the CPU; `gpu` has subclasses."""

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mdtree_cli.arrays import map_arrays
from mdtree_cli.evolution.jumps import new_jumper
from mdtree_cli.evolution.lanes import aligned_zeros
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.partials import new_pruner
from mdtree_cli.evolution.patterns import SitePatterns
from mdtree_cli.evolution.process import Processes
from mdtree_cli.evolution.team import Memory
from mdtree_cli.memory import memory_limit
from mdtree_cli.threads import in_chunks

Batch: TypeAlias = tuple[Any, ...]
"""Arrays, or tuples of them, with a row for each tree. The first is an array."""
NewMemory: TypeAlias = Callable[[SitePatterns, StateSets, Memory], Any]
"""Makes some of a kernel's working memory."""

_MEMORY = Memory(own=aligned_zeros, shared=aligned_zeros, members=1)
_MEMORY_SHARE = 0.6
"""For the kernels of all threads together."""


class Job(NamedTuple):
    kernel: Callable[..., None]
    """Takes the sites, the processes, its working memory, and then `given` and `found`."""
    memory: tuple[NewMemory, ...]
    """The first part holds the team's `board`."""
    likelihoods: int
    """About how many likelihoods it costs for each tree."""


def working_bytes(sites: SitePatterns, guide: StateSets, members: int = 1) -> int:
    """What a team needs for the largest job, a sweep."""
    sizes = []

    def count(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        sizes.append(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.empty(0)

    memory = Memory(lambda shape, dtype: count((members, *shape), dtype), count, members)
    for new in (new_pruner, new_jumper):
        new(sites, guide, memory)
    return sum(sizes)


class Engine:
    """One data set, ready for the kernels."""

    def __init__(self, sites: SitePatterns, guide: StateSets) -> None:
        self.sites, self.guide = sites, guide
        room = int(_MEMORY_SHARE * memory_limit() // working_bytes(sites, guide))
        self._room = threading.Semaphore(max(1, room))
        """Threads take turns where the memory would not hold a tree for each."""

    def run(self, job: Job, model: Processes, given: Batch, found: Batch) -> None:
        """Overwrite `found`. A tree's result does not depend on the rest of its batch."""
        sites = self.sites

        def run(trees: slice) -> None:
            memory = (new(sites, self.guide, _MEMORY) for new in job.memory)
            batch = map_arrays(itemgetter(trees), (*given, *found))
            with self._room if new_pruner in job.memory else nullcontext():
                job.kernel(sites, model.for_trees(trees), *memory, *batch)

        in_chunks(run, len(given[0]), job.likelihoods * sites.work)


class Device:
    """Where the kernels and the networks run."""

    name = "cpu"
    """As torch knows it."""
    batch_scale = 1.0
    """The size of the networks' batches, relative to what suits a CPU."""

    def __str__(self) -> str:
        return self.name

    def engine(self, sites: SitePatterns, guide: StateSets) -> Engine:
        return Engine(sites, guide)


CPU = Device()
