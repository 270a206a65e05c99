"""The former name of `judge.index`, until its last users have moved."""

from tenantbleed.judge.index import HistoryIndex, is_rejection

Ledger = HistoryIndex

__all__ = ["Ledger", "is_rejection"]
