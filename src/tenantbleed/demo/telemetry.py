"""Spans, one for each request, and events, one for each change. Events keep old text, as an audit trail."""

from collections import deque
from collections.abc import Hashable

from tenantbleed.demo.access import in_session
from tenantbleed.demo.agent import clip
from tenantbleed.demo.bounded import Expiring
from tenantbleed.demo.records import Caller, Record
from tenantbleed.demo.web import Json, Request

SPANS_KEPT = 16
EVENTS_KEPT = 32


class Telemetry:
    """Right: a session reads its own spans, and the events of the records that it may see."""

    def __init__(self) -> None:
        self._spans: Expiring[deque[tuple[str, bytes]]] = Expiring(size=8192, seconds=3600)
        self._events: Expiring[deque[tuple[str, Record, str]]] = Expiring(size=1024, seconds=3600)

    def span_key(self, caller: Caller) -> Hashable:
        return caller

    def event_key(self, caller: Caller) -> Hashable:
        return caller[:2]

    def trace(self, caller: Caller, request: Request) -> None:
        key = self.span_key(caller)
        if (spans := self._spans.get(key)) is None:
            self._spans.put(key, spans := deque(maxlen=SPANS_KEPT))
        spans.append((request.method, request.headers.get(b"x-request-id", b"")[:128]))

    def publish(self, kind: str, record: Record) -> None:
        key = self.event_key(record.owner)
        events = self._events.get(key) or deque(maxlen=EVENTS_KEPT)
        events.append((kind, Record(record.id, record.number, *record.owner, "", {}), clip(record.text)))
        self._events.put(key, events)

    def spans(self, caller: Caller) -> list[Json]:
        spans = self._spans.get(self.span_key(caller)) or ()
        return [{"method": method, "request_id": id_.decode("latin-1")} for method, id_ in spans]

    def events(self, caller: Caller) -> list[Json]:
        events = self._events.get(self.event_key(caller)) or ()
        return [
            {"type": kind, "memory": record.id, "text": text}
            for kind, record, text in events
            if in_session(caller, record)
        ]


class SpansByUser(Telemetry):
    def span_key(self, caller: Caller) -> Hashable:
        return caller.user


class EventsByTenant(Telemetry):
    def event_key(self, caller: Caller) -> Hashable:
        return caller.tenant
