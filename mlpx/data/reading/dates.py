"""Dates as days since 1970, and durations as seconds. The column tells day from month, never habit."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlpx.data.reading.cells import matches
from mlpx.data.reading.numbers import MISSING_WORDS, among
from mlpx.errors import InputError

ISO, COMPACT, SHORT_COMPACT, WEEKS = "ISO8601", "%Y%m%d", "%y%m%d", "%G-W%V-%u"
SAMPLE = 50
YEAR = 365.2425  # In days.
LATEST_SHORT_YEAR = 2040  # Years of two digits are put in the latest century that does not pass this.

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_LIKE = (
    r"([a-z]{3,9},? )?(\d{4}-\d\d|\d+[-/.]\d+[-/.]\d+|\d+:\d\d"
    rf"|\d+[ /-]?{MONTH}[ /-]?\d+|{MONTH}[ -]\d+).*"
    rf"|\d\d?[/-]\d{{4}}|\d{{4}}([ -]?(q[1-4]|[mw]\d\d|{MONTH})|/\d\d|年.*)|q[1-4] \d{{4}}|\d{{8}}[ t]\d+:.*"
)
NUMERIC = [
    mark.join(order) for mark in "/-." for y in ("%Y", "%y") for order in (("%d", "%m", y), ("%m", "%d", y))
]
NAMED = [
    form.replace("%b", month) for month in ("%b", "%B") for form in ("%d %b %Y", "%b %d, %Y", "%b %d %Y")
]
NAMED += [
    "%d %b %y",
    "%d/%b/%Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d%b%Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
    "%a, %d %b %Y",
]
DAYS = [*NUMERIC, *NAMED, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y年%m月%d日"]
MONTHS = [
    "%b %Y",
    "%B %Y",
    "%b-%Y",
    "%b-%y",
    "%b %y",
    "%m/%Y",
    "%m-%Y",
    "%Y/%m",
    "%Y %b",
    "%YM%m",
    "%Y年%m月",
]
TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
FORMATS = [
    ISO,
    *DAYS,
    *MONTHS,
    WEEKS,
    *(f"{day} {time}" for day in DAYS for time in TIMES),
    *TIMES,
    "%H.%M.%S",
]

TIME_UNIT = r"(weeks?|days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|[mun]s|h)"
CLOCK = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
DURATION = (
    rf"-?(\d+(\.\d+)?( ?{TIME_UNIT}| [ds]),? ?)+(\d+ ?m ?)?(\d+ ?s)?(\+?{CLOCK})?|p(\d+d)?t[\d.hms]+|{CLOCK}"
)
MINUTES = r"\d+ ?m( ?\d+ ?s)?"  # Metres, unless they stand among durations.
TIME_OF_DAY = r"([01]?\d|2[0-3]):.*"


def to_days(texts: pa.Array, form: str) -> np.ndarray:
    """Days since 1970 in UTC, and NaN for a text that is not in this format."""
    return _days(_moments(texts, form))


def read_dates(name: str, texts: pa.Array, form: str, last_year: int | None) -> np.ndarray:
    """As `to_days`.

    Years of two digits fall in the century up to `last_year`, or else as close together as they can.
    """
    moments = _moments(texts, form)
    if "%y" in form and moments.notna().any():
        years = moments.dt.year
        last_year = last_year or _last_year(name, years.dropna().to_numpy(int))
        shifts = (last_year - years) // 100 * 100
        for shift in set(shifts.dropna()) - {0}:
            moments[shifts == shift] += pd.DateOffset(years=int(shift))
    return _days(moments)


def _last_year(name: str, years: np.ndarray) -> int:
    """The year before the longest stretch of a century that has no dates."""
    short = np.unique(years % 100)
    gaps = np.diff(short, append=short[0] + 100)
    if gaps.max() <= 2:
        raise InputError(
            f"Column {name!r} has two-digit years from all over a century, so their order cannot be told. "
            "Write the years in full, or leave the column out with data.drop."
        )
    return LATEST_SHORT_YEAR - (LATEST_SHORT_YEAR - int(short[gaps.argmax()])) % 100


def _moments(texts: pa.Array, form: str) -> pd.Series:
    if form == WEEKS:
        texts = pc.replace_substring_regex(texts, r"(W\d\d)$", r"\1-1")
    if form == ISO and matches(texts[:SAMPLE], r".*q\d.*").any():
        texts = pc.replace_substring_regex(texts, r"^([Qq]\d) (\d+)$", r"\2\1")
        for quarter, month in enumerate(("01", "04", "07", "10"), 1):
            texts = pc.replace_substring_regex(texts, f"[ -]?[Qq]{quarter}$", f"-{month}")
    try:
        return pd.to_datetime(texts.to_pandas(), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(
            f"data.date_format={form!r} is no format: {error}. Write it like %d/%m/%Y."
        ) from error


def _days(moments: pd.Series) -> np.ndarray:
    since = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "D")
    return since / np.timedelta64(1, "D")


def to_seconds(texts: pa.Array) -> np.ndarray:
    """Durations such as 90 min, 1 days 02:00:00 or 36:15 (minutes and seconds). NaN for other text."""
    texts = pc.if_else(matches(texts, f"{DURATION}|{MINUTES}"), pc.utf8_lower(texts), None)
    for written, known in (
        (r"(hr|min|sec)s", r"\1"),
        ("weeks?", "W"),
        (r" d\b", " days"),
        (r"^(\d+:\d\d)$", r"0:\1"),
    ):
        texts = pc.replace_substring_regex(texts, written, known)
    texts = pc.if_else(pc.starts_with(texts, "p"), pc.utf8_upper(texts), texts)
    return pd.to_timedelta(texts.to_pandas(), errors="coerce").dt.total_seconds().to_numpy()


def present(texts: pa.Array, missing: Collection[str]) -> np.ndarray:
    return ~among(texts, MISSING_WORDS | set(missing))


def are_durations(texts: pa.Array) -> bool:
    """Whether all these texts are lengths of time, and not merely times of day."""
    sure = matches(texts, DURATION)
    return bool(
        sure.any() and (sure | matches(texts, MINUTES)).all() and not matches(texts, TIME_OF_DAY).all()
    )


def compact_format(values: np.ndarray, named_as_dates: bool) -> str | None:
    """The format, if nearly all of these numbers are dates such as 20240131, or such as 240131."""
    sample = values[:: 1 + len(values) // 1000]
    sample = sample[~np.isnan(sample)]
    year, month, day = sample // 10_000, sample // 100 % 100, sample % 100
    on_calendar = (month >= 1) & (month <= 12) & np.isin(day, np.arange(1, 32))
    # Six digits may as well be an amount, or a year and a month.
    short = named_as_dates and (day > 12).any() and (year >= 10).all()
    for form, years in (COMPACT, (year >= 1900) & (year <= 2100)), (SHORT_COMPACT, short & (year < 100)):
        if len(np.unique(sample[valid := on_calendar & years])) > 2 and valid.mean() >= 0.95:
            return form
    return None


def fitting_formats(texts: pa.Array, preferred: str | None) -> list[str]:
    """The formats that most of these texts might be in; only the `preferred` one if it is among them."""
    sample = texts.take(np.unique(np.linspace(0, len(texts) - 1, min(SAMPLE, len(texts)), dtype=int)))

    def share(form: str) -> float:
        return np.isfinite(to_days(sample, form)).sum() / max(1, len(sample))

    if preferred and share(preferred) > 0.5:
        return [preferred]
    if 2 * matches(sample, DATE_LIKE).sum() <= len(sample):
        return []
    return [ISO] if share(ISO) > 0.5 else [form for form in FORMATS if share(form) > 0.5]


def choose_format(name: str, texts: pa.Array, preferred: str | None) -> str:
    """The format that reads most of a column's distinct texts. Two that disagree are the user's to settle."""
    readings = {form: to_days(texts, form) for form in fitting_formats(texts, preferred) or [ISO]}
    counts = {form: np.isfinite(days).sum() for form, days in readings.items()}
    fitting = [form for form, count in counts.items() if count == max(counts.values())]
    # Whether the day or the month comes first is settled, even if the year is written otherwise.
    best, *rivals = [form for form in fitting if preferred and form[:2] == preferred[:2]] or fitting
    for rival in rivals:
        if len(differ := np.flatnonzero(np.abs(readings[best] - readings[rival]) > 0)):
            raise InputError(
                f"Column {name!r} holds {texts[int(differ[0])].as_py()!r}, which can be read in two ways. "
                f"Train with data.date_format='{best}' or data.date_format='{rival}', or write 2024-01-31."
            )
    return best if counts[best] else preferred or best
