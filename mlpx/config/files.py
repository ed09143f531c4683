"""The YAML files that Hydra may compose: the bundled ones, and over them the user's."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from mlpx.config.hydra_keys import is_needless
from mlpx.config.schema import GROUPS, displaced, leaves
from mlpx.errors import InputError

# A wheel holds conf/ and experiments/ inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
SUFFIXES = (".yaml", ".yml")

# Files in these groups may set any key. `user` holds the files at the top of the user's folder.
GLOBAL_GROUPS = ("experiment", "user")

# Where stock Hydra keeps a file's grid.
_HYDRA_GRID = "hydra.sweeper.params."


@dataclass(frozen=True)
class Files:
    """Paths by the name that Hydra knows them under, such as optim/adam."""

    bundled: dict[str, Path]
    own: dict[str, Path]

    @classmethod
    def find(cls, config_dir: str | Path | None = None) -> "Files":
        bundled = _scan(ROOT / "conf") | _scan(ROOT / "experiments", "experiment/")
        if config_dir is None:
            return cls(bundled, {})
        folder = expanded(config_dir)
        if not folder.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        own = {name if "/" in name else f"user/{name}": path for name, path in _scan(folder).items()}
        return cls(bundled, _scan(folder / "experiments", "experiment/") | own)

    def names(self) -> list[str]:
        return sorted(self.bundled | self.own)

    def options(self, group: str) -> list[str]:
        return [name.removeprefix(f"{group}/") for name in self.names() if name.startswith(f"{group}/")]

    def is_group(self, key: str) -> bool:
        return key in GROUPS or bool(self.options(key))

    def adopt(self, experiment: str) -> str:
        """The name of an experiment, which may have been given as the path of its file."""
        path = expanded(experiment)
        if path.suffix not in SUFFIXES:
            return experiment
        if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an overlong name.
            name = f"file-{len(self.own)}"
            self.own[f"experiment/{name}"] = path
            return name
        return experiment.removesuffix(path.suffix)

    def read(self, name: str) -> tuple[DictConfig, str | None]:
        """A file's content and package. The user's experiment replaces ours; other files overlay ours."""
        paths = [files[name] for files in (self.bundled, self.own) if name in files]
        is_global = name.partition("/")[0] in GLOBAL_GROUPS
        package = "_global_" if is_global else _package(paths[-1])
        prefix = "" if package == "_global_" else f"{package or name.rpartition('/')[0]}."
        content = OmegaConf.create()
        for path in paths[-1:] if is_global else paths:
            try:
                for key, value in _settings(_load(path), prefix, is_global).items():
                    OmegaConf.update(content, key, value, merge=False)
            except (YAMLError, OmegaConfBaseException, OSError, ValueError, RecursionError) as error:
                raise InputError(f"{path} could not be read: {error}") from error
        return content, package


def expanded(path: str | Path) -> Path:
    """A path with ~ as the home folder. Unlike Path.expanduser, it takes ~name for a file's name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _scan(folder: Path, prefix: str = "") -> dict[str, Path]:
    paths = (path for depth in range(3) for path in sorted(folder.glob("*/" * depth + "*.y*ml")))
    return {
        prefix + path.relative_to(folder).with_suffix("").as_posix(): path
        for path in paths
        if path.suffix in SUFFIXES
    }


def _load(path: Path) -> dict[Any, Any]:
    with path.open("rb") as file:  # Given bytes, PyYAML reads the byte-order mark of UTF-8 and UTF-16.
        content = OmegaConf.to_container(OmegaConf.load(file))
    if not isinstance(content, dict):
        raise InputError("it must hold `key: value` lines, not a list.")
    return content


def _package(path: Path) -> str | None:
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        match line.replace("#", "# ", 1).split():
            case ["#", "@package", package]:
                return package
    return None


def _settings(content: dict[Any, Any], prefix: str, is_global: bool) -> dict[str, Any]:
    """A file's values by dotted key, so that `optim.lr: 0.1` and its nested form mean the same."""
    whole = {key: value for key in ("defaults", "grid", "cases") if (value := content.pop(key, None))}
    if not isinstance(whole.get("defaults", []), list) or not isinstance(whole.get("grid", {}), dict):
        raise InputError("`defaults` must be a list, and `grid` must hold `key: values` lines.")
    if is_global:
        choices = [{key: content.pop(key)} for key in GROUPS if isinstance(content.get(key), str)]
        whole["defaults"] = _as_overrides([*whole.get("defaults", []), *choices])
    values = {}
    for key, value in leaves(content):
        if key.startswith(_HYDRA_GRID):
            whole.setdefault("grid", {})[key.removeprefix(_HYDRA_GRID)] = value
        elif not (key in GROUPS and value is None) and not is_needless(key, value):
            values[key] = value
    blanks = displaced({prefix + key: value for key, value in values.items()})
    return {key.removeprefix(prefix): None for key in blanks} | values | whole


def _as_overrides(defaults: Iterable[Any]) -> list[Any]:
    """Choosing a group in an experiment overrides the default choice, however it is written."""
    others, overrides = [], []
    for entry in defaults:
        key, choice = next(leaves(entry), ("", None)) if isinstance(entry, dict) else ("", None)
        group = key.removeprefix("override ").strip(" /")
        if group in GROUPS:
            overrides.append({f"override /{group}": choice})
        elif not is_needless(group, choice):
            (overrides if key.startswith("override ") else others).append(entry)
    return others + overrides
