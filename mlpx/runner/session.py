"""One command's work on a study: train whichever trials are missing, then write the tables."""

from collections.abc import Collection, Sequence

from mlpx import backends, models, rules
from mlpx.errors import InputError
from mlpx.runner.admission import admit, check_rank_by
from mlpx.runner.fitting import Fit, keeps_all_weights
from mlpx.runner.jobs import plan_jobs
from mlpx.runner.refitting import refit
from mlpx.runner.training import Trainer
from mlpx.spec.plan import Plan
from mlpx.spec.trial import Trial
from mlpx.study import Study, environment, trust_factories
from mlpx.study.average import AVERAGE
from mlpx.study.columns import design_of
from mlpx.study.files import write_json
from mlpx.study.folder import Folder
from mlpx.study.manifest import Batch, Command, Configuration, Data, Manifest
from mlpx.study.manifest_json import write_manifest
from mlpx.study.store import Store
from mlpx.study.tables import write_tables

ACCOUNTS_SHOWN = 3
GROWTH_BETWEEN_SAVES = 1.25


class Session:
    """Call `train` once or more, then `finish`. The folder is untouched until `train` has refused nothing."""

    def __init__(self, plan: Plan, folder: Folder, manifest: Manifest, trainer: Trainer) -> None:
        named = {trial.config.model.factory for trial in plan.trials}
        trust_factories(manifest.configurations, [factory for factory in named if factory])
        self.plan = plan
        self.folder = folder
        self.manifest = manifest
        self.trainer = trainer
        self._devices = {trial.config.device for trial in plan.trials}
        self._hardware = environment.hardware(self._devices, trainer.card)
        self.store = Store(folder.path, str(self._hardware))
        self.store.load()
        self.command = _enter_command(manifest, list(plan.command))
        self.started = False
        self._saved_trials, self._keep = 0, True
        if plan.options.rank_by not in (None, manifest.rank_by):
            manifest.rank_by, manifest.tables = plan.options.rank_by, {}  # The stored summary is out of date.
        manifest.average = plan.options.average
        manifest.refit = manifest.refit if plan.options.refit is None else plan.options.refit

    def train(self, trials: Sequence[Trial]) -> list[str]:
        """Train those of the trials that are missing. Returns the ids of all, which `store.records` holds."""
        manifest, store = self.manifest, self.store
        batch = Batch(manifest.commands.index(self.command), self.trainer.node_cores or self.trainer.workers)
        ids = admit(manifest, self.trainer.sources, trials, batch)
        configurations = dict.fromkeys(manifest.trials[trial_id].configuration for trial_id in ids)
        if not self.started:
            self._check(configurations)
        missing = [trial_id for trial_id in ids if not store.is_done(trial_id)]
        jobs = plan_jobs(manifest, missing, self.trainer.workers, self.trainer.card)

        if not self.started:
            self.folder.claim()
            self._show_accounts(dict.fromkeys(configuration.data for configuration in configurations))
            self._show_resumption(len(ids), len(missing))
        if self._must_save(configurations):
            self._save()
            self._saved_trials, self._keep = len(manifest.trials), keeps_all_weights(manifest)
        self.started = True
        store.create()
        keep = self._keep
        self.trainer.train(jobs, lambda job, results: store.commit(job.ids, results, keep), store.checkpoint)
        return ids

    def finish(self) -> Study:
        """Write the tables and the averaged model. The manifest comes last, and vouches for them."""
        manifest, path = self.manifest, self.folder.path
        if manifest.tables:
            manifest.tables = {}
            self._save()
        self._write_encodings()
        tables = write_tables(manifest, self.store.records, path)
        study = Study(path, manifest, tables)
        fit = Fit(study, self.trainer)
        average = models.average(study, fit, manifest.average)
        fit.keep([trial_id for model in average for trial_id in model["members"]], self.store)
        if (
            average and not study.design.data_keys
        ):  # Over several data sets there is no one model to predict with.
            members = average[0]["members"]
            if fit.source(next(iter(members))).ordered if manifest.refit is None else manifest.refit:
                average[0]["refitted"] = refit(study, members, self.trainer, self.store)
        write_json(average, path / AVERAGE)

        self._mark_finished()
        manifest.tables = tables.checksums
        self._save()
        return Study(path, manifest, tables)

    def _check(self, configurations: Collection[Configuration]) -> None:
        if self.plan.search is None:  # A search checks its whole space, of which a batch is only a part.
            rules.check_asked(self.plan.asked, [configuration.config for configuration in configurations])
        if self.plan.options.rank_by is not None:
            check_rank_by(self.plan.options.rank_by, self.manifest.data.values())
        if self.plan.options.refit and (keys := design_of(self.manifest, self.manifest.trials).data_keys):
            raise InputError(
                f"refit=true needs one data set, and this study varies {keys[0]}. Leave one out."
            )

    def _show_accounts(self, data: Collection[Data]) -> None:
        say = self.trainer.screen.say
        accounts = dict.fromkeys((tuple(one.account["lines"]), tuple(one.account["notes"])) for one in data)
        for lines, notes in list(accounts)[:ACCOUNTS_SHOWN]:
            for line in lines:
                say(line)
            for note in notes:
                say(note, "yellow")
        if len(accounts) > ACCOUNTS_SHOWN:
            say(f"The manifest describes {len(accounts) - ACCOUNTS_SHOWN:,} more data sets.")

    def _show_resumption(self, asked: int, missing: int) -> None:
        say = self.trainer.screen.say
        if missing < asked and self.plan.search is None:
            say(f"The study already holds {asked - missing:,} of these {asked:,} trials.")
        if (missing or self.plan.search) and self.store.records:
            for change in environment.changes(self.manifest.commands, self._devices, self.trainer.card):
                say(f"New trials may round otherwise than the old, for a change of {change}.", "yellow")

    def _must_save(self, configurations: Collection[Configuration]) -> bool:
        """A search can draw its batches again, but only the manifest knows how a torch engine grouped one."""
        independent = all(backends.is_independent(configuration.config) for configuration in configurations)
        return len(self.manifest.trials) > self._saved_trials * (GROWTH_BETWEEN_SAVES if independent else 1)

    def _save(self) -> None:
        """Write the manifest. A command is remembered with the machine that last trained for it."""
        if self.store.has_grown or not self.command.versions:
            self.command.versions, self.command.hardware = environment.versions(), self._hardware
        self.manifest.seconds = self.store.seconds
        write_manifest(self.manifest, self.folder.path)

    def _write_encodings(self) -> None:
        for data in self.manifest.data.values():
            for split in data.shapes:
                encoding = self.trainer.sources[data].encoding(*split)
                write_json(encoding.to_json(), self.store.encoding_file(data.name(split)))

    def _mark_finished(self) -> None:
        """An interrupted command is finished by whichever command trains its last trial."""
        manifest, records = self.manifest, self.store.records
        untrained = (entry for trial_id, entry in manifest.trials.items() if trial_id not in records)
        waiting = {manifest.batches[entry.batch].command for entry in untrained}
        for number, command in enumerate(manifest.commands):
            command.finished = number not in waiting
        if not waiting:
            self.store.drop_checkpoints()


def _enter_command(manifest: Manifest, arguments: list[str]) -> Command:
    """A command that is run again is listed once."""
    for command in manifest.commands:
        if command.arguments == arguments:
            command.finished = False
            return command
    manifest.commands.append(Command(arguments))
    return manifest.commands[-1]
