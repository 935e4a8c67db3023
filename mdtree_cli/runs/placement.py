"""Which device does a run's work, and what happens when a GPU fails at it."""

import gc
import importlib.util
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch

from mdtree_cli.errors import DeviceError, InputError
from mdtree_cli.evolution.engine import CPU, Device
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.threads import Result

if TYPE_CHECKING:
    from mdtree_cli.evolution.gpu.card import Card

_WORK_PER_TAXON, _LEAST_WORK = 500, 20_000
"""For each thread."""
_MOST_USEFUL_THREADS = 16
_TOO_LITTLE_MEMORY = "it has too little free memory for these data"


def gpu_pays(posterior: Posterior, threads: int) -> bool:
    """Whether there are sites enough to hide a GPU's delays, and work enough to repay its start.

    The limits are reckoned from CPU timings and a card's specifications; none was timed on one.
    """
    work = posterior.work / min(threads, _MOST_USEFUL_THREADS)
    return work >= max(_WORK_PER_TAXON * posterior.n_taxa, _LEAST_WORK)


def require_cuda() -> None:
    if not torch.cuda.is_available():
        cause = "finds no CUDA device" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"--device cuda: torch {torch.__version__} {cause}; use --device cpu")


class Placement:
    """`auto` goes on with the CPU where `cuda` stops."""

    def __init__(
        self, request: str, posterior: Posterior, threads: int, say: Callable[[str], None]
    ) -> None:
        self._request, self._posterior, self._say = request, posterior, say
        self._card: Card | None = None
        if request == "cuda":
            require_cuda()
        is_wanted = request == "auto" and gpu_pays(posterior, threads)
        if request == "cuda" or (is_wanted and torch.cuda.is_available()):
            try:
                self._card = self._checked_card()
            except DeviceError as error:
                self._give_up(error)

    @property
    def device(self) -> Device:
        return self._card or CPU

    def run(self, task: Callable[[Posterior], Result]) -> Result:
        """Give `task` the posterior on the device. It is begun again if the GPU fails it."""
        while card := self._card:
            try:
                with _repeatable():
                    return task(self._posterior.on(card))
            except torch.OutOfMemoryError:
                if card.shrink():
                    self._say("the GPU ran out of memory; going on with smaller batches")
                else:
                    self._give_up(DeviceError(_TOO_LITTLE_MEMORY))
            except DeviceError as error:
                self._give_up(error)
            gc.collect()
        return task(self._posterior)

    def _checked_card(self) -> "Card":
        if not importlib.util.find_spec("numba_cuda"):
            raise DeviceError("numba-cuda is missing; install mdtree with its 'cuda' extra")
        self._say("checking the GPU against the CPU; the first time, this compiles for a minute")
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # For `_repeatable`.
        try:
            from mdtree_cli.evolution.gpu import card, check

            opened = card.Card()
            check.check_card(opened, self._posterior)
        except DeviceError:
            raise
        except torch.OutOfMemoryError:
            raise DeviceError(_TOO_LITTLE_MEMORY) from None
        except Exception as error:  # Drivers, compilers and their libraries fail in many ways.
            cause = str(error).strip().partition("\n")[0]
            raise DeviceError(f"it did not start: {type(error).__name__}: {cause}") from error
        return opened

    def _give_up(self, error: DeviceError) -> None:
        if self._request == "cuda":
            raise InputError(f"--device cuda: cannot use the GPU: {error}") from error
        self._say(f"warning: cannot use the GPU: {error}. Using the CPU")
        self._card = None


@contextmanager
def _repeatable() -> Iterator[None]:
    """On CUDA, torch would add up some gradients in whatever order its threads arrive."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
