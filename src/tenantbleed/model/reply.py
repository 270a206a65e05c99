"""How a call ended, in terms that fit every protocol."""

from typing import Any, Protocol

from tenantbleed.model.history import StoredRecord
from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Outcome


class Reply(Protocol):
    """The methods parse on first use."""

    outcome: Outcome
    problem: Problem
    label: str  # the problem as reports word it: a few fixed words, never the target's text
    code: int  # the protocol's own number, to be shown as evidence; nothing is decided by it
    complete: bool  # False if any part of the response was not read or could not be decoded
    started_at: float  # time.perf_counter() when the request's last byte was written
    ended_at: float

    @property
    def sent(self) -> bool:
        """False if the request surely never left."""

    @property
    def stale(self) -> bool:
        """A reused connection closed before one byte of the response."""

    @property
    def first_byte_at(self) -> float:
        """0.0 if none came."""

    def texts(self) -> list[bytes]:
        """Everything to scan: the body (decompressed), then the headers, then a stream's joined deltas."""

    def first_token_at(self) -> float:
        """When a stream's first text arrived, or 0.0."""

    def retry_after(self) -> float | None: ...

    def record_id(self) -> Any:
        """By the operation's `id`, or None."""

    def records(self) -> list[StoredRecord] | None:
        """By the operation's `records`; None if it has none or the body cannot be read so."""

    def text(self) -> str | None:
        """An answer, by the operation's `text`."""

    def captures(self) -> dict[str, Any]:
        """By the operation's `capture`, leaving out those that gave nothing."""

    def cursor(self) -> Any:
        """By the operation's `next`, or None."""

    def reply_id(self) -> str | None: ...

    def pending(self) -> bool:
        """Whether this reply to a poll does not yet satisfy `until`."""

    def documents(self) -> list[Any]:
        """The decoded body, or each event of a stream."""

    def discard(self) -> None:
        """Free the body, which may be megabytes. Only the attributes and `retry_after` work afterwards."""
