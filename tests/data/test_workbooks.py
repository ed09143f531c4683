"""A workbook is read as it looks in a spreadsheet."""

import openpyxl
import pytest

from mlpx.data import load
from mlpx.errors import InputError
from tests.data.tables import in_memory, roles, sample, spec

FRAME = sample().sort_values("city", ignore_index=True)[["city", "price", "delta", "label"]]


def book_of(frame):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.values.tolist()]:
        book.active.append(row)
    return book


def read_book(book, folder, **keys):
    book.save(folder / "book.xlsx")
    return load(spec("table", path=str(folder / "book.xlsx"), target="label", **keys))


def test_a_merged_cell_holds_its_value_in_every_row(tmp_path):
    book = book_of(FRAME)
    for rows in FRAME.groupby("city").groups.values():
        book.active.merge_cells(f"A{rows[0] + 2}:A{rows[-1] + 2}")
    book.active.insert_cols(6)
    assert read_book(book, tmp_path).digest == in_memory(FRAME).digest


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_if_it_is_named(tmp_path, state):
    book = book_of(FRAME)
    book.copy_worksheet(book.active).delete_rows(42, 99)
    book.worksheets[0].sheet_state, book.active = state, 1
    assert [read_book(book, tmp_path, sheet=sheet).account["rows"] for sheet in (None, 0)] == [40, 60]


def test_formulas_with_no_saved_value_stop_the_run_unless_they_are_dropped(tmp_path):
    book = book_of(FRAME.assign(double=[f"=2*B{row + 2}" for row in FRAME.index], spare=None))
    with pytest.raises(InputError, match=r"'double'.*formulas with no saved values"):
        read_book(book, tmp_path)
    assert roles(read_book(book, tmp_path, drop=["double"]))["spare"] == "left out"


def test_a_total_that_was_never_calculated_is_no_fault(tmp_path):
    book = book_of(FRAME)
    book.active.append(["Total", "=SUM(B2:B61)", "=SUM(C2:C61)"])
    assert read_book(book, tmp_path).digest == in_memory(FRAME).digest
