"""Moved to `crossings`."""

from tenantbleed.judge.crossings import is_planting

__all__ = ["is_planting"]
