"""What a run folder says of its run: enough to repeat it."""

import json
import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from mdtree_cli.errors import InputError
from mdtree_cli.formats.marks import Mark
from mdtree_cli.formats.source import blaming, read_bytes
from mdtree_cli.networks.settings import Settings
from mdtree_cli.runs.presets import Preset, first_complaint

FORMAT_VERSION = 2
Stored = TypeVar("Stored")


def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("mdtree", "torch", "numba", "numpy")}
    return packages | {"python": platform.python_version()}


class Source(Settings):
    name: str
    sha256: str
    """Of an alignment's file, unpacked if it was gzipped, or of the weighted topologies."""
    taxa: tuple[str, ...]


class Input(Source):
    sites: int


class TreeInput(Source):
    trees: int
    """After burn-in."""
    marks: tuple[Mark, ...] = ()


class Partition(Settings):
    """A `Subset`, whose sites are stored with the data."""

    name: str
    model: str
    sites: int
    own_rate: bool
    links: dict[str, int]


class AnyRecord(Settings):
    format_version: int = FORMAT_VERSION
    fitted_to: Literal["an alignment", "trees"]
    input: Source
    preset: Preset
    seed: int
    threads: int
    started: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    versions: dict[str, str] = Field(default_factory=_versions)


class Record(AnyRecord):
    fitted_to: Literal["an alignment"] = "an alignment"
    input: Input
    partitions: tuple[Partition, ...]
    branch_prior: str
    embedder: str
    """Its name, or the file that the embeddings came from."""
    device: str


class TreeRecord(AnyRecord):
    fitted_to: Literal["trees"] = "trees"
    input: TreeInput


EITHER_RECORD: TypeAdapter[Record | TreeRecord] = TypeAdapter(
    Annotated[Record | TreeRecord, Field(discriminator="fitted_to")]
)


def read_record(path: Path, kind: TypeAdapter[Stored]) -> Stored:
    text = read_bytes(path)
    with blaming(str(path)):
        try:
            fields = json.loads(text)
            if (number := fields["format_version"]) > FORMAT_VERSION:
                raise InputError(f"is in format {number}, from a newer mdtree; upgrade to open it")
            return kind.validate_python(fields)
        except ValidationError as error:
            raise InputError(f"is damaged: {first_complaint(error)}") from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError("is damaged") from None
