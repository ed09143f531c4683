"""Understand the training table: decide what each column is, and give an account of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mlpx.data.account import Account, counted, listed
from mlpx.data.encoding import Reading
from mlpx.data.features import Labels
from mlpx.data.keys import DECIMALS
from mlpx.data.reading import roles
from mlpx.data.reading.cells import is_number, trimmed
from mlpx.data.reading.choices import Choices, choose
from mlpx.data.reading.columns import Gathered, Parser, answered, find_decimals, gather, note_unanswered
from mlpx.data.reading.further import Inputs, TestRows, read_test
from mlpx.data.reading.grid import Batch, Grid, Layout, open_grid
from mlpx.data.reading.header import clean
from mlpx.data.reading.inputs import InputFinder
from mlpx.data.reading.labels import as_labels, join
from mlpx.data.reading.target import understand_target
from mlpx.data.reading.tidy import tidy_batches
from mlpx.data.table import Table
from mlpx.errors import InputError
from mlpx.spec.data import DataSpec


def read_table(spec: DataSpec, given: Any, test: Any, exclude: Sequence[str | int]) -> Table:
    """The table in a file or DataFrame, followed by the rows of a `test` one."""
    account = Account()
    known = [clean(column) for column in (spec.target, *(spec.drop or ())) if isinstance(column, str)]
    layout = Layout(known, spec.sheet, spec.charset, spec.separator, spec.skip_rows, spec.header)
    with open_grid(given, layout) as grid:
        _check_layout_keys(spec, grid)
        chosen, gathered, parser, decimal = _gather(spec, grid, exclude, account)
    if chosen.target in chosen.categorical:
        spec = replace(spec, task="classification")
    target = understand_target(chosen.target, gathered, parser, spec, chosen.target in chosen.keep, account)
    y = target.take(gathered, parser)
    note_unanswered(gathered, grid.label, account)
    groups = _groups(chosen.group, gathered, parser)
    found = InputFinder(spec, chosen, gathered, parser, account).find(grid.names, y, len(target.classes))
    reading = Reading(
        names=grid.names,
        header=grid.header,
        kinds=found.kinds,
        date_formats=found.date_formats,
        numeric=chosen.numeric,
        missing=sorted(parser.missing),
        decimal=decimal,
        ignore_case=bool(spec.ignore_case),
        sheet=grid.sheet,
        charset=spec.charset,
        separator=grid.separator,
    )
    form = grid.form + (", decimal commas" if decimal == "," else "")
    account.lines.insert(
        0, f"Read {grid.label}: {counted(len(y), 'row')}, {len(grid.names):,} columns ({form})."
    )
    direction, own_rows = _direction(spec, found.sorted_by, account), len(y)
    if test is not None:
        extra = read_test(test, reading, target, chosen.group, account)
        _append(found.columns, extra, groups, account)
        y, target = np.concatenate([y, extra.y]), extra.target
    story = account.to_json(target.name, tuple(target.classes.values()), y)
    return Table(
        found.columns, y, reading, story, groups.codes if groups else None, direction, len(y) - own_rows
    )


def _check_layout_keys(spec: DataSpec, grid: Grid) -> None:
    laid_out = grid.text or grid.sheet
    applies = {"sheet": grid.sheet, "charset": grid.text, "separator": grid.text}
    for key, used in (applies | {"skip_rows": laid_out, "header": laid_out}).items():
        if getattr(spec, key) is not None and not used:
            raise InputError(f"data.{key} does not apply to {grid.label} ({grid.form}). Remove it.")


def _gather(
    spec: DataSpec, grid: Grid, exclude: Sequence[str | int], account: Account
) -> tuple[Choices, Gathered, Parser, str]:
    """Read the columns that matter. The first batch shows which hold numbers, and the decimal mark."""
    batches = tidy_batches(grid, account)
    first = next(batches)
    chosen = choose(spec, grid, exclude, _blank_columns(grid, first))
    sample = dict(zip(grid.names, answered(first, grid.names.index(chosen.target)).columns, strict=True))
    missing = {clean(word).lower() for word in spec.missing or ()}

    def holds_dates(name: str) -> bool:
        return roles.holds_dates(trimmed(sample[name]), missing, spec.date_format)

    # Dates that are left out are still read, because they may show that the rows are in order.
    unread = {name for name in chosen.left_out() if name != chosen.group and not holds_dates(name)}
    positions = {name: position for position, name in enumerate(grid.names) if name not in unread}
    as_written = {*chosen.categorical, *chosen.left_out(), chosen.group}
    parsed = {name: cells for name, cells in sample.items() if name not in as_written}
    decimals, decimal = _decimals(spec, grid, parsed, account)
    numbers = [
        name
        for name, cells in parsed.items()
        if name != chosen.target
        and not (spec.date_format and holds_dates(name))  # Such as 20240131.
        and (name in chosen.numeric or roles.holds_numbers(cells, decimals[name], missing))
    ]
    parser = Parser(grid.label, decimals, missing, chosen.numeric)
    return chosen, gather(chain([first], batches), positions, numbers, parser, chosen.target), parser, decimal


def _blank_columns(grid: Grid, first: Batch) -> list[int]:
    unnamed = (position for position, name in enumerate(grid.names) if name == str(position))
    return [position for position in unnamed if not len(answered(first, position).rows)]


def _decimals(
    spec: DataSpec, grid: Grid, sample: Mapping[str, pa.Array], account: Account
) -> tuple[dict[str, str], str]:
    if spec.decimal is None:
        return find_decimals(grid, sample, None, account)
    decimal = DECIMALS.get(spec.decimal, spec.decimal)
    return {name: "." if is_number(cells) else decimal for name, cells in sample.items()}, decimal


def _groups(name: str | None, gathered: Gathered, parser: Parser) -> Labels | None:
    if name is None:
        return None
    groups = as_labels(gathered.words[name], parser.missing, ignore_case=True)
    if len(groups.levels) < 2:
        raise InputError(
            f"data.group={name!r} has one value in every row, so the rows cannot be split by it."
        )
    return groups


def _direction(spec: DataSpec, sorted_by: Mapping[str, int], account: Account) -> int:
    """Which end of the table is held out: see `Table.direction`."""
    if spec.split == "random" or (spec.split != "ordered" and (not sorted_by or spec.group is not None)):
        return 0
    for name, direction in sorted_by.items():
        account.notes.append(
            f"The rows are sorted by the dates in {name!r}, so the latest are held out. "
            "To mix them, set data.split=random."
        )
        return direction
    return 1


def _append(inputs: Inputs, test: TestRows, groups: Labels | None, account: Account) -> None:
    for name, column in inputs.items():
        more: Any = test.inputs.pop(name)
        inputs[name] = join(column, more) if isinstance(column, Labels) else np.concatenate([column, more])
    if groups and test.groups and (shared := sorted(set(groups.levels) & set(test.groups.levels))):
        account.notes.append(f"Groups in both data.path and data.test_path: {listed(map(repr, shared))}.")
