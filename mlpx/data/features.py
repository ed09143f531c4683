"""How one column becomes inputs of the network. Each feature is fitted to training rows alone."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

MAX_LEVELS = 64  # One-hot inputs per column; rarer levels share one more.
STANDARD_CLIP = 5.0  # In standard deviations.
ROBUST_CLIP = 3.0  # In interquartile ranges.
QUANTILE_KNOTS = 64
MOST_BINS = 384  # Of `piecewise`, over all the columns, so that a wide table stays quick to train.
BIN_HEIGHTS = [0.0, 1.0]  # A bin's input at its two edges.
DATE_PERIODS = (365.25, 7.0, 1.0)  # In days.

Curve = tuple[list[float], list[float]]


class Labels(NamedTuple):
    """A column of categories: each row's index into `levels`. The level "" stands for a missing value."""

    codes: np.ndarray
    levels: list[str]


@dataclass(frozen=True)
class Categories:
    """An input for each of `levels`, then one for any other level if `other`."""

    column: str
    levels: list[str]
    other: bool

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels + ["(other)"] * self.other]

    def places(self, levels: list[str]) -> np.ndarray:
        """Which input each of a column's `levels` turns on."""
        known = {level: place for place, level in enumerate(self.levels)}
        return np.array([known.get(level, len(known)) for level in levels], np.int32)

    def apply(self, places: np.ndarray) -> list[np.ndarray]:
        return [places == place for place in range(len(self.levels) + self.other)]


@dataclass(frozen=True)
class Numbers:
    """The inputs made from a number, or from a date as days since 1970.

    A gap (a missing value, or `far_value`) becomes `fill`. Then come, in order: the smoothly clipped
    (value - fill) / scale if there is a `scale`; each of `curves`, interpolated; a sine and a cosine for each
    of `periods`; and, if `flag`, 1 for a gap.
    """

    column: str
    fill: float
    far_value: float | None
    scale: float | None
    curves: list[Curve]
    periods: list[float]
    flag: bool

    @property
    def names(self) -> list[str]:
        count = (self.scale is not None) + len(self.curves)
        names = [f"{self.column}:bin{index}" if index else self.column for index in range(count)]
        names += [f"{self.column}:{wave}{period:g}" for period in self.periods for wave in ("sin", "cos")]
        return names + [f"{self.column}:missing"] * self.flag

    def apply(self, values: np.ndarray) -> list[np.ndarray]:
        gaps = np.isnan(values) | (values == (np.nan if self.far_value is None else self.far_value))
        values = np.where(gaps, self.fill, values)
        inputs = [] if self.scale is None else [smooth_clip(values - self.fill, self.scale)]
        inputs += interpolate(values, self.curves)
        inputs += [wave(2 * np.pi * values / period) for period in self.periods for wave in (np.sin, np.cos)]
        return inputs + [gaps] * self.flag


def interpolate(values: np.ndarray, curves: list[Curve]) -> list[np.ndarray]:
    """Each curve's height at the values. Bins, of which there are many, are done all at once."""
    if not curves or any(heights != BIN_HEIGHTS for _, heights in curves):
        return [np.interp(values, *curve) for curve in curves]
    low, high = np.array([edges for edges, _ in curves]).T[..., None]
    rises = np.clip(values, low, high)
    rises -= low
    rises /= high - low
    return list(rises)


def smooth_clip(offset: np.ndarray, scale: float) -> np.ndarray:
    """z / sqrt(1 + (z / 3)²) for z = offset / scale (RealMLP; Holzmüller et al., 2024)."""
    z = np.clip(offset, -1e9 * scale, 1e9 * scale) / scale  # So that z² cannot overflow.
    return z / np.sqrt(1 + (z / ROBUST_CLIP) ** 2)


def fit_categories(column: str, labels: Labels) -> Categories:
    """Give the commonest levels an input each. A level seen once teaches nothing, and is pooled."""
    counts = np.bincount(labels.codes, minlength=len(labels.levels))
    common = sorted(np.flatnonzero(counts > 1), key=lambda code: (-counts[code], labels.levels[code]))
    seen = np.count_nonzero(counts)
    levels = sorted(labels.levels[code] for code in common[:MAX_LEVELS]) if seen > 1 else []
    return Categories(column, levels, other=bool(0 < len(levels) < seen))


