"""What each column is taken for, the target included."""

import numpy as np
import pandas as pd
import pytest

from mlpx.data import Loader, load, read_inputs
from mlpx.errors import InputError
from tests.data.tables import assert_same_data, in_memory, notes, read, roles, sample, spec, write

FRAME = sample()
DAYS = pd.date_range("2023-01-02", periods=60, freq="9D")
SHUFFLED_DAYS = DAYS[np.random.default_rng(0).permutation(60)]


def changed(frame, column, rows, value):
    frame = frame.astype({column: object})
    frame.loc[rows, column] = value
    return frame


@pytest.mark.parametrize("gap", ["?", "NA", "", " ", "n/a", "NaN", "null"])
def test_marks_among_numbers_are_missing_values(tmp_path, gap):
    source = read(tmp_path, changed(FRAME, "price", slice(0, 9), gap))
    assert_same_data(source, in_memory(FRAME.assign(price=FRAME.price.where(FRAME.index > 9))))
    assert "price:missing" in source.encoding().input_names


@pytest.mark.parametrize("stray", ["oops", "inf", "-Infinity", "1e999", "#DIV/0!"])
def test_a_stray_cell_among_numbers_is_named_by_row_and_column(tmp_path, stray):
    frame = changed(sample(3000), "delta", 2500, stray)
    with pytest.raises(InputError, match=r"Row 2502 .* column 'delta'.*data\.missing"):
        read(tmp_path, frame)
    for keys in {"missing": [stray]}, {"numeric": ["delta"]}:
        assert roles(read(tmp_path, frame, **keys))["delta"] == "number"


def test_a_mix_of_numbers_and_words_is_named_when_it_becomes_categories(tmp_path):
    source = read(tmp_path, FRAME.assign(doors=["2", "3", "4", "5more"] * 15))
    assert roles(source)["doors"] == "category" and "as categories: 'doors'" in notes(source)


@pytest.mark.parametrize(
    "labels",
    [("EU", "NA"), ("None", "Some"), ("007", "7"), ("'-1'", "'1'"), ("False", "True"), ("2", "4", "10"),
     ("-1", "+1"), ("+", "-"), ("0.0", "1.0"), ("<script>", "=1+1")],
)  # fmt: skip
def test_labels_are_kept_as_written(tmp_path, labels):
    source = read(tmp_path, FRAME.assign(label=np.resize(labels, 60)))
    assert source.classes == labels and source.account["rows"] == 60


def test_typed_labels_are_spelt_as_python_shows_them():
    assert in_memory(FRAME.assign(label=[True, False] * 30)).classes == ("False", "True")
    assert in_memory(FRAME.assign(label=[2, 4e12, None] * 20)).classes == ("2", "4000000000000")
    assert in_memory(FRAME.astype({"label": "category"})).classes == ("no", "yes")


def test_spellings_of_one_label_are_merged_and_named(tmp_path):
    spelt = ["Yes", "yes", "yes ", "No"] * 15
    source = read(tmp_path, FRAME.assign(member=spelt, label=spelt[::-1]))
    assert source.classes == ("No", "yes")
    assert [name for name in source.encoding().input_names if "member" in name] == ["member=no", "member=yes"]
    assert notes(source).count("'yes' = 'Yes'") == 2
    assert len(read(tmp_path, FRAME.assign(label=spelt), ignore_case=False).classes) == 3


@pytest.mark.parametrize("far", [-200, -999, 9999])
def test_a_far_value_that_fills_the_target_must_be_settled(tmp_path, far):
    frame = changed(FRAME, "delta", slice(0, 9), far)
    with pytest.raises(InputError, match=rf"data\.missing=\[{far}\]"):
        read(tmp_path, frame, target="delta")
    assert read(tmp_path, frame, target="delta", missing=[far]).account["rows"] == 50
    assert read(tmp_path, frame, target="delta", keep=["delta"]).account["rows"] == 60


def test_many_zeros_or_a_cap_in_the_target_are_real():
    for amounts in FRAME.price.where(FRAME.index > 20, 0), FRAME.price.clip(upper=4000):
        assert in_memory(FRAME.assign(label=amounts)).task == "regression"


