import json
import time

import pytest

from tenantbleed.model.problems import Problem
from tenantbleed.plan.schema import Operation, Poll, Statuses
from tenantbleed.targets.http import interpret
from tenantbleed.targets.http.reply import HttpReply
from tenantbleed.targets.protocol import StoredRecord
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Response

SSE = [(b"Content-Type", b"text/event-stream; charset=utf-8")]


def reply(body, headers=(), **operation):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return interpret(Operation(**operation), 200, list(headers), body)


def sse(*events, newline=b"\n"):
    return b"".join(b"data: " + json.dumps(event).encode() + newline * 2 for event in events)


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (Response(204, complete=True), "ok"),
        (Response(404, body=b'{"errors": [1]}', complete=True), "refused"),
        (Response(401, complete=True), "failed"),
        (Response(200, body=b'{"errors": [1]}', complete=True), "failed"),
        (Response(200, body=b'{"errors": []}', complete=True), "ok"),
        (Response(200, problem=Problem.TIMEOUT), "unknown"),
        (Response(200, problem=Problem.ABORTED), "unknown"),
        (Response(200, problem=Problem.TOO_LARGE), "failed"),
        (Response(problem=Problem.CLOSED, sent=True), "unknown"),
        (Response(problem=Problem.CLOSED), "failed"),
    ],
)
def test_outcomes(response, outcome):
    result = HttpReply(Reading.of(Operation(error="errors")), response)
    assert (result.outcome, bool(result.problem)) == (outcome, outcome != "ok")


def test_a_plan_may_say_what_statuses_mean():
    statuses = Statuses(ok=(409,), refused=(400,))
    outcomes = [
        interpret(Operation(status=statuses), status, [], b"").outcome for status in (409, 400, 200, 404)
    ]
    assert outcomes == ["ok", "refused", "failed", "failed"]


ONE = [StoredRecord(7, "x")]
PARALLEL = {"id": "ids", "content": "docs"}


@pytest.mark.parametrize(
    ("body", "expression", "records"),
    [
        ({"hits": [{"k": 7, "t": "x"}]}, "hits[].{id: k, content: t}", ONE),
        ({"k": 7, "t": "x"}, "{id: k, content: t}", ONE),
        ({"ids": [[7]], "docs": [["x"]]}, PARALLEL, ONE),
        ({"ids": [7, 8], "docs": None}, PARALLEL, [StoredRecord(7), StoredRecord(8)]),
        ({"ids": [[]], "docs": [[]]}, PARALLEL, []),
        (None, "{id: k}", []),
        ({"detail": "none"}, "{id: k, content: t, active: !deleted}", []),
        (b"", "hits", []),
        (b"<html>Sign in</html>", "hits", None),
        ({"hits": 3}, "hits", None),
        (b'{"id": 7, "content": "x", "score": NaN}', "@", ONE),
        (b'{"id": 7, "content": "x\\ud800"}', "@", [StoredRecord(7, "x?")]),
    ],
)
def test_records(body, expression, records):
    assert reply(body, records=expression).records() == records


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_other_encodings_are_scanned_and_parsed(encoding):
    result = reply('{"id": "märker"}'.encode(encoding), id="id")
    assert result.record_id() == "märker"
    assert "märker".encode() in result.texts()[0]


@pytest.mark.parametrize("depth", [400, 900, 100_000])
@pytest.mark.parametrize("stream", [None, "ndjson"])
def test_deep_nesting_never_raises(depth, stream):
    body = b'{"content":' * depth + b'"marker"' + b"}" * depth
    result = reply(body, records="[@]", text="content", id="content", stream=stream)
    assert b"marker" in result.texts()[0]
    assert result.record_id() is None
    assert len(result.records() or []) <= 1


def test_captures_come_from_the_body_headers_and_cookies():
    headers = [(b"Location", b"/jobs/1"), (b"Set-Cookie", b"csrf=a=b; Path=/"), (b"Retry-After", b"2")]
    capture = {"n": "n", "at": "header:LOCATION", "csrf": "cookie:csrf", "none": "nothing"}
    result = reply({"n": 0, "more": ""}, headers=headers, capture=capture, next="more")
    assert result.captures() == {"n": 0, "at": "/jobs/1", "csrf": "a=b"}
    assert (result.cursor(), result.retry_after()) == (None, 2.0)


@pytest.mark.parametrize(("value", "seconds"), [(b"Mon, 01 Jan 2001 00:00:00 GMT", 0.0), (b"nan", None)])
def test_retry_after(value, seconds):
    assert reply({}, headers=[(b"retry-after", value)]).retry_after() == seconds


