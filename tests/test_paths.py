"""Windows' paths and shells, as far as they can be tried on any system."""

import ntpath
import os
from pathlib import PureWindowsPath

import pytest

from mlpx import config, paths


@pytest.mark.parametrize(
    ("file", "way"),
    [(r"C:\work\data\a.csv", "../data/a.csv"), (r"D:\a.csv", r"D:\a.csv"), (r"\\host\share\a.csv",) * 2],
)
def test_the_way_to_a_file_is_relative_wherever_there_is_one(monkeypatch, file, way):
    with monkeypatch.context() as patch:
        patch.setattr(os, "path", ntpath)
        found = paths.way_between(PureWindowsPath(r"C:\work\study"), PureWindowsPath(file))
    assert found == way


@pytest.mark.parametrize(
    "path", [r"\\host\share\a.csv", r"C:\data\(old)\[1].csv", r"..\=new\a b.csv", r"data\a.csv"]
)
def test_a_windows_path_is_taken_as_typed(path):
    plan = config.plan(["data=table", f"data.path={path}", "data.target=y", f"out={path}"])
    assert plan.trials[0].config.data.path == str(plan.options.out) == path


def test_printed_commands_are_quoted_for_the_systems_own_shell(monkeypatch):
    words = ["mlpx", r"out=C:\runs\a", "seed=range(3)", "optim.lr=0.1,1", "data.target=it's", "a=${b}'s"]
    monkeypatch.setattr(paths, "WINDOWS", True)
    assert (
        paths.for_shell(words)
        == r"""mlpx out=C:\runs\a "seed=range(3)" "optim.lr=0.1,1" "data.target=it's" 'a=${b}''s'"""
    )
    monkeypatch.setattr(paths, "WINDOWS", False)
    assert paths.for_shell(words[2:4]) == "'seed=range(3)' optim.lr=0.1,1"
