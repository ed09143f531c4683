"""A user's source is part of a trial's identity."""

import importlib
import sys
import types

import pytest

import mlpx
from mlpx.user_code import code_digest

NETS = '''
from torch import nn
import layers
from sizes import WIDTH

GAIN = {"last": 1}

def block(inputs):
    """One layer."""
    return nn.Sequential(nn.Linear(inputs, WIDTH), layers.Bend())

def build(inputs, outputs):
    study = nn.Linear(WIDTH * GAIN["last"], outputs)
    return nn.Sequential(block(inputs), study)

study = "unrelated"
'''
FILES = {"nets": NETS, "layers": "from torch.nn import ReLU as Bend\n", "sizes": "WIDTH = 3\nOTHER = 1\n"}


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Write the user's modules with one change, as a new process would find them."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(old="", new=""):
        assert any(old in source for source in FILES.values())
        for name, source in FILES.items():
            (tmp_path / f"{name}.py").write_text(source.replace(old, new) if old else source)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return code_digest("nets:build")

    yield write
    for name in FILES:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("block(inputs), study", "block(inputs), nn.Tanh(), study"),
        ("layers.Bend()", "nn.Tanh()"),
        ("ReLU as", "Tanh as"),
        ("WIDTH = 3", "WIDTH = 4"),
        ('study = "unrelated"', 'GAIN["last"] = 2'),
    ],
)
def test_an_edit_to_anything_that_the_name_depends_on_changes_its_digest(edit, old, new):
    assert edit() != edit(old, new) is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("One layer.", "Another docstring."),
        ("GAIN = {", "# A comment.\ndef other(): ...\n\n\nGAIN  =  {"),
        ("unrelated", "still unrelated"),
        ("OTHER = 1", "OTHER = 2"),
        ("import WIDTH", "import OTHER, WIDTH"),
    ],
)
def test_other_edits_do_not(edit, old, new):
    assert edit() == edit(old, new) is not None


def test_a_notebooks_definitions_count_too(edit, monkeypatch):
    edit()
    notebook, digests = types.ModuleType("notebook"), set()
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    for width in 3, 4:
        vars(notebook)["WIDTH"] = width
        notebook.block = types.FunctionType(sys.modules["nets"].block.__code__, vars(notebook))
        digests.add(code_digest("notebook:block"))
    assert len(digests) == 2


def test_edited_code_neither_joins_a_study_nor_gets_its_weights(edit, tmp_path):
    keys = "data=moons", "backend=module", "model.factory=nets:build", "train.epochs=1", "report=false"
    edit()
    study = mlpx.run(*keys, f"out={tmp_path}/old", quiet=True)
    edit("ReLU as", "Tanh as")
    for attempt in study.module, study.reproduce, lambda: mlpx.run(*keys, "seed=1", f"out={study.path}"):
        with pytest.raises(mlpx.InputError, match=r"code of model\.factory=nets:build has changed"):
            attempt()
    assert mlpx.run(*keys, f"out={tmp_path}/new", quiet=True).trials["trial"][0] != study.trials["trial"][0]
    edit()
    assert study.module()
