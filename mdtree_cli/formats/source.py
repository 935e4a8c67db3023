"""From a path to text, with errors that name the file."""

import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mdtree_cli.errors import InputError
from mdtree_cli.formats.limits import MAX_BYTES

STANDARD_INPUT = Path("-")
_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 2**20
_EXCERPT_CHARACTERS = 60


def source_name(path: Path) -> str:
    """What messages call this input."""
    return "standard input" if path == STANDARD_INPUT else str(path)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put `name` before the message of any InputError, so that parsers need only give causes."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Turn the system's refusals into InputError."""
    try:
        yield
    except IsADirectoryError:
        raise InputError("is a folder, not a file") from None
    except OSError as error:
        raise InputError((error.strerror or "cannot be opened").lower()) from None


def excerpt(text: str) -> str:
    """A piece of the input, quoted so that it keeps a message to one short line."""
    text = text.strip()
    return repr(text[:_EXCERPT_CHARACTERS] + "..." * (len(text) > _EXCERPT_CHARACTERS))


def read_bytes(path: Path) -> bytes:
    """The contents of a file, or of standard input for `-`, unpacked if gzipped."""
    with blaming(source_name(path)), explaining_os_errors():
        try:
            data = _read_stored(path)
            if data.startswith(_GZIP_MAGIC):
                with gzip.open(io.BytesIO(data)) as unpacked:
                    return _read_to_limit(unpacked)
            return data
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError("the gzip data is damaged or cut off") from None


def decode(data: bytes) -> str:
    """UTF-8 text with plain line ends.

    Other bytes become lone surrogates: harmless in comments, and refused in names and data.
    """
    if b"\0" in data:
        raise InputError("is binary or UTF-16; save it as plain UTF-8 text")
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
    if not text or text.isspace():
        raise InputError("is empty")
    return text


def _read_stored(path: Path) -> bytes:
    if path != STANDARD_INPUT:
        _check_length(path.stat().st_size)
        with path.open("rb") as stream:
            return _read_to_limit(stream)
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in; name a file")
    return _read_to_limit(sys.stdin.buffer)


def _read_to_limit(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    contents = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        contents.write(chunk)
        _check_length(contents.tell())
    return contents.getvalue()


def _check_length(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(f"is larger than the limit of {MAX_BYTES / 2**30:g} GiB")
