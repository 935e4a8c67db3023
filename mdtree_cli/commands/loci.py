"""`mdtree loci`."""

import sys

from mdtree_cli import api
from mdtree_cli.commands import options


def loci(folders: options.Runs) -> None:
    """List loci with their size, evidence, verdict and time."""
    from mdtree_cli.runs.loci.table import write_loci

    write_loci(sys.stdout, api.loci(*folders))
