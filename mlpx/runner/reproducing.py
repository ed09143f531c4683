"""Train a study again from its manifest, somewhere else, and compare the tables byte for byte."""

import os
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rich.console import Console

from mlpx.runner.differences import differences
from mlpx.runner.executors import Local, available_cores
from mlpx.runner.jobs import plan_jobs
from mlpx.runner.screen import Screen
from mlpx.runner.sources import DataChanged, Frames, Sources
from mlpx.runner.training import Trainer
from mlpx.study import Study, environment, trust_factories
from mlpx.study.files import checksum
from mlpx.study.manifest import Manifest
from mlpx.study.store import Store
from mlpx.study.tables import write_tables
from mlpx.study.text import printable


class Comparison(NamedTuple):
    """Whether every CSV came out the same, and the lines that say so or say what differs and why."""

    identical: bool
    lines: list[str]


def reproduce(
    path: str | os.PathLike[str],
    *,
    factories: Collection[str] = (),
    data_path: str | None = None,
    test_path: str | None = None,
    frames: Frames | None = None,
    workers: int | None = None,
    console: Console | None = None,
) -> Comparison:
    """`factories` are those that the caller trusts; `data_path` and `test_path` say where moved files are."""
    study = Study.open(path)
    manifest, workers = study.contents, workers or available_cores()
    trust_factories(manifest.configurations, factories)
    sources = Sources(manifest, study.path, frames)
    sources.relocate(data_path, test_path)
    try:
        sources.load(manifest.data.values())
    except DataChanged as error:
        return Comparison(False, ["Different: the likely cause is the data.", printable(str(error))])

    ids = study.trials["trial"].tolist() if manifest.unfinished(study.path) else list(manifest.trials)
    jobs = plan_jobs(manifest, ids, workers)
    with TemporaryDirectory(prefix="mlpx-") as scratch:
        store = Store(Path(scratch))
        trainer = Trainer(sources, Local(workers), workers, Screen(console))
        trainer.train(jobs, lambda job, results: store.remember(job.ids, results))
        fresh = write_tables(manifest, store.records, Path(scratch)).checksums
        stored = {name: checksum(study.path / name) for name in fresh if (study.path / name).is_file()}
        if stored == fresh:
            count = f"{len(ids):,} trial{'s' * (len(ids) > 1)}"
            return Comparison(True, [f"Reproduced {count}: {', '.join(fresh)} are identical, byte for byte."])
        changed = [name for name in fresh if stored.get(name) != fresh[name]]
        lines = [line for name in changed for line in differences(study.path / name, Path(scratch) / name)]
    edited = [name for name in changed if stored.get(name) != manifest.tables.get(name)]
    causes = [f"Likely cause: {name} was edited or removed after mlpx wrote it." for name in edited]
    if any(fresh[name] != manifest.tables.get(name) for name in changed):
        causes += _other_causes(manifest)
    return Comparison(False, ["The study differs from a fresh run.", *map(printable, lines + causes)])


def _other_causes(manifest: Manifest) -> list[str]:
    """Why training itself gave other numbers."""
    devices = {config.device for config in manifest.configurations}
    if changes := environment.changes(manifest.commands, devices):
        return [f"Likely cause: {change}." for change in changes]
    factory = any(config.model.factory for config in manifest.configurations)
    suspect = "the code of model.factory has changed" if factory else "the manifest or the store was edited"
    return [f"The data, versions and hardware match. Likely cause: {suspect}."]
