"""The averaged model of each data set in a study: its members, its test scores and what the report draws."""

import json
from typing import Any

import numpy as np
import pandas as pd

from mlpx.backends.scores import score
from mlpx.data.dataset import Dataset
from mlpx.models import pictures
from mlpx.models.held_out import Fit, Shares, by_split, hold_out
from mlpx.models.member import Member
from mlpx.models.selection import select
from mlpx.stats.design import number_groups
from mlpx.study import Study


def average(study: Study, fit: Fit, method: str) -> list[dict[str, Any]]:
    """Plain data, with an entry for each data set that has trials to average."""
    averages = []
    for summary in data_sets(study):
        if members := select(study, fit, summary, method):
            where = json.loads(summary.iloc[0][list(study.design.data_keys)].to_json(double_precision=15))
            averages.append({"where": where, "members": members} | assess(study, fit, members))
    return averages


def data_sets(study: Study) -> list[pd.DataFrame]:
    """The summary's rows for each data set."""
    return [rows for _, rows in study.summary.groupby(number_groups(study.summary, study.design.data_keys))]


def assess(study: Study, fit: Fit, members: Shares) -> dict[str, Any]:
    """Score the average on the test rows, and gather its pictures."""
    first = next(iter(members))
    source, trial = fit.source(first), study.trial(first)
    y, (estimates,) = hold_out(study, fit, [members], "test")
    dataset = source.dataset(trial.fold, trial.repeat)
    found: dict[str, Any] = {"scores": {}, "classes": list(source.classes)}
    if len(y):
        unscaled = Dataset(dataset.parts, dataset.classes)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = {name: float(values[0]) for name, values in score(estimates[None], y, unscaled).items()}
        found["scores"] = {f"test_{name}": value for name, value in scores.items() if np.isfinite(value)}
        found |= pictures.errors(y, estimates)
    if dataset.shape.inputs == 2:
        found["boundary"] = pictures.boundary(encoded_alike(study, fit, members), dataset)
    return found


def encoded_alike(study: Study, fit: Fit, shares: Shares) -> list[Member]:
    """The members whose inputs mean the same as the first one's."""
    splits = by_split(study, fit, [shares])
    encodings = {split: split.source.encoding(split.fold, split.repeat) for split in splits}
    first = next(iter(encodings.values()))
    trials = [trial for split, members in splits.items() if encodings[split] == first for _, trial in members]
    weights = fit.weights(trials)
    return [
        Member(trial, study.trial(trial).config, weights[trial], first, shares[trial]) for trial in trials
    ]
