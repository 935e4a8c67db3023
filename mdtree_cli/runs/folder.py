"""The run folder. It holds all that a run needs, so it can be moved without its alignment.

The record is written after the data, so a folder with a record is a whole run. Each
checkpoint is one file, replaced atomically.
"""

import hashlib
import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

from mdtree_cli.arrays import Arrays, Floats
from mdtree_cli.errors import InputError
from mdtree_cli.evolution.alignment import Alignment
from mdtree_cli.evolution.branch_priors import parse_branch_prior
from mdtree_cli.evolution.model_names import parse_model
from mdtree_cli.evolution.posterior import Posterior
from mdtree_cli.evolution.scheme import Subset, site_partitions
from mdtree_cli.evolution.substitution import SubstitutionModel
from mdtree_cli.formats.array_files import read_arrays, write_arrays
from mdtree_cli.formats.destination import unfinished_name, write_atomically
from mdtree_cli.formats.source import blaming, explaining_os_errors, read_bytes
from mdtree_cli.inference.history import History
from mdtree_cli.runs.locking import check_empty, locked
from mdtree_cli.runs.migration import migrate_checkpoint
from mdtree_cli.runs.record import (
    EITHER_RECORD,
    FORMAT_VERSION,
    AnyRecord,
    Record,
    TreeRecord,
    read_record,
)
from mdtree_cli.runs.schema import decode_keys, encode_keys

BATCH_RECORD = "mdtree-loci.json"
"""It marks a folder that holds a run for each of many loci."""

_HISTORY = TypeAdapter(History)
_PRESENT_FORMAT = {"format_version": FORMAT_VERSION}
Kind = TypeVar("Kind", bound=AnyRecord)


@dataclass(frozen=True, eq=False)
class Run:
    """The part of a run that training never changes."""

    record: Record
    posterior: Posterior
    points: Floats
    """The embeddings' principal coordinates. Stored, as another machine might flip their signs."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A run with its latest checkpoint."""

    run: Run
    arrays: Arrays
    history: History


