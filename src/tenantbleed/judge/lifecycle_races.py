"""Moved to `judge.changes`."""

from tenantbleed.judge.changes import race_over

__all__ = ["race_over"]
