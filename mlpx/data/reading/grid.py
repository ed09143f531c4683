"""Any table (text, a workbook, Parquet or a DataFrame) as named columns that arrive in batches."""

import codecs
import csv
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from mlpx.data.keys import SEPARATORS
from mlpx.data.limits import MAX_WORKBOOK_BYTES, check_size
from mlpx.data.reading.cells import as_array, as_text, cell_text, is_number
from mlpx.data.reading.header import clean, find_start, unique_names, usual_width
from mlpx.data.reading.text import HEAD_ROWS, Text, find_charset, find_separator
from mlpx.errors import InputError, suggest

BATCH_CELLS = 400_000
PARQUET, ZIP, OLD_EXCEL = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # The first bytes of such files.


class Batch(NamedTuple):
    """Some rows' columns, and the rows' numbers as a spreadsheet would show them."""

    rows: np.ndarray
    columns: list[pa.Array]

    def where(self, keep: np.ndarray) -> "Batch":
        return self if keep.all() else Batch(self.rows[keep], [cells.filter(keep) for cells in self.columns])


@dataclass(frozen=True)
class Layout:
    """What is known of a file beforehand. `known` are names in its header; `likely_*` are only hints."""

    known: Collection[str] = ()
    sheet: str | int | None = None
    charset: str | None = None
    separator: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    likely_sheet: str | None = None
    likely_charset: str | None = None
    likely_separator: str | None = None


@dataclass(frozen=True)
class Grid:
    """An open table. `form` says what it was taken for. A DataFrame or Parquet has no `text` or `sheet`."""

    label: str
    form: str
    names: list[str]
    header: bool
    batches: Iterator[Batch]
    text: Text | None = None
    sheet: str | None = None
    first_row: int = 1
    short_rows: list[int] = field(default_factory=list)

    @property
    def separator(self) -> str | None:
        return self.text.separator if self.text else None


@contextmanager
def open_grid(given: Any, layout: Layout) -> Iterator[Grid]:
    """Open a Path, a DataFrame or an array. Whatever goes wrong in reading it becomes an InputError."""
    label = given.name if isinstance(given, Path) else "the data"
    try:
        grid = _open_file(given, layout) if isinstance(given, Path) else _open_frame(given, label)
        check_size(label, 0, len(grid.names))
        yield grid
    except UnicodeError as error:
        raise InputError(f"Cannot read {label}: {error}. Name its encoding with data.charset.") from error
    except (OSError, csv.Error, pa.ArrowException, CalamineError, BadZipFile) as error:
        raise InputError(f"Cannot read {label}: {error}. Save it again as CSV, xlsx or Parquet.") from error


def _open_file(path: Path, layout: Layout) -> Grid:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == PARQUET:
        return _open_parquet(path)
    return _open_workbook(path, layout) if magic in (ZIP, OLD_EXCEL) else _open_text(path, layout)


def _open_frame(given: Any, label: str) -> Grid:
    if not isinstance(given, pd.DataFrame) and len(shape := _shape(given)) != 2:
        raise InputError(f"A table must be rows by columns, but this one has the shape {shape}.")
    frame = pd.DataFrame(given)
    columns = [as_array(column) for _, column in frame.items()]
    header = list(frame.columns) != list(range(len(columns)))
    return Grid(label, "a DataFrame", unique_names(list(frame)), header, _numbered([columns], 1))


def _shape(given: Any) -> tuple[int, ...]:
    return given.shape if isinstance(given, np.ndarray) else np.array(given, object).shape


def _open_parquet(path: Path) -> Grid:
    def blocks() -> Iterator[list[pa.Array]]:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield from (batch.columns for batch in file.iter_batches(_batch_rows(len(names))))

    names = unique_names(parquet.read_schema(path).names)
    check_size(str(path), parquet.read_metadata(path).num_rows, len(names))
    return Grid(path.name, "Parquet", names, True, _numbered(blocks(), 1))


def _open_text(path: Path, layout: Layout) -> Grid:
    try:
        charset, word = (
            (layout.charset, None) if layout.charset else find_charset(path, layout.likely_charset)
        )
        charset = codecs.lookup(charset).name.replace("-", "_")
        "".encode(charset)
    except LookupError as error:
        raise InputError(f"data.charset: {error}. Try utf-8, cp1250 or shift_jis.") from error
    mark = layout.separator or find_separator(path, charset, layout.skip_rows or 0, layout.likely_separator)
    text = Text(path, charset, SEPARATORS.get(mark, mark), word)
    name = {mark: name for name, mark in SEPARATORS.items()}.get(text.separator[0], repr(text.separator))
    return _lay_out(path.name, f"{name}-separated {charset.replace('_', '-')}", text.rows, layout, text)


