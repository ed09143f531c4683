"""Any table, in a file or in memory, as named columns that arrive in batches."""

import codecs
import json
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet
from python_calamine import CalamineError

from mlpx.data.account import listed
from mlpx.data.keys import SEPARATORS
from mlpx.data.limits import MAX_UNZIPPED_BYTES, check_size
from mlpx.data.reading import frames, workbook
from mlpx.data.reading.cells import as_array, as_text, cell_text, is_number, trimmed, unequal
from mlpx.data.reading.header import HEAD_ROWS, Start, find_start, unique_names, usual_width
from mlpx.data.reading.text import UNICODE, Block, Text, find_charset, find_separator
from mlpx.errors import InputError

BATCH_CELLS = 400_000
PARQUET, FEATHER, ZIP, OLD_EXCEL = (
    b"PAR1",
    b"ARROW1",
    b"PK\x03\x04",
    b"\xd0\xcf\x11\xe0",
)  # Files' first bytes.
WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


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
    """An open table. `form` says what it was taken for, and `notes` what was doubtful.

    Of its `names`, `categorical` are typed as categories, `uncalculated` hold formulas with no value, and
    `index`, which come last, are a DataFrame's index.
    """

    label: str
    form: str
    names: list[str]
    header: bool
    batches: Iterator[Batch]
    first_row: int = 1
    text: Text | None = None
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    categorical: Collection[str] = ()
    uncalculated: Collection[str] = ()
    index: Collection[str] = ()

    @property
    def separator(self) -> str | None:
        return self.text.separator if self.text else None

    @property
    def laid_out(self) -> bool:
        """Whether people may have put titles, blank rows and remarks around the data."""
        return bool(self.text or self.sheet)

    @property
    def own_names(self) -> list[str]:
        return self.names[: len(self.names) - len(self.index)]


@contextmanager
def open_grid(given: Any, layout: Layout) -> Iterator[Grid]:
    """Open a Path, a frame or an array. Whatever goes wrong in reading it becomes an InputError."""
    label = given.name if isinstance(given, Path) else "the data"
    try:
        with ExitStack() as stack:
            if isinstance(given, Path):
                grid = _open_file(_unzipped(given, stack), layout)
            else:
                grid = _open_frame(frames.as_frame(given), label, "a DataFrame")
            check_size(label, 0, len(grid.names))
            yield grid
    except UnicodeError as error:
        raise InputError(f"Cannot read {label}: {error}. Name its encoding with data.charset.") from error
    except (OSError, pa.ArrowException, CalamineError, BadZipFile) as error:
        raise InputError(f"Cannot read {label}: {error}. Save it again as CSV, xlsx or Parquet.") from error


def _starts_with(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(marks)


def _unzipped(path: Path, stack: ExitStack) -> Path:
    """The one file in a zip, in a temporary folder. Any other file, a workbook included, is left as it is."""
    if not _starts_with(path, ZIP):
        return path
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{path} unzips to over {MAX_UNZIPPED_BYTES >> 20:,} MB, the limit. Use plain CSV."
            )
        if WORKBOOK_PARTS.intersection(archive.namelist()):
            return path
        files = [
            one for one in archive.namelist() if not one.endswith("/") and PurePosixPath(one).name[0] != "."
        ]
        if len(files) != 1:
            raise InputError(
                f"{path} holds {len(files)} files ({listed(files)}). Unzip it, and name the table."
            )
        copy = Path(
            stack.enter_context(TemporaryDirectory()), PurePosixPath(files[0].replace("\\", "/")).name
        )
        try:
            with archive.open(files[0]) as packed, copy.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except RuntimeError as error:  # A password, or an unknown compression.
            raise BadZipFile(error) from error
    return copy


def _open_file(path: Path, layout: Layout) -> Grid:
    if _starts_with(path, PARQUET):
        return _open_parquet(path)
    if _starts_with(path, FEATHER):
        table = feather.read_table(path)
        blocks = (batch.columns for batch in table.to_batches(_batch_rows(table.num_columns)))
        return _typed_grid(path.name, "Feather", table.schema, blocks)
    if _starts_with(path, ZIP, OLD_EXCEL):
        return _open_workbook(path, layout)
    if JSON_SUFFIXES.intersection(suffix.lower() for suffix in path.suffixes[-2:]):
        return _open_json(path)
    return _open_text(path, layout)


def _open_frame(frame: pd.DataFrame, label: str, form: str) -> Grid:
    index = frames.index_columns(frame)
    columns = [as_array(column) for _, column in (*frame.items(), *index.items())]
    names = unique_names([*frame, *index])
    return Grid(
        label,
        form,
        names,
        header=list(frame.columns) != list(range(frame.shape[1])),
        batches=_numbered([columns], 1),
        categorical=_dictionaries(names, [cells.type for cells in columns]),
        index=names[frame.shape[1] :],
    )


def _open_parquet(path: Path) -> Grid:
    def blocks() -> Iterator[list[pa.Array]]:
        with parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield from (batch.columns for batch in file.iter_batches(_batch_rows(len(schema))))

    schema = parquet.read_schema(path)
    check_size(str(path), parquet.read_metadata(path).num_rows, len(schema))
    return _typed_grid(path.name, "Parquet", schema, blocks())


def _typed_grid(label: str, form: str, schema: pa.Schema, blocks: Iterable[list[pa.Array]]) -> Grid:
    names = unique_names(schema.names)
    # Parquet stores a pandas category of numbers as plain numbers, and says what they were beside them.
    described = (schema.pandas_metadata or {}).get("columns", [])
    noted = [column["name"] for column in described if column["pandas_type"] == "categorical"]
    categorical = [name for name in names if name in noted] + _dictionaries(names, schema.types)
    return Grid(label, form, names, True, _numbered(blocks, 1), categorical=categorical)


