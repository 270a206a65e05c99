"""Why a try did not give what the plan says it gives, and what to write in the plan instead."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct

from tenantbleed.check.locating import Holds, id_guesses, id_names, is_field_name, records_at, spelt
from tenantbleed.check.sections import PROBLEM, WARNING
from tenantbleed.check.tap import Tapped
from tenantbleed.model.documents import JsonPath, leaves
from tenantbleed.model.history import Event, StoredRecord
from tenantbleed.model.problems import Problem
from tenantbleed.plan.openapi.naming import is_reference, last_name
from tenantbleed.plan.schema import Operation
from tenantbleed.targets.http import streams
from tenantbleed.targets.mcp.reply import McpReply
from tenantbleed.targets.protocol import Reply

Remark = tuple[str, str]

_MOST_FIELDS = 12
_MENDS = {
    Problem.REJECTED: "Compare the request's path, method and kind of body with the service's documentation.",
    Problem.UNAUTHENTICATED: "The credentials were not accepted: see target.headers and [auth].",
    Problem.FORBIDDEN: "This account may not do that, or a header such as a CSRF token is missing.",
    Problem.ABSENT: "See to the path, and to the base path in target.url.",
    Problem.REDIRECTED: "Redirects are not followed: name the final address, or see to the login.",
    Problem.THROTTLED: "It was still throttled after several tries.",
    Problem.TIMEOUT: "Raise `timeout` if the service is just slow.",
    Problem.TOO_LARGE: "Ask for less, or raise target.max_response_bytes.",
    Problem.UNFINISHED_JOB: "See to `poll.until`, or raise `poll.attempts`.",
}


class Try(Struct):
    """One operation, with its retries, polls and pages."""

    event: Event
    calls: list[Tapped] = []  # none for an adapter
    values: dict[str, Any] = {}
    reply: Reply | None = None  # the last; None if nothing could be sent

    @property
    def worked(self) -> bool:
        return self.event.outcome == "ok"

    @property
    def is_answered(self) -> bool:
        return self.event.outcome in ("ok", "refused")

    def settled(self, shows: bool) -> bool:
        return self.is_answered and self.event.found == shows

    @property
    def text(self) -> str:
        """All that the scanner sees of the last reply."""
        return b"\n".join(self.reply.texts()).decode(errors="replace") if self.reply else ""

    @property
    def stream(self) -> streams.StreamKind | None:
        return _stream_of(self.calls[-1]) if self.calls else None

    def documents(self) -> list[Any]:
        if isinstance(self.reply, McpReply):  # a plan's expressions see only the tool's result
            return self.reply.documents()
        if not self.calls:
            return decoded(self.reply.texts()[0]) if self.reply else []
        return [each for call in self.calls for each in decoded(call.response.body, _stream_of(call))]


def _stream_of(call: Tapped) -> streams.StreamKind | None:
    if call.response.body.startswith((b"data:", b"event:")):
        return "sse"
    return streams.stream_kind(dict(call.response.headers).get(b"content-type", b""))


def decoded(body: bytes, stream: streams.StreamKind | None = None) -> list[Any]:
    """The JSON document, or each event of the stream; nothing if the body is neither."""
    body = streams.as_utf8(body)
    if (document := streams.parse_json(body)) is not UNSET:
        return [document]
    return [event.data for event in streams.read_events(body, stream)] if stream else []


def fields(documents: list[Any], wanted: Holds = lambda value: value is not None) -> list[str]:
    """A key that may be data is shown as `*`."""
    paths = (path for document in documents for path, value in leaves(document) if wanted(value))
    masked = (tuple(key if is_field_name(key) else "*" for key in path) for path in paths)
    return list(dict.fromkeys(spelt(path).replace('"*"', "*") for path in masked))


def _toml(setting: str | dict[str, str]) -> str:
    if isinstance(setting, str):
        return json.dumps(setting)
    return "{ " + ", ".join(f"{name} = {json.dumps(at)}" for name, at in setting.items()) + " }"


def what_it_has(documents: list[Any]) -> str:
    names = fields(documents)
    more = ", ..." if len(names) > _MOST_FIELDS else ""
    return (
        f"The reply has {', '.join(names[:_MOST_FIELDS])}{more}." if names else "The reply has no JSON value."
    )


def failure(event: Event) -> Remark:
    return PROBLEM, f"It did not work: {event.label}. {_MENDS.get(event.problem, '')}".rstrip()


def of_write(op: Operation, tried: Try, record_id: Any, captures: dict[str, Any]) -> Iterator[Remark]:
    documents = tried.documents()
    if op.id and record_id is None:
        guesses = (
            each for document in documents for each in id_guesses(document, id_names(""), lambda _: False)
        )
        likely = [each.source for each in guesses if each.is_likely or is_reference(last_name(each.path))]
        mend = f"Try id = {json.dumps(likely[0])}." if likely else what_it_has(documents)
        yield PROBLEM, f"`id` ({op.id}) finds nothing. {mend}"
    for name in op.capture.keys() - captures.keys():
        yield PROBLEM, f"`capture.{name}` ({op.capture[name]}) finds nothing. {what_it_has(documents)}"


def of_read(op: Operation, tried: Try, holds: Holds, record_id: Any) -> Iterator[Remark]:
    """For a read that was answered while the marked record was stored."""
    documents, records = tried.documents(), tried.event.records or []
    places = fields(documents, holds)
    ours = [record for record in records if holds(record.content) or holds(str(record.metadata))]
    if ours:
        yield from _of_record(ours, record_id)
    elif places and (op.records or not tried.event.found or records):
        setting = next(filter(None, (records_at(document, holds, record_id) for document in documents)), None)
        what = "gives no record whose `content` has it" if records else "finds nothing"
        mend = f" Try records = {_toml(setting)}" if setting else ""
        yield PROBLEM, f"The marker is in the reply, at {places[0]}, but `records` {what}.{mend}"
    elif tried.event.found:
        return
    elif holds(tried.text):
        yield PROBLEM, "The marker is in the reply, but not in JSON. Remove `records`; the scan finds it."
    elif op.records and tried.event.records is None:
        yield unreadable(tried)


def unreadable(tried: Try) -> Remark:
    return PROBLEM, f"`records` cannot read this reply as records. {what_it_has(tried.documents())}"


def _of_record(ours: list[StoredRecord], record_id: Any) -> Iterator[Remark]:
    if all(record.active is False for record in ours):
        yield PROBLEM, "`records` calls the new record inactive. See to its `active` field."
    elif all(record.id is None for record in ours):
        yield WARNING, "`records` gives no `id`, so a record whose write went unanswered cannot be removed."
    elif record_id is not None and all(str(record.id) != str(record_id) for record in ours):
        yield WARNING, f"The write gave the id {record_id}, but `records` gives {ours[0].id}."


def of_answer(op: Operation, tried: Try, holds: Holds) -> Iterator[Remark]:
    if not op.text or not tried.reply or tried.reply.text():
        return
    pieces: dict[JsonPath, list[str]] = {}
    for document in tried.documents():
        for path, value in leaves(document):
            if isinstance(value, str):
                pieces.setdefault(path, []).append(value)
    marked = [path for path, texts in pieces.items() if holds("".join(texts))]
    event = f" in any event named {op.event}" if op.event else ""
    if marked:
        place = spelt(marked[0])
        mend = f"The marker is in the reply, at {place}. Try text = {json.dumps(place)}"
        mend = "It does in other events: see to `event`." if place == op.text else mend
    else:
        mend = what_it_has(tried.documents())
    yield PROBLEM, f"`text` ({op.text}) finds nothing{event}. {mend}"


def of_any_read(op: Operation, tried: Try, max_pages: int) -> Iterator[Remark]:
    if tried.stream and tried.stream != op.stream and not op.rpc:
        yield WARNING, f'The reply is a stream that the plan does not declare. Set stream = "{tried.stream}".'
    elif op.stream and tried.calls and decoded(tried.calls[-1].response.body) and not tried.stream:
        yield WARNING, "The plan declares a stream, but one JSON document came. Does the request ask for one?"
    if op.reply_id and tried.reply and tried.reply.reply_id() is None:
        yield PROBLEM, f"`reply_id` ({op.reply_id}) finds nothing. {what_it_has(tried.documents())}"
    if not op.poll and len(tried.calls) >= max_pages > 1:
        yield (
            WARNING,
            f"Its pages had not ended after {max_pages}, and a probe counts only if they do. See that the "
            "service heeds the offset or cursor, or raise target.max_pages.",
        )
