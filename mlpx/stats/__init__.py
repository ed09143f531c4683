"""From a table of trials to a table of configurations: means, intervals, ranks and ties."""

from mlpx.stats.design import Design
from mlpx.stats.summary import members, summarise

__all__ = ["Design", "members", "summarise"]