def _dictionaries(names: Sequence[str], types: Sequence[pa.DataType]) -> list[str]:
    return [name for name, kind in zip(names, types, strict=True) if pa.types.is_dictionary(kind)]


def _open_json(path: Path) -> Grid:
    """A record on each line, or one list of records."""
    with pa.input_stream(path) as file:
        text = file.read().decode("utf-8-sig").strip()
    try:
        records = (
            json.loads(text)
            if text.startswith("[")
            else [json.loads(line) for line in re.split("[\r\n]", text) if line.strip()]
        )
        frame = pd.DataFrame([dict(record.items()) for record in records], dtype=object)
    except (ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"Cannot read {path.name}: {error}. It needs a JSON object on each line.") from error
    return _open_frame(frame, path.name, "JSON records")


def _open_workbook(path: Path, layout: Layout) -> Grid:
    sheet, count, rows = workbook.read_sheet(path, layout.sheet, layout.known, layout.likely_sheet)
    skip = layout.skip_rows or 0
    start = _start(path.name, [list(map(cell_text, row)) for row in rows[skip : skip + HEAD_ROWS]], layout)
    step = _batch_rows(len(start.names))
    blocks = (
        [
            as_array([None if cell == "" else cell for cell in cells])
            for cells in zip(*rows[top : top + step], strict=True)
        ]
        for top in range(start.body, len(rows), step)
    )
    return Grid(
        path.name,
        f"sheet {sheet!r}" + f" of {count} (data.sheet)" * (count > 1) + start.words,
        start.names,
        start.header,
        _numbered(blocks, start.body + 1),
        start.body + 1,
        sheet=sheet,
        uncalculated=[start.names[position] for position in workbook.uncalculated(path, sheet, rows)],
    )


def _open_text(path: Path, layout: Layout) -> Grid:
    notes, skip = [], layout.skip_rows or 0
    if layout.charset:
        charset = _charset_name(layout.charset)
    else:
        charset, word = find_charset(path, layout.likely_charset and _charset_name(layout.likely_charset))
        if charset not in UNICODE and not layout.likely_charset:
            notes.append(
                f"{path.name} is not UTF-8, and was read as {charset}. If {word!r} is garbled, "
                "save the file as UTF-8, or train with its encoding as in data.charset=cp1250."
            )
    mark = layout.separator or find_separator(path, charset, skip, layout.likely_separator, layout.known)
    text = Text(path, charset, SEPARATORS.get(mark, mark))
    head = text.head(skip)
    start = _start(path.name, head, layout, text.aligned)
    name = {mark: name for name, mark in SEPARATORS.items()}.get(text.separator[0], repr(text.separator))

    def batches() -> Iterator[Batch]:
        done, short = 0, []
        for block in text.blocks(max(len(start.names), usual_width(head))):
            rows = np.arange(done + 1, (done := done + len(block.widths)) + 1)
            short += _check_widths(block, rows, grid)
            yield Batch(rows, block.columns[: len(start.names)]).where(rows > start.body)
        if short:
            notes.append(
                "Rows with too few cells, whose last columns were taken as missing: "
                f"{listed(map(str, short))}."
            )

    form = f"{name}-separated {charset}{start.words}"
    grid = Grid(path.name, form, start.names, start.header, batches(), start.body + 1, text, notes=notes)
    return grid


def _charset_name(charset: str) -> str:
    try:
        "".encode(charset)
        return codecs.lookup(charset).name
    except LookupError as error:
        raise InputError(f"data.charset: {error}. Try utf-8, cp1250 or shift_jis.") from error


def _start(label: str, head: list[list[str]], layout: Layout, aligned: bool = False) -> Start:
    head = [[cell.strip() for cell in row] for row in head]
    if not any(map(any, head)):
        raise InputError(
            f"{label} is empty" + (f" below data.skip_rows={layout.skip_rows}." if layout.skip_rows else ".")
        )
    return find_start(head, layout.known, aligned, layout.skip_rows, layout.header)


def _check_widths(block: Block, rows: np.ndarray, grid: Grid) -> list[int]:
    """Refuse a row with too many cells. Gives those with too few, unless they are lone remarks."""
    width = len(grid.names)
    uneven = np.flatnonzero((block.widths != width) & (rows >= grid.first_row))
    if not len(uneven):
        return []
    filled = np.array([unequal(trimmed(cells.take(uneven)), "") for cells in block.columns])
    short = (block.widths[uneven] < width) & (filled.sum(axis=0) > 1)
    # Among aligned cells there is no telling which one a short row lacks.
    if (wrong := uneven[filled[width:].any(axis=0) | (short & bool(grid.text and grid.text.aligned))]).size:
        raise InputError(
            f"Row {rows[wrong[0]]} of {grid.label} has {block.widths[wrong[0]]} cells, but the table has "
            f"{width} columns ({grid.form}). Mend the row, quoting any cell that holds the separator, "
            "or set data.separator or data.skip_rows."
        )
    return rows[uneven[short]].tolist()


def _batch_rows(width: int) -> int:
    return max(1024, BATCH_CELLS // max(1, width))


def _numbered(blocks: Iterable[list[pa.Array]], first: int) -> Iterator[Batch]:
    """The blocks, with every column as numbers or as text."""
    for columns in filter(None, blocks):
        rows = np.arange(first, first := first + len(columns[0]))
        yield Batch(rows, [cells if is_number(cells) else as_text(cells) for cells in columns])
