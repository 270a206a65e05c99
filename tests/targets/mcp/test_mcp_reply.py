import json

import pytest

from tenantbleed.model.problems import Problem
from tenantbleed.plan.protocols.mcp import RESUME
from tenantbleed.plan.schema import Operation
from tenantbleed.targets.mcp import holds_answer, next_offer, read_reply
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Response

NOTE = {"id": "7", "text": "marker"}
SSE = [(b"content-type", b"text/event-stream")]


def text(*values):
    return {"content": [{"type": "text", "text": v if isinstance(v, str) else json.dumps(v)} for v in values]}


def message(**fields):
    return json.dumps({"jsonrpc": "2.0", "id": 1, **fields}).encode()


def reply(body, status=200, headers=(), rpc="tools/call", **keys):
    response = Response(status, list(headers), body, complete=True, sent=True)
    return read_reply(Reading.of(Operation(rpc=rpc, **keys)), response)


@pytest.mark.parametrize(
    ("result", "records"),
    [
        ({"structuredContent": {"hits": [NOTE]}, **text("One note.")}, "hits[]"),
        (text({"hits": [NOTE]}), "hits[]"),
        (text("Here it is:", NOTE), "@"),
        ({"structuredContent": {"result": json.dumps({"hits": [NOTE]})}}, "hits[]"),
        ({"structuredContent": {"result": json.dumps({"hits": [NOTE]})}}, "from_json(result).hits[]"),
        ({"structuredContent": {"result": json.dumps([NOTE])}}, "[]"),
        ({"content": [{"type": "resource", "resource": {"text": json.dumps(NOTE)}}]}, "@"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_expressions_read_what_the_tool_returned(result, records, streamed):
    body = message(result=result)
    if streamed:
        body = (
            b'id: a\ndata: \n\ndata: {"jsonrpc":"2.0","method":"notifications/message"}\n\ndata: %b\n\n'
            % body
        )
    read = reply(body, headers=SSE if streamed else (), records=records + ".{id: id, content: text}")
    assert read.outcome == "ok"
    assert [(record.id, record.content) for record in read.records()] == [("7", "marker")]


FAILED = message(result={"isError": True, **text("no such note")})


@pytest.mark.parametrize(
    ("body", "status", "refused", "outcome", "problem"),
    [
        (FAILED, 200, None, "refused", Problem.ABSENT),
        (FAILED.replace(b"no such note", b"Query timed out"), 200, None, "failed", Problem.ERROR_IN_BODY),
        (FAILED, 200, "contains(@, 'no such')", "refused", Problem.ABSENT),
        (FAILED, 200, "isError && contains(content[0].text, 'no such')", "refused", Problem.ABSENT),
        (FAILED, 200, "contains(@, 'forbidden')", "failed", Problem.ERROR_IN_BODY),
        (message(result=text({"note": NOTE})), 200, "!note", "ok", Problem.NONE),
        (message(error={"code": -32602}), 200, None, "failed", Problem.REJECTED),
        (message(error={"code": -32603}), 200, None, "failed", Problem.ERROR_IN_BODY),
        (message(error={"code": 403}), 200, "error.code == `403`", "refused", Problem.ABSENT),
        (message(result={"resultType": "input_required"}), 200, None, "failed", Problem.ERROR_IN_BODY),
        # A lost session must never read as "the record has gone".
        (message(error={"code": -32001}), 404, None, "failed", Problem.REJECTED),
        (message(error={"code": -32001}), 404, "isError", "failed", Problem.REJECTED),
        (b"", 429, None, "throttled", Problem.THROTTLED),
        (b"<html>Sign in</html>", 200, None, "unknown", Problem.ERROR_IN_BODY),
        (b"data: {}\n\n", 200, None, "unknown", Problem.ERROR_IN_STREAM),
    ],
)
def test_outcomes(body, status, refused, outcome, problem):
    read = reply(body, status, refused=refused)
    assert (read.outcome, read.problem) == (outcome, problem)


def test_a_text_that_notifications_spell_in_pieces_is_scanned():
    pieces = [message(method="notifications/progress", params={"message": part}) for part in ("mar", "ker")]
    body = b"".join(b"data: %b\n\n" % each for each in (*pieces, message(result=text("done"))))
    assert b"marker" in reply(body).texts()


@pytest.mark.parametrize(
    ("body", "status", "version"),
    [
        (message(result={"protocolVersion": "2025-03-26"}), 200, "2025-03-26"),
        (message(error={"code": -32022}), 400, "2026-07-28"),
        (message(error={"code": -32601}), 404, "2026-07-28"),
        (message(error={"code": -32000}), 401, None),
        (b"Not Found", 404, None),
    ],
)
def test_only_a_json_rpc_error_means_that_there_is_no_handshake(body, status, version):
    read = reply(body, status, rpc="initialize")
    assert (read.outcome == "ok", read.captures().get("mcp_version")) == (bool(version), version)


@pytest.mark.parametrize(("status", "outcome"), [(400, "refused"), (404, "refused"), (500, "failed")])
def test_another_callers_event_id_may_be_refused_as_unknown(status, outcome):
    assert reply(b"", status, rpc=RESUME).outcome == outcome


@pytest.mark.parametrize(("code", "status"), [(-32002, 200), (-32602, 200), (-32602, 400)])
def test_a_missing_resource_is_a_refusal_in_either_generation(code, status):
    assert reply(message(error={"code": code}), status, rpc="resources/read").problem is Problem.ABSENT
    assert reply(message(error={"code": code}), status).outcome == "failed"


@pytest.mark.parametrize(
    ("offered", "supported", "outcome", "next_version"),
    [
        ("2025-11-25", ["2024-11-05", "2025-03-26"], "ok", "2025-03-26"),
        ("2025-11-25", ["2025-03-26", "2026-07-28"], "ok", None),
        ("2025-03-26", ["2024-11-05"], "failed", None),
        ("2025-11-25", ["2025-11-25", "soon"], "failed", None),
    ],
)
def test_an_older_server_is_offered_a_version_that_it_lists(offered, supported, outcome, next_version):
    offer = {"params": {"protocolVersion": offered}}
    read = reply(
        message(error={"code": -32602, "data": {"supported": supported}}), rpc="initialize", json=offer
    )
    again = next_offer(Operation(json=offer), read)
    assert (read.outcome, again and again.json["params"]["protocolVersion"]) == (outcome, next_version)
    assert ("mcp_meta" in read.captures()) == ("2026-07-28" in supported)


def test_a_stream_holds_the_answer_once_all_of_it_has_come():
    body = b"data: \n\ndata: %b" % message(result={})
    assert holds_answer(body) and not holds_answer(body[:-1])
