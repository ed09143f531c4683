"""A model from a stored study: one trial, or the average that validation selected."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlpx.backends.job import weight_name
from mlpx.backends.results import Arrays
from mlpx.data.encoding import Encoding, Raw
from mlpx.errors import InputError
from mlpx.models.estimates import estimate
from mlpx.models.held_out import Shares
from mlpx.rules import METRICS
from mlpx.spec.trial import Config
from mlpx.study import Study, trust_factories

CHUNK_CELLS = 1 << 21  # Rows are predicted in chunks of about this many inputs and outputs.


class Member(NamedTuple):
    """A trained network, with the encoding that it was trained behind and its share of an average."""

    trial: str
    config: Config
    weights: Arrays
    encoding: Encoding
    share: float = 1.0

    @property
    def widths(self) -> tuple[int, ...]:
        return len(self.encoding.input_names), *self.config.model.hidden, len(self.encoding.classes) or 1


@dataclass(frozen=True)
class Shelf:
    """A study's trained networks. `retrain` gives the weights of a trial that were not kept.

    `factories` are the values of `model.factory` that the caller allows to be imported.
    """

    study: Study
    retrain: Callable[[str], Arrays]
    factories: Collection[str] = ()

    def members(self, trial: str | None = None) -> list[Member]:
        """That trial alone, or else the selected ones."""
        shares = self._selected() if trial is None else {trial: 1.0}
        return [self._load(trial, share) for trial, share in shares.items()]

    def one(self, trial: str | None = None) -> Member:
        """That trial, or else the selected one with the best validation score."""
        return self._load(self._best(self._selected()) if trial is None else trial, 1.0)

    def _selected(self) -> Shares:
        study = self.study
        if not (study.trials["status"] == "ok").any():
            raise InputError(f"No trial in {study.path} trained, so there is no model. Try a lower optim.lr.")
        varied = [key for key in study.design.data_keys if study.trials[key].nunique(dropna=False) > 1]
        if varied:
            raise self._ask_for_trial(f"covers several data sets ({', '.join(varied)} varies)")
        if not study.average:
            raise self._ask_for_trial("has no trials selected on validation rows")
        shares = study.average[0]["members"]
        if min(shares.values()) <= 0 or not math.isclose(sum(shares.values()), 1):
            raise InputError(f"The list of selected trials in {study.path} is damaged. Run the study again.")
        return shares

    def _ask_for_trial(self, reason: str) -> InputError:
        trials = self.study.trials
        example = trials["trial"][trials["status"] == "ok"].iloc[0]
        return InputError(f"The study {reason}. Choose a trial from trials.csv, as in --trial {example}.")

    def _best(self, shares: Shares) -> str:
        rows = self.study.trials.set_index("trial").reindex(list(shares))
        metric = self.study.summary["ranked_by"].dropna()
        if metric.empty:
            return rows.index[0]
        columns = {f"val_{metric.iloc[0]}": not METRICS[metric.iloc[0]], "val_loss": True}
        return rows.sort_values(list(columns), ascending=list(columns.values()), kind="stable").index[0]

    def _load(self, trial: str, share: float) -> Member:
        study = self.study
        config = study.trial(trial).config
        status = study.trials["status"][study.trials["trial"] == trial]
        if status.tolist() != ["ok"]:
            state = f"has the status {status.iloc[0]}" if len(status) else "is not finished"
            raise InputError(f"Trial {trial} {state}, so it has no model. Choose one whose status is ok.")
        trust_factories([config], self.factories)
        weights = study.weights(trial) or self.retrain(trial)
        member = Member(trial, config, weights, study.encoding(trial), share)
        if config.model.factory is None:
            _check_shapes(member)
        return member


def predict(members: Sequence[Member], raw: Raw, threads: int = 1) -> np.ndarray:
    """The members' averaged estimates (N, O). Each chunk of rows is encoded once per distinct encoding."""
    sharing = defaultdict(list)
    for member in members:
        sharing[repr(member.encoding)].append(member)
    column = raw if isinstance(raw, np.ndarray) else next(iter(raw.values()))
    count = len(getattr(column, "codes", column))
    total = np.zeros((count, members[0].widths[-1]))
    step = max(1, CHUNK_CELLS // max(sum(member.widths) for member in members))

    def add_up(start: int) -> None:
        rows = np.arange(start, min(start + step, count))
        for alike in sharing.values():
            x = alike[0].encoding.apply(raw, rows)
            for _, config, weights, encoding, share in alike:
                total[start : start + step] += share * estimate(config, weights, x, encoding)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(add_up, range(0, count, step)))
    return total


def _check_shapes(member: Member) -> None:
    """Compiled code trusts the shapes that it is given, so stored weights are checked first."""
    wanted: dict[str, tuple[int, ...]] = {}
    for layer, (inputs, outputs) in enumerate(pairwise(member.widths)):
        wanted[weight_name(layer)] = outputs, inputs
        if member.config.model.bias:
            wanted[weight_name(layer, "bias")] = (outputs,)
    if wanted != {name: array.shape for name, array in member.weights.items()}:
        raise InputError(f"The stored weights of trial {member.trial} do not fit its network. Run it again.")
