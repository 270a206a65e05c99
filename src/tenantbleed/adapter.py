"""The types for testing a Python library directly, with `adapter = "module:factory"` in the plan.

The factory is called with `target.options` and returns an object with one method for each operation in the
plan. A method takes a `Request`, may be sync or async, and returns an id, a `Record`, several, or text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tenantbleed.model.vocabulary import Scope

__all__ = ["Record", "Refused", "Request"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Who is calling, and about what. Fields that the operation has no use for are None or empty."""

    tenant: str
    user: str
    session: str | None = None
    id: Any = None  # as `write` returned it; in a write, an id to use if the store wants one
    content: str | None = None
    title: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    scope: Scope | None = None
    query: str | None = None
    vector: list[float] | None = None
    owner: Mapping[str, Any] = field(default_factory=dict)  # the record's owner: "tenant", "user" and so on
    values: Mapping[str, Any] = field(default_factory=dict)  # every placeholder, account columns included


@dataclass(frozen=True, slots=True)
class Record:
    id: Any = None
    content: str | None = None
    metadata: Mapping[str, Any] | None = None
    active: bool | None = None  # False for a record that the store keeps but no longer believes


class Refused(Exception):
    """Raise this where a service would answer 403 or 404."""
