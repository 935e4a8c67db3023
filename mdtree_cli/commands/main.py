"""The `mdtree` command, and the one place where errors become messages and exit codes."""

import io
import os
import sys
from typing import Annotated

import typer

from mdtree_cli.commands.consensus import consensus
from mdtree_cli.commands.console import say
from mdtree_cli.commands.diversity import diversity
from mdtree_cli.commands.embed import embed
from mdtree_cli.commands.fit import fit
from mdtree_cli.commands.gene_trees import gene_trees
from mdtree_cli.commands.loci import loci
from mdtree_cli.commands.report import report
from mdtree_cli.commands.sample import sample
from mdtree_cli.commands.score import score
from mdtree_cli.errors import InputError, MdtreeError
from mdtree_cli.process import end_with_the_reader, tune_process

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit, sample, consensus, score, report, loci, gene_trees, diversity, embed):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"mdtree {version('mdtree')}")
        raise typer.Exit


@app.callback()
def _mdtree(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    """Bayesian phylogenetics with a learned posterior over trees."""


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        code = app(arguments or ["--help"], prog_name="mdtree", standalone_mode=False)
        sys.stdout.flush()
        return int(code or 0)
    except typer.TyperException as error:
        failure: MdtreeError = InputError(error.format_message())
    except MdtreeError as error:
        failure = error
    except MemoryError:
        failure = InputError("out of memory; fewer --threads need less")
    except OSError as error:  # Standard output, or the cache of compiled code.
        failure = InputError(f"{error.filename or 'standard output'}: {error.strerror or error}")
    say(f"mdtree: {' '.join(str(failure).splitlines())}")
    return failure.exit_code


def main() -> None:
    tune_process()
    end_with_the_reader()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # Everything is written by now, and tearing down torch and numba would take half a second.
    os._exit(run(sys.argv[1:]))
