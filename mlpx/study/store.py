"""The store/ folder: each finished group's results and weights, and unfinished groups' checkpoints.

A file is named after the trials in it, and one that cannot be read counts as absent: it can be made again.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mlpx.backends.results import Arrays, Results
from mlpx.study.files import atomic

STORE = "store"
SHELVES = ("results", "weights", "checkpoints", "encodings")
STATUSES = ("ok", "diverged", "failed")
RANKS = {"scores": 1, "history": 2, "layers": 3}  # The axes of each kind of array in Results.
UNREADABLE = (OSError, SafetensorError, KeyError, IndexError, TypeError, ValueError)


class Record(NamedTuple):
    """A finished group's results without the weights, and the run that trained it."""

    ids: Sequence[str]
    results: Results
    run: str


class Store:
    """What a study has trained. `records` gives the record that holds each trial.

    A checkpoint's layout suits the `machine` that wrote it, so no other machine finds it.
    """

    def __init__(self, study: Path, machine: str = "") -> None:
        self.path = study / STORE
        self._machine = machine
        self.records: dict[str, Record] = {}
        self._seconds: dict[str, tuple[float, float]] = {}
        self._run = os.urandom(8).hex()

    def create(self) -> None:
        for shelf in SHELVES:
            (self.path / shelf).mkdir(parents=True, exist_ok=True)

    def load(self) -> None:
        """Take in the results of earlier runs."""
        for path in self._files("results"):
            with suppress(*UNREADABLE):
                self._index(_read_record(path))

    def is_done(self, trial_id: str) -> bool:
        """A failure may have been the machine's, so a failed trial is tried again."""
        return trial_id in self.records and self.records[trial_id].results.error is None

    def commit(self, ids: Sequence[str], results: Results, keep_weights: bool) -> None:
        """Save a finished group. The results file is what makes it count, so it comes last."""
        if keep_weights and results.weights:
            self.keep_weights(ids, results.weights)
        _write_record(self.remember(ids, results), self._file("results", ids))
        self.checkpoint(ids).path.unlink(missing_ok=True)

    def remember(self, ids: Sequence[str], results: Results) -> Record:
        """Hold a finished group's results in memory."""
        record = Record(ids, replace(results, weights={}), self._run)
        self._index(record)
        return record

    def keep_weights(self, ids: Sequence[str], weights: Arrays) -> None:
        _write(weights, {"trials": ",".join(ids)}, self._file("weights", ids))

    def weight_files(self) -> dict[str, tuple[Path, int]]:
        """The file and row that hold each trial's weights, for the trials whose weights were kept."""
        found: dict[str, tuple[Path, int]] = {}
        for path in self._files("weights"):
            with suppress(*UNREADABLE), safe_open(path, "np") as file:
                ids = file.metadata()["trials"].split(",")
                found |= {trial_id: (path, row) for row, trial_id in enumerate(ids)}
        return found

    def checkpoint(self, ids: Sequence[str]) -> "CheckpointFile":
        return CheckpointFile(self._file("checkpoints", [self._machine, *ids]))

    def drop_checkpoints(self) -> None:
        for path in self._files("checkpoints"):
            path.unlink()

    def encoding_file(self, name: str) -> Path:
        return self.path / "encodings" / f"{name}.json"

    @property
    def has_grown(self) -> bool:
        """Whether this run has trained anything."""
        return self._run in self._seconds

    @property
    def seconds(self) -> float:
        """From each run's first weight drawn to its last score computed, summed over the runs."""
        return sum(ended - began for began, ended in self._seconds.values())

    def _index(self, record: Record) -> None:
        self.records.update({trial_id: record for trial_id in record.ids if not self.is_done(trial_id)})
        if record.results.began:
            began, ended = self._seconds.get(record.run, (np.inf, 0.0))
            self._seconds[record.run] = min(began, record.results.began), max(ended, record.results.ended)

    def _file(self, shelf: str, ids: Sequence[str]) -> Path:
        name = hashlib.blake2b("".join(ids).encode(), digest_size=12).hexdigest()
        return self.path / shelf / f"{name}.safetensors"

    def _files(self, shelf: str) -> Iterator[Path]:
        return filter(Path.is_file, sorted((self.path / shelf).glob("*.safetensors")))


@dataclass(frozen=True)
class CheckpointFile:
    """Where one group saves its state as it trains."""

    path: Path

    def load(self) -> Arrays | None:
        try:
            return _read(self.path)[0] if self.path.is_file() else None
        except UNREADABLE:
            return None

    def save(self, state: Arrays) -> None:
        _write(state, {}, self.path)


def read_weights(path: Path, row: int) -> Arrays | None:
    """One trial's weights, without reading its neighbours'."""
    try:
        with safe_open(path, "np") as file:
            names: Iterable[str] = file.keys()
            return {name: np.array(file.get_slice(name)[row : row + 1][0]) for name in names}
    except UNREADABLE:
        return None


def _write_record(record: Record, path: Path) -> None:
    results = record.results
    arrays = {f"{kind}/{name}": array for kind in RANKS for name, array in getattr(results, kind).items()}
    arrays |= {
        "status": np.array([STATUSES.index(status) for status in results.status], np.uint8),
        "epochs": results.epochs,
        "best_epoch": results.best_epoch,
        "time": np.array([results.began, results.ended]),
    }
    error = {} if results.error is None else {"error": ascii(results.error)[1:-1]}
    _write(arrays, {"trials": ",".join(record.ids), "run": record.run, **error}, path)


def _read_record(path: Path) -> Record:
    arrays, notes = _read(path)
    ids = notes["trials"].split(",")
    began, ended = arrays.pop("time").tolist()
    for name, array in arrays.items():
        if len(array) != len(ids) or array.ndim != RANKS.get(name.split("/")[0], 1):
            raise ValueError("an array does not fit its trials")
    scores, history, layers = (
        {name.split("/")[1]: array for name, array in arrays.items() if name.startswith(f"{kind}/")}
        for kind in RANKS
    )
    status = tuple(STATUSES[code] for code in arrays["status"].tolist())
    epochs, best_epoch = arrays["epochs"], arrays["best_epoch"]
    error = notes.get("error")
    results = Results(status, epochs, best_epoch, scores, history, layers, {}, error, began, ended)
    return Record(ids, results, notes["run"])


def _write(arrays: Arrays, notes: Mapping[str, str], path: Path) -> None:
    # safetensors copies an array's memory as it lies, whatever its strides.
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic(path) as file:
        file.write(save(dense, dict(notes) or None))


def _read(path: Path) -> tuple[Arrays, dict[str, str]]:
    with safe_open(path, "np") as file:
        names: Iterable[str] = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
