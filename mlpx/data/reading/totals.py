"""Totals, subtotals and averages among a table's rows, known by their arithmetic.

A row is a summary if its numbers agree with what other rows add up to, and chance cannot explain that.
Evidence is in nats: −log of the chance that a row of data would agree as well. N is rows, C columns.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpx.data.reading.cells import Words

COLUMNS = 8  # The arithmetic is checked in this many of the most varied columns.
LEAST_ROWS = 6
CLOSING_ROWS = 10
REACHES = 64, 1024, 32_768  # A subtotal is sought among this many rows, in turn.
SAMPLE_ROWS = 20_000

CONVINCING = 10.0  # The evidence needed for one summary, or for a chain of subtotals together,
EACH = 3.0  # and for each link of such a chain.
LABELLED = 5.0  # What it adds that a row has a label of its own.
DISAGREES = 1.0  # What each column that does not agree takes away. Rates, for one, do not add up.
DIGITS = 10.0 ** np.arange(-6, 1)


def find_summaries(numbers: Sequence[np.ndarray], words: Collection[Words], strays: np.ndarray) -> np.ndarray:
    """Which rows (N,) sum up others. `strays` (N,) have a word among numbers.

    Each round finds one level, such as the months' totals within years.
    """
    found, labelled = np.zeros(len(strays), bool), strays.copy()
    for column in words:
        if 5 * np.count_nonzero(own := (column.counts == 1)[column.codes]) <= len(own):
            labelled |= own
    if not (columns := sorted(filter(_variety, numbers), key=_variety, reverse=True)[:COLUMNS]):
        return found
    with np.errstate(all="ignore"):
        while len(left := np.flatnonzero(~found)) >= LEAST_ROWS:
            rows = Rows.of(np.column_stack([column[left] for column in columns]), labelled[left])
            # Subtotals may also head the rows that they sum up.
            new = rows.subtotals() or rows.statistic() or [-1 - row for row in rows.upside_down().subtotals()]
            if not new:
                break
            found[left[new]] = True
    return found


def _variety(values: np.ndarray) -> int:
    """How many different values a column starts with.

    One that counts the rows, where 1 + 2 is 3, has none.
    """
    first = values[:200][~np.isnan(values[:200])]
    return 0 if 2 * np.count_nonzero(np.diff(first) == 1) > len(first) else len(np.unique(first))


@dataclass(frozen=True)
class Rows:
    """`values` (N, C) and which rows are `labelled`. Each column has a sorted `sample` and a last `digit`."""

    values: np.ndarray
    labelled: np.ndarray
    sample: np.ndarray
    digit: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, labelled: np.ndarray) -> "Rows":
        sample = values[:: 1 + len(values) // SAMPLE_ROWS]
        digit = np.nanquantile(_last_digit(_filled(sample[:200])), 0.2, axis=0, method="lower")
        return cls(values, labelled, np.sort(sample, axis=0), digit)

    def upside_down(self) -> "Rows":
        return replace(self, values=self.values[::-1], labelled=self.labelled[::-1])

    def subtotals(self) -> list[int]:
        """The rows that each sum up the block of rows since the one before, right through the table."""
        chain, start = {}, 0
        while link := self._next_subtotal(start):
            chain[link[0]], start = link[1], link[0] + 1
        if start < len(self.values) - min(CLOSING_ROWS, start // 4):  # Then each must convince by itself.
            return [row for row, nats in chain.items() if self.labelled[row] and nats > 1.5 * CONVINCING]
        repeats = np.median(np.diff([-1, *chain])) <= 2  # Rows that come in pairs are no blocks of one.
        return list(chain) if sum(chain.values()) > 2 * CONVINCING and not repeats else []

    def _next_subtotal(self, start: int) -> tuple[int, float] | None:
        """The first one after `start`, with its evidence.

        A higher level's totals may stand before its block.
        """
        for reach in REACHES:
            for top in range(start, min(start + (3 if start else 1), len(self.values) - 1)):
                rows, nats = self._against_rows_above(top, top + reach)
                for first in np.flatnonzero(nats > EACH * (1 + top - start))[:1]:
                    return int(rows[first]), float(nats[first])
            if start + reach >= len(self.values):
                break
        return None

    def statistic(self) -> list[int]:
        """A row that holds the sum of all the others, or a closing one with a statistic of those above."""
        for row, expected, slack, adds_up in self._expectations():
            chances = self._chances(np.array([row]), expected[None], slack[None])
            chances[0, self.values[row] == self.values[row - 1]] = (
                1  # Sorted rows end in a run of the greatest.
            )
            # A row of data can well equal the least, or the median, in a column or two.
            enough_columns = adds_up or np.count_nonzero(chances < 1) >= (1 if self.labelled[row] else 3)
            if (
                enough_columns
                and self._evidence(np.array([row]), chances, 1 / 3 if adds_up else 0.7)[0] > CONVINCING
            ):
                return [row]
        return []

    def _expectations(self) -> Iterator[tuple[int, np.ndarray, np.ndarray, bool]]:
        """Rows, what each would hold as a summary, how far off it could be, and whether that is a sum."""
        values, count, exact = self.values, len(self.values), 0 * self.digit
        largest = int(np.nan_to_num(np.abs(values[:, 0])).argmax())
        yield largest, np.nansum(values, axis=0) - values[largest], self._rounding(count), True
        for row in range(max(LEAST_ROWS - 1, count - CLOSING_ROWS), count):
            if count > SAMPLE_ROWS and not self.labelled[row] and row < count - 1:
                continue
            above = _filled(values[:row])
            total, most = np.nansum(above, axis=0), np.nanmax(above, axis=0)
            yield row, total, self._rounding(row), True
            yield row, np.nanmean(above, axis=0), exact, False
            if self.labelled[row]:  # Rows may have been filtered or edited since they were added up.
                yield row, total, np.where(total > 5 * most, total / 4, 0), True
            if count <= SAMPLE_ROWS or self.labelled[row]:
                for statistic in (
                    np.nanmedian(above, axis=0),
                    np.nanmin(above, axis=0),
                    most,
                    np.nanstd(above, axis=0, ddof=1),
                ):
                    yield row, statistic, exact, False

    def _against_rows_above(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows below `start`, and the evidence that each sums up all from `start` to the one above it."""
        block = self.values[start:stop]
        known, lengths = ~np.isnan(block[:-1]), np.arange(1, len(block))
        rows, sums = start + lengths, np.where(known, block[:-1], 0).cumsum(axis=0)
        as_sum = self._chances(rows, sums, self._rounding(lengths[:, None]))
        as_mean = self._chances(rows, sums / known.cumsum(axis=0), 0 * sums)
        as_mean[block[1:] == block[:-1]] = 1  # Any run of equal values has that mean.
        least = np.where((as_sum < 1).any(axis=1) & (lengths > 1), 1 / 3, 0.7)
        # Each row above had its chance to agree as well.
        nats = self._evidence(rows, np.minimum(as_sum, as_mean), least) - np.log(lengths)
        return rows, nats

    def _rounding(self, rows: int | np.ndarray) -> np.ndarray:
        """How far the sum of so many rounded values may be from their true sum."""
        return self.digit / 2 * np.sqrt(rows - 1)

    def _chances(self, rows: np.ndarray, expected: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """For each cell that agrees with what is `expected`, the chance of that. 1 for the others."""
        chances = np.ones(expected.shape)
        misses = np.abs(self.values[rows] - expected) - slack - 1e-9 * np.abs(expected)
        for column in np.flatnonzero((misses <= 0.501).any(axis=0)):
            at = np.flatnonzero((misses[:, column] <= 0.501) & (self.values[rows, column] != 0))
            rounding = 0.501 * _last_digit(self.values[rows[at], column])
            agree = misses[at, column] <= rounding
            at, sample = at[agree], self.sample[: self.sample[:, column].searchsorted(np.nan), column]
            if len(at) and len(sample):
                middle, reach = expected[at, column], slack[at, column] + rounding[agree] + 1e-9
                others = (
                    sample.searchsorted(middle + reach, "right") - sample.searchsorted(middle - reach) - 1
                )
                span = np.maximum(np.abs(middle), np.ptp(sample[[len(sample) // 10, -1 - len(sample) // 10]]))
                chances[at, column] = np.maximum(others, np.minimum(1, 2 * len(sample) * reach / span)) / len(
                    sample
                )
        return chances

    def _evidence(self, rows: np.ndarray, chances: np.ndarray, least: float | np.ndarray) -> np.ndarray:
        """There is none unless this `least` share of a row's numbers agree."""
        filled, agreeing = (np.abs(self.values[rows]) > 0).sum(axis=1), (chances < 1).sum(axis=1)
        nats = -np.log(chances).sum(axis=1) - DISAGREES * (filled - agreeing) + LABELLED * self.labelled[rows]
        return np.where((agreeing > 0) & (agreeing >= least * filled), nats, 0)


def _last_digit(values: np.ndarray) -> np.ndarray:
    """What each value's last digit is worth: 1 for 12, and 0.01 for 0.25. 0 beyond six decimals."""
    digit = np.where(np.isnan(values), np.nan, 0)
    for worth in DIGITS:
        digit[np.abs(values / worth - np.rint(values / worth)) < 1e-6] = worth
    return digit


def _filled(values: np.ndarray) -> np.ndarray:
    """With zeros in any column that has too few numbers for a statistic."""
    return np.where(np.count_nonzero(~np.isnan(values), axis=0) > 1, values, 0)
