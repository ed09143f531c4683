"""A test row is a new row: later in time, no copy, and no more of a subject that was trained on."""

import numpy as np
import pandas as pd
import pytest

from mlpx.data import read_inputs
from mlpx.errors import InputError
from tests.data.tables import in_memory, notes, read, roles, sample, write

DAYS = pd.date_range("2022-03-01", periods=100, freq="3D")
SERIES = sample(100).assign(day=DAYS)
SHOPS = pd.concat(
    [sample(300)[k::3].assign(day=DAYS, shop=shop) for k, shop in enumerate("ABC")], ignore_index=True
)


def noise(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(count, 4)).round(3), columns=list("abcd")).assign(
        label=rng.choice(["p", "q"], count)
    )


def is_in_order(source, times):
    train, val, test = (np.asarray(times)[rows] for rows in source.rows().values())
    return train.max() < val.min() and val.max() < test.min()


def shared(source, groups):
    train, val, test = (set(np.asarray(groups)[rows]) for rows in source.rows().values())
    return train & val | train & test | val & test


ORDERS = {
    "sorted": SERIES,
    "backwards": SERIES[::-1],
    "a swapped pair": SERIES.iloc[[1, 0, *range(2, 100)]],
    "late entries": SERIES.iloc[np.argsort(np.arange(100) % 17 == 3, kind="stable")],
    "a block for each shop": SHOPS,
    "blocks, backwards": SHOPS[::-1],
    "by day and then shop": SHOPS.sort_values("day"),
    "shuffled within each quarter": SERIES.sample(frac=1, random_state=0).sort_values(
        "day", key=lambda day: day.dt.to_period("Q"), kind="stable"
    ),
}


@pytest.mark.parametrize("drop", [[], ["day"]])
@pytest.mark.parametrize("order", ORDERS)
def test_rows_that_follow_a_date_hold_out_the_latest(order, drop):
    assert is_in_order(in_memory(ORDERS[order], drop=drop), ORDERS[order].day)


@pytest.mark.parametrize(
    "written",
    [
        DAYS.strftime("%Y%m%d").astype(int),
        pd.period_range("1990-01", periods=100, freq="M"),
        pd.period_range("1990Q1", periods=100, freq="Q").astype(str),
        pd.date_range("1990-01", periods=100, freq="MS").strftime("%b %Y"),
        DAYS.as_unit("s").astype(int),
        1920 + np.arange(100),
        44_000 + 3 * np.arange(100),
        DAYS.strftime("%Y%m%d%H%M%S").astype(int),
        *(DAYS.strftime(form) for form in ("%d %b %y", "%A, %B %d, %Y", "%Y年%m月%d日", "%Y%m%d %H:%M")),
        *(
            pd.date_range("1990", periods=100, freq="MS").strftime(form)
            for form in ("%Y/%m", "%m-%Y", "%YM%m")
        ),
        pd.date_range("1990", periods=100, freq="W").strftime("%G-W%V"),
        pd.period_range("1990Q1", periods=100, freq="Q").strftime("Q%q %Y"),
    ],
    ids=lambda written: str(written[0]),
)
def test_time_is_known_however_it_is_written(written):
    assert is_in_order(in_memory(sample(100).assign(date=written)), DAYS)


def test_a_date_may_be_spread_over_columns():
    assert is_in_order(in_memory(sample(100).assign(Year=DAYS.year, Month=DAYS.month, Day=DAYS.day)), DAYS)


@pytest.mark.parametrize("name", ["day", None])
def test_a_date_index_orders_the_split_and_is_no_input(name):
    source = in_memory(SERIES.set_index("day").rename_axis(name), target=-1)
    assert is_in_order(source, DAYS) and list(source.encoding().reading.kinds) == ["price", "delta", "city"]


@pytest.mark.parametrize("seed", range(10))
def test_shuffled_dates_are_split_at_random_unless_the_time_is_named(seed):
    frame = SERIES.sample(frac=1, random_state=seed)
    assert not in_memory(frame).ordered
    assert is_in_order(in_memory(frame, time="day"), frame.day)
    assert is_in_order(in_memory(frame, time="price", drop=["price"]), frame.price)


def test_the_order_can_be_overruled_but_not_contradicted():
    assert (
        in_memory(SERIES, split="random").rows()["test"].tolist()
        == in_memory(sample(100)).rows()["test"].tolist()
    )
    for keys, message in ({"split": "random"}, "Leave one out"), ({"time": "city"}, "dates or numbers"):
        with pytest.raises(InputError, match=message):
            in_memory(SERIES, **{"time": "day"} | keys)


@pytest.mark.parametrize("keys", [{}, {"folds": 4}, {"val_folds": 3}, {"split": "random"}])
def test_copies_stay_on_one_side_whatever_their_ids(keys):
    frame = noise(150).sample(600, replace=True, random_state=0)
    assert not shared(in_memory(frame.assign(id=range(600)), **keys), frame.index)
    assert shared(in_memory(frame, split="rows"), frame.index)


