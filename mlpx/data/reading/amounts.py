"""Whether a target of a few whole numbers holds amounts, such as counts and scores, or codes for classes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from mlpx.data.reading.columns import Gathered
from mlpx.data.reading.roles import is_consecutive, is_named

MOST_CODES = 20  # More different whole numbers than this are amounts.
MOST_INPUTS = 100
CLASS_NAME = r"(.* )?(class|type|category|cluster|group|code|id)"
PLURAL = r".*([^sul]s|children|people)"
COUNT_NAME = r"(n|num|number of|no of) .*|(.* )?(counts?|quantity|qty|size)"


def are_amounts(target: np.ndarray, inputs: Gathered, name: str) -> bool | None:
    """None if they could as well be either. `target` has NaN for a row with no value.

    Amounts thin out towards an end, and the inputs change steadily from one value to the next.
    """
    values, counts = np.unique(target[~np.isnan(target)], return_counts=True)
    if len(values) <= 2:
        return False
    if (values % 1).any() or len(values) > min(MOST_CODES, counts.sum() / 3):
        return True
    if is_named(name, CLASS_NAME) or is_named(name, COUNT_NAME):
        return not is_named(name, CLASS_NAME)
    if len(values) > MOST_CODES / 2 and values[0] not in (0, 1) and is_consecutive(values):  # Such as ages.
        return True
    if len(values) == 3:  # A rare event's count is mostly 0, sometimes 1 and very seldom 2.
        return None if values[0] == 0 and counts[0] > 3 * counts[1] > 15 * counts[2] else False
    uneven, in_order = counts.max() >= 5 * counts.min(), _inputs_in_order(target, values, inputs, name)
    if in_order is None:
        return bool(
            uneven
            and not (is_named(name, "labels?") and len(values) <= 5)
            and (_has_one_peak(counts) or values[counts.argmax()] == 0)
        )
    return bool(in_order and (uneven or len(values) > 5 or is_named(name, PLURAL)))


def _has_one_peak(counts: np.ndarray) -> bool:
    """Whether the counts fall away on both sides of the greatest, give or take their noise."""
    peak = counts.argmax()
    sides = np.sqrt(counts[peak:]), np.sqrt(counts[peak::-1])  # A count's root has a deviation of 1/2.
    return all((side - np.minimum.accumulate(side) < 2).all() for side in sides)


def _inputs_in_order(target: np.ndarray, values: np.ndarray, inputs: Gathered, name: str) -> bool | None:
    """Whether a smooth curve explains how the inputs' means differ between values.

    None if they do not differ.
    For k classes in no order, one of degree d explains about d / (k − 1) of that.
    """
    members = [np.flatnonzero(target == value) for value in values]
    most = int(
        np.clip(np.median(list(map(len, members))), 30, 1000)
    )  # So that no two values outweigh the rest.
    rows = np.concatenate([one[:: -(-len(one) // most)] for one in members])
    place = values.searchsorted(target[rows])
    ranks = pd.DataFrame(list(islice(_columns(inputs, name, rows), MOST_INPUTS))).T.rank()
    z = ((ranks - ranks.mean()) / ranks.std()).dropna(axis=1, how="all").fillna(0).to_numpy()
    if not z.size:
        return None
    sums = np.array([z[place == number].sum(axis=0) for number in range(len(values))])
    degree = 1 if len(values) < 6 else 2
    curves = np.linalg.qr(np.vander(place - place.mean(), degree + 1, increasing=True))[0][:, 1:]
    freedom = (len(values) - 1) * z.shape[1]
    between = (np.square(sums) / np.bincount(place)[:, None]).sum() - freedom  # Less what noise gives.
    smooth = np.square(curves.T @ z).sum() - degree * z.shape[1]
    in_order = bool(smooth > between * (0.8 + degree / (len(values) - 1)) / 2)
    # Noise is in no order either, so disorder needs the clearer difference.
    return in_order if between > (5 if in_order else 10) * np.sqrt(2 * freedom) else None


def _columns(inputs: Gathered, target: str, rows: np.ndarray) -> Iterator[np.ndarray]:
    """These rows' numbers, and a column of 0 and 1 for each of a few common categories."""
    yield from (values[rows] for values in inputs.numbers.values())
    for name, words in inputs.words.items():
        common = np.argsort(-words.counts, kind="stable")[: min(5, len(words.texts) - 1)]
        yield from (
            (words.codes[rows] == code) * 1.0 for code in common if name != target and words.counts[code] > 5
        )
