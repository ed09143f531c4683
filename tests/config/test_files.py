"""Experiment files and a user's own config folder."""

import pytest

from mlpx.config import plan
from mlpx.config.printing import to_yaml
from mlpx.errors import InputError

EXPERIMENT = """\
# @package _global_
defaults:
  - override /data: iris
optim:
  lr: 1e-3
train:
  steps: 50
grid:
  seed: range(2)
cases:
  café:
    optim: sgd
    optim.momentum: [0.5, 9e-1]
  wide:
    model.hidden: [32, 32]
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write


def configs(overrides, folder=None):
    return list(dict.fromkeys(trial.config for trial in plan(overrides, folder).trials))


def test_an_experiment_carries_named_cases_each_with_its_grid(write, tmp_path):
    write("experiment/mine.yaml", EXPERIMENT)
    trials = plan(["experiment=mine"], tmp_path).trials
    rows = [(t.config.case, t.config.optim.name, t.config.optim.momentum, t.seed) for t in trials[::2]]
    assert rows == [("café", "sgd", 0.5, 0), ("café", "sgd", 0.9, 0), ("wide", "adamw", None, 0)]
    last = trials[-1].config
    assert (last.optim.lr, last.model.hidden, last.train.steps, last.train.epochs) == (
        0.001,
        (32, 32),
        50,
        None,
    )


def test_an_override_replaces_an_axis_and_epochs_replace_steps(write):
    path = write("MINE.YML", EXPERIMENT)
    trials = plan([f"experiment={path}", "seed=7", "optim.momentum=0.1", "train.epochs=2"]).trials
    assert [(t.seed, t.config.optim.momentum, t.config.train.steps) for t in trials] == [
        (7, 0.1, None),
        (7, None, None),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("defaults:\r\n  - override /optim: adam\r\ngrid:\r\n  optim.lr: [0.1, 1]\r\n", "utf-8-sig"),
        ("defaults: [optim: adam]\ngrid:\n  optim: {lr: '0.1,1'}", "utf-16"),
        ("optim: adam\nmodel:\ncases: [{name: a, optim.lr: 0.1}, {name: b, optim.lr: 1}]", "utf-8"),
        ("hydra: {mode: MULTIRUN, sweeper: {params: {optim: adam, optim.lr: '0.1,1'}}}", "utf-8"),
    ],
)
def test_an_experiment_means_the_same_however_it_is_written(write, tmp_path, text, encoding):
    write("experiments/mine.yaml", text, encoding)
    found = configs(["+experiment=mine"], tmp_path)
    assert [(config.optim.name, config.optim.lr) for config in found] == [("adam", 0.1), ("adam", 1.0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {hiden: [3]}", "Did you mean 'model.hidden'"),
        ("grid: {optim.rl: [1, 2]}", "Did you mean 'optim.lr'"),
        ("model.activation: rleu", "Did you mean 'relu'"),
        ("optim: adma", "Did you mean 'adam'"),
        ("seed: range(20)", "under `grid:`"),
        ("optim: adam\noptim.momentum: 0.9", "applies to no trial"),
        ("cases: [a, b]", "its own name"),
        ("defaults: [override /hydra/launcher: joblib]", "executor=ray"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("seed: [", "mine.yaml"),
        ("- seed", "not a list"),
        ("", "sets nothing"),
    ],
)
def test_a_mistake_in_a_file_is_refused(write, tmp_path, text, message):
    write("experiment/mine.yaml", text)
    with pytest.raises(InputError, match=message):
        plan(["experiment=mine"], tmp_path)


def test_the_users_files_win_over_bundled_ones_of_the_same_name(write, tmp_path):
    write("optim/sgd.yaml", "lr: 0.7")
    write("experiment/tutorial.yaml", "train.epochs: 2")
    write("config.yaml", "train: {epochs: 9, batch_size: 5}")
    [config] = configs(["experiment=tutorial"], tmp_path)
    assert (config.optim.lr, config.train.epochs, config.train.batch_size) == (0.7, 2, 5)
    assert config.train.rule == "backprop"


def test_a_users_group_file_takes_the_rest_from_the_kind_it_names(write, tmp_path):
    write("data/sales.yaml", "name: table\npath: a.csv\ntarget: y\ndrop: id")
    write("model/big.yaml", "hidden: [9]")
    typed = ["data=table", "data.path=a.csv", "data.target=y", "data.drop=[id]", "model.hidden=[9]"]
    assert configs(["data=sales", "model=big"], tmp_path) == configs(typed)


def test_a_search_keeps_the_files_that_it_started_with(write, tmp_path):
    path = write("optim/mine.yaml", "name: adam\nlr: 0.3")
    search = plan(["search=random", "optim=sgd,mine"], tmp_path).search
    path.write_text("name: adam\nlr: 0.4")
    assert search.configure({"optim": "mine"}).optim.lr == 0.3


def test_the_printed_configuration_runs_as_an_experiment(write):
    overrides = ["data=iris", "optim=sgd", "optim.momentum=0.5,0.9", "train.steps=9"]
    path = write("saved.yaml", to_yaml(overrides, None, "job", None, False))
    assert configs([f"experiment={path}"]) == configs(overrides)
