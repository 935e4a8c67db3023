"""From what `--embedder` says to where a model is kept."""

import re
from pathlib import Path
from typing import NamedTuple

from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import DataType

_HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@([\w./-]+))?", re.ASCII)


class Source(NamedTuple):
    """A folder or a hub id, and what is known of its model before it is fetched."""

    location: str
    revision: str | None = None
    reads: DataType | None = None
    has_own_code: bool = False
    is_folder: bool = False


NAMED = {
    "dnabert2": Source(
        "zhihan1996/DNABERT-2-117M", "7bce263b15377fc15361f52cfab88f8b586abda0", DataType.DNA
    ),
    "hyenadna": Source(
        "LongSafari/hyenadna-small-32k-seqlen-hf",
        "8fe770c78eb13fe33bf81501612faeddf4d6f331",
        DataType.DNA,
        has_own_code=True,
    ),
    # No commit of this one has been checked, so none is pinned. Its own code is never needed.
    "nt": Source("InstaDeepAI/nucleotide-transformer-500m-human-ref", None, DataType.DNA),
    "esm2": Source(
        "facebook/esm2_t6_8M_UR50D", "c731040fcd8d73dceaa04b0a8e6329b345b0f5df", DataType.PROTEIN
    ),
}


def find_source(embedder: str) -> Source:
    """A name comes before a folder, and a folder before a hub id."""
    if embedder.lower() in NAMED:
        return NAMED[embedder.lower()]
    if embedder and Path(embedder).is_dir():
        return Source(embedder, is_folder=True)
    if not (match := _HUB_ID.fullmatch(embedder)):
        raise InputError(
            f"use onehot, {', '.join(NAMED)}, a hub id (OWNER/NAME[@REVISION]) or a model's folder"
        )
    known = next((each for each in NAMED.values() if each.location == match[1]), Source(match[1]))
    return known._replace(revision=match[2] or known.revision)


def how_to_get(source: Source) -> str:
    if source.is_folder:
        return "The folder needs the model's config.json, weights and tokenizer files"
    revision = f" --revision {source.revision}" if source.revision else ""
    return (
        f"On a machine with internet access, run 'hf download {source.location}{revision} "
        "--local-dir FOLDER', then give --embedder FOLDER"
    )
