"""Named arrays and notes in safetensors files, which cannot run code when they are opened."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from mdtree_cli.arrays import Arrays
from mdtree_cli.errors import InputError
from mdtree_cli.formats.destination import write_atomically
from mdtree_cli.formats.source import blaming, explaining_os_errors

_CHECKSUM = "sha256"


def write_arrays(path: Path, arrays: Arrays, notes: Mapping[str, str]) -> None:
    packed = {name: np.array(values, order="C", copy=None) for name, values in arrays.items()}
    metadata = {**notes, _CHECKSUM: checksum(packed, notes)}
    write_atomically(path, safetensors.numpy.save(packed, metadata))


def read_arrays(path: Path) -> tuple[Arrays, dict[str, str]]:
    with blaming(str(path)), explaining_os_errors():
        path.open("rb").close()  # For the system's own reason, which safetensors drops.
        try:
            with safetensors.safe_open(path, "numpy") as stored:
                arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
                notes = dict(stored.metadata() or {})
        except (safetensors.SafetensorError, TypeError):
            raise InputError("is damaged, or not a safetensors file") from None
        recorded = notes.pop(_CHECKSUM, None)
        if recorded is not None and recorded != checksum(arrays, notes):
            raise InputError("is damaged: its checksum does not match")
    return arrays, notes


def checksum(arrays: Arrays, notes: Mapping[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(dict(notes), sort_keys=True).encode())
    for name, values in sorted(arrays.items()):
        digest.update(f"{name} {values.dtype.str} {values.shape}".encode())
        digest.update(np.ascontiguousarray(values).data)
    return digest.hexdigest()