def _open_workbook(path: Path, layout: Layout) -> Grid:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path} unzips to over {MAX_WORKBOOK_BYTES >> 20:,} MB, the limit. Use CSV."
                )
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheet = _choose_sheet(book, layout)
        rows = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
        others = f" of {len(book.sheet_names)} (data.sheet)" if len(book.sheet_names) > 1 else ""
    return replace(_lay_out(path.name, f"sheet {sheet!r}{others}", lambda: iter(rows), layout), sheet=sheet)


def _choose_sheet(book: CalamineWorkbook, layout: Layout) -> str:
    """The sheet asked for; or else the first of those with the most known names, or the longest."""
    names = book.sheet_names
    if layout.sheet is not None:
        by_position = {str(position): name for position, name in enumerate(names)}
        if not (sheet := (by_position | {name: name for name in names}).get(str(layout.sheet))):
            raise InputError(
                f"data.sheet={layout.sheet!r} is not in the workbook. {suggest(layout.sheet, names)}"
            )
        return sheet

    def promise(name: str) -> tuple[int, bool, int]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        head = sheet.to_python(nrows=HEAD_ROWS)
        hits = max((len({clean(cell) for cell in row} & set(layout.known)) for row in head), default=0)
        return hits, name == layout.likely_sheet, min(sheet.height, HEAD_ROWS)

    return names[0] if len(names) == 1 else max(names, key=promise)


def _lay_out(
    label: str,
    form: str,
    rows: Callable[[], Iterator[Sequence[Any]]],
    layout: Layout,
    text: Text | None = None,
) -> Grid:
    """Find the table among rows that people laid out."""
    skip, aligned = layout.skip_rows or 0, bool(text and text.aligned)
    head = [[cell_text(cell).strip() for cell in row] for row in islice(rows(), skip, skip + HEAD_ROWS)]
    if not any(map(any, head)):
        raise InputError(f"{label} is empty" + (f" below data.skip_rows={skip}." if skip else "."))
    start, header = find_start(head, layout.known if layout.header is not False else (), aligned)
    if layout.skip_rows is not None:
        first = next(index for index, row in enumerate(head) if any(row))
        start, header = first, header or start > first
    header = header if layout.header is None else layout.header
    names = unique_names(head[start] if header else [""] * usual_width(head[start:]))
    form += ", with a header" if header else ", no header"
    form += f", from row {skip + start + 1}" if skip + start else ""
    start += skip + header

    def blocks() -> Iterator[list[pa.Array]]:
        done = start
        if text and text.suits_arrow(start):
            with suppress(pa.ArrowInvalid):  # At an irregular row the slower reader below takes over.
                for columns in text.blocks(start, len(names)):
                    done += len(columns[0])
                    yield columns
                return
        rest = (_fit(row, number, grid) for number, row in islice(enumerate(rows(), 1), done, None))
        while block := list(islice(rest, _batch_rows(len(names)))):
            yield [as_array(cells) for cells in zip(*block, strict=True)]

    grid = Grid(label, form, names, header, _numbered(blocks(), start + 1), text, first_row=start + 1)
    return grid


def _fit(row: Sequence[Any], number: int, grid: Grid) -> list[Any]:
    """A row with a cell for each column, and None for a blank."""
    cells, width = [None if cell == "" else cell for cell in row], len(grid.names)
    if len(cells) != width:
        short = len(cells) < width and len(cells) - cells.count(None) > 1
        if any(cell and cell.strip() for cell in cells[width:]) or (
            short and grid.text and grid.text.aligned
        ):
            raise InputError(
                f"Row {number} of {grid.label} has {len(cells)} cells, but the table has {width} columns "
                f"({grid.form}). Mend the row, quoting any cell that holds the separator, "
                "or set data.separator or data.skip_rows."
            )
        grid.short_rows.extend([number] * short)
    return cells[:width] + [None] * (width - len(cells))


def _batch_rows(width: int) -> int:
    return max(1024, BATCH_CELLS // max(1, width))


def _numbered(blocks: Iterable[list[pa.Array]], first: int) -> Iterator[Batch]:
    """The blocks, with every column as numbers or as text."""
    for columns in filter(None, blocks):
        rows = np.arange(first, first := first + len(columns[0]))
        yield Batch(rows, [cells if is_number(cells) else as_text(cells) for cells in columns])
