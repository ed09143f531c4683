"""Gather a grid's batches into whole columns. Numbers are parsed as they arrive, to keep memory low."""

from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mlpx.data.account import Account, counted
from mlpx.data.reading.cells import Words, as_words, is_number, mask, trimmed
from mlpx.data.reading.dates import choose_format, present, to_days
from mlpx.data.reading.grid import Batch, Grid
from mlpx.data.reading.numbers import decimal_clues, parse_numbers
from mlpx.errors import InputError


@dataclass(frozen=True)
class Parser:
    """How one file's cells become values. In `numeric` columns a stray cell is missing, and not an error."""

    label: str
    decimals: Mapping[str, str]
    missing: Collection[str]
    numeric: Collection[str]

    def numbers(self, name: str, cells: pa.Array | Words, rows: np.ndarray) -> np.ndarray:
        texts, codes = (cells.texts, cells.codes) if isinstance(cells, Words) else (cells, slice(None))
        values, stray = parse_numbers(texts, self.decimals.get(name, "."), self.missing)
        if stray[codes].any() and name not in self.numeric:
            index = int(stray[codes].argmax())
            text = trimmed(texts)[int(np.arange(len(texts))[codes][index])].as_py()
            advice = f"or data.numeric=[{name!r}] to take all such cells as missing"
            self._refuse(name, rows[index], text, "a finite number", advice)
        return values[codes]

    def dates(
        self, name: str, words: Words, rows: np.ndarray, preferred: str | None
    ) -> tuple[np.ndarray, str]:
        """The days, and the format that they were in."""
        given = present(words.texts, self.missing) & (words.counts > 0)
        form = choose_format(name, words.texts.filter(given), preferred)
        days = np.where(given, to_days(words.texts, form), np.nan)
        if (stray := (given & np.isnan(days))[words.codes]).any():
            text = words.texts[int(words.codes[stray][0])].as_py()
            self._refuse(
                name, rows[stray][0], text, f"a date in the format {form}", "or set data.date_format"
            )
        return days[words.codes], form

    def _refuse(self, name: str, row: int, text: str, wanted: str, advice: str) -> NoReturn:
        raise InputError(
            f"Row {row} of {self.label} has {text[:60]!r} in column {name!r}, which is not {wanted}. "
            f"Mend it, or train with data.missing=[{text[:60]!r}], {advice}. "
            "If the column holds categories, name it in data.categorical."
        )


@dataclass
class Gathered:
    """Whole columns, and the rows' numbers in the file. `unanswered` rows had a blank target."""

    rows: np.ndarray
    numbers: dict[str, np.ndarray]
    words: dict[str, Words]
    unanswered: int

    def keep(self, keep: np.ndarray) -> None:
        """Leave out the other rows, a column at a time so that there are never two copies."""
        if not keep.all():
            self.unanswered += int((~keep).sum())
            self.rows = self.rows[keep]
            for name, values in self.numbers.items():
                self.numbers[name] = values[keep]
            self.words = {name: Words(words.codes[keep], words.texts) for name, words in self.words.items()}


def answered(batch: Batch, position: int) -> Batch:
    """The rows whose cell in this column is not blank."""
    return batch.where(mask(pc.not_equal(trimmed(batch.columns[position]), "")))


def gather(
    batches: Iterable[Batch],
    positions: Mapping[str, int],
    numbers: Collection[str],
    parser: Parser,
    target: str | None,
) -> Gathered:
    """The columns at `positions`: `numbers` parsed, the rest as words. Rows need the `target`, if any."""
    values = {name: array("d") for name in numbers}  # These grow in place.
    texts: dict[str, list[pa.Array]] = {name: [] for name in positions if name not in values}
    rows, total = [], 0
    for batch in batches:
        total += len(batch.rows)
        batch = batch if target is None else answered(batch, positions[target])
        rows.append(batch.rows)
        for name, column in values.items():
            column.frombytes(parser.numbers(name, batch.columns[positions[name]], batch.rows).tobytes())
        for name, parts in texts.items():
            parts.append(trimmed(batch.columns[positions[name]]).dictionary_encode())
    words = {name: as_words(texts.pop(name)) for name in list(texts)}
    pa.default_memory_pool().release_unused()
    parsed = {name: np.frombuffer(column) for name, column in values.items()}
    return Gathered(np.concatenate(rows), parsed, words, total - sum(map(len, rows)))


def find_decimals(
    grid: Grid, sample: Mapping[str, pa.Array], fallback: str | None, account: Account
) -> tuple[dict[str, str], str]:
    """Each column's decimal mark, and the file's. A column that does not show its own takes the file's."""
    clues = {
        name: {".": ""} if is_number(cells) else decimal_clues(pc.unique(trimmed(cells)))
        for name, cells in sample.items()
    }
    own = {name: mark for name, found in clues.items() for mark in found if mark != "?"}
    votes = Counter(mark for name, mark in own.items() if not is_number(sample[name]))
    mark = votes.most_common(1)[0][0] if votes else fallback
    unsure = [(name, found["?"]) for name, found in clues.items() if "?" in found and name not in own]
    for name, text in unsure if mark is None else ():
        doubt = f"Column {name!r} of {grid.label} holds {text!r}, which can be read in two ways."
        if "," in text and grid.separator != ",":
            raise InputError(
                f"{doubt} Train with data.decimal=point or data.decimal=comma, or save it as xlsx."
            )
        if "," in text or grid.separator == ";":
            account.notes.append(
                f"{doubt} A point was taken to mark decimals; if not, set data.decimal=comma."
            )
    return dict.fromkeys(sample, mark or ".") | own, mark or "."


def note_unanswered(gathered: Gathered, label: str, account: Account) -> None:
    if gathered.unanswered:
        account.notes.append(f"Left out {counted(gathered.unanswered, 'row')} of {label} with no target.")
