"""An HTTP response, read as the plan says. Nothing is parsed until somebody asks."""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Outcome
from tenantbleed.plan.protocols import graphql
from tenantbleed.targets.http import streams
from tenantbleed.targets.http.cookies import update_jar
from tenantbleed.targets.http.statuses import meaning_of, refusal_in_body
from tenantbleed.targets.http.waits import asked_wait
from tenantbleed.targets.protocol import StoredRecord
from tenantbleed.targets.reading import ExtractingReply, Reading, answer_text
from tenantbleed.targets.transport.base import Response, join_headers

_OK: tuple[Outcome, Problem] = ("ok", Problem.NONE)
_SSE_STARTS = (b"data:", b"event:")
_MOST_OF_UNFINISHED = 512 * 1024  # bytes read as events: all of an endless stream would take seconds

ReadReply = Callable[[Reading, Response], "HttpReply"]


class HttpReply(ExtractingReply):
    __slots__ = (
        "_body",
        "_events",
        "_kind",
        "_response",
        "code",
        "complete",
        "ended_at",
        "label",
        "outcome",
        "problem",
        "started_at",
    )

    outcome: Outcome
    problem: Problem
    label: str

    def __init__(self, reading: Reading, response: Response) -> None:
        self._reading, self._response, self._body = reading, response, streams.as_utf8(response.body)
        self._events: list[streams.StreamEvent] | None = None
        self.code, self.complete = response.status, response.complete
        self.started_at, self.ended_at = response.started_at, response.ended_at
        content_type = dict(response.headers).get(b"content-type", b"")
        declared = "sse" if self._body.startswith(_SSE_STARTS) else streams.stream_kind(content_type)
        self._kind: streams.StreamKind | None = declared or reading.operation.stream
        self.label = ""
        self.outcome, self.problem = self._classify()
        if self.problem and not self.label:
            self.label = str(self.problem)

    @property
    def sent(self) -> bool:
        return self._response.sent

    @property
    def stale(self) -> bool:
        return self._response.stale

    @property
    def first_byte_at(self) -> float:
        return self._response.first_byte_at

    def _classify(self) -> tuple[Outcome, Problem]:
        request, status, problem = self._reading.request, self.code, self._response.problem
        if not status:
            return "unknown" if self.sent else "failed", problem
        # These come before the plan's refusals, or a spent limit or login would read as "no such record".
        if status == 403 and self.retry_after() is not None:
            self.label = "status 403, with a time to wait"
            return "throttled", Problem.THROTTLED
        if request.graphql is not None and self.complete and b'"errors"' in self._body:
            for expression, meant in graphql.STATUSES.items():
                if self._holds(expression):
                    return meaning_of(meant, request.status.refused)
        if request.refused and self.complete and self._holds(request.refused):
            self.label = "refused in the body"
            return "refused", refusal_in_body(status)
        if not (status in request.status.ok if request.status.ok else 200 <= status < 300):
            self.label = f"status {status}"
            return meaning_of(status, request.status.refused)
        if not self.complete:
            return "unknown" if problem in (Problem.TIMEOUT, Problem.ABORTED) else "failed", problem
        if request.error and self._holds(request.error):
            is_unrun = request.graphql is not None and self._holds(graphql.NOT_RUN)
            return "failed", Problem.REJECTED if is_unrun else Problem.ERROR_IN_BODY
        if self._kind and self._has_error_event():
            return "failed", Problem.ERROR_IN_STREAM
        return _OK

    def _has_error_event(self) -> bool:
        # A plan's own `error` knows the service better, and a span or an audit event may record an error.
        by_data = not self._reading.request.error and self._reading.operation.surface not in (
            "spans",
            "events",
        )
        return any(event.name == "error" or (by_data and streams.is_error(event)) for event in self._read())

    def discard(self) -> None:
        self._response.body = self._body = b""
        self._events = None

    def _read(self) -> list[streams.StreamEvent]:
        """A body that is no stream is one event, as is the one document that may come in a stream's place."""
        if self._events is None:
            is_cut = self._kind and not (self.complete or self._reading.operation.listen)
            body = self._body[:_MOST_OF_UNFINISHED] if is_cut else self._body
            document = streams.parse_json(body)
            if document is not UNSET:
                self._events = [streams.StreamEvent("", document, None, len(body))]
            elif self._kind and (events := streams.read_events(body, self._kind)):
                self._events = events
            else:
                text = body.decode(errors="replace").strip()
                self._events = [streams.StreamEvent("", text, text, len(body))] if text else []
        return self._events

    def documents(self) -> list[Any]:
        return [event.data for event in self._read()]

    def _from_headers(self, expression: str) -> list[str]:
        source, _, name = expression.partition(":")
        if source == "header":
            return self._header(name.lower().encode())
        jar: dict[str, str] = {}
        update_jar(jar, self._response.headers)
        return [jar[name]] if jar.get(name) else []

    def _header(self, wanted: bytes) -> list[str]:
        found = (value.strip() for name, value in self._response.headers if name == wanted)
        return [value.decode(errors="replace") for value in found if value]

    def _deltas(self) -> list[tuple[str, int]]:
        """Each piece of the answer, and where in the body its event ends."""
        operation = self._reading.operation
        if operation.text is None:
            return []
        lookup = self._lookup(operation.text)
        return [
            (text, event.end)
            for event in self._read()
            if not (operation.event and event.name) or event.name == operation.event
            if (text := answer_text(lookup(event.data)))
        ]

    def texts(self) -> list[bytes]:
        response = self._response
        texts = [self._body, join_headers(response.headers)]
        if self._kind:
            joined = dict.fromkeys([self.text() or "", *streams.joined_deltas(self._read())])
            texts += [text.encode(errors="replace") for text in joined if text]
        elif self._reading.operation.text:
            answer = (self.text() or "").encode(errors="replace")
            if answer not in self._body:  # one document may hold an answer in parts
                texts.append(answer)
        if self._body is not response.body:
            texts.append(response.body)  # in case binary data only looked like UTF-16
        if response.stray:
            texts.append(response.stray)
        return texts

    def text(self) -> str | None:
        deltas = self._deltas()
        if not deltas:
            return None
        return deltas[-1][0] if self._reading.operation.snapshots else "".join([text for text, _ in deltas])

    def first_token_at(self) -> float:
        arrivals = self._response.arrivals
        if not (self._kind and arrivals):
            return 0.0
        if self._reading.operation.text is None:
            ends = [event.end for event in self._read()]
        else:
            ends = [end for _, end in self._deltas()]
        if not ends:
            return 0.0
        return next((at for at, length in arrivals if length >= ends[0]), arrivals[-1][0])

    def retry_after(self) -> float | None:
        return asked_wait(self._response.headers)

    def records(self) -> list[StoredRecord] | None:
        expression = self._reading.operation.records
        if expression is None or not self.complete:
            return None
        # A login page or a broken document must not read as "there are no records".
        for event in self._read() if expression != "@" else ():
            if event.text is not None:
                return None
        return self._records_at(expression)
