"""What the wire and httpx transports both promise."""

import asyncio
import gzip
import socket
import time

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.schema import Tls
from tests.support.raw_http import CHUNKED, chunk, ok, read_head, saying, send

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["wire", "httpx"])
def connect(request, rig):
    # Unverified only to save loading the system's certificates for each test.
    return lambda handler, **more: rig.connect(
        handler, transport=request.param, tls=Tls(verify=False), **more
    )


async def test_requests_share_a_connection_and_redirects_are_not_followed(connect):
    connection = await connect(
        saying(b"HTTP/1.1 302 Found\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n", ok())
    )
    first, second = await send(connection), await send(connection)
    assert (first.status, first.headers[0]) == (302, (b"location", b"/b"))
    assert (second.body, second.complete, second.sent) == (b"fine", True, True)
    assert first.ended_at <= second.started_at <= second.first_byte_at <= second.ended_at
    assert connection.usable


async def test_connection_close_is_heeded(connect):
    connection = await connect(saying(ok(headers=b"Connection: close\r\n")))
    assert (await send(connection)).complete
    assert not connection.usable


async def test_a_silent_server_times_out(connect):
    connection = await connect(saying())
    response = await send(connection, timeout=0.05)
    assert (response.problem, response.status, response.complete) == ("timeout", 0, False)
    assert not connection.usable


async def test_the_timeout_covers_a_drip(connect):
    async def drip(reader, writer):
        await read_head(reader)
        writer.write(CHUNKED)
        while not writer.is_closing():
            writer.write(chunk(b"."))
            await asyncio.sleep(0.005)

    response = await send(await connect(drip), timeout=0.2)
    assert response.problem == "timeout"
    assert set(response.body) == set(b".")


async def test_our_own_stall_is_not_the_targets_timeout(connect):
    async def unhurried(reader, writer):
        await read_head(reader)
        await asyncio.sleep(0.06)
        writer.write(ok())

    done = send(await connect(unhurried), timeout=0.25)
    time.sleep(0.3)  # the stall under test
    assert (await done).complete


async def test_an_endless_stream_stops_at_the_limit(connect):
    async def flood(reader, writer):
        await read_head(reader)
        writer.write(CHUNKED)
        while not writer.is_closing():
            writer.write(chunk(b"x" * 9000))
            await writer.drain()
            await asyncio.sleep(0)

    response = await send(await connect(flood, max_response_bytes=50_000))
    assert (response.problem, response.body) == ("response too large", b"x" * 50_000)


async def test_a_bomb_stops_at_the_limit(connect):
    bomb = ok(gzip.compress(bytes(1_000_000)), b"Content-Encoding: gzip\r\n")
    response = await send(await connect(saying(bomb), max_response_bytes=50_000))
    assert (response.problem, response.body) == ("response too large", bytes(50_000))


async def test_endless_headers_stop_at_the_limit(connect):
    response = await send(await connect(saying(b"HTTP/1.1 200 OK\r\nX: " + b"a" * 400_000)))
    assert response.problem == "response too large"


async def test_a_body_cut_short_is_kept(connect):
    response = await send(await connect(saying(ok(b"half and half")[:-9], then_close=True)))
    assert (response.problem, response.body, response.stale) == ("connection closed", b"half", False)


async def test_a_hang_up_is_stale_only_on_a_reused_connection(connect):
    fresh = await send(await connect(saying(b"", then_close=True)))
    assert (fresh.problem, fresh.stale, fresh.sent) == ("connection closed", False, True)
    connection = await connect(saying(ok(), b"", then_close=True))
    await send(connection)
    reused = await send(connection)
    assert (reused.problem, reused.stale, reused.sent) == ("connection closed", True, True)


async def test_another_protocol_is_broken_http(connect):
    assert (await send(await connect(saying(b"-ERR unknown command\r\n\r\n")))).problem == "broken HTTP"


async def test_abort_in_midstream_keeps_what_came_and_hangs_up(connect):
    gone = asyncio.Event()

    async def stream(reader, writer):
        await saying(CHUNKED + chunk(b"so far"))(reader, writer)
        gone.set()

    connection = await connect(stream)
    done = send(connection, timed=True)
    connection.on_responding(connection.abort)
    response = await done
    assert (response.problem, response.body) == ("aborted", b"so far")
    assert [size for _, size in response.arrivals] == [6]
    assert not connection.usable
    await gone.wait()


async def test_a_held_request_starts_at_its_release(connect):
    connection = await connect(saying(ok()))
    done = send(connection, held=True)
    assert not (await asyncio.wait([done], timeout=0.02))[0]
    released = time.perf_counter()
    connection.release()
    assert (await done).started_at >= released
    assert connection.usable


async def test_a_closed_connection_sends_nothing(connect):
    connection = await connect(saying(ok()))
    connection.close()
    response = await send(connection)
    assert (response.problem, response.sent) == ("connection closed", False)


@pytest.mark.parametrize("kind", ["wire", "httpx"])
async def test_a_closed_port_is_an_oserror(rig, kind):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        transport = rig.open(
            url=f"http://127.0.0.1:{ours.getsockname()[1]}", transport=kind, tls=Tls(verify=False)
        )
        with pytest.raises(ConnectionRefusedError):
            await transport.connect()


@pytest.mark.parametrize(
    "url", ["", "ftp://a.test", "http://", "http://u:hunter2@a.test:x", "http://a..test"]
)
async def test_a_bad_url_is_a_usage_error_without_the_url(rig, url):
    with pytest.raises(UsageError, match=r"target\.url") as caught:
        rig.open(url=url)
    assert "hunter2" not in str(caught.value)