def test_a_poll_is_pending_until_its_condition_holds():
    poll = Poll(until="state == 'done'")
    assert interpret(poll, 200, [], b'{"state": "queued"}').pending()
    assert not interpret(poll, 200, [], b'{"state": "done"}').pending()


def test_headers_and_stray_bytes_are_scanned():
    response = Response(200, [(b"x-debug", b"first")], complete=True, stray=b"second")
    scanned = b" ".join(HttpReply(Reading.of(Operation()), response).texts())
    assert b"first" in scanned
    assert b"second" in scanned


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_deltas_are_joined(newline):
    events = sse({"id": "r1", "t": "mar"}, {"t": None}, {"t": "ker"}, newline=newline)
    result = reply(b": hello" + newline + events + b"data: [DONE]", stream="sse", text="t", reply_id="id")
    assert (result.text(), result.reply_id()) == ("marker", "r1")
    assert b"marker" in result.texts()


def test_named_events_snapshots_and_data_on_several_lines():
    body = (
        b'event: values\ndata: {"t": "a"}\n\nevent: values\ndata: {"t":\ndata: "ab"}\n\ndata: {"t": "no"}\n\n'
    )
    assert reply(body, stream="sse", text="t", event="values", snapshots=True).text() == "ab"


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (
            SSE,
            sse(*({"calls": [{"index": i % 2, "args": s}]} for i, s in enumerate(["mar", "x", "ker", "y"]))),
        ),
        (SSE, sse({"index": 0, "token": "mar"}, {"index": 1, "token": "ker"})),
        (SSE, b'event: a\ndata: {"t": "mar"}\n\nevent: b\ndata: {"t": "ker"}'),
        (SSE, b'data: {"t": "mar"}\ndata: {"t": "ker"}\n'),
        ([], b"data: mar\n\ndata: ker\n\n"),
        ([(b"content-type", b"application/x-ndjson")], b'{"why": "mar"}\r\n\n{"why": "ker"}\n{"cut'),
    ],
)
def test_a_split_word_is_seen_anywhere_in_an_undeclared_stream(headers, body):
    assert b"marker" in reply(body, headers=headers).texts()


def test_an_answer_in_parts_is_joined_for_scanning():
    assert b"marker" in reply([{"t": "mar"}, {"t": "ker"}], text="[].t").texts()


def test_a_stream_may_come_as_one_document():
    assert reply(b'{\n"t": "whole"\n}', stream="ndjson", text="t", event="values").text() == "whole"


@pytest.mark.parametrize(
    ("last", "outcome"),
    [(sse({"e": "boom"}), "failed"), (b"event: error\ndata: x\n\n", "failed"), (b"", "ok")],
)
def test_an_error_in_a_stream(last, outcome):
    assert reply(sse({"t": "a"}) + last, stream="sse", error="e").outcome == outcome


def test_the_first_token_is_the_first_event_with_text():
    opening, token = sse({"t": ""}), sse({"t": "a"})
    arrivals = [(1.0, len(opening)), (2.0, len(opening) + 3), (3.0, len(opening + token)), (4.0, 99)]
    response = Response(200, [], opening + token + token, arrivals, complete=True)
    assert HttpReply(Reading.of(Operation(stream="sse", text="t")), response).first_token_at() == 3.0


def test_a_records_field_may_come_from_a_header():
    result = reply({"t": "x"}, headers=[(b"etag", b"v1")], records={"id": "header:ETag", "content": "t"})
    assert result.records() == [StoredRecord("v1", "x")]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 7),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "{in_a_minute}"}, 60),
        ({"X-Rate-Limit-Reset": "{in_a_minute}000", "X-Rate-Limit-Remaining": "0"}, 60),
        ({"RateLimit-Remaining": "0", "RateLimit-Reset": "30"}, 30),
        ({"RateLimit": "limit=100, remaining=0, reset=30"}, 30),
        ({"RateLimit": '"default";r=0;t=30'}, 30),
        ({"X-RateLimit-Remaining": "50", "X-RateLimit-Reset": "30"}, None),
        ({"X-RateLimit-Remaining": "0"}, None),
        ({}, None),
    ],
)
def test_a_403_is_throttling_only_if_it_says_how_long_to_wait(headers, wait):
    in_a_minute = int(time.time()) + 60
    pairs = [
        (name.encode(), value.format(in_a_minute=in_a_minute).encode()) for name, value in headers.items()
    ]
    result = interpret(Operation(refused="message"), 403, pairs, b'{"message": "no"}')
    assert result.outcome == ("refused" if wait is None else "throttled")
    assert result.retry_after() == (wait and pytest.approx(wait, abs=5))
