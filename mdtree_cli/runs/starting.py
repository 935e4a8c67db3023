"""One fit, from its options to its folder. Nothing is written until every input has passed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mdtree_cli.deadline import Deadline
from mdtree_cli.errors import InputError
from mdtree_cli.inference.history import History, Round
from mdtree_cli.runs.folder import RunFolder
from mdtree_cli.runs.modelling import describe
from mdtree_cli.runs.planning import Request, check_same_run, plan_run
from mdtree_cli.runs.report.page import write_report


@dataclass(frozen=True)
class Listener:
    note: Callable[[str], None]
    """Hears what is particular to this fit, such as sites left out or a GPU that failed."""
    say: Callable[[str], None] = lambda _: None
    """Hears what every fit announces."""
    show_round: Callable[[Round], None] = lambda _: None


def fit_in_folder(
    folder: RunFolder,
    request: Request,
    resume: bool,
    force: bool,
    deadline: Deadline,
    listener: Listener,
) -> History:
    say, show_round = listener.say, listener.show_round
    notes: list[str] = []  # Held back, so that a refusal is the only line.
    resuming = resume and folder.holds_run
    if resuming:
        run = folder.read_run()
        check_same_run(run, request, folder, notes.append)
    else:
        if not force:
            folder.check_free()
        run = plan_run(request, notes.append)

    # Only now, since importing torch takes longer than any refusal above.
    from mdtree_cli.runs.fitting import train_run
    from mdtree_cli.runs.placement import Placement

    placement = Placement(request.device, run.posterior, request.threads, listener.note)
    with folder.locked():
        if not resuming:
            if not force:
                folder.check_free()  # Another fit may have come and gone since.
            folder.begin(run)
        stored = folder.read_trained() if folder.holds_weights else None
        if resuming and folder.read_run().record != run.record:
            raise InputError(f"{folder.path}: another fit has just replaced its run")
        for note in notes:
            listener.note(note)
        say(f"{len(run.record.input.taxa)} taxa, {run.record.input.sites} sites")
        for line in describe(run.posterior):
            say(line)
        say(f"seed {run.record.seed}; threads {request.threads}; device {placement.device}")
        preset = run.record.preset
        if schedule := preset.variational or preset.balance:
            shrunk = "shrunk to fit --max-time" if deadline.remaining < math.inf else "in full"
            say(f"training for {schedule.steps:,} steps in {schedule.rounds} rounds, {shrunk}")
        if stored and stored.history.converged and not stored.history.lacks_search:
            say("the run had already finished")
            history = stored.history
        else:
            if stored:
                say(f"resuming from round {len(stored.history.rounds)}")
            train = partial(train_run, folder, run, request.threads, deadline, show_round)
            history = placement.run(train)
        if not folder.report.exists():
            write_report(folder)
    return history
