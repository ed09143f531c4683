"""What a column is: numbers, dates, categories, or something that must not become an input."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from mlpx.data.features import Labels
from mlpx.data.reading.cells import Words, as_words, is_number, trimmed
from mlpx.data.reading.dates import fitting_formats, present
from mlpx.data.reading.numbers import parse_numbers

ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?id|idx|index|key|no\.?|#|row ?names?|row|unnamed: \d+|__index.*)|.*[a-z]I[dD]"
)
WITH_UNIT = re.compile(r"-?\d[\d., ]*[^\d\s.,+-]{1,5}")
ID_ROWS = 10  # Fewer rows cannot show that a column is an id.
ID_SHARE = 0.95  # Of the rows, that must differ or be in order.
COPY_ROWS = 20_000
COPY_CORRELATION = 0.97


def tally(words: Words, decimal: str, missing: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """How many cells hold each distinct number, and each distinct word."""
    values, stray = parse_numbers(words.texts, decimal, missing)
    counts = words.counts
    return counts[~np.isnan(values) & (counts > 0)], counts[stray & (counts > 0)]


def holds_numbers(cells: pa.Array | Words, decimal: str, missing: Collection[str]) -> bool:
    """Whether a column is meant to be numbers, so that any words in it are strays."""
    if not isinstance(cells, Words):
        if is_number(cells):
            return True
        cells = as_words([trimmed(cells).dictionary_encode()])
    numbers, words = tally(cells, decimal, missing)
    few_words = words.sum() <= max(0.05 * numbers.sum(), 1 if len(numbers) > 2 else 0)
    return len(numbers) > 0 and bool(
        few_words or (len(numbers) > 10 and len(words) <= min(5, len(numbers) / 4))
    )


def holds_dates(texts: pa.Array, missing: Collection[str], preferred: str | None) -> bool:
    return bool(fitting_formats(texts.filter(present(texts, missing)), preferred))


def is_constant(column: np.ndarray | Labels) -> bool:
    if isinstance(column, Labels):
        return len(column.levels) == 1
    return bool(np.isnan(column).all() or (column == column[0]).all())


def is_identifier(name: str, first: bool, column: np.ndarray | Labels) -> bool:
    """Whether a column is free text or names the rows, which in a sorted file gives the class away."""
    if isinstance(column, Labels):
        counts = np.bincount(column.codes)[[level != "" for level in column.levels]]
        return len(counts) >= ID_ROWS and 2 * len(counts) > counts.sum()
    known = column[~np.isnan(column)]
    if len(known) < ID_ROWS or (known != np.rint(known)).any():
        return False
    distinct, steps = np.unique(known), np.diff(known)
    if 2 * len(distinct) <= len(known):
        return False
    # Each sign allows for some odd rows, so that they cannot turn an id into an input.
    counts_up = 2 * np.count_nonzero(steps == 1) > len(steps)
    dense = 2 * np.count_nonzero(np.diff(distinct) == 1) > len(distinct)
    shuffled = dense and len(distinct) >= max(2 * ID_ROWS, ID_SHARE * len(known))
    runs_on = first and _one_way(steps)
    return bool(counts_up or shuffled or runs_on or ID_NAME.fullmatch(name))


def follows_classes(column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether whole numbers run on through a file that is sorted by class, and so give the class away."""
    if isinstance(column, Labels) or np.count_nonzero(y[1:] != y[:-1]) >= classes:
        return False
    known = column[~np.isnan(column)]
    steps = np.diff(known)
    steps = steps[steps != 0]
    return len(steps) >= ID_ROWS * classes and (known == np.rint(known)).all() and _one_way(steps)


def _one_way(steps: np.ndarray) -> bool:
    return bool(max(np.mean(steps > 0), np.mean(steps < 0)) >= ID_SHARE)


def has_unit(column: np.ndarray | Labels) -> bool:
    """Whether a column of text is many amounts with a unit, like 12 kg."""
    levels = [level for level in column.levels if level] if isinstance(column, Labels) else []
    return len(levels) >= ID_ROWS and all(map(WITH_UNIT.fullmatch, levels))


def direction(days: np.ndarray) -> int:
    """1 if the dates rise from row to row, -1 if they fall, and 0 if they are not sorted."""
    steps = np.diff(days[~np.isnan(days)])
    signs = np.sign(steps[steps != 0])
    return int(signs[0]) if len(signs) > 1 and (signs == signs[0]).all() else 0


def copies_target(column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether an input is nearly the target: closely correlated with it, or its classes by other names."""
    step = 1 + len(y) // COPY_ROWS
    values, y = (column.codes if isinstance(column, Labels) else column)[::step], y[::step]
    values, y = values[~np.isnan(values)], y[~np.isnan(values)]
    if len(y) < ID_ROWS or not np.ptp(y) or not np.ptp(values):
        return False
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= classes + 1:
        counts = np.bincount(codes * classes + y, minlength=len(levels) * classes).reshape(-1, classes)
        return bool(len(y) - counts.max(1).sum() <= 0.05 * (len(y) - counts.sum(0).max()))
    if isinstance(column, Labels):
        return False
    return bool(abs(np.corrcoef(values / np.ptp(values), y / np.ptp(y))[0, 1]) > COPY_CORRELATION)
