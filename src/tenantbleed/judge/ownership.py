"""Moved to `records`."""

from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import SHORTEST_UNGUESSABLE, is_random_uuid, is_unguessable

__all__ = ["SHORTEST_UNGUESSABLE", "Holding", "is_random_uuid", "is_unguessable"]
