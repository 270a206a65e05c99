"""Moved to `records.permits`."""

from tenantbleed.records.permits import UNNAMED

__all__ = ["UNNAMED"]
