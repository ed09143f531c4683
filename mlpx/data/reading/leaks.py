"""How a test row can fail to be new: copies, repeated subjects, and columns that tell the answer."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlpx.data.encoding import Columns
from mlpx.data.features import Labels
from mlpx.data.reading import roles
from mlpx.data.reading.numbers import MISSING_WORDS
from mlpx.errors import InputError

LEAST_GROUPS = 20  # Fewer groups than this cannot be shared among three parts.
LEAST_EVIDENCE = 10  # Rows that would break a pattern if it were chance.
BEYOND_CHANCE = 20  # Copies are this many times as common as chance would make them.
SAMPLE_ROWS = 20_000
COPY_CORRELATION = 0.97


def _codes(column: np.ndarray | Labels) -> np.ndarray:
    """Equal values as equal numbers, counting up from 0 as they appear."""
    return pd.factorize(column.codes if isinstance(column, Labels) else column, use_na_sentinel=False)[0]


def _firsts(groups: np.ndarray) -> np.ndarray:
    """For each row, the first row of its group."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]


def _agreement(firsts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """How far rows share the value of their group's first row, from 0 for chance to 1. Also the number of
    rows that would differ by chance, which is the weight of that evidence.
    """
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    expected = len(later) * (1 - np.square(np.bincount(_codes(values)) / len(values)).sum())
    return (
        1 - np.count_nonzero(values[later] != values[firsts[later]]) / expected if expected else 0
    ), expected


def find_copies(inputs: Columns, y: np.ndarray) -> np.ndarray | None:
    """For each row, the first of which it is a copy, or itself. None if there are no copies.

    Rows with the same inputs are copies if their values are too unusual to meet by chance. And they must
    mostly share their target: otherwise they are repeated measurements, and knowing one answer is no leak.
    """
    rows, pattern = np.arange(len(y)), np.zeros(len(y), np.int64)
    for column in inputs.values():
        codes = _codes((column.codes if isinstance(column, Labels) else column)[rows])
        pattern = pd.factorize(pattern * len(codes) + codes)[0]
        repeated = np.bincount(pattern)[pattern] > 1
        rows, pattern = rows[repeated], pattern[repeated]
        if not len(rows):
            return None
    by_chance, found = np.full(len(rows), float(len(y))), np.bincount(pattern)[pattern] - 1
    for column in inputs.values():
        codes = _codes(column)
        by_chance *= np.bincount(codes)[codes[rows]] / len(y)
        if (unusual := found >= BEYOND_CHANCE * by_chance).all():
            break
    firsts = np.arange(len(y))
    firsts[rows[unusual]] = rows[unusual][_firsts(pattern[unusual])]
    return firsts if _agreement(firsts, y)[0] >= 0.5 and len(np.unique(firsts)) >= LEAST_GROUPS else None


def find_subject(
    candidates: Columns, inputs: Columns, y: np.ndarray, is_series: bool
) -> tuple[str, np.ndarray] | None:
    """A column that says whose each row is, as a patient's number does, and each row's group.

    It must not be taken for a category such as the store, whose rows are meant to teach about each other.
    So either its name says that it is a subject, or all of a subject's rows have one target and the column
    is named like an id or goes with the other inputs. In a series, only the second counts.
    """
    for name, column in candidates.items():
        whole, named = roles.whole_numbers(column), roles.is_named(name, roles.IDENTIFIER)
        if not isinstance(column, Labels) and (
            whole is None or not (named or roles.is_consecutive(np.unique(whole)))
        ):
            continue
        groups = np.where(_gaps(column), -1 - np.arange(len(y)), _codes(column))
        firsts = _firsts(groups)
        count = np.count_nonzero(firsts == np.arange(len(y)))
        if len(np.unique(groups[groups >= 0])) < LEAST_GROUPS // 2 or count > 0.95 * len(y):
            continue
        agreement, evidence = _agreement(firsts, y)
        others = (other for key, other in inputs.items() if key != name)
        one_target = agreement >= 0.95 and evidence >= LEAST_EVIDENCE and count >= LEAST_GROUPS
        if (one_target and (named or _is_recognisable(firsts, list(others)))) or (
            roles.is_named(name, roles.SUBJECT) and not is_series
        ):
            return name, firsts
    return None


def _is_recognisable(firsts: np.ndarray, columns: list[np.ndarray | Labels]) -> bool:
    """Whether at least two columns of numbers, and half of them, hardly vary within a group."""
    numbers = [
        column for column in columns if not isinstance(column, Labels) and not roles.is_constant(column)
    ]
    steady = sum(
        np.nanmean(np.square(column - column[firsts])) < 0.2 * np.nanvar(column) for column in numbers
    )
    return bool(steady >= max(2, len(numbers) / 2))


def _gaps(column: np.ndarray | Labels) -> np.ndarray:
    if isinstance(column, Labels):
        return np.array([level.lower() in MISSING_WORDS for level in column.levels])[column.codes]
    return np.isnan(column)


def refuse_giveaways(inputs: Mapping[str, np.ndarray | Labels], y: np.ndarray, classes: int) -> None:
    """Stop at a column that tells the answer in a way that new rows are unlikely to."""
    outcomes = y if classes else (y != pd.Series(y).mode()[0]).astype(int)  # Such as no claim, or some.
    for name, column in inputs.items():
        if _follows_outcome(column, outcomes):
            doubt = "is filled only for some outcomes, as if it were written down afterwards"
        elif _numbers_rows_by_target(column, y, classes):
            doubt = "rises with the target so exactly that it may be an id, given out in the target's order"
        else:
            continue
        raise InputError(
            f"Column {name!r} {doubt}. If so, leave it out with data.drop=[{name!r}]. "
            f"If it is known in advance, confirm that with data.keep=[{name!r}]."
        )


def _follows_outcome(column: np.ndarray | Labels, outcomes: np.ndarray) -> bool:
    """Whether the rows of some common outcome never have a value, and the other rows mostly do."""
    filled = ~_gaps(column)
    if (
        filled.all()
        and not isinstance(column, Labels)
        and len(np.unique(column[:SAMPLE_ROWS])) > 2 * roles.MANY
    ):
        filled, least = column != 0, 0.99  # An amount such as a refund is 0 where there was none.
    else:
        least = 0.5
    sizes, given = np.bincount(outcomes), np.bincount(outcomes, filled)
    never = given <= 0.01 * sizes
    if never[sizes > 0].all() or sizes[never].sum() < 0.05 * len(outcomes):
        return False
    share = given[~never].sum() / sizes[~never].sum()
    return bool(share >= least and min(given.sum(), sizes[never].sum() * share) >= 2 * LEAST_EVIDENCE)


def _numbers_rows_by_target(column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether whole numbers, a different one in each row, put the targets almost exactly in order."""
    if (known := roles.whole_numbers(column)) is None or isinstance(column, Labels):
        return False
    distinct = len(np.unique(known))
    in_file_order = (np.diff(known) >= 0).all() or (np.diff(known) <= 0).all()
    if distinct < max(roles.MANY * max(2, classes), len(known) * (1 / 3 if in_file_order else 0.95)):
        return False
    y = y[~np.isnan(column)]
    steps = np.diff(y[np.argsort(known, kind="stable")])
    if classes:
        return bool(np.count_nonzero(steps) < classes + len(y) // 100)
    exact_formula = abs(np.corrcoef(known, y)[0, 1]) > 0.9999
    return bool(in_file_order and not exact_formula and ((steps >= 0).all() or (steps <= 0).all()))


def copies_target(column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether an input is nearly the target: closely correlated with it, or its classes by other names."""
    step = 1 + len(y) // SAMPLE_ROWS
    values, y = (column.codes if isinstance(column, Labels) else column)[::step], y[::step]
    values, y = values[~np.isnan(values)], y[~np.isnan(values)]
    if len(y) < roles.MANY or not np.ptp(y) or not np.ptp(values):
        return False
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= classes + 1:
        counts = np.bincount(codes * classes + y, minlength=len(levels) * classes).reshape(-1, classes)
        return bool(len(y) - counts.max(1).sum() <= 0.05 * (len(y) - counts.sum(0).max()))
    if isinstance(column, Labels):
        return False
    return bool(abs(np.corrcoef(values / np.ptp(values), y / np.ptp(y))[0, 1]) > COPY_CORRELATION)
