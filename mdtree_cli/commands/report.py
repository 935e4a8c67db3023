"""`mdtree report`."""

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say


def report(run: options.Run, outgroup: options.Outgroup = None) -> None:
    """Write a run's report.html again, as to root its tree."""
    say(f"wrote {api.report(run, outgroup=outgroup or ())}")