def fit_numbers(column: str, values: np.ndarray, method: str, bins: int, is_date: bool) -> Numbers:
    """Fit one of the `data.encoding` methods. A constant gives no input but the flag for its gaps."""
    known = np.sort(values[~np.isnan(values)])
    far = None if is_date else far_value(known)
    if far is not None:
        known = known[known != far]
    flag = 0 < len(known) < len(values)
    fill = float(quantiles(known, 0.5)) if len(known) else 0.0
    if not len(known) or known[0] == known[-1]:
        return Numbers(column, fill, far, None, [], [], flag)
    scale = _robust_scale(known) if method in ("robust", "piecewise") else None
    periods = _periods(known) if is_date else []
    return Numbers(column, fill, far, scale, _curves(known, method, bins), periods, flag)


def quantiles(ordered: np.ndarray, shares: float | list[float] | np.ndarray) -> np.ndarray:
    """The values at these shares of a sorted array."""
    return ordered[np.rint(np.multiply(shares, len(ordered) - 1)).astype(int)]


def far_value(ordered: np.ndarray) -> float | None:
    """An end of a sorted column that fills many cells, far from the rest, as -999 for "no reading"."""
    for value in ordered[:1].tolist() + ordered[-1:].tolist():
        start, stop = ordered.searchsorted(value), ordered.searchsorted(value, "right")
        rest = ordered[:start] if start else ordered[stop:]
        if stop - start < max(3, len(ordered) / 200) or not len(rest) or rest[0] == rest[-1] or value == 0:
            continue
        gap = max(rest[0] - value, value - rest[-1])
        low, high = quantiles(rest, [0.25, 0.75])
        all_nines = abs(value) >= 99 and set(f"{abs(value):.15g}") <= set("9.")
        only_negative = value <= -99 and rest[0] >= 0
        isolated = gap > rest[-1] - rest[0] and np.count_nonzero(np.diff(rest)) >= 10
        if only_negative or isolated or (all_nines and gap > 2 * (high - low)):
            return value
    return None


def _robust_scale(ordered: np.ndarray) -> float:
    """The interquartile range; where most values are equal, half of a range that leaves out the extremes."""
    spans = (np.ptp(quantiles(ordered, [tail, 1 - tail])) for tail in (0.25, 0.002, 0))
    return next(float(span * share) for span, share in zip(spans, (1, 0.5, 0.5), strict=True) if span)


def _curves(ordered: np.ndarray, method: str, bins: int) -> list[Curve]:
    if method == "standard":
        # An outlier would inflate the deviation, so it is first pulled in to the edge of the bulk.
        middle, reach = quantiles(ordered, 0.5), 10 * _robust_scale(ordered)
        bulk = np.clip(ordered, middle - reach, middle + reach)
        ends = np.array([-STANDARD_CLIP, STANDARD_CLIP])
        return [((bulk.mean() + ends * bulk.std()).tolist(), ends.tolist())]
    if method == "quantile":
        knots = np.unique(quantiles(ordered, np.linspace(0, 1, QUANTILE_KNOTS)))
        ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / (2 * len(ordered))
        return [(knots.tolist(), [NormalDist().inv_cdf(rank) for rank in ranks])]
    if method == "piecewise":
        # Gorishniy et al. (2022): an input per bin, rising from 0 to 1 across it.
        edges = np.unique(quantiles(ordered, np.linspace(0, 1, bins + 1))).tolist()
        return [(edges[i : i + 2], BIN_HEIGHTS) for i in range(len(edges) - 1)] if len(edges) > 2 else []
    return []


def _periods(days: np.ndarray) -> list[float]:
    """The cycles (year, week, day) that these sorted dates both cover and resolve."""
    span, steps = days[-1] - days[0], np.diff(days)
    return [period for period in DATE_PERIODS if steps[steps > 0].min() < period / 2 <= span]
