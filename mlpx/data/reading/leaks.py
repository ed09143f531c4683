"""How a test row can fail to be new: copies, repeated subjects, and columns that tell the answer."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np
import pandas as pd

from mlpx.data.effects import as_targets
from mlpx.data.encoding import Columns
from mlpx.data.features import Labels
from mlpx.data.reading import roles
from mlpx.data.reading.numbers import MISSING_WORDS
from mlpx.errors import InputError

LEAST_GROUPS = 20  # Fewer groups than this cannot be shared among three parts.
LEAST_EVIDENCE = 10  # Rows that would break a pattern if it were chance.
BEYOND_CHANCE = 20  # Copies are this many times as common as chance would make them.
ALIKE = 0.75  # The targets within a group, from 0 for chance to 1.
PLACEHOLDERS = MISSING_WORDS | {"not applicable", "not available", "no reason"}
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
    candidates: Columns, inputs: Columns, y: np.ndarray, classes: int, is_series: bool
) -> tuple[str, np.ndarray] | None:
    """A column that says whose each row is, as a patient's number does, and each row's group.

    It must not be taken for a category such as the store, whose rows are meant to teach about each other.
    """
    targets = cache(partial(as_targets, y, classes))
    for name in sorted(candidates, key=lambda name: not roles.is_named(name, roles.IDENTIFIER)):
        column, named = candidates[name], roles.is_named(name, roles.IDENTIFIER)
        if not isinstance(column, Labels) and (
            roles.whole_numbers(column) is None or not (named or roles.are_arbitrary(column, targets()))
        ):
            continue
        groups = np.where(_gaps(column), -1 - np.arange(len(y)), _codes(column))
        count = len(np.unique(groups[groups >= 0]))
        if count < LEAST_GROUPS // 2 or count + np.sum(groups < 0) > 0.95 * len(y):
            continue
        firsts, others = _firsts(groups), [other for key, other in inputs.items() if key != name]
        same, evidence = _agreement(firsts, y)
        enough = count >= LEAST_GROUPS and evidence >= LEAST_EVIDENCE
        alike = enough and (same if classes else 1 - _variation(firsts, y) / 2) >= ALIKE
        # A school's subjects are words, and a study's are numbers.
        numbered = not isinstance(column, Labels) or any(map(str.isdigit, column.levels[-1]))
        if (
            (
                not is_series
                and roles.is_named(name, roles.SUBJECT)
                and (numbered or not roles.is_named(name, "subject"))
            )
            or (
                alike
                and roles.is_named(name, roles.PERSON)
                and not (is_series and roles.is_named(name, "id"))
            )
            or (enough and same >= 0.95 and (named or (classes and _is_recognisable(firsts, others, 0))))
            or (
                alike and not is_series and _is_recognisable(firsts, others, 1e-9)
            )  # A store's size is exact.
        ):
            return name, firsts
    return None


def _variation(firsts: np.ndarray, values: np.ndarray) -> float:
    """How far rows are from their group's first, in variances of the column: 2 for any two rows."""
    later = np.flatnonzero(firsts != np.arange(len(firsts)))
    squares = np.square(values[later] - values[firsts[later]])
    return (
        float(np.nanmean(squares) / (np.nanvar(values) or np.nan)) if np.isfinite(squares).any() else np.nan
    )


def _is_recognisable(firsts: np.ndarray, columns: list[np.ndarray | Labels], least: float) -> bool:
    """Whether two columns of numbers or more, and half of them, vary by this `least` within a group and
    little more.
    """
    variations = [_variation(firsts, column) for column in columns if not isinstance(column, Labels)]
    return sum(least <= variation < 0.25 for variation in variations) >= max(2, len(variations) / 2)


def _gaps(column: np.ndarray | Labels) -> np.ndarray:
    if isinstance(column, Labels):
        return np.array([level.lower() in PLACEHOLDERS for level in column.levels])[column.codes]
    return np.isnan(column)


def refuse_giveaways(inputs: Mapping[str, np.ndarray | Labels], y: np.ndarray, classes: int) -> None:
    """Stop at a column that tells the answer in a way that new rows are unlikely to."""
    outcomes = y if classes else (y != 0).astype(int)  # Such as no claim, or some.
    for name, column in inputs.items():
        if _follows_outcome(column, outcomes, zero_is_blank=bool(classes)):
            doubt = "is filled only for some outcomes, as if it were written down afterwards"
        elif _numbers_rows_by_target(name, column, y, classes):
            doubt = "rises with the target so exactly that it may be an id, given out in the target's order"
        else:
            continue
        raise InputError(
            f"Column {name!r} {doubt}. If so, leave it out with data.drop=[{name!r}]. "
            f"If it is known in advance, confirm that with data.keep=[{name!r}]."
        )


def _follows_outcome(column: np.ndarray | Labels, outcomes: np.ndarray, zero_is_blank: bool) -> bool:
    """Whether the rows of some outcome next to never have a value, and many of the other rows do."""
    filled, sizes = ~_gaps(column), np.bincount(outcomes)
    least = 0.3 if len(sizes) == 2 else 0.9
    if filled.all():  # An amount such as a refund is 0 where there was none.
        if (
            isinstance(column, Labels)
            or not zero_is_blank
            or column.all()
            or len(np.unique(column[: roles.SAMPLE_ROWS])) < 4
        ):
            return False
        filled, least = column != 0, 0.99
    given = np.bincount(outcomes, filled)
    never = given <= 0.04 * sizes
    if never[sizes > 0].all() or not sizes[never].sum():
        return False
    share, stray = given[~never].sum() / sizes[~never].sum(), given[never].sum() / sizes[never].sum()
    counts = np.bincount(2 * never[outcomes] + filled, minlength=4).reshape(2, 2) + 1e-9
    by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(filled)
    nats = (counts * np.log(counts / by_chance)).sum()  # About −log of the chance of so clean a division.
    return bool(share >= (least if stray < 0.002 else max(least, 0.9)) and nats > 25)


def _numbers_rows_by_target(name: str, column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether whole numbers that could be ids, by their name or by running through the file, put the targets
    in order.
    """
    if (known := roles.whole_numbers(column)) is None or isinstance(column, Labels):
        return False
    in_file_order = classes and ((np.diff(known) >= 0).all() or (np.diff(known) <= 0).all())
    if not (in_file_order or roles.is_named(name, roles.MAY_BE_IDENTIFIER)):
        return False
    if len(np.unique(known)) < max(roles.MANY * max(2, classes), len(known) / 3):
        return False
    steps = np.diff(y[~np.isnan(column)][np.argsort(known, kind="stable")])
    return bool(
        np.count_nonzero(steps) < classes + len(y) // 100
        if classes
        else (steps >= 0).all() or (steps <= 0).all()
    )


def copies_target(column: np.ndarray | Labels, y: np.ndarray, classes: int) -> bool:
    """Whether an input is nearly the target: closely correlated with it, or its classes by other names."""
    step = 1 + len(y) // roles.SAMPLE_ROWS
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