class RunFolder:
    def __init__(self, path: Path, patience: float = 0) -> None:
        """`patience` is the seconds to wait for another fit to leave."""
        self.path, self._patience = path, patience
        self.report = path / "report.html"
        self._record = path / "mdtree-run.json"
        self._data = path / "mdtree-data.safetensors"
        self._checkpoint = path / "mdtree-weights.safetensors"

    @property
    def holds_run(self) -> bool:
        return self._record.exists()

    @property
    def holds_weights(self) -> bool:
        return self._checkpoint.exists()

    @property
    def fingerprint(self) -> str:
        """Tells the run that is here from any that replaces it. Empty if there is none."""
        return hashlib.sha256(read_bytes(self._record)).hexdigest() if self.holds_run else ""

    def check_free(self) -> None:
        """Refuse a folder that holds anything but the leavings of a fit that never began."""
        if self.holds_run or self.holds_weights:
            raise InputError(
                f"{self.path}: already holds a run; add --resume to go on, or --force to replace it"
            )
        check_empty(self.path, self._files())

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path, self._patience)

    @property
    def holds_trees_run(self) -> bool:
        return self.holds_run and isinstance(self._read_record(), TreeRecord)

    def require_same(self, is_same: bool, what: str) -> None:
        if not is_same:
            raise InputError(f"{self.path}: cannot be resumed, since it was started with {what}")

    def write_start(self, record: AnyRecord, arrays: Arrays) -> None:
        """Start a run, in place of any that is here. Files that are not mdtree's stay."""
        self._refuse_batch()
        with blaming(str(self.path)), explaining_os_errors():
            for path in (self.report, *self._files()):
                path.unlink(missing_ok=True)
        fields = record.model_dump(mode="json")
        write_arrays(self._data, arrays, {"record": json.dumps(fields)})
        self._write_record(fields)

    def upgrade_record(self) -> None:
        """Before a checkpoint is written: an older mdtree then says that it cannot open the run."""
        fields = json.loads(read_bytes(self._record))
        if fields["format_version"] < FORMAT_VERSION:
            self._write_record(fields | _PRESENT_FORMAT)

    def _write_record(self, fields: dict[str, Any]) -> None:
        write_atomically(self._record, f"{json.dumps(fields, indent=2)}\n".encode())

    def read_start(self, kind: type[Kind]) -> tuple[Kind, Arrays]:
        self._refuse_batch()
        if not self.holds_run:
            cause = "is not a run folder" if self.path.exists() else "no such folder"
            raise InputError(f"{self.path}: {cause}; make one with 'mdtree fit'")
        record = self._read_record()
        arrays, notes = read_arrays(self._data)
        copy, fields = json.loads(notes.get("record", "{}")), json.loads(read_bytes(self._record))
        if copy | _PRESENT_FORMAT != fields | _PRESENT_FORMAT:
            raise InputError(f"{self._record}: is damaged: it does not match {self._data.name}")
        if not isinstance(record, kind):
            wanted = kind.model_fields["fitted_to"].default
            raise InputError(
                f"{self.path}: was fitted to {record.fitted_to}, not to {wanted} as this needs"
            )
        return record, arrays

    def write_weights(self, record: AnyRecord, arrays: Arrays, notes: dict[str, str]) -> None:
        notes = notes | {"run": _identity(record), "format_version": str(FORMAT_VERSION)}
        write_arrays(self._checkpoint, encode_keys(arrays), notes)

    def read_weights(self, record: AnyRecord) -> tuple[Arrays, dict[str, str]]:
        """The checkpoint's arrays and notes. One in format 1 is migrated, and its file is kept."""
        if not self.holds_weights:
            raise InputError(f"{self.path}: holds no weights; go on with 'mdtree fit --resume'")
        arrays, notes = read_arrays(self._checkpoint)
        if notes.get("run") != _identity(record):
            raise InputError(f"{self._checkpoint}: is damaged, or belongs to another run")
        if "format_version" not in notes:
            arrays, history = migrate_checkpoint(arrays, json.loads(notes.get("history", "null")))
            notes["history"] = json.dumps(history)
        return decode_keys(arrays), notes

    def begin(self, run: Run) -> None:
        alignment = run.posterior.alignment
        arrays: Arrays = {"states": alignment.states, "site_types": alignment.site_types}
        arrays["site_partitions"] = site_partitions(run.posterior.model.scheme)
        self.write_start(run.record, arrays | {"points": run.points})

    def read_run(self) -> Run:
        record, arrays = self.read_start(Record)
        alignment = Alignment(record.input.taxa, arrays["states"], arrays["site_types"])
        scheme = tuple(
            Subset(
                each.name,
                np.flatnonzero(arrays["site_partitions"] == index),
                parse_model(each.model),
                each.own_rate,
                each.links,
            )
            for index, each in enumerate(record.partitions)
        )
        model, prior = SubstitutionModel(scheme, alignment), parse_branch_prior(record.branch_prior)
        return Run(record, Posterior(alignment, model, prior), arrays["points"])

    def save_checkpoint(self, run: Run, arrays: Arrays, history: History) -> None:
        with blaming(str(self.report)), explaining_os_errors():
            self.report.unlink(missing_ok=True)  # It tells of an earlier checkpoint.
        fields = encode_keys(_HISTORY.dump_python(history))
        self.write_weights(run.record, arrays, {"history": json.dumps(fields)})

    def read_trained(self) -> Trained:
        run = self.read_run()
        arrays, notes = self.read_weights(run.record)
        history = _HISTORY.validate_python(decode_keys(json.loads(notes["history"])))
        return Trained(run, arrays, history)

    def _refuse_batch(self) -> None:
        if (self.path / BATCH_RECORD).exists():
            raise InputError(f"{self.path}: holds many loci; name the folder of one")

    def _read_record(self) -> Record | TreeRecord:
        return read_record(self._record, EITHER_RECORD)

    def _files(self) -> list[Path]:
        files = [self._checkpoint, self._record, self._data]
        return files + [unfinished_name(path) for path in files]


def _identity(record: AnyRecord) -> str:
    return f"{record.input.sha256} {record.seed} {record.started.isoformat()}"
