"""From a plan to a study: group the trials, hand the groups to an executor, and commit what comes back."""

from mlpx.runner.fitting import retrain
from mlpx.runner.reproducing import Comparison, reproduce
from mlpx.runner.running import Outcome, run

__all__ = ["Comparison", "Outcome", "reproduce", "retrain", "run"]