@pytest.mark.parametrize("method", ["standard", "robust", "quantile", "piecewise"])
def test_a_far_value_in_an_input_is_named_and_does_not_swamp_it(method):
    source = in_memory(FRAME.assign(delta=FRAME.delta.where(FRAME.index > 24, -200)), encoding=method)
    assert "'delta' is -200 in 25 rows" in notes(source)
    x = source.dataset().parts["train"].x[:, source.encoding().input_names.index("delta")]
    assert x[source.rows()["train"] > 24].std() > 0.5


def test_no_swept_target_is_an_input_and_a_near_copy_is_named():
    frames = {
        "memory:t": FRAME.assign(Y1=FRAME.delta * 3, Y2=FRAME.delta * 3 + FRAME.price / 1e4).drop(
            columns="delta"
        )
    }
    keys = spec("table", path="memory:t", target="Y1")
    alone, swept = load(keys, frames), load(keys, frames, exclude=("Y1", "Y2"))
    assert "copy of the target: 'Y2'" in notes(alone)
    assert "Y2" not in swept.encoding().input_names and swept.digest != alone.digest
    assert "copy of the target: 'coded'" in notes(in_memory(FRAME.assign(coded=FRAME.label + "!")))


@pytest.mark.parametrize(("target", "gap"), [("label", ""), ("label", "?"), ("price", "NA")])
def test_rows_with_no_target_are_left_out_and_counted(tmp_path, target, gap):
    source = read(tmp_path, changed(FRAME, target, [3, 8], gap), target=target)
    assert "2 rows" in notes(source)
    assert source.digest == in_memory(FRAME.drop([3, 8]), target=target).digest


def test_ids_and_free_text_are_left_out_of_a_sorted_file_and_named(tmp_path):
    frame = FRAME.sort_values("label").reset_index(drop=True)
    ids = {
        "customer_id": np.arange(60) ** 2 + 1000,
        "ticket": np.arange(60)[::-1],
        "name": [f"P{row}" for row in range(60)],
        "comment": [f"Seen on visit {row}, all well" for row in range(60)],
    }
    source = read(tmp_path, frame.assign(**ids).to_csv())
    assert_same_data(source, in_memory(frame))
    assert all(repr(name) in notes(source) for name in ["0", *ids])
    assert roles(in_memory(frame.assign(**ids), keep=["ticket"]))["ticket"] == "number"


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_become_the_same_numbers_however_they_are_written(tmp_path, form):
    source = read(tmp_path, FRAME.assign(day=SHUFFLED_DAYS.strftime(form)))
    assert source.digest == in_memory(FRAME.assign(day=SHUFFLED_DAYS)).digest
    assert {"day", "day:sin365.25"} <= set(source.encoding().input_names)


def test_day_and_month_are_never_swapped_silently(tmp_path):
    frame = FRAME.assign(day=[f"{1 + row % 12:02}/{1 + row % 5:02}/2024" for row in range(60)])
    with pytest.raises(InputError, match=r"two ways.*data\.date_format"):
        read(tmp_path, frame)
    encoding = read(tmp_path, frame, date_format="%m/%d/%Y").encoding()
    day = read_inputs(write(tmp_path, frame[5:6], "one.csv"), encoding)["day"][0]
    assert np.datetime64(int(day), "D") == np.datetime64("2024-06-01")


def test_a_stray_among_dates_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Row 9 .*'soon' in column 'day'"):
        read(tmp_path, changed(FRAME.assign(day=DAYS.strftime("%d/%m/%Y")), "day", 7, "soon"))


def test_specs_that_differ_only_after_reading_read_the_file_once(tmp_path):
    loader, keys = Loader(), {"path": write(tmp_path, FRAME), "target": "label"}
    first = loader.load(spec("table", **keys))
    (tmp_path / "table.csv").unlink()
    assert loader.load(spec("table", **keys, seed=1, folds=3, encoding="quantile")).digest == first.digest
