"""Running other people's code without its chatter or its tracebacks."""

import io
import logging
import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout

from mdtree_cli.errors import InputError

_MOST_CHARACTERS = 200


@contextmanager
def quietly() -> Iterator[None]:
    """A terminal still shows the bars of a download."""
    level, sink = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(sink),
            redirect_stderr(sys.stderr if sys.stderr.isatty() else sink),
        ):
            yield
    finally:
        logging.disable(level)


@contextmanager
def explaining(failure: str, remedy: str) -> Iterator[None]:
    """A model's files and code are input, and can raise an exception of any kind."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", _MOST_CHARACTERS)
        raise InputError(f"{failure} ({cause}). {remedy}") from error
