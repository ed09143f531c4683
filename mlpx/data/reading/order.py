"""Whether a table is a series in time, so that its latest rows must be the ones held out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mlpx.data.reading.roles import is_consecutive, is_named, whole_numbers

DAY_NAME = r"(.* )?(date|day|datum|fecha)( .*)?"
TIME_NAME = (
    rf"{DAY_NAME}|.* at|.*(date|time|stamp)"
    r"|(.* )?(year|yr|jahr|ann[ée]e|a[ñn]o|anno|time|ts"
    r"|created|updated|period|season|quarter|month|week|yyyymm)( .*)?"
)
PARTS_OF_A_YEAR = {
    "quarter|qtr": 4,
    "month|mon|mnth|mo": 12,
    "week": 53,
    "day|day of month": 31,
    "hour|hr": 24,
}
# Where the numbers that tell the time lie: years; 202401, on to the second; seconds or milliseconds since
# 1970.
CLOCKS = (1500, 2200), *((1900 * 100**n, 2101 * 100**n) for n in range(1, 6)), (5e8, 4e9), (5e11, 4e12)
SPREADSHEET_DAYS = 20_000, 60_000
LEAST_TIMES = 3
LEAST_YEARS = 5


def tells_time(name: str, values: np.ndarray) -> bool:
    """Whether a column of plain numbers holds years or timestamps."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if is_named(name, TIME_NAME):
        clocks = *CLOCKS, *[SPREADSHEET_DAYS] * is_named(name, DAY_NAME)
        return any(start <= low and high <= stop for start, stop in clocks)
    years = whole_numbers(values) if low >= 1800 and 1950 <= high <= 2100 else None
    return years is not None and is_consecutive(np.unique(years))


def following(times: np.ndarray) -> float:
    """How closely the rows follow these times, up to 1, and negative if backwards. 0 if they do not.

    They may step one way, nearly always or within blocks such as a series for each store. Or they may
    drift one way, as shuffled months do when one is put below the other.
    """
    times = times[~np.isnan(times)]
    signs = np.sign(np.diff(times))
    signs = signs[signs != 0]
    if len(np.unique(times)) < LEAST_TIMES:
        return 0.0
    lead = float(signs.mean())
    # Among shuffled rows the lead has a variance of 1 / 3n.
    if abs(lead) == 1 or (abs(lead) >= 0.3 and abs(lead) * np.sqrt(3 * len(signs)) > 4):
        return lead
    drift = float(np.corrcoef(pd.Series(times).rank(), np.arange(len(times)))[0, 1])
    return drift / 4 if abs(drift) >= 0.8 and len(times) >= 20 else 0.0


def find_time(
    dates: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]
) -> tuple[str, np.ndarray] | None:
    """The dates, or else the years or timestamps, that the rows follow most closely, with their name."""
    clocks = {
        name: _with_finer_parts(values, numbers)
        for name, values in numbers.items()
        if tells_time(name, values)
    }
    for columns in (
        dates,
        {name: times for name, times in clocks.items() if len(np.unique(times)) >= LEAST_YEARS},
    ):
        closeness = {name: abs(following(times)) for name, times in columns.items()}
        if any(closeness.values()):
            name = max(closeness, key=closeness.__getitem__)
            return name, columns[name]
    return None


def _with_finer_parts(years: np.ndarray, numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    """Years, made finer by columns for the month, the day and so on, as far as the rows follow those."""
    times = years
    for pattern, most in PARTS_OF_A_YEAR.items() if np.fmax.reduce(years) <= CLOCKS[0][1] else ():
        for part in (values for name, values in numbers.items() if is_named(name, pattern)):
            finer = times * 100 + part
            if np.fmin.reduce(part) >= 0 and np.fmax.reduce(part) <= most and abs(following(finer)) > 0.8:
                times = finer
    return times


def oldest_first(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and a time for every row.

    One with none follows its neighbour, or else counts as oldest.
    """
    direction = following(times)
    rows = np.arange(len(times))[:: -1 if direction < 0 else 1]
    filled = np.nan_to_num(times, nan=-np.inf)
    if direction:
        filled[rows] = pd.Series(times[rows]).ffill().fillna(-np.inf)
    return rows[np.argsort(filled[rows], kind="stable")], filled
