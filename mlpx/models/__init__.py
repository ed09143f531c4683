"""Trained networks put to use: chosen on validation, averaged, asked for predictions and exported."""

from mlpx.models.averaging import average
from mlpx.models.exporting import export
from mlpx.models.model import Shelf
from mlpx.models.prediction import predict_file, predict_table

__all__ = ["Shelf", "average", "export", "predict_file", "predict_table"]
