"""A study object outlives what happens around it, and a run outlives its reader."""

import copy
import json
import os
import pickle
import shlex
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import mlpx
from tests.runner.sweeps import flowers, sweep, table, watching

MOONS = "data=moons", "data.n_train=60", "train.epochs=2", "workers=1"
POINTS = np.random.default_rng(0).normal(size=(20, 2))


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *overrides: mlpx.run(*MOONS, "report=false", "out=study", *overrides, quiet=True)


def test_editing_a_table_that_a_study_gave_does_not_edit_the_study(train):
    study = train("train.diagnostics=true")
    for name in "trials", "summary", "history", "layers":
        given = getattr(study, name)
        given["mine"] = 0
        assert "mine" not in getattr(study, name)


def test_the_command_that_mends_works_from_any_folder_and_keeps_the_average(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flowers().to_csv("flowers.csv", index=False)
    for average in "greedy", "best", "greedy":
        mlpx.run(*table("flowers.csv"), f"average={average}", "report=false", "out=away/study", quiet=True)
    monkeypatch.chdir("away")
    Path("study/history.csv").unlink()
    with pytest.raises(mlpx.InputError, match="run: mlpx") as refusal:
        _ = mlpx.open("study").history
    arguments = shlex.split(str(refusal.value).partition("run: mlpx")[2], posix=os.name != "nt")
    assert "average=greedy" in arguments and len(mlpx.run([one.strip('"') for one in arguments]).history)


def test_an_abandoned_extension_does_not_need_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["first.csv", "second.csv"]):
        flowers(seed=seed).to_csv(name, index=False)
    study = sweep(tmp_path / "study", *table("first.csv")).study

    def interrupt(group, watch):
        raise KeyboardInterrupt

    with watching(interrupt), pytest.raises(KeyboardInterrupt):
        sweep(study.path, *table("second.csv"))
    Path("second.csv").unlink()
    assert mlpx.open(study.path).reproduce(quiet=True).identical
    assert sweep(study.path, *table("first.csv")).study.trials.equals(study.trials)


def test_a_study_pickles_and_outlives_a_change_of_folder(train):
    study = train("seed=0,1")
    expected, pickled = study.predict(POINTS), pickle.dumps(study)
    opened = mlpx.open("study")
    os.chdir("/")
    for one in study, opened, pickle.loads(pickled), copy.deepcopy(study):
        assert one.predict(POINTS).equals(expected) and one.report().is_file() and len(one.history)


def test_an_open_study_follows_an_extension(train):
    returned = train("optim.lr=0.0001")
    unread, read = mlpx.open("study"), mlpx.open("study")
    assert len(read.summary) == 1
    extended = train("optim.lr=0.3")
    for study in returned, unread, read:
        assert study.summary.equals(extended.summary) and study.predict(POINTS).equals(
            extended.predict(POINTS)
        )


def test_threads_read_a_study_while_it_is_extended(train):
    study = train("seed=0")
    with ThreadPoolExecutor(3) as pool:
        growing = pool.submit(lambda: [train(f"seed={seed}") for seed in range(1, 6)])

        def read():
            while not growing.done():
                assert len(study.history) % 2 == 0 and len(study.predict(POINTS)) == 20

        for work in [pool.submit(read), pool.submit(read), growing]:
            work.result()
    assert len(study.trials) == 6


def test_reports_from_threads_are_a_lone_ones_and_leave_the_callers_settings_alone(train):
    def figures(number):
        study = train("report=true", f"out=study{number}")
        return [path.read_bytes() for path in sorted(study.path.glob("figures/*"))]

    alone = figures(9)
    with matplotlib.rc_context({"font.size": 30}):
        before = dict(dict.items(matplotlib.rcParams)), list(warnings.filters), warnings.showwarning
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(figures, range(3))) == [alone] * 3
        assert (dict(dict.items(matplotlib.rcParams)), warnings.filters, warnings.showwarning) == before


def test_an_extension_keeps_the_way_of_averaging_until_it_is_given_another(train):
    kept = []
    for overrides in ["average=greedy"], ["seed=1"], ["average=best"]:
        kept.append(json.loads((train(*overrides).path / "average.json").read_text())[0]["method"])
    assert kept == ["greedy", "greedy", "best"]


def test_steps_within_one_epoch_train_different_networks(train):
    trials = train("train.epochs=null", "train.batch_size=2", "train.steps=5,10,30").trials
    assert trials["train_loss"].nunique() == 3 and trials["epochs"].tolist() == [1] * 3


def test_training_goes_on_when_nobody_reads_its_output(tmp_path):
    command = [sys.executable, "-m", "mlpx", *MOONS, "seed=0,1", "report=false", f"out={tmp_path}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0 and len(mlpx.open(tmp_path).trials) == 2
