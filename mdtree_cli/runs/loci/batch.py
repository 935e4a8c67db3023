"""The folder of many loci, and its record of what was asked for each.

The record lets a resumed batch fit the loci that had not begun as it fitted the others.
"""

import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from mdtree_cli.errors import InputError
from mdtree_cli.formats.destination import unfinished_name, write_atomically
from mdtree_cli.formats.source import STANDARD_INPUT
from mdtree_cli.networks.settings import Settings
from mdtree_cli.runs.folder import BATCH_RECORD, RunFolder
from mdtree_cli.runs.locking import check_empty
from mdtree_cli.runs.record import FORMAT_VERSION, read_record

_TABLE = "loci.tsv"


class Options(Settings):
    """As typed. None stands for the default or, on resuming, for what was asked before."""

    model: str | None = None
    branch_prior: str | None = None
    partitions: str | None = None
    preset: str | None = None
    embedder: str | None = None
    seed: int | None = None

    @property
    def given(self) -> dict[str, str | int]:
        return self.model_dump(exclude_none=True)

    def updated(self, asked: "Options") -> "Options":
        return self.model_copy(update=asked.given)


class Entry(Settings):
    options: Options
    replaces: str | None = None
    """The fingerprint of a run that `--force` has condemned. It stays until its turn comes."""
    failure: str | None = None


class _Record(Settings):
    format_version: int = FORMAT_VERSION
    loci: dict[str, Entry]


_RECORD = TypeAdapter(_Record)


class Batch:
    def __init__(self, path: Path) -> None:
        self.path, self.table = path, path / _TABLE
        self._record = path / BATCH_RECORD

    @property
    def exists(self) -> bool:
        return self._record.exists()

    def read(self) -> dict[str, Entry]:
        entries = read_record(self._record, _RECORD).loci if self.exists else {}
        if not all(map(_can_name_a_run, entries)):
            raise InputError(f"{self._record}: is damaged")
        return entries

    def write(self, entries: Mapping[str, Entry]) -> None:
        fields = _Record(loci=dict(entries)).model_dump(exclude_none=True)
        write_atomically(self._record, f"{json.dumps(fields, indent=1)}\n".encode())

    def check_usable(self, may_be_used: bool) -> None:
        if RunFolder(self.path).holds_run:
            raise InputError(f"{self.path}: holds one run, not many loci; choose another folder")
        if may_be_used:
            return
        if self.exists:
            raise InputError(
                f"{self.path}: already holds loci; add --resume to go on, or --force to fit again"
            )
        if self.path.is_dir():
            check_empty(self.path, [unfinished_name(self._record)])

    def entries_for(
        self, names: Sequence[str], options: Options, force: bool, seed: int
    ) -> dict[str, Entry]:
        """A locus that joins a resumed batch is fitted as most of the others were."""
        stored = {} if force else self.read()
        counts = Counter(entry.options for entry in stored.values())
        usual = max(counts, key=counts.__getitem__, default=Options(seed=seed))
        entries = {}
        for name in names:
            run, entry = RunFolder(self.path / name), stored.get(name)
            if entry is None:
                entry = Entry(
                    options=usual.updated(options), replaces=run.fingerprint if force else None
                )
            elif entry.failure and not run.holds_run:  # It was refused, so may take other options.
                entry = Entry(options=entry.options.updated(options), replaces=entry.replaces)
            self._require_same(name, entry.options, options)
            entries[name] = Entry(options=entry.options, replaces=entry.replaces)
        return entries

    def _require_same(self, name: str, stored: Options, asked: Options) -> None:
        for key, value in asked.given.items():
            if (before := getattr(stored, key)) != value:
                raise InputError(
                    f"{self.path}: cannot be resumed, since {name} was started with another "
                    f"--{key.replace('_', '-')} ({'none' if before is None else before})"
                )


def name_loci(files: Sequence[Path]) -> dict[str, Path]:
    """By their stems, which must differ even where file names ignore case and composition."""
    if not files:
        raise InputError("give at least one alignment")
    loci: dict[str, Path] = {}
    seen: dict[str, Path] = {}
    for file in files:
        if file == STANDARD_INPUT:
            raise InputError("standard input cannot be one of many loci; name a file")
        name = Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem
        if not _can_name_a_run(name):
            raise InputError(f"{file}: {name!r} cannot name a run's folder; rename the file")
        if other := seen.get(key := unicodedata.normalize("NFC", name).casefold()):
            raise InputError(f"{other} and {file} would share the folder {name}; rename one")
        loci[name] = seen[key] = file
    return loci


def _can_name_a_run(name: str) -> bool:
    is_reserved = name.startswith(".") or name.lower() in ("", _TABLE, BATCH_RECORD)
    return name.isprintable() and Path(name).name == name and not is_reserved
