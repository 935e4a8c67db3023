"""Checks and defaults of the options that several functions share. Importing it costs nothing."""

from mdtree_cli.deadline import Deadline
from mdtree_cli.errors import InputError
from mdtree_cli.threads import available_cores

_MOST_THREADS = 1024
_DEVICES = ("auto", "cpu", "cuda")


def begin_fit(max_seconds: float | None, resume: bool, force: bool) -> Deadline:
    if resume and force:
        raise InputError("--resume keeps a run and --force replaces it; give only one")
    if max_seconds is not None and not max_seconds > 0:
        raise InputError("--max-time: must be more than 0")
    return Deadline(max_seconds)


def checked_seed(seed: int | None) -> int:
    from mdtree_cli.inference.seeds import fresh_seed

    return fresh_seed() if seed is None else check_range("--seed", seed, 0, 2**63 - 1)


def checked_threads(threads: int | None) -> int:
    if threads is None:
        return available_cores()
    return check_range("--threads", threads, 1, _MOST_THREADS)


def checked_device(device: str) -> str:
    if device not in _DEVICES:
        raise InputError(f"--device {device!r}: use one of {', '.join(_DEVICES)}")
    return device


def check_range(option: str, value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise InputError(f"{option} {value}: must be from {least:,} to {most:,}")
    return value
