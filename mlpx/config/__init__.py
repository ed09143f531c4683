"""Overrides and YAML in, a validated plan out. Hydra goes no further than this package."""

from mlpx.config.planning import plan

__all__ = ["plan"]
