"""A column's numbers on one scale: each has the column's unit or none, and 50 can stand for 50%."""

import numpy as np
import pyarrow.compute as pc

from mlpx.data.encoding import Seen
from mlpx.data.reading.cells import mask, matches
from mlpx.data.reading.numbers import LETTER_FLAG, Parsed

SYNONYMS = {
    "usd": "$",
    "us$": "$",
    "eur": "€",
    "gbp": "£",
    "jpy": "¥",
    "inr": "₹",
    "brl": "r$",
    "kr.": "kr",
    "rs.": "rs",
}


def units_of(parsed: Parsed) -> np.ndarray:
    """Each cell's unit, such as $, kg or $k, in one spelling.

    It is "" for a bare number and for what is no number.
    """
    if parsed.signs is None:
        return np.zeros(len(parsed.values), str)
    marks = pc.binary_join_element_wise(pc.utf8_trim_whitespace(parsed.signs), parsed.words, "")
    marks = pc.if_else(np.isnan(parsed.values), "", marks).dictionary_encode()
    # A single letter keeps its case, since m is not M. Years and year are one.
    names = [name if len(name) == 1 else name.lower() for name in marks.dictionary.to_pylist()]
    names = [SYNONYMS.get(name, name.removesuffix("s") if len(name) > 2 else name) for name in names]
    return np.array(names)[marks.indices.to_numpy()]


def letter_flags(parsed: Parsed) -> np.ndarray:
    """The cells whose word would be a flag in a column of bare numbers. bn is always a billion."""
    if parsed.words is None:
        return parsed.have(None)
    return (
        matches(parsed.words, LETTER_FLAG)
        & ~matches(parsed.words, "bn")
        & ~mask(pc.utf8_is_upper(parsed.words))
    )


def main_unit(parsed: Parsed, counts: np.ndarray) -> str:
    """The commonest unit with a sign or, if most numbers have a word, the commonest.

    `counts` are of each cell.
    """
    units, chosen = units_of(parsed), parsed.have(parsed.signs)
    if not chosen.any() and 2 * counts[units != ""].sum() > counts[~np.isnan(parsed.values)].sum():
        chosen = units != ""
    names, which = np.unique(units[chosen], return_inverse=True)
    return str(names[np.bincount(which, counts[chosen]).argmax()]) if len(names) else ""


def as_written(parsed: Parsed, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The values and the strays, if signs are not compared. 7% is 0.07, and 7 is 7."""
    units = units_of(parsed)
    foreign = parsed.have(parsed.words) & (units != unit) & ~letter_flags(parsed)
    return np.where(foreign, np.nan, parsed.values / np.where(units == "%", 100, 1)), parsed.stray | foreign


def in_unit(parsed: Parsed, unit: str, seen: Seen | None) -> tuple[np.ndarray, np.ndarray]:
    """The values and the strays, in a column whose unit is `unit`. Percentages are shares."""
    if parsed.signs is None and unit != "%":
        return parsed.values, parsed.stray
    units, values = units_of(parsed), parsed.values.copy()
    percent = units == "%"
    foreign = (units != "") & (units != unit) & ~(letter_flags(parsed) & (unit == ""))
    largest = max(abs(seen.low), abs(seen.high)) if seen else np.abs(values[percent]).max(initial=0) / 100
    # Where the sign is written in one place and not in the other, the size shows what is meant.
    doubtful = percent != ((seen.unit if seen else unit) == "%") if largest else np.zeros_like(percent)
    sizes = np.abs(values[doubtful & (np.abs(values) > 0)])
    typical = np.median(sizes) if len(sizes) else 0
    values[np.where(doubtful, typical > 2 * largest or largest < 1 <= typical, percent)] /= 100
    return np.where(foreign, np.nan, values), parsed.stray | foreign
