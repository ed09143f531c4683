"""Tables held in memory: pandas, polars and Arrow frames, arrays and sparse matrices."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from mlpx.data.arrays import dense
from mlpx.errors import InputError


def with_names(given: Any) -> pd.DataFrame | None:
    """Any library's frame as a pandas one. None for anything else."""
    if isinstance(given, pd.DataFrame):
        return given
    frame = nw.from_native(pa.table(given) if isinstance(given, pa.RecordBatch) else given, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else None


def as_frame(given: Any) -> pd.DataFrame:
    """A frame, or rows by columns in any form, whose columns are then named by position."""
    if (frame := with_names(given)) is not None:
        return frame
    given = dense(given)
    shape = given.shape if isinstance(given, np.ndarray) else np.array(given, object).shape
    if len(shape) != 2:
        raise InputError(f"A table must be rows by columns, but this one has the shape {shape}.")
    return pd.DataFrame(given)


def index_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """The levels of an index that may say something about the rows: any but plain numbers with no name."""
    levels = (frame.index.get_level_values(number) for number in range(frame.index.nlevels))
    return {
        str(level.name or "index"): pd.Series(level)
        for level in levels
        if level.name not in frame.columns and (level.name or not pd.api.types.is_numeric_dtype(level))
    }
