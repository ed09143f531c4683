"""Numba's disk cache, where there is a place for one."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compile_once(function: Callable[..., Any], **flags: Any) -> Any:
    compiled: Any = numba.njit(**flags)(function)
    with suppress(RuntimeError):  # With no folder to write in, every run compiles.
        compiled.enable_caching()
    return compiled
