"""A table that has been read, and the source that splits and encodes it."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlpx.data.account import counted, listed
from mlpx.data.dataset import Dataset, Rows
from mlpx.data.encoding import Columns, Encoding, Reading
from mlpx.data.features import MOST_BINS, Categories, Labels, Numbers, fit_categories, fit_numbers
from mlpx.data.limits import check_size
from mlpx.data.source import PARTS, Source, check_parts, digest_of
from mlpx.data.splits import Splitter
from mlpx.errors import InputError
from mlpx.spec.data import DataSpec


@dataclass(frozen=True, eq=False)
class Table:
    """Raw inputs and targets. The last `test_rows` came from a test file.

    `direction` is 1 if later rows are to be held out, -1 if earlier ones are, and 0 for a random split.
    """

    inputs: Columns
    y: np.ndarray
    reading: Reading
    account: dict[str, Any]
    groups: np.ndarray | None = None
    direction: int = 0
    test_rows: int = 0

    @cached_property
    def digest(self) -> str:
        columns = self.inputs.values()
        levels = [column.levels for column in columns if isinstance(column, Labels)]
        arrays = [column.codes if isinstance(column, Labels) else column for column in columns]
        target = self.account["target"], list(self.account["class_counts"])
        description = self.reading.kinds, levels, target, self.direction, self.test_rows
        return digest_of(description, [*arrays, self.y, *([] if self.groups is None else [self.groups])])


class TableSource(Source):
    """Splits of one table, each with an encoding fitted to its training rows."""

    def __init__(self, spec: DataSpec, table: Table) -> None:
        super().__init__(spec, table.digest, deepcopy(table.account))
        if table.direction and (spec.repeats or 1) > 1:
            raise InputError(
                f"data.repeats={spec.repeats} would repeat the same split, since the split is ordered. "
                "Use data.folds, or set data.split=random."
            )
        self._table = table
        strata = table.y if self.classes else np.zeros(len(table.y), np.int8)
        self._splitter = Splitter(strata, table.groups, ordered=table.direction != 0)
        self._encodings: dict[tuple[int, int], Encoding] = {}
        self._describe_split(self.rows())

    def rows(self, fold: int = 0, repeat: int = 0) -> dict[str, np.ndarray]:
        spec, table = self.spec, self._table
        own, test = np.split(np.arange(len(table.y)), [len(table.y) - table.test_rows])
        rows = self._splitter.split(own[:: table.direction or 1], spec, fold, repeat)
        if table.test_rows:
            rows["test"] = test
        asked = True, spec.val_fraction or spec.val_folds, spec.test_fraction or spec.folds or spec.test_path
        check_parts(
            {part: table.y[rows[part]] for part in PARTS},
            [part for part, wanted in zip(PARTS, asked, strict=True) if wanted],
            "Use more rows or fewer folds, or change data.val_fraction, data.test_fraction or data.split.",
        )
        return rows

    def encoding(self, fold: int = 0, repeat: int = 0) -> Encoding:
        if (fold, repeat) not in self._encodings:
            self._encodings[fold, repeat] = self._fit(self.rows(fold, repeat)["train"])
        return self._encodings[fold, repeat]

    def dataset(self, fold: int = 0, repeat: int = 0) -> Dataset:
        encoding, table = self.encoding(fold, repeat), self._table
        parts = {
            part: Rows(encoding.apply(table.inputs, rows), table.y[rows])
            for part, rows in self.rows(fold, repeat).items()
        }
        return Dataset(parts, self.classes, encoding.target_mean, encoding.target_scale)

    def _fit(self, train: np.ndarray) -> Encoding:
        table, y = self._table, self._table.y[train]
        bins = self._bins(train)
        features = [feature for name in table.inputs if (feature := self._feature(name, train, bins)).names]
        if not features:
            raise InputError("No input varies over the training rows, so there is nothing to learn from.")
        scaling = () if self.classes else (float(y.mean()), float(y.std()) or 1.0)
        encoding = Encoding(table.reading, features, self.account["target"], self.classes, *scaling)
        check_size("The encoded table", len(table.y), len(encoding.input_names))
        return encoding

    def _bins(self, train: np.ndarray) -> int:
        """Bins a column: `MOST_BINS` are shared among the numbers that vary over the training rows."""
        if not self.spec.bins:
            return 0
        numbers = (column[train] for column in self._table.inputs.values() if not isinstance(column, Labels))
        varying = sum(bool(np.fmin.reduce(values) < np.fmax.reduce(values)) for values in numbers)
        return min(self.spec.bins, MOST_BINS // max(1, varying))

    def _feature(self, name: str, train: np.ndarray, bins: int) -> Categories | Numbers:
        column = self._table.inputs[name]
        if isinstance(column, Labels):
            return fit_categories(name, Labels(column.codes[train], column.levels))
        is_date = self._table.reading.kinds[name] == "date"
        return fit_numbers(name, column[train], str(self.spec.encoding), bins, is_date)

    def _describe_split(self, rows: dict[str, np.ndarray]) -> None:
        table = self._table
        if table.groups is not None:
            how = "ordered, by whole groups" if table.direction else "random, by whole groups"
        else:
            how = "ordered" if table.direction else "stratified" if self.classes else "random"
        sizes = ", ".join(f"{len(rows[part]):,} {part}" for part in PARTS)
        which = f" in the first of {counted(len(self.splits), 'split')}" if len(self.splits) > 1 else ""
        self.account["lines"].append(f"Split ({how}): {sizes} rows{which}.")
        if self.classes and len(unseen := np.setdiff1d(table.y, table.y[rows["train"]])):
            names = listed(repr(self.classes[index]) for index in unseen)
            self.account["notes"].append(f"Classes with no training rows{which}: {names}.")
