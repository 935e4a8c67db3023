"""A CUDA device, and its memory. That all comes from torch, so the networks share one pool."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numba import cuda
from numpy.typing import DTypeLike, NDArray

from mdtree_cli.arrays import list_arrays, map_arrays
from mdtree_cli.evolution.engine import Device
from mdtree_cli.evolution.gpu.engine import CardEngine
from mdtree_cli.evolution.gpu.lanes import SITES_PER_BLOCK
from mdtree_cli.evolution.gpu.twins import BLOCKS_PER_MULTIPROCESSOR, Twins, Variant
from mdtree_cli.evolution.parsimony import StateSets
from mdtree_cli.evolution.patterns import SitePatterns

_FIRST_BATCH_SCALE, _LEAST_BATCH_SCALE = 8.0, 1 / 64
_MEMORY_SHARE = 0.4
"""Of the free memory, for one engine. `score` has two, and the networks need some."""
_ALIGNMENT = 128


class Card(Device):
    name = "cuda"
    n_lanes = SITES_PER_BLOCK

    def __init__(self) -> None:
        properties = torch.cuda.get_device_properties(self.name)
        self.product: str = properties.name
        self.most_blocks: int = BLOCKS_PER_MULTIPROCESSOR * properties.multi_processor_count
        """The thread blocks that run at once."""
        self.batch_scale = _FIRST_BATCH_SCALE
        self._lock, self._queue = threading.Lock(), torch.cuda.Stream()
        self.stream = cuda.external_stream(self._queue.cuda_stream)
        """The kernels' own, so that one replicate's networks need not wait for another's sweep."""
        self.twins = functools.cache(self.new_twins)
        cuda.config.CUDA_LOW_OCCUPANCY_WARNINGS = False

    def __str__(self) -> str:
        return f"{self.name} ({self.product})"

    def new_twins(self, variant: Variant) -> Twins:
        return Twins(variant, {"SITES_PER_BLOCK": self.n_lanes})

    def engine(self, sites: SitePatterns, guide: StateSets) -> CardEngine:
        return CardEngine(self, sites, guide)

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """One launch at a time: two might each hold half of the card, and wait for the rest."""
        with self._lock, torch.cuda.stream(self._queue):
            yield

    def shrink(self) -> bool:
        """Halve all batches from now on. Returns False if they are as small as they go."""
        self.batch_scale /= 2
        return self.batch_scale >= _LEAST_BATCH_SCALE

    def memory_allowed(self) -> float:
        """The bytes that a new engine may work in."""
        torch.cuda.empty_cache()
        free = torch.cuda.mem_get_info(self.name)[0]
        return free * _MEMORY_SHARE * self.batch_scale / _FIRST_BATCH_SCALE

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        dtype = np.dtype(dtype)
        data = torch.zeros(math.prod(shape) * dtype.itemsize, dtype=torch.uint8, device=self.name)
        return self.view(data, shape, dtype)

    def placed(self, arrays: Any) -> tuple[Any, Callable[[], None]]:
        """A nest of arrays on the card, in one transfer, and a function that copies it back."""
        listed = list_arrays(arrays)
        starts = np.cumsum([0] + [-(-x.nbytes // _ALIGNMENT) * _ALIGNMENT for x in listed]).tolist()
        packed = np.empty(starts[-1], np.uint8)
        copies = [
            np.ndarray(x.shape, x.dtype, packed, at)
            for x, at in zip(listed, starts[:-1], strict=True)
        ]
        for copy, array in zip(copies, listed, strict=True):
            copy[...] = array
        data, places = torch.from_numpy(packed).to(self.name), iter(starts)

        def fetch() -> None:
            torch.from_numpy(packed).copy_(data)
            for copy, array in zip(copies, listed, strict=True):
                array[...] = copy

        return map_arrays(
            lambda x: self.view(data[next(places) :], x.shape, x.dtype), arrays
        ), fetch

    def fetched(self, array: Any) -> NDArray[Any]:
        host = array.copy_to_host(stream=self.stream)
        self._queue.synchronize()
        return np.asarray(host)

    def view(self, data: torch.Tensor, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """The start of some bytes on the card, as an array for kernels. It keeps them alive."""
        place = data.data_ptr(), False
        description = {"version": 3, "shape": shape, "typestr": dtype.str, "data": place}
        return cuda.from_cuda_array_interface(description, owner=data)
