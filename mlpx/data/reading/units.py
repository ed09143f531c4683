"""A column's numbers on one scale: each has the column's unit or none, and 50 can stand for 50%."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from mlpx.data.encoding import Seen
from mlpx.data.reading.numbers import FLAG, SIGN, Parsed

SYNONYMS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "brl": "r$", "kr.": "kr"}


def units_of(parsed: Parsed) -> np.ndarray:
    """Each cell's unit in one spelling: "" for a bare or flagged number, and for what is no number."""
    if parsed.marks is None:
        return np.zeros(len(parsed.values), str)
    marks = pc.if_else(parsed.marked(".+") & ~parsed.marked(FLAG), parsed.marks, "").dictionary_encode()
    names = [mark.strip() for mark in marks.dictionary.to_pylist()]
    # A single letter keeps its case, since m is not M. Years and year are one.
    names = [name if len(name) == 1 else name.lower() for name in names]
    names = [SYNONYMS.get(name, name.removesuffix("s") if len(name) > 2 else name) for name in names]
    return np.array(names)[marks.indices.to_numpy()]


def main_unit(parsed: Parsed, counts: np.ndarray) -> str:
    """The commonest sign or, if most numbers have a word, the commonest word. `counts` are of each cell."""
    units = units_of(parsed)
    chosen = parsed.marked(SIGN)
    if not chosen.any() and 2 * counts[units != ""].sum() > counts[~np.isnan(parsed.values)].sum():
        chosen = units != ""
    tally: Counter[str] = Counter()
    for unit in np.unique(units[chosen]).tolist():
        tally[unit] = int(counts[units == unit].sum())
    return max(tally, key=tally.__getitem__, default="")


def in_unit(parsed: Parsed, unit: str, seen: Seen | None) -> Parsed:
    """The values in a column whose unit is `unit`.

    Numbers in another are strays, and percentages are shares.
    """
    if parsed.marks is None and unit != "%":
        return parsed
    units, values = units_of(parsed), parsed.values.copy()
    percent = units == "%"
    foreign = (units != "") & (units != unit)
    if seen is not None:
        largest = max(abs(seen.low), abs(seen.high))
    else:
        largest = np.abs(values[percent]).max(initial=0) / 100
    # Where the sign is written in one place and not in the other, the size shows what is meant.
    doubtful = percent != ((seen.unit if seen else unit) == "%") if largest else np.zeros_like(percent)
    sizes = np.abs(values[doubtful & (np.abs(values) > 0)])
    typical = np.median(sizes) if len(sizes) else 0
    values[np.where(doubtful, typical > 2 * largest or largest < 1 <= typical, percent)] /= 100
    return Parsed(np.where(foreign, np.nan, values), parsed.stray | foreign, parsed.marks)