def test_an_oversampled_rare_class_is_still_in_every_part():
    frame = (
        noise(200).assign(label=["rare"] * 10 + ["usual"] * 190).iloc[[*range(200), *range(10), *range(10)]]
    )
    parts = in_memory(frame).dataset().parts
    assert all(0.08 < np.mean(y == 0) < 0.2 for _, y in parts.values())


def test_rows_that_are_alike_by_chance_or_by_design_are_split_like_any_others():
    coarse = noise(600).round(0)[["a", "b", "label"]].assign(label=lambda frame: frame.a > 0)
    replicates = noise(100).iloc[np.arange(600) % 100].assign(label=np.random.default_rng(1).normal(size=600))
    for frame in coarse, replicates:
        assert in_memory(frame).digest == in_memory(frame, split="rows").digest


def test_copies_of_a_test_files_rows_are_not_trained_on(tmp_path):
    frame = noise(200)
    source = read(tmp_path, frame[:150], test_path=write(tmp_path, frame[120:], "test.csv"))
    assert source.digest == read(tmp_path, frame[:120], test_path=str(tmp_path / "test.csv")).digest
    assert "Left out 30 rows that data.test_path has too" in notes(source)


def visits(name, ids):
    frame = noise(60).assign(**{name: ids}).iloc[np.random.default_rng(0).permutation(360) % 60]
    frame[list("abcd")] += np.random.default_rng(1).normal(0, 0.05, (360, 4))
    return frame


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize(
    ("name", "ids"), [("Patient", np.arange(60) ** 2), ("animal_id", [f"A{n}" for n in range(60)])]
)
def test_a_subjects_rows_stay_on_one_side_even_if_its_id_is_dropped(name, ids, drop):
    frame = visits(name, ids)
    source = in_memory(frame, drop=[name] * drop)
    assert not shared(source, frame.index) and roles(source)[name] == "left out"


@pytest.mark.parametrize("ids", [np.arange(300, 360), [f"N{n}" for n in range(60)]])
def test_a_subject_is_known_by_its_rows_when_its_name_says_nothing(ids):
    frame = visits("wer", ids)
    assert not shared(in_memory(frame), frame.index)
    assert shared(in_memory(frame, keep=["wer"]), frame.index)


@pytest.mark.parametrize("name", ["user_id", "wer"])
def test_a_subjects_targets_need_only_be_alike(name):
    frame = visits(name, np.random.default_rng(2).choice(10**6, 60))
    assert not shared(in_memory(frame.drop(columns="label"), target="d"), frame.index)


def test_a_schools_subjects_are_categories():
    assert (
        roles(in_memory(noise(300).assign(subject=np.resize(list("ABCDEFGHIJKL"), 300))))["subject"]
        == "category"
    )


@pytest.mark.parametrize("name", ["store", "store_id"])
def test_a_store_is_an_input_whose_rows_teach_about_each_other(name):
    store = np.arange(600) % 60
    frame = noise(600).assign(**{name: [f"S{n}" for n in store]}, label=store + noise(600, 1).a)
    assert roles(in_memory(frame))[name] == "category" and shared(in_memory(frame), store)


@pytest.mark.parametrize(
    "afterwards",
    [
        lambda left, frame: np.where(left, "moved", None),
        lambda left, frame: np.where(left & (frame.a < 1), np.resize(["price", "moved"], 300), "none"),
        lambda left, frame: np.where(left, frame.a + 9, 0),
        lambda left, frame: (
            pd.Series(pd.date_range("2020", periods=300))
            .sample(frac=1, random_state=0, ignore_index=True)
            .where(left)
        ),
    ],
    ids=["a reason", "a reason for most", "a refund", "a date"],
)
def test_a_column_that_is_filled_only_for_one_outcome_must_be_settled(afterwards):
    frame = noise(300)
    frame["exit"] = afterwards(frame.label == "p", frame)
    with pytest.raises(InputError, match=r"'exit' is filled only.*data\.drop.*data\.keep"):
        in_memory(frame)
    assert roles(in_memory(frame, keep=["exit"]))["exit"] != "left out"


def test_so_must_one_that_is_blank_only_for_a_rare_outcome():
    frame = noise(1000).assign(label=["default"] * 20 + ["paid"] * 980)
    with pytest.raises(InputError, match="'a' is filled only"):
        in_memory(frame.assign(a=frame.a.where(frame.label == "paid")))


def test_gaps_that_are_merely_commoner_in_one_class_are_an_input():
    frame = noise(300)
    frame["a"] = frame.a.where((frame.label == "p") | (frame.b > 0.8))
    assert "a:missing" in in_memory(frame).encoding().input_names


def test_six_digits_are_dates_only_in_a_column_that_says_so():
    days = pd.date_range("1984-01-02", periods=90).strftime("%y%m%d").astype(int)
    table = pd.DataFrame({"date": days, "x": np.arange(90) % 7, "label": np.arange(90) % 2})
    source = in_memory(table)
    assert source.ordered and source.encoding().reading.kinds["date"] == "date"
    assert (
        read_inputs(table, source.encoding())["date"][0] == (pd.Timestamp("1984-01-02").timestamp()) / 86400
    )
    assert not in_memory(table.rename(columns={"date": "cost"})).ordered
