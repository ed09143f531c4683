"""The kernels' entry points, compiled once for each number type and kept in Numba's disk cache."""

import hashlib
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import mlpx.formulas
from mlpx.backends.caching import compile_once
from mlpx.backends.cpu.epochs import run_epochs
from mlpx.backends.cpu.simd import FLAGS


def sources_digest() -> str:
    folders = Path(__file__).parent, Path(mlpx.formulas.__file__).parent
    sources = b"".join(path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:16]


@cache
def entry(function: Any, dtype: str) -> Any:
    # Numba names its cache files after the function, and would miss an edit to any other file.
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{dtype}_{sources_digest()}"
    return compile_once(copy, **FLAGS)


def is_cached(dtype: str) -> bool:
    kernel = entry(run_epochs, dtype)
    folder = kernel.stats.cache_path
    return folder is not None and any(Path(folder).glob(f"*{kernel.py_func.__qualname__}*.nbc"))
