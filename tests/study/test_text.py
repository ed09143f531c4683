import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlpx.study.files import atomic
from mlpx.study.text import defuse, printable, write_csv


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-1+2", "@SUM(1)", " =1", "\tx", "\r=1", "-2+3+cmd|' /C calc'!A0"]
)
def test_a_formula_gets_an_apostrophe(text):
    assert defuse(text) == "'" + text


@pytest.mark.parametrize("text", ["-1", "+", "-", "--", "+2.5", "-1e-3", "NA", "007", "a=b", "'-1'", ""])
def test_a_label_is_left_as_it_is(text):
    assert defuse(text) == text


def test_control_characters_are_spelt_out():
    assert printable("é\x1b[2J\r\n") == "é\\x1b[2J\\r\n"


def test_cells_are_written_as_a_person_would_type_them(tmp_path):
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", None, 'a,"b"'],
            "rate": [0.001, np.nan, -1.0],
            "seed": [2**63 - 1, 0, 7],
            "rank": pd.array([1, None, 2], "Int64"),
            "mixed": pd.Series([5, None, "x"], dtype=object),
            "flag": [True, False, True],
        }
    )
    write_csv(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines() == [
        "'=name,rate,seed,rank,mixed,flag",
        "'=1+1,0.001,9223372036854775807,1,5,True",
        ",,0,,,False",
        '"a,""b""",-1.0,7,2,x,True',
    ]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.tuples(st.floats(), st.text(st.sampled_from('aé=-1, ";\n\r'))), max_size=8))
def test_numbers_and_text_read_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_csv(pd.DataFrame(rows, columns=["number", "text"]), path)
    back = pd.read_csv(path, dtype=str, keep_default_na=False)
    np.testing.assert_array_equal([float(cell or "nan") for cell in back["number"]], [row[0] for row in rows])
    assert list(back["text"]) == [defuse(row[1]) for row in rows]


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
