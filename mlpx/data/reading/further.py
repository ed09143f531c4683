"""Read a further table, a test file or rows to predict, as the training table was understood."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mlpx.data.account import Account, listed
from mlpx.data.encoding import Reading
from mlpx.data.features import Labels
from mlpx.data.reading.columns import Gathered, Parser, find_decimals, gather, note_unanswered
from mlpx.data.reading.grid import Grid, Layout, open_grid
from mlpx.data.reading.labels import as_labels
from mlpx.data.reading.target import Target
from mlpx.data.reading.tidy import tidy_batches
from mlpx.errors import InputError

Inputs = dict[str, np.ndarray | Labels]


class TestRows(NamedTuple):
    """A test file's inputs and targets, any groups, and the target with the file's new classes."""

    inputs: Inputs
    y: np.ndarray
    groups: Labels | None
    target: Target


def read_rows(given: Any, reading: Reading, target: str, account: Account) -> tuple[Inputs, np.ndarray]:
    """The inputs of every row of data, and its place below the header, from 0. The target may be absent."""
    gathered, parser, first_row = _gather(given, reading, target, account, answered=False)
    return _inputs(gathered, parser, reading), gathered.rows - first_row


def read_test(given: Any, reading: Reading, target: Target, group: str | None, account: Account) -> TestRows:
    """The rows of a test file that have a target."""
    gathered, parser, _ = _gather(given, reading, target.name, account, answered=True, group=group)
    target = target.with_classes_of(gathered, parser)
    y = target.take(gathered, parser)
    note_unanswered(gathered, parser.label, account)
    groups = as_labels(gathered.words[group], reading.missing, True) if group in gathered.words else None
    return TestRows(_inputs(gathered, parser, reading), y, groups, target)


def _gather(
    given: Any, reading: Reading, target: str, account: Account, answered: bool, group: str | None = None
) -> tuple[Gathered, Parser, int]:
    layout = Layout(
        known=reading.names,
        header=None if reading.header or "number" in reading.kinds.values() else False,
        likely_sheet=reading.sheet,
        likely_charset=reading.charset,
        likely_separator=reading.separator,
    )
    with open_grid(given, layout) as grid:
        found = _positions(grid, reading, target, [*reading.kinds, *[target] * answered])
        wanted = {*reading.kinds, *([target, group] if answered else ())}
        positions = {name: position for name, position in found.items() if name in wanted}
        numbers = [name for name, kind in reading.kinds.items() if kind == "number"]
        batches = tidy_batches(grid, account)
        first = next(batches)
        sample = {name: first.columns[positions[name]] for name in [*numbers, *[target] * answered]}
        # The training file's decimal mark says nothing about a file that was saved in another way.
        fallback = reading.decimal if grid.separator == reading.separator else None
        decimals, _ = find_decimals(grid, sample, fallback, account)
        parser = Parser(grid.label, decimals, reading.missing, reading.numeric)
        gathered = gather(chain([first], batches), positions, numbers, parser, target if answered else None)
    return gathered, parser, grid.first_row


def _inputs(gathered: Gathered, parser: Parser, reading: Reading) -> Inputs:
    def column(name: str, kind: str) -> np.ndarray | Labels:
        if kind == "date":
            return parser.dates(name, gathered.words[name], gathered.rows, reading.date_formats.get(name))[0]
        if kind == "category":
            return as_labels(gathered.words[name], reading.missing, reading.ignore_case)
        return gathered.numbers.pop(name)

    return {name: column(name, kind) for name, kind in reading.kinds.items()}


def _positions(grid: Grid, reading: Reading, target: str, needed: list[str]) -> dict[str, int]:
    """Where the training columns are: by name if both tables have names, and otherwise in their old order."""
    exact = {name: position for position, name in enumerate(grid.names)}
    if grid.header and (reading.header or exact.keys() <= set(reading.names)):
        folded = {name.casefold(): position for name, position in exact.items() if name not in reading.names}
        found = {name: exact.get(name, folded.get(name.casefold(), -1)) for name in reading.names}
        if absent := [name for name in needed if found[name] < 0]:
            raise InputError(
                f"{grid.label} lacks {listed(map(repr, absent))}, which the model needs. "
                f"Its columns are {listed(map(repr, grid.names), 20)}."
            )
        return {name: position for name, position in found.items() if position >= 0}
    orders = reading.names, [name for name in reading.names if name != target], list(reading.kinds)
    for order in orders:
        if len(order) == len(grid.names) and set(needed) <= set(order):
            return {name: position for position, name in enumerate(order)}
    raise InputError(
        f"{grid.label} has {len(grid.names):,} columns ({grid.form}), and cannot be matched by name. "
        f"It needs the {len(reading.names):,} columns of the training data in their order, "
        f"or all but the target: {listed(map(repr, reading.names), 20)}."
    )
