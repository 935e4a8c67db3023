"""Writing a file so that a crash or a full disk leaves the old one or the new one, whole."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from mdtree_cli.errors import InputError
from mdtree_cli.formats.source import blaming, explaining_os_errors


def check_destination(path: Path, force: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse, before any work, a file that cannot be written or that should not be replaced."""
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path}: is one of the inputs; choose another name")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another name")
    if path.exists() and not force:
        raise InputError(f"{path}: exists; choose another name, or add --force")


def unfinished_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.unfinished")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents take the place of `path` once they are all on disk."""
    with blaming(f"{path}: cannot be written"), explaining_os_errors():
        unfinished = unfinished_name(path)
        try:
            with unfinished.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)


@contextmanager
def replacing_text(path: Path) -> Iterator[TextIO]:
    with replacing(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "surrogateescape", "\n", write_through=True)
        yield text


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)
