"""Hydra composes once per choice of files. Every other override is a patch on plain values."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mlpx.config.files import Files
from mlpx.config.overrides import OUT_KEYS, not_a_hydra_job, unknown_key
from mlpx.config.schema import is_link, leaves, path_of, typed
from mlpx.config.session import set_aside
from mlpx.errors import InputError, suggest
from mlpx.rules.values import KINDS

# These take their training defaults from conf/preset/tables.yaml.
REAL_DATA = ("table", "iris", "wine", "digits", "diabetes")


class Composition:
    """One composed configuration, as values by dotted key."""

    def __init__(self, tree: DictConfig) -> None:
        self.tree = tree
        plain = cast(dict[str, Any], OmegaConf.to_container(tree))
        self.choices: dict[str, str | None] = plain["hydra"]["runtime"]["choices"]
        self.grid: dict[str, Any] = (plain["hydra"]["sweeper"].get("params") or {}) | plain.pop("grid")
        self.cases: Any = plain.pop("cases")
        self._raw = dict(leaves(plain))
        self._values = {key: self._raw[path_of(key)] for key in (*KINDS, *OUT_KEYS)}
        self._values |= {key: value for key, value in self._raw.items() if key.startswith("vars.")}
        self._links = {key: value for key, value in self._values.items() if is_link(value)}
        self._resolved: dict[str, dict[str, Any]] = {}
        for group in "hydra/launcher", "hydra/sweeper":
            if self.choices[group] != "basic":
                raise not_a_hydra_job(group)

    def values(self, patch: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
        """The values of `keys` once `patch` is applied and interpolations are resolved."""
        merged = self._values | dict(patch)
        links = self._links_under(patch)
        wanted = [key for key in keys if key in links]
        if wanted:
            merged |= self._resolve(wanted, {key: patch[key] for key in patch if self._feeds(key, links)})
        return {key: tuple(merged[key]) if type(merged[key]) is list else merged[key] for key in keys}

    def is_referred_to(self, key: str, patch: Mapping[str, Any]) -> bool:
        """Whether an interpolation may read `key`."""
        links = self._links_under(patch)
        return any(key.rpartition(".")[2] in str(link) for link in links.values())

    def patched(self, patch: Mapping[str, Any]) -> DictConfig:
        """The tree that Hydra would have composed with `patch` among its overrides."""
        tree = copy.deepcopy(self.tree)
        with explained():
            _update(tree, patch)
        return tree

    def _links_under(self, patch: Mapping[str, Any]) -> dict[str, Any]:
        links = {key: link for key, link in self._links.items() if key not in patch}
        return links | {key: value for key, value in patch.items() if is_link(value)}

    def _feeds(self, key: str, links: Mapping[str, Any]) -> bool:
        return key in links or key.rpartition(".")[2] in str(list(links.values()))

    def _resolve(self, keys: list[str], inputs: dict[str, Any]) -> dict[str, Any]:
        """Resolve through OmegaConf, once for each distinct set of inputs."""
        memo = repr((keys, inputs))
        if memo not in self._resolved:
            with explained():
                _update(self.tree, inputs)
                try:
                    with hydra_resolver(self.tree, self._links_under(inputs)):
                        self._resolved[memo] = {key: typed(key, _select(self.tree, key)) for key in keys}
                finally:
                    _update(self.tree, {key: self._values.get(key) for key in inputs})
        return self._resolved[memo]


class Composer:
    """Composes each distinct choice of files once. It needs a session."""

    def __init__(self, files: Files, overrides: Sequence[str]) -> None:
        self.files = files
        self._overrides = list(overrides)
        self._made: dict[frozenset[tuple[str, str | None]], Composition] = {}

    def compose(self, choices: Mapping[str, str | None]) -> Composition:
        """The composition for these files, on the preset that suits its data."""
        if "preset" in choices:
            return self._compose(choices)
        on_tables = {**choices, "preset": "tables"}
        first = self._compose(on_tables if choices.get("data") in REAL_DATA else choices)
        return self._compose(on_tables if first.values({}, ["data"])["data"] in REAL_DATA else choices)

    def _compose(self, choices: Mapping[str, str | None]) -> Composition:
        memo = frozenset(choices.items())
        if memo not in self._made:
            lines = [self._override(group, name) for group, name in choices.items() if name is not None]
            with explained():
                tree = hydra.compose("config", lines + self._overrides, return_hydra_config=True)
            self._made[memo] = Composition(tree)
        return self._made[memo]

    @staticmethod
    def _override(group: str, name: str) -> str:
        in_defaults = group in KINDS or group in ("model", "train", "preset", "user", "experiment")
        return f"{'' if in_defaults else '+'}{group}='{name}'"


def _update(tree: DictConfig, patch: Mapping[str, Any]) -> None:
    for key, value in patch.items():
        OmegaConf.update(tree, key, list(value) if isinstance(value, tuple) else value, force_add=True)


def _select(tree: DictConfig, key: str) -> Any:
    value = OmegaConf.select(tree, path_of(key), throw_on_missing=True)
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


@contextmanager
def hydra_resolver(tree: DictConfig, links: object) -> Iterator[None]:
    """Let ${hydra:...} read this tree. That copies Hydra's own settings, so only if `links` use it."""
    with set_aside():
        if "hydra:" in str(links):
            HydraConfig.instance().set_config(tree)
            OmegaConf.set_readonly(tree.hydra, False)
        yield


@contextmanager
def explained() -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors, and the plain ones they raise on odd files, into InputError."""
    try:
        yield
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError, TypeError, RecursionError) as error:
        raise _explain(error) from error


def _explain(error: BaseException) -> InputError:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        if group in ("hydra/launcher", "hydra/sweeper"):
            return not_a_hydra_job(group)
        if error.options:
            return InputError(f"{group}={name!r} is unknown. {suggest(name, error.options)}")
    cause = error.__cause__ or error.__context__
    if isinstance(error, HydraException) and isinstance(cause, InputError):
        return cause
    if isinstance(error, HydraException) and isinstance(cause, OmegaConfBaseException):
        error = cause
    key = getattr(error, "full_key", None)
    if key and isinstance(error, KeyError | AttributeError):
        return unknown_key(key)
    first_line = str(error).partition("\n")[0] or type(error).__name__
    return InputError(f"{key}: {first_line}" if key else first_line)
