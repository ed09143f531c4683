"""The rows of a table that are not data: blanks, repeated headers, units, totals, footnotes."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from mlpx.data.account import Account, listed
from mlpx.data.limits import check_size
from mlpx.data.reading.cells import is_number, mask, trimmed
from mlpx.data.reading.grid import Batch, Grid
from mlpx.data.reading.header import HEADER_CELLS, NUMERAL, holds_units
from mlpx.data.reading.text import HEAD_ROWS
from mlpx.errors import InputError

TOTAL = re.compile(r"((grand )?total[se]?|totaal|sum|suma|summe|gesamt|razem|итого|合計|合计|总计):?", re.I)
AVERAGE = re.compile(r"(average|mean|median):?", re.I)
CLOSING_ROWS = 10  # Totals and footnotes are sought among this many last rows, in a table with no fewer.


def tidy_batches(grid: Grid, account: Account) -> Iterator[Batch]:
    """The grid's rows of data. There is at least one."""
    laid_out = grid.text or grid.sheet
    batches = (_without_blanks(batch, grid) for batch in grid.batches) if laid_out else grid.batches
    batches = (batch for batch in batches if len(batch.rows))
    if (batch := next(batches, None)) is None:
        raise InputError(f"There are no rows of data in {grid.label} ({grid.form}).")
    if laid_out and grid.header and holds_units(_texts(batch, slice(HEAD_ROWS))):
        account.notes.append(f"Row {batch.rows[0]} of {grid.label} was taken for units, and left out.")
        batch = batch.where(batch.rows != batch.rows[0])
    count = len(batch.rows)
    for following in batches:
        check_size(grid.label, count, len(grid.names))
        yield batch
        batch, count = following, count + len(following.rows)
    check_size(grid.label, count, len(grid.names))
    if laid_out and count >= CLOSING_ROWS and len(closing := _closing_rows(batch)):
        account.notes += [
            f"Row {row} of {grid.label} is a total or a footnote, and was left out." for row in closing
        ]
        batch = batch.where(batch.rows < closing[0])
    yield batch
    _note_doubts(grid, account)


def _note_doubts(grid: Grid, account: Account) -> None:
    if grid.short_rows:
        rows = listed(map(str, grid.short_rows))
        account.notes.append(f"Rows with too few cells, whose last columns were taken as missing: {rows}.")
    if grid.text and (word := grid.text.doubtful_word):
        account.notes.append(
            f"{grid.label} is not UTF-8, and was read as {grid.text.charset}. If {word!r} "
            "is garbled, save the file as UTF-8, or train with its encoding as in data.charset=cp1250."
        )


def _without_blanks(batch: Batch, grid: Grid) -> Batch:
    """Leave out empty rows and repeats of the header."""
    if grid.text:
        _check_quotes(batch, grid)
    batch = batch.where(~_all_equal(batch, [""] * len(grid.names)))
    return batch.where(~_all_equal(batch, grid.names)) if grid.header else batch


def _texts(batch: Batch, rows: slice) -> list[tuple[str, ...]]:
    """Some rows' first cells."""
    return list(
        zip(*(trimmed(cells[rows]).to_pylist() for cells in batch.columns[:HEADER_CELLS]), strict=True)
    )


def _all_equal(batch: Batch, row: list[str]) -> np.ndarray:
    same = np.ones(len(batch.rows), bool)
    for cells, text in zip(batch.columns, row, strict=True):
        if not same.any():
            break
        same &= mask(pc.equal(trimmed(cells), text))
    return same


def _closing_rows(batch: Batch) -> np.ndarray:
    """The numbers of the totals and footnotes that end the table."""
    last = reversed(_texts(batch, slice(-CLOSING_ROWS, None)))
    count = len(list(takewhile(lambda row: _closes(row, batch), last)))
    return batch.rows[len(batch.rows) - count :] if count < CLOSING_ROWS else batch.rows[:0]


def _closes(row: tuple[str, ...], batch: Batch) -> bool:
    """Whether a row is a lone remark, or is headed "Total" or the like. A category's name would recur."""
    filled = [(position, text) for position, text in enumerate(row) if text]
    if not filled:
        return False
    position, text = filled[0]
    alone = len(filled) == 1 and len(row) > 2 and position <= 1
    footnote = alone and " " in text and not NUMERAL.fullmatch(text)
    named = TOTAL.fullmatch(text) or (AVERAGE.fullmatch(text) and len(filled) < len(row))
    return bool(footnote or named) and mask(pc.equal(trimmed(batch.columns[position]), text)).sum() == 1


def _check_quotes(batch: Batch, grid: Grid) -> None:
    """Refuse a cell that has swallowed whole rows, as one that opens a quote and never closes it does."""
    for name, cells in zip(grid.names, batch.columns, strict=True):
        if is_number(cells) or b"\n" not in bytes(cells.buffers()[2] or b""):
            continue
        for index in np.flatnonzero(mask(pc.match_substring(cells, "\n"))):
            inner = list(filter(None, cells[int(index)].as_py().splitlines()[1:]))
            whole = sum(line.count(str(grid.separator)) >= max(1, len(grid.names) - 1) for line in inner)
            if whole > 1 and whole >= len(inner) - 1:
                raise InputError(
                    f"Row {batch.rows[index]} of {grid.label} opens a quote in column {name!r} "
                    "that runs on over the rows below. Close or remove it."
                )
