"""The kernels' entry points, compiled once for each number type and kept in Numba's disk cache."""

from functools import cache
from pathlib import Path
from typing import Any

import mlpx.formulas
from mlpx.backends.cpu.epochs import run_epochs
from mlpx.backends.cpu.simd import FLAGS, VECTOR_BYTES
from mlpx.backends.job import Part
from mlpx.formulas.activations import ACTIVATIONS
from mlpx.formulas.caching import compile_once, sources_in


@cache
def entry(function: Any, dtype: str) -> Any:
    """Python lays memory out for one vector width, and code compiled for another would misread it."""
    sources = sources_in(Path(__file__).parent, Path(mlpx.formulas.__file__).parent)
    return compile_once(function, (dtype, VECTOR_BYTES, list(ACTIVATIONS), Part._fields, sources), **FLAGS)


def is_cached(dtype: str) -> bool:
    kernel = entry(run_epochs, dtype)
    folder = kernel.stats.cache_path
    return folder is not None and any(Path(folder).glob(f"*{kernel.py_func.__qualname__}*.nbc"))
