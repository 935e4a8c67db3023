"""`mdtree embed`."""

from pathlib import Path
from typing import Annotated

import typer

from mdtree_cli import api
from mdtree_cli.commands import options
from mdtree_cli.commands.console import say


def embed(
    alignment: options.AlignmentFile,
    out: Annotated[
        Path, typer.Option(metavar="FILE.safetensors", help="The file to write.", readable=False)
    ],
    embedder: options.Embedder = None,
    trust_remote_code: options.TrustRemoteCode = False,
    threads: options.Threads = None,
) -> None:
    """Save one vector for each taxon, for fit --embeddings.

    With a language model, a FASTA file need not be aligned.
    """
    result = api.embed(
        alignment,
        out,
        embedder=embedder,
        trust_remote_code=trust_remote_code,
        threads=threads,
        say=say,
    )
    print(f"{len(result.taxa)} taxa, {result.n_sites} sites")
