"""Generate or read rows, split them and encode them.

The names below are imported on first use, so that checking `data.*` keys needs neither NumPy nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlpx.data.encoding import Encoding
    from mlpx.data.loader import Loader, load, read_inputs
    from mlpx.data.source import Source

__all__ = ["Encoding", "Loader", "Source", "load", "read_inputs"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("mlpx.data.loader"), name)
