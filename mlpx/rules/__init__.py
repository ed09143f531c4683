"""Which configurations can be trained, and which keys apply to each."""

from mlpx.rules.combinations import Conflict, check_asked, settle, trim, validate
from mlpx.rules.values import MAX_SEED, MAX_TRIALS, METRICS

__all__ = ["MAX_SEED", "MAX_TRIALS", "METRICS", "Conflict", "check_asked", "settle", "trim", "validate"]
