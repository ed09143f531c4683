"""Delimited and space-aligned text, as rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
from charset_normalizer import from_bytes
from pyarrow import csv as arrow_csv

from mlpx.errors import InputError

HEAD_ROWS = 200  # The layout is worked out from this many rows.
BLOCK_BYTES = 1 << 21
SPACE, SPACES = " ", "  "  # Any run of spaces separates cells; or only a run of two or more does.
CANDIDATES = ("\t", ";", "|", SPACE, SPACES, ",")  # A tie goes to the earlier: commas also mark decimals.
PUNCTUATED = re.compile(r"[;|]|(?<!\d),|,(?!\d)|,.*,")
WORD = re.compile(r"[A-Za-z\x80-\uffff]{1,30}")

csv.field_size_limit(1 << 24)


@dataclass(frozen=True)
class Text:
    """A text file and how to cut it. If the charset is only a guess, `doubtful_word` shows what it gives."""

    path: Path
    charset: str
    separator: str
    doubtful_word: str | None = None

    @property
    def aligned(self) -> bool:
        return self.separator in (SPACE, SPACES)

    def rows(self) -> Iterator[list[str]]:
        with _open(self.path, self.charset) as lines:
            yield from _split(lines, self.separator)

    def suits_arrow(self, start: int) -> bool:
        """Arrow skips lines where we skip rows, and takes a quote that follows a space literally."""
        head = _head(self.path, self.charset, start + HEAD_ROWS)
        broken = any(line.count('"') % 2 for line in head[:start])
        padded = re.search(re.escape(self.separator) + ' +"', "".join(head))
        return self.separator.isascii() and not (self.aligned or broken or padded)

    def blocks(self, start: int, width: int) -> Iterator[list[pa.Array]]:
        """The columns from row `start` on, by Arrow's fast reader, which needs rows of equal width."""
        names = [str(position) for position in range(width)]
        size = BLOCK_BYTES * min(32, 1 + width // 64)
        charset = "utf8" if self.charset == "utf_8" else self.charset  # Arrow's name for its own.
        options = (
            arrow_csv.ReadOptions(column_names=names, skip_rows=start, encoding=charset, block_size=size),
            arrow_csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )
        with arrow_csv.open_csv(self.path, *options) as reader:
            yield from (batch.columns for batch in reader)


def find_charset(path: Path, known: str | None) -> tuple[str, str | None]:
    """UTF-8, UTF-16 or a legacy charset, going by the first stretch of the file that is not ASCII.

    Legacy ones cannot be told apart. Unless one is `known`, cp1252 is given, with a word to judge it by.
    """
    legacy = known or "cp1252"
    with pa.input_stream(path) as file:
        sample = next(
            (block for block in iter(lambda: file.read(BLOCK_BYTES), b"") if not block.isascii()), b""
        )
        while not sample[-1:].isascii() and (more := file.read(2)):  # Do not cut a character in two.
            sample += more
    matches = from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", legacy],
        threshold=10,
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    if not (names := {name for match in matches for name in match.could_be_from_charset}):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or {legacy}. Name its encoding with data.charset."
        )
    if "utf_8" in names:
        return "utf_8", None
    if any(match.bom for match in matches):
        return "utf_16", None
    words = WORD.findall(sample.decode(legacy, "replace")) if known is None else []
    return legacy, max(dict.fromkeys(words), key=_accents, default=None)


def _accents(word: str) -> int:
    return sum(not letter.isascii() for letter in word)


def find_separator(path: Path, charset: str, skip: int, likely: str | None) -> str:
    """The separator that cuts the most rows into the same number of cells."""
    lines = _head(path, charset, skip + HEAD_ROWS)[skip:]
    if 2 * sum("\0" in line for line in lines) > len(lines):
        raise InputError(
            f"{path} is not a text table, a workbook or Parquet. If it is text, set data.charset."
        )
    candidates = CANDIDATES if likely is None else (likely, *CANDIDATES)
    scores = {separator: _regularity(lines, separator) for separator in candidates}
    return max(scores, key=scores.__getitem__)


def _regularity(lines: list[str], separator: str) -> int:
    rows = [row for row in _split(lines, separator) if any(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    [(width, count)] = widths.most_common(1)
    if separator in (SPACE, SPACES):  # Spaces also occur inside the cells of a delimited file.
        body = [row for row in rows[len(rows) // 2 :] if len(row) == width]
        if 2 * sum(any(map(PUNCTUATED.search, row)) for row in body) >= len(body):
            return 0
    return count


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == SPACES:
        return (re.split(r"\s{2,}|\t", line.strip()) for line in lines)
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip().removeprefix("# ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _open(path: Path, charset: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), "utf_8_sig" if charset == "utf_8" else charset, newline="")


def _head(path: Path, charset: str, count: int) -> list[str]:
    with _open(path, charset) as lines:
        return list(islice(lines, count))
