"""What a column is: numbers, dates, categories, or something that only names the rows."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from mlpx.data.features import Labels
from mlpx.data.reading.cells import Words, is_number, words_of
from mlpx.data.reading.dates import fitting_formats, present
from mlpx.data.reading.numbers import FLAG, SIGN, WORD, parse_numbers
from mlpx.data.reading.units import units_of

# Names are evidence too. They are matched by `is_named`, as lower-case words with spaces between them.
SUBJECT = r"id|(patient|subject|subj|participant|person|individual|respondent)( ?(id|no|nr|num|number|code))?"
CODE = r"(.* )?(id|uid|uuid|zip|zip ?code|post(al)? ?code)|(user|customer|client|store|shop|item|product)id"
IDENTIFIER = (
    rf"{SUBJECT}|{CODE}|.* (no|nr|num|number|key|code|ref)|.*nummer|idx|index|key|no|nr|number|code|ref"
    r"|customer|client|account|ticket|invoice|serial|case|row( ?names?)?|unnamed \d+|index level \d+"
)

MANY = 10  # Fewer different values show neither an id nor a measurement.
NEARLY_ALL = 0.9  # Each sign allows for some odd rows, so that they cannot change what a column is.


def is_named(name: str, pattern: str) -> bool:
    """Whether a name such as customerNo, `Customer #` or customer_no fits the pattern as "customer no"."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no").lower())
    return bool(re.fullmatch(pattern, " ".join(words)))


def tally(words: Words, decimal: str, missing: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
    """How many cells hold each distinct number, and each distinct word.

    Among a few values, 2+ and 5more are words. Among many they are numbers with a flag or a unit.
    """
    parsed, counts = parse_numbers(words.texts, decimal, missing), words.counts
    known = ~np.isnan(parsed.values) & (counts > 0)
    flagged, worded = parsed.marked(FLAG), parsed.marked(WORD) & ~parsed.marked(SIGN)
    numbers = known & ~flagged & ~worded
    if len(np.unique(parsed.values[known])) > MANY:
        units = len(np.unique(units_of(parsed)[known & worded]))
        measured = units == 1 or (
            units <= 4 and 2 * known.sum() > counts.sum()
        )  # Unlike the seats 1A to 30F.
        numbers = known if measured else known & ~worded
    return counts[numbers], counts[(parsed.stray | known) & ~numbers & (counts > 0)]


def holds_numbers(cells: pa.Array | Words, decimal: str, missing: Collection[str]) -> bool:
    """Whether a column is meant to be numbers, so that any words in it are strays."""
    if not isinstance(cells, Words):
        if is_number(cells):
            return True
        cells = words_of(cells)
    numbers, words = tally(cells, decimal, missing)
    few_cells = words.sum() <= max(0.05 * numbers.sum(), 1 if len(numbers) > 2 else 0)
    few_words = len(numbers) > MANY and len(words) <= min(5, len(numbers) / 4)
    return len(numbers) > 0 and bool(few_cells or few_words)


def holds_dates(texts: pa.Array, missing: Collection[str], preferred: str | None) -> bool:
    return bool(fitting_formats(texts.filter(present(texts, missing)), preferred))


def is_constant(column: np.ndarray | Labels) -> bool:
    if isinstance(column, Labels):
        return len(column.levels) == 1
    return bool(np.isnan(column).all() or (column == column[0]).all())


def whole_numbers(column: np.ndarray | Labels) -> np.ndarray | None:
    """A column's known values, if it holds only whole numbers."""
    if isinstance(column, Labels) or (column[:100] % 1 > 0).any():
        return None
    known = column[~np.isnan(column)]
    return None if (known % 1).any() else known


def is_consecutive(distinct: np.ndarray) -> bool:
    return bool(2 * np.count_nonzero(np.diff(distinct) == 1) > len(distinct))


def is_identifier(column: np.ndarray | Labels, named: bool) -> bool:
    """Whether a column is free text or numbers the rows. `named` says that its name suggests so.

    Being sorted is no evidence, since people sort by what matters most.
    """
    if isinstance(column, Labels):
        counts = np.bincount(column.codes, minlength=len(column.levels))[
            [level != "" for level in column.levels]
        ]
        return len(counts) >= MANY and np.count_nonzero(counts == 1) > 0.8 * counts.sum()
    if (known := whole_numbers(column)) is None or len(known) < MANY:
        return False
    distinct = np.unique(known)
    if len(distinct) < (0.5 if named else NEARLY_ALL) * len(known):
        return False
    # A short run such as the ages 20 to 60 is a measurement, unless it starts where counting does.
    counts_rows = is_consecutive(distinct) and (
        distinct[0] in (0, 1) or len(distinct) > 100 or distinct[0] > 2200
    )
    return bool(named or counts_rows)
