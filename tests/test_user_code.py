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


HEAD = "from torch import nn\nimport functools, dataclasses\n"
USE = "\ndef build(inputs, outputs): return "
FORMS = {
    "a default": "act = nn.ReLU\ndef build(inputs, outputs, act=act): return act()",
    "a namesake": "act = nn.ReLU\nclass build:\n def __init__(self, act): ...\n def f(self): return act()",
    "an update": f"CFG = {{}}\nCFG.update(act=nn.ReLU){USE}CFG['act']()",
    "a registry": f"R = []\n@R.append\ndef act(): return nn.ReLU(){USE}R[0]()",
    "a closure": "def maker(act): return lambda inputs, outputs: act()\nbuild = maker(nn.ReLU)",
    "a partial": "def net(inputs, outputs, act): return act()\nbuild = functools.partial(net, act=nn.ReLU)",
    "a decorator": f"@functools.cache\ndef act(): return nn.ReLU(){USE}act()",
    "a dataclass": f"@dataclasses.dataclass\nclass C:\n act: object\nc = C(nn.ReLU){USE}c.act()",
    "a layer": f"ACT = nn.ReLU(){USE}ACT",
    "a late import": "def build(inputs, outputs):\n from layers import Bend\n return Bend()",
    "a lookup": f"import layers{USE}getattr(layers, 'Bend')()",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_is_seen_however_the_value_reaches_the_factory(edit, monkeypatch, form):
    monkeypatch.setitem(FILES, "nets", HEAD + FORMS[form])
    assert edit() == edit() != edit("ReLU", "Tanh")


def test_what_the_code_changes_as_it_runs_is_no_edit(edit, monkeypatch):
    body = "global N; N += 1; SEEN.append(N); CACHE[N] = 1; Net.built += 1"
    source = f"N, SEEN, CACHE = 0, [], {{}}\nclass Net: built = 0\ndef build():\n {body}"
    monkeypatch.setitem(FILES, "nets", source)
    before = edit()
    sys.modules["nets"].build()
    assert code_digest("nets:build") == before


def test_a_file_edited_since_its_import_is_not_taken_for_the_code_that_runs(edit, tmp_path):
    (tmp_path / "nets.py").write_text("def build(): return 'imported'")
    importlib.import_module("nets")
    (tmp_path / "nets.py").write_text("def build(): return 'edited since'")
    with pytest.raises(mlpx.InputError, match="edited since Python imported it"):
        code_digest("nets:build")


def test_a_notebooks_definitions_count_too(edit, monkeypatch):
    edit()
    notebook, digests = types.ModuleType("notebook"), set()
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    vars(notebook)["layers"] = sys.modules["layers"]
    for width in [3], [4]:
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


def test_code_that_never_trained_can_be_mended_in_the_same_study(edit, tmp_path):
    keys = "data=moons", "backend=module", "model.factory=nets:build", "train.epochs=1", "report=false"
    failing = "class Bend(nn.ReLU):\n def forward(self, x):\n  assert len(x) < 9\n  return x"
    edit("from torch.nn import ReLU as Bend", f"from torch import nn\n{failing}")
    assert mlpx.run(*keys, f"out={tmp_path}/study", quiet=True).trials["status"].tolist() == ["failed"]
    edit()
    assert mlpx.run(*keys, f"out={tmp_path}/study", quiet=True).trials["status"].tolist() == ["ok"]
    edit("ReLU as", "Tanh as")
    with pytest.raises(mlpx.InputError, match="has changed"):
        mlpx.open(tmp_path / "study", factories=["nets:build"]).module()
