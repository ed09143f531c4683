"""No column that says something is dropped, and the target is taken for what it is."""

import numpy as np
import pandas as pd
import pytest

from mlpx.errors import InputError
from tests.data.tables import in_memory, notes, read, roles, sample

FRAME = sample(200)


def rng():
    return np.random.default_rng(1)


def inputs_of(source, column):
    return [name for name in source.encoding().input_names if name.startswith(column)]


@pytest.mark.parametrize(
    "values",
    [
        np.sort(rng().choice(9000, 200, replace=False)),
        np.arange(1820, 2020),
        np.sort(rng().choice(9000, 200))[::-1],
    ],
    ids=["rising", "years", "falling"],
)
def test_a_sorted_measurement_is_kept_even_in_the_first_column(values):
    assert roles(in_memory(pd.concat([pd.Series(values, name="mass"), FRAME], axis=1)))["mass"] == "number"


@pytest.mark.parametrize(
    "name", ["customer_no", "AccountNumber", "Invoice #", "Kundennummer", "user.id", "ticket"]
)
def test_different_whole_numbers_with_the_name_of_an_id_are_left_out(name):
    frame = FRAME.assign(**{name: rng().choice(10**6, 200, replace=False)})
    assert roles(in_memory(frame))[name] == "left out"
    assert roles(in_memory(frame, keep=[name]))[name] == "number"


@pytest.mark.parametrize("values", [5000 + np.arange(200) ** 2, np.cumsum(rng().integers(1, 50, 200))])
def test_whole_numbers_that_run_through_the_classes_must_be_settled(values):
    frame = FRAME.sort_values("label").assign(x=values)
    assert roles(in_memory(frame.sample(frac=1, random_state=0)))["x"] == "number"
    with pytest.raises(InputError, match=r"'x'.*data\.drop.*data\.keep"):
        in_memory(frame)
    assert roles(in_memory(frame, keep=["x"]))["x"] == "number"


def test_text_that_repeats_is_kept_although_most_of_it_is_different():
    assert roles(in_memory(FRAME.assign(firm=[f"F{row % 130}" for row in range(200)])))["firm"] == "category"


@pytest.mark.parametrize(
    ("name", "values"),
    [("Reynolds number", rng().choice(9000, 200, replace=False)), ("temperature", np.arange(200))],
)
def test_what_only_looks_like_an_id_is_kept_if_the_target_goes_with_it(name, values):
    frame = FRAME.assign(**{name: values}, label=values / values.std() + FRAME.delta / 3)
    assert roles(in_memory(frame))[name] == "number"
    assert roles(in_memory(frame.assign(label=FRAME.delta)))[name] == "left out"


@pytest.mark.parametrize("name", ["store", "StoreNumber"])
def test_numbers_are_categories_if_neighbours_tell_nothing_about_each_other(name):
    frame, number = sample(1000), rng().integers(1, 60, 1000)
    for level, role in (
        (np.random.default_rng(5).normal(size=60), "category"),
        (np.sin(np.arange(60) / 6), "number"),
        (np.zeros(60), "number"),
    ):
        assert (
            roles(in_memory(frame.assign(**{name: number}, label=level[number] + frame.delta)))[name] == role
        )


def test_an_id_that_recurs_names_categories():
    assert (
        roles(in_memory(FRAME.assign(store_id=rng().choice([17, 3, 250, 41], 200))))["store_id"] == "category"
    )


def test_a_category_type_holds_in_a_frame_and_in_parquet_unless_it_is_overruled(tmp_path):
    frame = FRAME.assign(plant=pd.Categorical(rng().choice([7, 20, 31], 200)))
    frame.to_parquet(tmp_path / "t.parquet")
    for source in in_memory(frame), read(tmp_path, (tmp_path / "t.parquet").read_bytes()):
        assert inputs_of(source, "plant") == ["plant=20", "plant=31", "plant=7"]
    assert roles(in_memory(frame, numeric=["plant"]))["plant"] == "number"


def test_na_is_a_category_where_missing_cells_are_blank(tmp_path):
    with_blanks = read(tmp_path, FRAME.assign(zone=["NA", "EU", "", "EU"] * 50))
    assert inputs_of(with_blanks, "zone") == ["zone=", "zone=eu", "zone=na"]
    assert inputs_of(read(tmp_path, FRAME.assign(zone=["NA", "EU"] * 100)), "zone") == ["zone=", "zone=eu"]


