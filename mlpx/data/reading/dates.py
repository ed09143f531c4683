"""Dates and times, as days since 1970. Day and month are told apart by the column, never by habit."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from mlpx.data.reading.cells import matches
from mlpx.data.reading.numbers import MISSING_WORDS, among
from mlpx.errors import InputError

ISO = "ISO8601"
SAMPLE = 50
DATE_LIKE = r"(\d{4}-\d\d|\d+[-/.]\d+[-/.]\d+|\d+:\d\d|\d+[ -][a-z]{3,9}[ -]\d+|[a-z]{3,9} \d+,? \d{4}).*"
NUMERIC = [
    mark.join(order) for mark in "/-." for y in ("%Y", "%y") for order in (("%d", "%m", y), ("%m", "%d", y))
]
NAMED = [
    form.replace("%b", month) for month in ("%b", "%B") for form in ("%d %b %Y", "%b %d, %Y", "%b %d %Y")
]
DAYS = [*NUMERIC, *NAMED, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d-%b-%Y", "%d-%b-%y"]
TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
FORMATS = [ISO, *DAYS, *(f"{day} {time}" for day in DAYS for time in TIMES), *TIMES, "%H.%M.%S"]


def to_days(texts: pa.Array, form: str) -> np.ndarray:
    """Days since 1970 in UTC, and NaN for a text that is not in this format."""
    try:
        moments = pd.to_datetime(texts.to_pandas(), format=form, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(
            f"data.date_format={form!r} is no format: {error}. Write it like %d/%m/%Y."
        ) from error
    since = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "D")
    return since / np.timedelta64(1, "D")


def present(texts: pa.Array, missing: Collection[str]) -> np.ndarray:
    return ~among(texts, MISSING_WORDS | set(missing))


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
    readings = {
        form: to_days(texts, form) for form in fitting_formats(texts, preferred) or [preferred or ISO]
    }
    counts = {form: np.isfinite(days).sum() for form, days in readings.items()}
    best, *rivals = (form for form, count in counts.items() if count == max(counts.values()))
    for rival in rivals:
        if len(differ := np.flatnonzero(np.abs(readings[best] - readings[rival]) > 0)):
            raise InputError(
                f"Column {name!r} holds {texts[int(differ[0])].as_py()!r}, which can be read in two ways. "
                f"Train with data.date_format='{best}' or data.date_format='{rival}', or write 2024-01-31."
            )
    return best
