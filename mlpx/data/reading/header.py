"""Where a table starts among a file's first rows, and which rows name or describe its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from mlpx.data.reading.numbers import MISSING_WORDS

NUMERAL = re.compile(r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d\s.,:/'’T+-]*([eE][-+]?\d+)?\s?[%$€£¥)Z]?")
DATE = re.compile(r"\d{4}-\d\d.*|\d+/\d+/\d+")

HEAD_ROWS = 200  # The layout is worked out from this many rows,
HEAD_COLUMNS = 200  # and this many columns.
MOST_CAPTIONS = 4

Head = Sequence[Sequence[str]]


class Start(NamedTuple):
    """The columns' names, whether the file gives them, and how many rows lie above the data."""

    names: list[str]
    header: bool
    body: int

    @property
    def words(self) -> str:
        top = self.body - self.header
        return (", with a header" if self.header else ", no header") + f", from row {top + 1}" * (top > 0)


def clean(name: object) -> str:
    """A column's name without stray spaces and line breaks."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()))


def unique_names(cells: Sequence[object]) -> list[str]:
    """A header's names. A blank is named by its position, and a repeat is numbered as pandas does: a, a.1."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(cells):
        name = base = clean(cell).removeprefix("# " if position == 0 else "") or str(position)
        while name in names:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return list(names)


def usual_width(head: Head) -> int:
    """How many cells most rows have."""
    widths = Counter(len(row) for row in head if any(row))
    return max(widths, key=lambda width: (widths[width], width))


def find_start(
    head: Head, known: Collection[str], aligned: bool, skip: int | None, header: bool | None
) -> Start:
    """Find the table in the rows below `skip`. `known` names mark the header, unless `header` settles it."""
    head = _with_row_names(head)
    top, named = _first_row(head, known if header is not False else (), aligned)
    if skip is not None:
        first = next(index for index, row in enumerate(head) if any(row))
        top, named = first, named or top > first
    named = named if header is None else header
    names = unique_names(head[top] if named else [""] * usual_width(head[top:]))
    return Start(names, named, (skip or 0) + top + named)


def count_captions(head: Head) -> int:
    """How many of the rows below a header describe the columns, as units or a survey's questions do."""
    columns = [
        [cell for cell in column if not _is_gap(cell)] for column in zip(*head[MOST_CAPTIONS:], strict=True)
    ]
    captions = (_is_caption(row, columns) for row in head[:MOST_CAPTIONS])
    return next((count for count, caption in enumerate(captions) if not caption), 0)


def _is_caption(row: Sequence[str], columns: Head) -> bool:
    """Whether a row has no numbers, and has words over numbers, or phrases over categories."""
    strangers = at_home = 0
    for cell, column in zip(row, columns, strict=False):
        if _is_gap(cell) or not column:
            continue
        if NUMERAL.fullmatch(cell.lstrip("<>≤≥~= ")):
            return False
        if cell in column:
            at_home += 1
        elif all(map(NUMERAL.fullmatch, column)):
            strangers += 1
        elif 4 * len(set(column)) <= len(column):
            strangers += cell.count(" ") > 1 or cell.endswith(("?", "}")) or row.count(cell) > 1
    return strangers > at_home


def _with_row_names(head: Head) -> Head:
    """R writes no header cell above its row names. Give them a blank one."""
    width = usual_width(head)
    first = next((index for index, row in enumerate(head) if len(row) >= width - 1 and any(row)))
    body = [row for row in head[first + 1 :] if len(row) == width]
    distinct = len({row[0] for row in body}) == len(body) and any(row[-1] for row in body)
    if len(head[first]) == width - 1 > 1 and distinct and not _is_header(body[0], body[1:]):
        padded = ["", *head[first]]
        if _is_header(padded, body):
            return [*head[:first], padded, *head[first + 1 :]]
    return head


def _first_row(head: Head, known: Collection[str], aligned: bool) -> tuple[int, bool]:
    """The table's first row, below any title, and whether it is a header."""
    width = usual_width(head)
    usual = median_low(_filled(row) for row in head if any(row))
    rows = [i for i, row in enumerate(head) if any(row) and (len(row) == width or not aligned)]
    full = [i for i in rows if _filled(head[i]) >= max(min(2, usual), usual / 2)] or rows
    cells = set(head[full[0]])
    listed = [name for name in known if name in cells]
    if list(head[full[0]]) == listed and len(listed) >= max(4, len(known) - 1):
        return full[0], True  # Even if the names are numbers.
    wanted = {name.casefold() for name in known if not name.isdecimal()}
    hits = {i: len(wanted & {name.casefold() for name in unique_names(head[i])}) for i in full[:30]}
    if any(hits.values()):
        best = [i for i in hits if hits[i] == max(hits.values())]  # A title or a cell may hold a name too.
        return max(best, key=lambda i: (_is_header(head[i], head[i + 1 :]), _filled(head[i]))), True
    start = full[0]
    for below in full[1:]:  # A subtitle may be wide enough to pass for a header, but the header is wider.
        if _filled(head[below]) <= _filled(head[start]) or not _is_header(head[below], head[below + 1 :]):
            break
        start = below
    if _is_header(head[start], head[start + 1 :]):
        return start, True
    sparse = (i for i in rows if len(head[i]) == width and any(map(NUMERAL.fullmatch, head[i])))
    return min(start, next(sparse, start)), False


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_gap(cell: str) -> bool:
    return cell.lower() in MISSING_WORDS


def _is_header(row: Sequence[str], below: Head) -> bool:
    """Whether a row has names over columns of numbers or, with no such columns, cells that never recur."""
    if _counts_along(row) and not any(map(_counts_along, below[:2])):
        return True
    over_numbers, over_text = [], []
    for position, cell in enumerate(row[:HEAD_COLUMNS]):
        column = [
            other[position] for other in below if position < len(other) and not _is_gap(other[position])
        ]
        if _is_gap(cell) or not column:
            continue
        if 2 * sum(bool(NUMERAL.fullmatch(value)) for value in column) > len(column):
            dated = bool(DATE.fullmatch(cell)) and not any(map(DATE.fullmatch, column))
            over_numbers.append(dated or not NUMERAL.fullmatch(cell))
        elif len(set(column)) < len(column):
            over_text.append(cell not in column)
    if over_numbers:
        return 2 * sum(over_numbers) >= len(over_numbers)
    return bool(over_text) and all(over_text)


def _counts_along(row: Sequence[str]) -> bool:
    """Whether a row's numbers name columns: years in order, or even steps such as wavelengths."""
    numerals = [cell for cell in row if NUMERAL.fullmatch(cell)]
    if not all(cell.isdecimal() for cell in numerals):
        return False
    numbers = [int(cell) for cell in numerals]
    steps = {second - first for first, second in pairwise(numbers)}
    if len(numbers) > 1 and all(1700 <= number <= 2100 for number in numbers):
        return min(steps) > 0 or max(steps) < 0
    return (
        len(numbers) > 3 and len(steps) == 1 and steps != {0} and (len(numbers) > 5 or numbers[:2] == [0, 1])
    )
