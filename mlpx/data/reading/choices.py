"""The columns that the `data.*` keys name, found in a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

from mlpx.data.reading.grid import Grid
from mlpx.data.reading.header import clean
from mlpx.errors import InputError, suggest
from mlpx.spec.data import DataSpec


@dataclass(frozen=True)
class Choices:
    """Column names by the key that chose them. `swept` are the other targets of a sweep."""

    target: str
    group: str | None
    drop: list[str]
    keep: list[str]
    categorical: list[str]
    numeric: list[str]
    swept: list[str]

    def left_out(self) -> dict[str, str]:
        """The columns that are not inputs by the user's choice, each with its reason."""
        reasons = dict.fromkeys(self.swept, "another target of the sweep")
        reasons |= dict.fromkeys(self.drop, "data.drop")
        if self.group is not None and self.group not in self.keep:
            reasons[self.group] = "data.group"
        return {name: reason for name, reason in reasons.items() if name != self.target}


def choose(spec: DataSpec, grid: Grid, exclude: Sequence[str | int], blank: Collection[int]) -> Choices:
    """Look up every column that the keys name. The `blank` positions have no name and no values."""
    blank = [position for position in blank if position not in (spec.drop or ())]

    def find(key: str, column: str | int) -> str:
        name = _find(key, column, grid)
        if clean(column).isdecimal() and blank and blank[0] <= grid.names.index(name) == int(column):
            raise InputError(
                f"data.{key}={column} is ambiguous, since column {blank[0]} of {grid.label} is empty. "
                f"Use names, or count the empty columns too and confirm that by adding {blank} to data.drop."
            )
        return name

    keys = "drop", "keep", "categorical", "numeric"
    lists = {key: [find(key, column) for column in getattr(spec, key) or ()] for key in keys}
    target = find("target", "" if spec.target is None else spec.target)
    group = None if spec.group is None else find("group", spec.group)
    clashing = {"target": [target], "group": [] if group is None else [group], **lists}
    allowed = {"target": ("keep", "numeric", "categorical"), "group": keys, "keep": keys}
    if spec.task == "regression":
        allowed["target"] = "keep", "numeric"
    if exclude:  # In a sweep over targets, one list may drop them all.
        allowed["target"] += ("drop",)
    for first, second in combinations(clashing, 2):
        if second not in allowed.get(first, ()) and (both := set(clashing[first]) & set(clashing[second])):
            raise InputError(f"Column {min(both)!r} is in both data.{first} and data.{second}. Choose one.")
    swept = [name for column in exclude if (name := _look_up(column, grid.names))]
    return Choices(target, group, **lists, swept=swept)


def _look_up(column: str | int, names: list[str]) -> str | None:
    """A column by position, by name, or by name in another case."""
    if isinstance(column, int) and -len(names) <= column < len(names):
        return names[column]
    name = clean(column)
    alike = [other for other in names if other.casefold() == name.casefold()]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def _find(key: str, column: str | int, grid: Grid) -> str:
    if name := _look_up(column, grid.names):
        return name
    raise InputError(
        f"data.{key}={column!r} is not among the {len(grid.names):,} columns of {grid.label}. "
        f"{suggest(column, grid.names)} It was read as {grid.form}"
        + ("; data.separator, data.header and data.skip_rows change that." if grid.text else ".")
    )
