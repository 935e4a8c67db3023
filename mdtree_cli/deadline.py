"""The time by which work must stop. Kernels look at it between pieces of a batch."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_end: ContextVar[float] = ContextVar("deadline", default=math.inf)
_CLOCK_LAG = 0.05
"""The clock takes over from a count of steps only when it is this far ahead."""


class OutOfTime(Exception):
    """The work in hand was abandoned, perhaps half done."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._start = time.monotonic()
        self._seconds = math.inf if seconds is None else seconds
        self._lapped = 0.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def remaining(self) -> float:
        return max(self._seconds - self.elapsed, 0.0)

    def lap(self) -> float:
        """The seconds since the last call, or since the start."""
        before, self._lapped = self._lapped, self.elapsed
        return self._lapped - before

    @contextmanager
    def enforced(self) -> Iterator[None]:
        token = _end.set(self._start + self._seconds)
        try:
            yield
        finally:
            _end.reset(token)


def paced(steps: int, seconds: float) -> Iterator[float]:
    """The progress before each step, from 0 to 1. There are fewer if they would take too long."""
    began, done, progress = time.monotonic(), 0, 0.0
    while progress < 1:
        yield progress
        done += 1
        by_clock = (time.monotonic() - began) / max(seconds, 1e-9)
        progress = max(done / steps, (1 + _CLOCK_LAG) * by_clock - _CLOCK_LAG)


def pieces(whole: slice) -> Iterator[slice]:
    """Cover a slice with pieces of about half a second's work, while there is time left."""
    start, size = whole.start, whole.stop if _end.get() == math.inf else 8
    while start < whole.stop:
        began = time.monotonic()
        if began >= _end.get():
            raise OutOfTime
        yield slice(start, min(start + size, whole.stop))
        start += size
        size = math.ceil(size * min(16, 0.5 / (time.monotonic() - began + 1e-6)))
