"""Which configurations can be trained, and which keys apply to each."""

from mlpx.rules.combinations import LOSS_KEYS, Conflict, check_asked, check_same_loss, settle, trim, validate
from mlpx.rules.values import MAX_SEED, MAX_TRIALS, METRICS

__all__ = [
    "LOSS_KEYS",
    "MAX_SEED",
    "MAX_TRIALS",
    "METRICS",
    "Conflict",
    "check_asked",
    "check_same_loss",
    "settle",
    "trim",
    "validate",
]