@pytest.mark.parametrize("levels", [["<50", ">=50"], ["1", "1+", "2+", "3+"], ["36 months", "60 months"]])
def test_a_few_values_with_marks_stay_apart(levels):
    assert len(inputs_of(in_memory(FRAME.assign(band=np.resize(levels, 200))), "band")) == len(levels)


@pytest.mark.parametrize(
    "forms",
    [
        ("${}", "€{}"),
        ("{} EUR", "{} CHF"),
        ("{} kg", "{} lb"),
        ("{}", "{}", "{}k"),
        ("{} bn", "{} m"),
        ("£{}", "{} p"),
        ("{} f", "{} c"),
        ("${}K", "${}M"),
        ("USD{}", "MXN {}"),
    ],
)
def test_two_units_in_a_column_stop_the_run(forms):
    cells = [forms[row % len(forms)].format(price) for row, price in enumerate(FRAME.price)]
    with pytest.raises(InputError, match="in column 'price'"):
        in_memory(FRAME.assign(price=cells))


def test_one_currency_may_be_written_in_two_ways():
    cells = [("${}", "{} USD", "{}")[row % 3].format(price) for row, price in enumerate(FRAME.price)]
    assert in_memory(FRAME.assign(price=cells)).digest == in_memory(FRAME).digest


@pytest.mark.parametrize(
    "target",
    [
        rng().poisson(np.exp(FRAME.delta / 2)),
        rng().poisson(2, 200),
        rng().binomial(10, 0.5, 200),
        rng().geometric(0.4, 200),
        rng().poisson(5, 200) * (rng().random(200) < 0.4),
        (FRAME.price // 500).astype(int),
    ],
    ids=["explained", "unexplained", "two tails", "from one", "mostly none", "an even scale"],
)
def test_counts_and_scales_are_amounts(target):
    source = in_memory(FRAME.assign(y=target), target="y")
    assert (
        source.task == "regression"
        and source.encoding().counts
        and "data.task=classification" in notes(source)
    )


@pytest.mark.parametrize(
    "shares", [[1 / 3] * 3, [0.1] * 10, [0.5, 0.25, 0.13, 0.07, 0.05], [0.8, 0.15, 0.05]]
)
def test_codes_for_classes_in_no_order_are_labels(shares):
    codes = rng().choice(len(shares), 600, p=shares)
    centres = np.random.default_rng(2).normal(size=(len(shares), 8))
    frame = pd.DataFrame(centres[codes] + rng().normal(size=(600, 8))).add_prefix("x").assign(y=codes)
    assert in_memory(frame, target="y").task == "classification"
    assert in_memory(frame, target="y", task="regression").task == "regression"


def test_what_could_as_well_be_a_rare_count_or_three_classes_is_asked_about():
    frame = FRAME.assign(y=rng().permutation([0] * 170 + [1] * 27 + [2] * 3))
    with pytest.raises(InputError, match=r"data\.task=regression or data\.task=classification"):
        in_memory(frame, target="y")
    assert in_memory(frame.rename(columns={"y": "n_claims"}), target="n_claims").task == "regression"


@pytest.mark.parametrize("codes", [[-999], [9999], [-999, -998], [-1] * 4, [999.9] * 2])
def test_even_one_code_for_missing_in_the_target_must_be_settled(codes):
    amounts = rng().normal(50, 10, 200).round(1)
    amounts[: len(codes)] = codes
    with pytest.raises(InputError, match=rf"is {codes[0]} in .*data\.missing"):
        in_memory(FRAME.assign(label=amounts))


def test_a_code_for_missing_can_belong_to_one_column():
    frame = FRAME.assign(price=[999, 499] * 100, delta=FRAME.delta.where(FRAME.index > 19, 999))
    source = in_memory(frame, missing=(("delta", (999.0,)),))
    assert source.digest == in_memory(frame.assign(delta=FRAME.delta.where(FRAME.index > 19))).digest
    with pytest.raises(InputError, match="Did you mean 'delta'"):
        in_memory(frame, missing=(("detla", (999.0,)),))
