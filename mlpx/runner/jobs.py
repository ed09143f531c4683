"""Which groups must train to give some trials."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from mlpx import backends
from mlpx.backends.gpu.card import Card, find_card
from mlpx.backends.results import Group
from mlpx.study.manifest import Data, Entry, Manifest, Split


class Job(NamedTuple):
    """A group, the ids of its trials, and the split that it trains on."""

    group: Group
    ids: Sequence[str]
    data: Data
    split: Split


class Pool(NamedTuple):
    """Trials that may share a group. Batch -1 holds those whose numbers do not depend on their group.

    A factory has a pool of its own, so that only the factories of the wanted trials are imported.
    """

    data: Data
    split: Split
    batch: int
    factory: str


def plan_jobs(
    manifest: Manifest, wanted: Collection[str], workers: int, card: Callable[[], Card] = find_card
) -> list[Job]:
    """Groups that cover the `wanted` trials, one split after another.

    On a torch engine a trial's bits depend on its neighbours, so its whole batch is grouped as it first was.
    """
    entries = {trial_id: manifest.trials[trial_id] for trial_id in wanted}
    wanted = set(wanted)
    independent = cache(lambda configuration: backends.is_independent(configuration.config))
    if not all(independent(entry.configuration) for entry in entries.values()):
        entries = manifest.trials
    pools: dict[Pool, dict[str, Entry]] = {}
    for trial_id, entry in entries.items():
        batch = -1 if independent(entry.configuration) else entry.batch
        if batch >= 0 or trial_id in wanted:
            factory = entry.configuration.config.model.factory or ""
            pools.setdefault(Pool(entry.configuration.data, entry.split, batch, factory), {})[trial_id] = (
                entry
            )

    places = {data: number for number, data in enumerate(manifest.data.values())}
    jobs: list[Job] = []
    share = -(-workers // (sum(pool.batch < 0 for pool in pools) or 1))  # Splits train side by side too.
    for pool in sorted(pools, key=lambda pool: (places[pool.data], *pool[1:])):
        if not wanted.isdisjoint(pools[pool]):
            cores = share if pool.batch < 0 else manifest.batches[pool.batch].workers
            jobs += (job for job in _group(pool, pools[pool], cores, card) if not wanted.isdisjoint(job.ids))
    return jobs


def _group(pool: Pool, entries: dict[str, Entry], workers: int, card: Callable[[], Card]) -> Iterable[Job]:
    ordered = sorted(entries.items(), key=lambda item: (item[1].configuration.number, item[1].seed))
    ids = {(id(entry.configuration.config), entry.seed): trial_id for trial_id, entry in ordered}
    trials = [entry.trial for _, entry in ordered]
    for group in backends.form_groups(trials, pool.data.shapes[pool.split], workers, card):
        yield Job(group, [ids[id(trial.config), trial.seed] for trial in group.trials], pool.data, pool.split)
