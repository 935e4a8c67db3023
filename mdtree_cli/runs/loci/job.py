"""One locus, as a worker fits it. A job can be run again, and goes on where it was cut off."""

import gc
import traceback
from dataclasses import dataclass
from pathlib import Path

from mdtree_cli.deadline import Deadline
from mdtree_cli.errors import InputError
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.loci.batch import Batch
from mdtree_cli.runs.loci.table import Locus
from mdtree_cli.runs.modelling import describe
from mdtree_cli.runs.planning import Request
from mdtree_cli.runs.starting import Listener, fit_in_folder

_PATIENCE = 60
"""Seconds. A cluster may hand on a job before the worker that had it has quite died."""


@dataclass(frozen=True)
class Job:
    """Its paths are absolute, since a worker may have another working folder."""

    folder: Path
    request: Request
    replaces: str | None
    max_seconds: float | None


@dataclass(frozen=True)
class Done:
    locus: Locus
    notes: tuple[str, ...] = ()
    model: tuple[str, ...] = ()
    bug: str | None = None
    """Its traceback."""

    @staticmethod
    def failed(job: Job, cause: str, bug: str | None = None) -> "Done":
        return Done(Locus(job.folder.name, "failed", " ".join(cause.splitlines())), bug=bug)


def fit_locus(job: Job) -> Done:
    """It raises nothing, so that no locus can stop the others."""
    folder, notes = RunFolder(job.folder, _PATIENCE), list[str]()
    try:
        if not Batch(job.folder.parent).exists:
            raise InputError(f"its worker cannot see {job.folder.parent}; use a shared file system")
        force = folder.fingerprint == job.replaces
        deadline = Deadline(job.max_seconds)
        fit_in_folder(folder, job.request, not force, force, deadline, Listener(notes.append))
        stored = folder.read_trained()
        locus = Locus.of(job.folder.name, stored)
        return Done(locus, tuple(notes), tuple(describe(stored.run.posterior)))
    except (InputError, OSError) as error:
        return Done.failed(job, str(error))
    except MemoryError:
        return Done.failed(job, "out of memory; run fewer workers at once")
    except Exception as error:
        return Done.failed(job, f"a bug in mdtree: {error!r}", traceback.format_exc())
    finally:
        gc.collect()  # The networks hold cycles, and would pile up from locus to locus.
