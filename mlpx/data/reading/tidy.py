"""Rows that people put in a table but that are not data: blank rows, a repeated header, a total."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from mlpx.data.account import Account, listed
from mlpx.data.limits import check_size
from mlpx.data.reading.cells import is_number, mask, matches, trimmed
from mlpx.data.reading.grid import Batch, Grid
from mlpx.errors import InputError

TOTAL = r"((grand )?totals?|sum):?"


def tidy_batches(grid: Grid, account: Account) -> Iterator[Batch]:
    """The grid's rows of data. There is at least one."""
    count = 0
    for batch in grid.batches:
        if grid.text:
            _check_quotes(batch, grid)
        if grid.text or grid.sheet:
            batch = batch.where(~_all_equal(batch, [""] * len(grid.names)))
            batch = batch.where(~_all_equal(batch, grid.names)) if grid.header else batch
            batch = _without_total(batch, account)
        count += len(batch.rows)
        check_size(grid.label, count, len(grid.names))
        if len(batch.rows):
            yield batch
    if not count:
        raise InputError(f"There are no rows of data in {grid.label} ({grid.form}).")
    if grid.short_rows:
        rows = listed(map(str, grid.short_rows))
        account.notes.append(f"Rows with too few cells, whose last columns were taken as missing: {rows}.")


def _all_equal(batch: Batch, row: list[str]) -> np.ndarray:
    same = np.ones(len(batch.rows), bool)
    for cells, text in zip(batch.columns, row, strict=True):
        if not same.any():
            break
        same &= mask(pc.equal(trimmed(cells), text))
    return same


def _without_total(batch: Batch, account: Account) -> Batch:
    totals = matches(trimmed(batch.columns[0]), TOTAL)
    if totals.sum() != 1 or not totals[-3:].any() or len(totals) < 10:
        return batch
    account.notes.append(f"Row {batch.rows[totals][0]} is a total, and was left out.")
    return batch.where(~totals)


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
