"""One split of the data, encoded and ready to train on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    """Inputs (N, I), C-contiguous and finite, and targets (N,): class indices, or float64 amounts."""

    x: np.ndarray
    y: np.ndarray


class Shape(NamedTuple):
    """The size of a dataset, which is all that grouping trials needs to know of it."""

    inputs: int
    outputs: int
    train: int
    val: int
    test: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """The `train`, `val` and `test` rows; the last two may be empty. No `classes` means regression.

    Amounts stay in the target's own units. A network learns (y - target_mean) / target_scale.
    Amounts that are `counts` are never predicted below zero.
    """

    parts: Mapping[str, Rows]
    classes: tuple[str, ...] = ()
    target_mean: float = 0.0
    target_scale: float = 1.0
    counts: bool = False

    @property
    def shape(self) -> Shape:
        counts = (len(self.parts[part].y) for part in ("train", "val", "test"))
        return Shape(self.parts["train"].x.shape[1], len(self.classes) or 1, *counts)

    def amounts(self, outputs: np.ndarray) -> np.ndarray:
        """A regression network's outputs (..., 1) in the target's own units (...)."""
        return to_amounts(outputs[..., 0], self.target_mean, self.target_scale, self.counts)


def to_amounts(outputs: np.ndarray, mean: float, scale: float, counts: bool) -> np.ndarray:
    amounts = outputs.astype(np.float64) * scale + mean
    return np.maximum(amounts, 0) if counts else amounts
