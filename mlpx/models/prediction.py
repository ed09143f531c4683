"""From raw rows to a table of predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mlpx.data import read_inputs
from mlpx.errors import InputError
from mlpx.models import destination, tables
from mlpx.models.member import Member
from mlpx.models.model import Shelf, predict


def predict_table(members: Sequence[Member], given: Any, workers: int) -> pd.DataFrame:
    """A row for each row of a file, DataFrame or array: `prediction`, then each class's probability."""
    encoding = members[0].encoding
    estimates = predict(members, read_inputs(given, encoding), workers)
    if len(lost := np.flatnonzero(~np.isfinite(estimates).all(axis=1))):
        raise InputError(f"The network overflows on row {lost[0] + 1:,}. Check that row for huge values.")
    if not encoding.classes:
        return pd.DataFrame({"prediction": estimates[:, 0]})
    labels = pd.Categorical.from_codes(estimates.argmax(axis=1), pd.Index(encoding.classes))
    probabilities = {f"probability_{label}": estimates[:, k] for k, label in enumerate(encoding.classes)}
    return pd.DataFrame({"prediction": labels, **probabilities})


def predict_file(shelf: Shelf, file: Path, output: Path | None = None, trial: str | None = None) -> str:
    """Write the predictions for `file` to `output`, or to standard output, and say what was done."""
    if output is not None:
        tables.check_suffix(output)
        destination.check(output, shelf.study, file)
    members = shelf.members(trial)
    table = predict_table(members, file, shelf.workers)
    tables.write(table, output)
    model = f"trial {members[0].trial}" if len(members) == 1 else f"the average of {len(members)} trials"
    rows = f"{len(table):,} row" + "s" * (len(table) != 1)
    return f"Predicted {rows} with {model}" + (f": {output}" if output else ".")
