"""What an average of trials says about rows that its members held out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mlpx.backends.results import Arrays
from mlpx.data import Source
from mlpx.data.dataset import Dataset
from mlpx.models.estimates import estimate
from mlpx.study import Study

Shares = dict[str, float]


class Fit(Protocol):
    """The data and weights behind a study's trials, while it is being run."""

    def source(self, trial_id: str) -> Source: ...

    def weights(self, trial_ids: Sequence[str]) -> Mapping[str, Arrays]: ...


class Split(NamedTuple):
    """One way of cutting a source's rows into parts."""

    source: Source
    fold: int
    repeat: int


class HeldOut(NamedTuple):
    """Targets (N,), and A averages' estimates for them (A, N, O), NaN where no member held the row out.

    `dataset` is the first member's, and `rows` are the rows' numbers in its source.
    """

    y: np.ndarray
    estimates: np.ndarray
    dataset: Dataset
    rows: np.ndarray


def hold_out(study: Study, fit: Fit, averages: Sequence[Shares], part: str) -> HeldOut:
    """Estimate each row with only those members of an average that have it in their `part`."""
    splits = by_split(study, fit, averages)
    numbers = {split: split.source.rows(split.fold, split.repeat)[part] for split in splits}
    rows = np.unique(np.concatenate(list(numbers.values())))
    classes = next(iter(splits)).source.classes
    y = np.zeros(len(rows), dtype=np.intp if classes else np.float64)
    sums = np.zeros((len(averages), len(rows), len(classes) or 1))
    totals = np.zeros((len(averages), len(rows), 1))
    first = None
    for split, members in splits.items():
        dataset, at = split.source.dataset(split.fold, split.repeat), rows.searchsorted(numbers[split])
        first = first or dataset
        if not len(at):
            continue
        x, y[at] = dataset.parts[part]
        weights = fit.weights([trial for _, trial in members])
        for number, trial in members:
            share = averages[number][trial]
            sums[number, at] += share * estimate(study.trial(trial).config, weights[trial], x, dataset)
            totals[number, at] += share
    assert first is not None
    with np.errstate(invalid="ignore"):
        return HeldOut(y, np.divide(sums, totals, out=sums), first, rows)


def by_split(study: Study, fit: Fit, averages: Sequence[Shares]) -> dict[Split, list[tuple[int, str]]]:
    """Each split's members, as (which average, trial id), so that its dataset is made only once."""
    splits = defaultdict(list)
    for number, shares in enumerate(averages):
        for trial_id in shares:
            trial = study.trial(trial_id)
            splits[Split(fit.source(trial_id), trial.fold, trial.repeat)].append((number, trial_id))
    return splits
