"""Claiming a folder: it must hold nobody else's files, and no other fit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import blaming, explaining_os_errors

_LOCK = ".mdtree-lock"


def check_empty(folder: Path, leavings: Iterable[Path]) -> None:
    """Refuse a folder that holds anything but its lock and these files."""
    with blaming(str(folder)), explaining_os_errors():
        if folder.exists() and set(folder.iterdir()) - {*leavings, folder / _LOCK}:
            raise InputError("is not empty; choose a new folder, or add --force to use it")


@contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """Make the folder, and wait so many seconds for it. The lock dies with its process."""
    lock = filelock.FileLock(folder / _LOCK, timeout=patience)
    with blaming(str(folder)), explaining_os_errors():
        if folder.exists() and not folder.is_dir():
            raise InputError("is a file; --out must name a folder")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError("another fit is running in it") from None
    try:
        yield
    finally:
        lock.release()
