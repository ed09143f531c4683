"""A value in another table means what it meant in training, or is refused."""

import numpy as np
import pandas as pd
import pytest

from mlpx.data import read_inputs
from mlpx.data.account import Account
from mlpx.data.loader import locate_inputs
from mlpx.errors import InputError
from tests.data.tables import in_memory, read, sample, text_of, write

FRAME = sample(120)
STEPS = np.random.default_rng(0).permutation(120) // 2 + 1


def later(trained, new, folder=None):
    """The raw values of a new column x, after training on another. With a folder, it comes in a file."""
    encoding = in_memory(FRAME.assign(x=trained), split="random").encoding()
    frame = FRAME[: len(new)].assign(x=new)
    column = locate_inputs(write(folder, frame) if folder else frame, encoding, Account(), False)[0]["x"]
    return (
        column.tolist() if isinstance(column, np.ndarray) else [column.levels[code] for code in column.codes]
    )


@pytest.mark.parametrize(
    ("trained", "new", "meant"),
    [
        ([f"{n}%" for n in STEPS], [5, 50, 0], [0.05, 0.5, 0]),
        ([f"{n}%" for n in STEPS], [1], [0.01]),
        ([f"{n}%" for n in STEPS], [0.05, 0.7], [0.05, 0.7]),
        ([f"{n}%" for n in STEPS], ["5 %", "50"], [0.05, 0.5]),
        (STEPS, ["5%", "70%"], [5, 70]),
        (STEPS / 100, ["5%", "1%"], [0.05, 0.01]),
        ([f"{n} kg" for n in STEPS], ["7", "8 KG"], [7, 8]),
        (STEPS % 2, ["TRUE", "no"], [1, 0]),
        (STEPS * 50, ["1.015", "980"], [1015, 980]),
        (STEPS * 50, ["1,015"], [1015]),
        (
            pd.to_timedelta(STEPS, "h"),
            ["90 min", "2 days", "36:15", "1h 30m", "PT2H"],
            [5400, 172800, 2175, 5400, 7200],
        ),
        ([f"{n} hours" for n in STEPS], pd.to_timedelta([2, 3], "h").as_unit("ns"), [7200, 10800]),
    ],
)
def test_a_number_means_the_same_however_it_is_written(tmp_path, trained, new, meant):
    assert later(trained, new, tmp_path) == later(trained, new) == pytest.approx(meant)


@pytest.mark.parametrize("new", [[1, 0], ["Yes", "N"], ["1.0", "FALSE"]])
def test_a_yes_and_a_no_mean_the_same_however_they_are_written(new):
    assert later(STEPS > 30, new) == ["true", "false"]


def test_a_test_files_classes_may_be_another_yes_and_no(tmp_path):
    test = sample(200)[120:]
    digests = {
        read(tmp_path, FRAME, test_path=write(tmp_path, test.assign(label=labels), "test.csv")).digest
        for labels in (test.label, (test.label == "yes") * 1)
    }
    assert len(digests) == 1


@pytest.mark.parametrize(("first", "last"), [(1935, 2004), (1950, 1999), (1999, 2031)])
def test_two_digit_years_keep_their_order_and_their_century(first, last):
    days = pd.to_datetime([f"{year}-06-25" for year in np.resize(range(first, last + 1), 120)])
    short = days.strftime("%d/%m/%y")
    assert in_memory(FRAME.assign(x=short)).digest == in_memory(FRAME.assign(x=days)).digest
    assert later(days, short[:1]) == later(days, days[:1])


def test_points_that_may_mark_thousands_are_asked_about(tmp_path):
    written = FRAME.assign(price=[f"{n:,}".replace(",", ".") for n in STEPS * 50], delta=STEPS)
    with pytest.raises(InputError, match=r"data\.decimal"):
        read(tmp_path, text_of(written, "\t"))
    assert (
        read(tmp_path, text_of(written, "\t"), decimal="comma").digest
        == in_memory(written.assign(price=STEPS * 50)).digest
    )


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (STEPS, [150, 200, 30]),
        (3000 + STEPS * 50, [3.2, 4.1]),
        (np.resize(["male", "female"], 120), ["M", "F", "M"]),
        (np.resize(["male", "female"], 120), ["M", "M"]),
        (STEPS - 1, [0.05, 0.1, 0.3]),
        ([f"${n}" for n in STEPS], ["€5"]),
        ([f"{n} kg" for n in STEPS], ["5 lb"]),
        (pd.to_timedelta(STEPS, "h"), [5]),
    ],
)
def test_a_column_that_is_unlike_the_training_one_is_refused_by_name(trained, new):
    with pytest.raises(InputError, match="column 'x'"):
        later(trained, new)


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (STEPS, [1000]),
        (STEPS, [1000, 5, 6, 7, 2000]),
        (STEPS, [62, 64, 70]),
        (np.resize(["north", "south"], 120), ["west"] * 5),
        (2000 + STEPS // 4, [2030] * 5),
    ],
)
def test_a_few_odd_rows_one_new_category_and_later_years_pass(trained, new):
    assert later(trained, new) == new


def test_an_input_that_grows_with_time_may_go_on_growing():
    series = FRAME.assign(day=pd.date_range("2020", periods=120), level=np.arange(120) ** 1.5)
    future = series[:5].assign(level=5000, day=pd.Timestamp("2030"))
    assert (
        locate_inputs(future, in_memory(series).encoding(), Account(), False)[0]["level"].tolist()
        == [5000] * 5
    )


def test_a_test_file_in_other_units_is_refused_until_the_column_is_vouched_for(tmp_path):
    for column in "price", "delta":
        keys = {
            "target": "delta",
            "test_path": write(tmp_path, sample(200)[120:].eval(f"{column} = {column} * 100"), "test.csv"),
        }
        with pytest.raises(InputError, match=rf"column '{column}' in test\.csv.*data\.keep"):
            read(tmp_path, FRAME, **keys)
        assert read(tmp_path, FRAME, **keys, keep=[column]).shape().test == 80


def test_other_libraries_frames_are_matched_by_name():
    import polars
    import pyarrow

    encoding, backwards = in_memory(FRAME).encoding(), FRAME.iloc[:, ::-1]
    expected = encoding.apply(read_inputs(FRAME, encoding))
    for frame in (
        polars.from_pandas(backwards),
        polars.from_pandas(backwards).lazy(),
        pyarrow.table(backwards),
        pyarrow.record_batch(backwards),
    ):
        np.testing.assert_array_equal(encoding.apply(read_inputs(frame, encoding)), expected)


def test_a_code_is_one_category_with_or_without_its_zeros(tmp_path):
    source = read(tmp_path, FRAME.assign(zip=np.resize(["02139", "00501", "94110"], 120)))
    for new in ["02139", "00501"], [2139, 501]:
        x = source.encoding().apply(
            read_inputs(write(tmp_path, FRAME[:2].assign(zip=new)), source.encoding())
        )
        assert x[:, -3:].tolist() == [[1, 0, 0], [0, 1, 0]]


def test_a_file_of_one_column_is_not_cut_at_its_spaces(tmp_path):
    frame = FRAME.assign(city=["New York", "San Jose"] * 60)[["city", "label"]]
    found = read_inputs(write(tmp_path, frame[["city"]], "new.csv"), read(tmp_path, frame).encoding())
    assert found["city"].levels == ["new york", "san jose"]


def test_training_settles_day_and_month_for_a_shorter_year_too():
    days = pd.date_range("2022-01-01", periods=120)
    assert later(days.strftime("%d/%m/%Y"), ["01/03/22"]) == later(days, days[59:60])
