"""Run a plan from end to end."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.console import Console

from mlpx import report
from mlpx.runner.executors import Local, available_cores
from mlpx.runner.screen import Screen
from mlpx.runner.session import Session
from mlpx.runner.sources import Frames, Sources
from mlpx.runner.training import Trainer
from mlpx.spec.plan import Plan
from mlpx.study import Study
from mlpx.study.folder import Folder, new_folder

ERRORS_SHOWN = 3


class Outcome(NamedTuple):
    """The study, and 1 if one of the command's trials failed or all of them diverged, else 0."""

    study: Study
    exit_status: int


def run(plan: Plan, frames: Frames | None = None, console: Console | None = None) -> Outcome:
    """Train what the plan's study lacks, and write its files. `frames` holds data passed from Python."""
    folder = Folder(plan.options.out.expanduser() if plan.options.out else new_folder())
    workers, screen = plan.options.workers or available_cores(), Screen(console)
    with folder.opened() as manifest:
        trainer = Trainer(Sources(manifest, folder.path, frames), Local(workers), workers, screen)
        session = Session(plan, folder, manifest, trainer)
        with _saying_how_to_resume(session):
            ids = session.train(plan.trials)
            study = session.finish()
            if plan.options.report:
                report.write(study)
    if console is not None:
        report.show(study, console)
    for command in manifest.unfinished(folder.path):
        screen.say(f"The tables lack trials of an interrupted command. To add them, run: {command}", "yellow")
    return Outcome(study, _judge(session, ids))


@contextmanager
def _saying_how_to_resume(session: Session) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        if session.started:
            command = session.command.line(session.folder.path)
            session.trainer.screen.say(f"What has finished is saved. To finish the rest, run: {command}")
        raise


def _judge(session: Session, ids: list[str]) -> int:
    """Say what went wrong with the command's own trials, and give the exit status."""
    say, records = session.trainer.screen.say, session.store.records
    errors = Counter(error for trial_id in ids if (error := records[trial_id].results.error) is not None)
    for error, count in errors.most_common(ERRORS_SHOWN):
        say(f"{count:,} of the trials failed, and will train again on the next run: {error}", "red")
    groups = {id(records[trial_id]): records[trial_id] for trial_id in ids}.values()
    statuses = {
        one: status for group in groups for one, status in zip(group.ids, group.results.status, strict=True)
    }
    all_diverged = all(statuses[trial_id] == "diverged" for trial_id in ids)
    if all_diverged and session.plan.hint:
        say(session.plan.hint)
    return int(bool(errors) or all_diverged)
