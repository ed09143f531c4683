"""Choose a training table's inputs, and say what became of each column."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from mlpx.data.account import Account, counted, listed
from mlpx.data.features import MAX_LEVELS, Labels, far_value
from mlpx.data.reading import roles
from mlpx.data.reading.cells import Words
from mlpx.data.reading.choices import Choices
from mlpx.data.reading.columns import Gathered, Parser
from mlpx.data.reading.further import Inputs
from mlpx.data.reading.labels import as_labels, merged, spellings
from mlpx.errors import InputError
from mlpx.spec.data import DataSpec

ID_REASON = "an id, an index or free text; data.keep uses it"

# Notes, each of which lists the columns that it concerns.
COPY = "Nearly a copy of the target: {}. Use data.drop for what is not known in advance."
FAR = "Far-out values, kept out of the scaling and marked by an input of their own: {}."
MIXED = "Numbers mixed with words, taken as categories: {}. For numbers use data.numeric."
UNIT = "Numbers with a unit, taken as text: {}. To use them as numbers, remove the unit from the cells."
SPELT = "Spellings taken as one category: {}. To keep upper and lower case apart set data.ignore_case=false."


@dataclass
class Found:
    """The inputs and their kinds, and the direction of each date column that the rows are sorted by."""

    columns: Inputs = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    date_formats: dict[str, str] = field(default_factory=dict)
    sorted_by: dict[str, int] = field(default_factory=dict)


@dataclass
class InputFinder:
    """Goes through the gathered columns once, filling `found` and the `account`."""

    spec: DataSpec
    chosen: Choices
    gathered: Gathered
    parser: Parser
    account: Account
    found: Found = field(default_factory=Found)
    _remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def find(self, names: list[str], y: np.ndarray, classes: int) -> Found:
        left_out = self.chosen.left_out()
        for name in names:
            if name == self.chosen.target:
                role, note = "target", ""
            elif name in left_out:
                role, note = "left out", left_out[name]
                self._check_order(name)
            else:
                role, note = self._consider(name, name == names[0], y, classes)
            self.account.columns.append({"name": name, "role": role, "note": note})
        for name, column in self.found.columns.items():
            if roles.copies_target(column, y, classes):
                self._remarks[COPY].append(repr(name))
        self._sum_up()
        return self.found

    def _consider(self, name: str, first: bool, y: np.ndarray, classes: int) -> tuple[str, str]:
        """Take a column as an input if it is fit to be one. Gives its role and a note."""
        kind, column = self._parse(name)
        if roles.is_constant(column):
            return "left out", "empty or constant"
        insisted = name in (*self.chosen.keep, *self.chosen.categorical, *self.chosen.numeric)
        if kind != "date" and not insisted:
            if roles.has_unit(column):
                self._remarks[UNIT].append(repr(name))
            if roles.is_identifier(name, first, column) or roles.follows_classes(column, y, classes):
                return "left out", ID_REASON
        self.found.columns[name], self.found.kinds[name] = column, kind
        if isinstance(column, Labels):
            return kind, self._describe_categories(name, column)
        return kind, self._describe_numbers(name, column)

    def _parse(self, name: str) -> tuple[str, np.ndarray | Labels]:
        if name in self.gathered.numbers:
            return "number", self.gathered.numbers.pop(name)
        words, parser = self.gathered.words[name], self.parser
        if name not in (*self.chosen.categorical, self.chosen.group):
            if roles.holds_dates(words.texts, parser.missing, self.spec.date_format):
                return "date", self._dates(name, words)
            if roles.holds_numbers(words, parser.decimals[name], parser.missing):  # Blank in the first batch.
                return "number", parser.numbers(name, words, self.gathered.rows)
        return "category", as_labels(words, parser.missing, bool(self.spec.ignore_case))

    def _dates(self, name: str, words: Words) -> np.ndarray:
        days, form = self.parser.dates(name, words, self.gathered.rows, self.spec.date_format)
        self.found.date_formats[name] = form
        if not form.startswith(("%H", "%I")) and (direction := roles.direction(days)):
            self.found.sorted_by[name] = direction
        return days

    def _check_order(self, name: str) -> None:
        if name in self.gathered.words:
            with suppress(InputError):  # The column is left out, so its faults do not matter.
                self._dates(name, self.gathered.words[name])

    def _describe_numbers(self, name: str, values: np.ndarray) -> str:
        known = np.sort(values[~np.isnan(values)])
        facts = [f"{len(values) - len(known):,} missing"] * (len(known) < len(values))
        if name in self.found.date_formats:
            facts.append(f"read as {self.found.date_formats[name]}")
        elif (far := far_value(known)) is not None:
            facts.append(fact := f"{far:g} in {np.count_nonzero(known == far):,} rows")
            self._remarks[FAR].append(f"{name!r} is {fact}")
        return ", ".join(facts)

    def _describe_categories(self, name: str, labels: Labels) -> str:
        words = self.gathered.words[name]
        if same := merged(spellings(words, bool(self.spec.ignore_case))):
            self._remarks[SPELT].append(f"{listed(same, 3)} in {name!r}")
        numbers, others = roles.tally(words, self.parser.decimals.get(name, "."), self.parser.missing)
        if name not in (*self.chosen.categorical, self.chosen.group) and numbers.sum() > others.sum() / 4:
            self._remarks[MIXED].append(repr(name))
        count = len(labels.levels) - ("" in labels.levels)
        facts = [counted(count, "value")] + ["the rarest pooled"] * (count > MAX_LEVELS)
        if "" in labels.levels:
            facts.append(f"{np.count_nonzero(labels.codes == labels.levels.index('')):,} missing")
        return ", ".join(facts)

    def _sum_up(self) -> None:
        self.account.notes += [note.format(listed(items)) for note, items in self._remarks.items()]
        reasons = defaultdict(list)
        for column in self.account.columns:
            if column["role"] == "left out":
                reasons[column["note"]].append(repr(column["name"]))
        left_out = {reason: f"Left out {listed(names)} ({reason})." for reason, names in reasons.items()}
        if not self.found.kinds:
            raise InputError(" ".join(["No column is left to use as an input.", *left_out.values()]))
        if self.spec.date_format and self.spec.date_format not in self.found.date_formats.values():
            raise InputError(
                f"data.date_format={self.spec.date_format!r} fits no column. Write it like %d/%m/%Y."
            )
        words = {"number": "numeric", "category": "categorical", "date": "date"}
        kinds = ", ".join(
            f"{count:,} {words[kind]}" for kind, count in Counter(self.found.kinds.values()).items()
        )
        self.account.lines.append(f"Input columns: {kinds}.")
        for reason, sentence in left_out.items():
            (self.account.notes if reason == ID_REASON else self.account.lines).append(sentence)
