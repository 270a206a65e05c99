"""A call's result is found whenever the server ends its stream, and headers repeat the body as they must."""

import asyncio
import json
import re

import pytest

from tenantbleed.targets.opening import open_target
from tenantbleed.targets.protocol import Alteration, Caller
from tests.support.plan_files import TARGET, load
from tests.support.raw_http import Rig, chunk, read_head

OPS = """
[ops.get]
rpc = "resources/read"
arguments = { uri = "note://{id}" }
records = "{id: id, content: text}"
"""
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
RESULT = chunk(b'data: {"jsonrpc": "2.0", "id": 1, "result": {"id": 7, "text": "marker"}}\n\n')


def primed(event_id):
    return HEAD + chunk(b"id: %b\nretry: 10\ndata: \n\n" % event_id)


def call(directory, *answers, values=None, alteration=None, abort_at=None, timeout=60):
    """The reply and the requests. The last of `answers` is given again and again."""
    requests = []

    async def handler(reader, writer):
        head = await read_head(reader)
        length = re.search(rb"Content-Length: (\d+)", head)
        requests.append(head + await reader.readexactly(int(length[1]) if length else 0))
        writer.write(answers[min(len(requests), len(answers)) - 1])
        if len(requests) == abort_at:
            started.abort()
        await reader.read()

    async def main():
        nonlocal started
        async with Rig() as rig, asyncio.timeout(20):
            text = TARGET.replace(":1", f":{await rig.serve(handler)}") + 'protocol = "mcp"\n' + OPS
            target = await open_target(load(directory, f'{text}timeout = "{timeout}s"\n'))
            rig.push_async_callback(target.aclose)
            channel, caller = await target.connect(), Caller({"tenant": "a", "user": "u", "mcp_session": "s"})
            started = channel.start("get", caller, values or {"id": 7}, alteration=alteration)
            return await started.done

    started = None
    return asyncio.run(main()), requests


def test_a_stream_may_stay_open_after_the_result(tmp_path):
    """`call` gives up long before the operation's timeout."""
    reply, _ = call(tmp_path, HEAD + RESULT)
    assert (reply.outcome, reply.records()[0].content) == ("ok", "marker")


@pytest.mark.parametrize("end", [END, b""], ids=["closed", "left open"])
def test_a_stream_that_closes_early_is_resumed(tmp_path, end):
    notice = chunk(b'data: {"method": "notifications/message", "params": "early"}\n\n')
    reply, requests = call(tmp_path, primed(b"e1") + notice + END, primed(b"e2") + END, HEAD + RESULT + end)
    assert (reply.outcome, reply.records()[0].content) == ("ok", "marker")
    assert b"early" in reply.texts()[0]
    assert [re.findall(rb"^GET|Last-Event-ID: \w+|Mcp-Session-Id: s", each) for each in requests[1:]] == [
        [b"GET", b"Mcp-Session-Id: s", b"Last-Event-ID: %b" % event] for event in (b"e1", b"e2")
    ]


@pytest.mark.parametrize(
    ("later", "abort_at", "timeout", "most_requests"),
    [
        (primed(b"e2") + END, None, 1, 25),
        (primed(b"e2"), 2, 60, 2),
        (b"HTTP/1.1 405 No\r\nContent-Length: 0\r\n\r\n", None, 60, 2),
    ],
    ids=["timeout", "abort", "refusal"],
)
def test_resuming_ends_though_no_result_comes(tmp_path, later, abort_at, timeout, most_requests):
    reply, requests = call(tmp_path, primed(b"e1") + END, later, abort_at=abort_at, timeout=timeout)
    assert reply.outcome == "unknown"
    assert 2 <= len(requests) <= most_requests


def test_a_name_beyond_ascii_is_repeated_in_base64(tmp_path):
    _, [request] = call(tmp_path, HEAD + RESULT + END, values={"id": "é"})
    assert b"Mcp-Name: =?base64?bm90ZTovL8Op?=\r\n" in request


@pytest.mark.parametrize("slot", ["body.params.uri", "header.Mcp-Name"])
def test_a_placed_name_is_the_same_in_the_header_and_the_body(tmp_path, slot):
    _, [request] = call(tmp_path, HEAD + RESULT + END, alteration=Alteration(placed={slot: "note://8"}))
    head, _, body = request.partition(b"\r\n\r\n")
    assert re.findall(rb"Mcp-Name: (\S+)", head) == [b"note://8"]
    assert json.loads(body)["params"]["uri"] == "note://8"
