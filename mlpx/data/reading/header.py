"""Where a table starts among a file's first rows, and whether it starts with the columns' names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median_low

from mlpx.data.reading.numbers import MISSING_WORDS

NUMERAL = re.compile(r"[-+−(]?[$€£¥]?\s?[.,]?\d[\d\s.,:/'’T+-]*([eE][-+]?\d+)?\s?[%$€£¥)Z]?")

HEADER_CELLS = 200  # Enough columns to tell a header by.

Head = Sequence[Sequence[str]]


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


def find_start(head: Head, known: Collection[str], aligned: bool) -> tuple[int, bool]:
    """The table's first row, below any title, and whether it is a header. `known` names mark the header."""
    width = usual_width(head)
    usual = median_low(_filled(row) for row in head if any(row))
    rows = [i for i, row in enumerate(head) if any(row) and (len(row) == width or not aligned)]
    full = [i for i in rows if _filled(head[i]) >= max(min(2, usual), usual / 2)] or rows
    listed = [name for name in known if name in head[full[0]]]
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


def holds_units(head: Head) -> bool:
    """Whether the first row has no numbers, but words above two or more columns of only numbers."""
    if any(map(NUMERAL.fullmatch, head[0])):
        return False
    units = 0
    for first, *column in zip(*head, strict=True):
        below = [cell for cell in column if cell.lower() not in MISSING_WORDS]
        units += first.lower() not in MISSING_WORDS and bool(below) and all(map(NUMERAL.fullmatch, below))
    return units >= 2


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_header(row: Sequence[str], below: Head) -> bool:
    """Whether a row has words over columns of numbers or, with no such columns, cells that never recur."""
    if len(row) > 3 and list(row) == [str(position) for position in range(len(row))]:
        return True  # As pandas writes a frame with no names.
    over_numbers, over_text = [], []
    for position, cell in enumerate(row[:HEADER_CELLS]):
        column = [other[position] for other in below if position < len(other)]
        column = [value for value in column if value.lower() not in MISSING_WORDS]
        if cell.lower() in MISSING_WORDS or not column:
            continue
        if 2 * sum(bool(NUMERAL.fullmatch(value)) for value in column) > len(column):
            over_numbers.append(not NUMERAL.fullmatch(cell))
        elif len(set(column)) < len(column):
            over_text.append(cell not in column)
    if over_numbers:
        return 2 * sum(over_numbers) >= len(over_numbers)
    return bool(over_text) and all(over_text)
