"""Trials and data in, results out. torch and Numba are imported only for the engines that use them."""

from mlpx.backends.engines import outputs, prepare, train
from mlpx.backends.grouping import form_groups
from mlpx.backends.job import is_independent

__all__ = ["form_groups", "is_independent", "outputs", "prepare", "train"]
