"""Users' text stays text: in a CSV that a spreadsheet opens, and in a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mlpx.study.files import atomic

CELLS_AT_ONCE = 1_000_000

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_HARMLESS = re.compile(r"[=+\-@]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?%?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^$')
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def defuse(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run. A signed number or a bare sign runs nothing."""
    return f"'{text}" if _FORMULA.match(text) and not _HARMLESS.fullmatch(text) else text


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table as UTF-8, whole or not at all, with numbers that read back exactly."""
    with atomic(Path(path)) as file:
        write_rows(list(frame.columns), in_pieces(frame), file)


def in_pieces(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    step = CELLS_AT_ONCE // len(frame.columns) + 1
    return (frame.iloc[start : start + step] for start in range(0, len(frame), step))


def write_rows(columns: Sequence[str], pieces: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    """Write a table that comes a few rows at a time."""
    file.write(b",".join(map(_cell, columns)) + b"\n")
    for piece in pieces:
        cells = [_cells(column) for _, column in piece.items()]
        rows = pc.binary_join_element_wise(*cells, b",", null_handling="replace")
        lines = pc.binary_join_element_wise(rows, b"", b"\n")
        file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), b"")[0].as_buffer())


def _cells(column: pd.Series) -> pa.Array:
    """A column as it is written. Arrow prints numbers ten times as fast as Python does."""
    if column.dtype.kind not in "iuf":
        codes, values = pd.factorize(column)
        distinct = pa.array([_cell(value) for value in values.tolist()], pa.binary())
        return distinct.take(pa.array(codes, mask=codes < 0))
    text = pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":  # Arrow prints 1.0 as 1, which would read back as an integer.
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = pc.binary_join_element_wise(text, pc.if_else(whole, ".0", ""), "")
    return text.cast(pa.binary())


def _cell(value: Any) -> bytes:
    text = defuse(str(value))
    if _NEEDS_QUOTES.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text.encode(errors="backslashreplace")
