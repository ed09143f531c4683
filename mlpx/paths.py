"""Paths as people type them."""

import os
from pathlib import Path


def as_typed(path: str | os.PathLike[str]) -> Path:
    """A path with ~ expanded. `Path.expanduser` would raise for a name such as ~old.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
