"""A card for machines without one: numba's simulator runs the GPU kernels as plain Python."""

import math
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
from numba.cuda.simulator import kernel
from numba.cuda.simulator.kernelapi import FakeCUDAShared
from scipy.special import gammaln

from mdtree_cli.evolution.gpu.card import Card
from mdtree_cli.evolution.gpu.twins import Twins

IEEE_MATH = SimpleNamespace(
    **{name: getattr(np, name) for name in ("log", "log1p", "exp", "expm1", "sqrt", "inf")},
    lgamma=gammaln,
)
"""Python's `math` raises where a device gives an infinity."""


class Common(np.ndarray):
    def __setitem__(self, index, value):
        threading.current_thread().syncthreads()
        super().__setitem__(index, value)


class CurrentLaunch:
    """Stands for `cuda`, as the simulator's own stand-in does in a function that it wraps."""

    def __getattr__(self, name):
        return getattr(kernel._get_kernel_context(), name)

    def shfl_xor_sync(self, _, value, distance):
        """The simulator has no warps."""
        thread = threading.current_thread()
        offered = vars(thread._manager).setdefault("offered", {})
        offered[thread.threadIdx.x] = value
        thread.syncthreads()
        taken = offered[thread.threadIdx.x ^ distance]
        thread.syncthreads()
        return taken

    @property
    def shared(self):
        """The simulator's own is one for all blocks."""
        return threading.current_thread()._manager.shared


class AllBlocksAtOnce(kernel.BlockManager):
    """The simulator runs one block after another, so a team's first member would wait for ever."""

    def run(self, grid_point, *arguments):
        barrier = threading.Barrier(math.prod(self._block_dim), timeout=60)
        self.shared = FakeCUDAShared(kernel._get_kernel_context().shared._dynshared_size)
        threads = vars(kernel._get_kernel_context()).setdefault("threads", [])

        def work():
            try:
                with np.errstate(all="ignore"):
                    self._f(*arguments)
            except Exception:
                barrier.abort()
                raise

        for point in np.ndindex(*self._block_dim):
            threads.append(kernel.BlockThread(work, self, grid_point, point, False))
            threads[-1].syncthreads = barrier.wait
            threads[-1].start()
        if len(threads) == math.prod(self._grid_dim) * barrier.parties:
            for thread in threads:
                thread.join()
            for error, traceback in filter(None, (thread.exception for thread in threads)):
                if not isinstance(error, threading.BrokenBarrierError):
                    raise error.with_traceback(traceback)
            assert not any(thread.exception for thread in threads), "threads took different paths"


class SimulatedKernel(kernel.FakeCUDAKernel):
    def __call__(self, *arguments):
        interval = sys.getswitchinterval()
        sys.setswitchinterval(5e-5)  # Or a member that is waiting holds up the rest.
        try:
            with mock.patch.object(kernel, "BlockManager", AllBlocksAtOnce):
                super().__call__(*arguments)
        finally:
            sys.setswitchinterval(interval)


class SimulatedTwins(Twins):
    def compile_entry(self, function):
        return SimulatedKernel(function, device=False)

    def compile_callee(self, function):
        return function


class SimulatedCard(Card):
    name = "cpu"

    def __init__(self, n_lanes=2, multiprocessors=1, memory=2**30, changes=None):
        self.n_lanes, self.memory, self._changes = n_lanes, memory, changes or {}
        properties = SimpleNamespace(name="simulator", multi_processor_count=multiprocessors)
        with (
            mock.patch("torch.cuda.get_device_properties", return_value=properties),
            mock.patch("torch.cuda.Stream"),
            mock.patch("numba.cuda.external_stream", return_value=0),
        ):
            super().__init__()
        self._queue = None

    def new_twins(self, variant):
        changes = {"cuda": CurrentLaunch(), "math": IEEE_MATH, "common": lambda x: x.view(Common)}
        changes |= {"SITES_PER_BLOCK": self.n_lanes, "WARP": math.gcd(self.n_lanes, 2)}
        changes |= {"range": range}
        return SimulatedTwins(variant, changes | self._changes)

    def memory_allowed(self):
        with mock.patch("torch.cuda.mem_get_info", return_value=(self.memory, self.memory)):
            return super().memory_allowed()

    def view(self, data, shape, dtype):
        return np.ndarray(shape, dtype, data.numpy())

    def fetched(self, array):
        return array.copy()
