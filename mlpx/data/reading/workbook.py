"""A workbook's sheet, as rows of the values that people see."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from mlpx.data.reading.header import HEAD_ROWS, clean
from mlpx.errors import InputError, suggest


def read_sheet(
    path: Path, asked: str | int | None, known: Collection[str], likely: str | None
) -> tuple[str, int, list[list[Any]]]:
    """The name of the sheet that holds the table, how many sheets there are, and its rows."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        name = _guess_sheet(book, known, likely) if asked is None else _find_sheet(book.sheet_names, asked)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # OpenDocument.
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in merged:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        return name, len(book.sheet_names), rows


def _find_sheet(names: list[str], asked: str | int) -> str:
    by_position = {str(position): name for position, name in enumerate(names)}
    if not (sheet := (by_position | {name: name for name in names}).get(str(asked))):
        raise InputError(f"data.sheet={asked!r} is not in the workbook. {suggest(asked, names)}")
    return sheet


def _guess_sheet(book: CalamineWorkbook, known: Collection[str], likely: str | None) -> str:
    """Of the visible sheets, the first of those with the most `known` names, or else the longest."""

    def promise(name: str) -> tuple[int, bool, int]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        head = sheet.to_python(nrows=HEAD_ROWS)
        hits = max((len({clean(cell) for cell in row} & set(known)) for row in head), default=0)
        return hits, name == likely, min(sheet.height, HEAD_ROWS)

    shown = SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet
    names = [sheet.name for sheet in book.sheets_metadata if (sheet.visible, sheet.typ) == shown]
    return names[0] if len(names) == 1 else max(names or book.sheet_names, key=promise)


def uncalculated(path: Path, sheet: str, rows: list[list[Any]]) -> list[int]:
    """The columns whose formulas all lack a value, as when a program wrote them and no spreadsheet ran them.

    Such a program leaves the value blank, or 0. A lone formula is a column's total, and does not count.
    """
    if not is_zipfile(path):
        return []
    with ZipFile(path) as archive:  # Reading formulas is slow, and most workbooks have none.
        parts = (
            name for name in archive.namelist() if name.startswith("xl/worksheets/") and name.endswith(".xml")
        )
        if not any(b"f>" in archive.read(name) for name in parts):
            return []
    idle = [
        position
        for position, cells in enumerate(zip(*rows, strict=True))
        if cells.count("") + cells.count(0) > 2
    ]
    if not idle:
        return []
    from openpyxl import load_workbook

    values = defaultdict(list)
    with path.open("rb") as file, closing(load_workbook(file, read_only=True)) as book:
        for cells, saved in zip(book[sheet].iter_rows(min_row=1, min_col=1), rows, strict=False):
            for position in idle:
                if position < len(cells) and cells[position].data_type == "f":
                    values[position].append(saved[position])
    return [position for position, saved in values.items() if len(saved) > 2 and not any(saved)]
