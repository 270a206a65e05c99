import asyncio
import socket
import time

import pytest

from tenantbleed.targets.transport.exchange import MAX_ARRIVALS
from tenantbleed.targets.transport.wire import WireConnection
from tests.support.raw_http import CHUNKED, HEADERS, chunk, ok, read_head, saying, send, until

pytestmark = pytest.mark.anyio


def recording(seen):
    async def handler(reader, writer):
        while data := await reader.read(1 << 20):
            seen.extend(data)
        seen.extend(b"<closed>")

    return handler


@pytest.mark.parametrize(
    ("method", "body", "tail"),
    [
        (b"GET", None, b"\r\n"),
        (b"POST", None, b"Content-Length: 0\r\n\r\n"),
        (b"DELETE", b"{}", b"Content-Length: 2\r\n\r\n{}"),
    ],
)
@pytest.mark.parametrize("released", [True, False])
async def test_a_held_request_lacks_exactly_its_last_byte(rig, method, body, tail, released):
    seen = bytearray()
    connection = await rig.connect(recording(seen))
    done = send(connection, method, b"/a?b", body, held=True)
    if released:
        connection.release()
        connection.release()
    connection.abort()
    await until(lambda: seen.endswith(b"<closed>"))
    request = method + b" /a?b HTTP/1.1\r\n" + HEADERS + tail
    assert seen == (request if released else request[:-1]) + b"<closed>"
    assert ((await done).problem, (await done).sent) == ("aborted", True)


async def test_an_answer_before_the_release_ends_the_connection(rig):
    connection = await rig.connect(saying(ok()))
    response = await send(connection, b"POST", body=b"{}", held=True)
    connection.release()
    assert response.complete
    assert response.started_at < response.first_byte_at <= response.ended_at
    assert not connection.usable


async def test_a_server_that_begins_early_still_gets_the_last_byte(rig):
    async def echo(reader, writer):
        await read_head(reader)
        writer.write(CHUNKED + chunk(b">"))
        writer.write(chunk(await reader.readexactly(2)) + chunk(b""))
        await reader.read()

    connection = await rig.connect(echo)
    done = send(connection, b"POST", body=b"{}", held=True)
    connection.on_responding(connection.release)
    response = await done
    assert (response.body, response.complete, connection.usable) == (b">{}", True, False)
    assert response.started_at < response.first_byte_at


async def test_a_hold_that_is_never_released_times_out(rig):
    assert (await send(await rig.connect(saying()), held=True, timeout=0.02)).problem == "timeout"


async def test_abort_delivers_a_body_larger_than_the_sockets_buffers(rig):
    seen = bytearray()
    connection = await rig.connect(recording(seen))
    send(connection, b"POST", body=b"z" * 12_000_000)
    connection.abort()
    await until(lambda: seen.endswith(b"<closed>"))
    assert seen.count(b"z") == 12_000_000 + HEADERS.count(b"z")


async def test_bytes_sent_while_idle_go_to_the_last_response(rig):
    idle = asyncio.Event()

    async def chatty(reader, writer):
        await saying(ok(), then_close=True)(reader, writer)
        await idle.wait()
        writer.write(ok(b"someone else's"))
        await reader.read()

    connection = await rig.connect(chatty)
    response = await send(connection)
    idle.set()
    await until(lambda: not connection.usable)
    assert response.stray == ok(b"someone else's")


async def test_a_connection_the_server_closed_while_idle_is_unusable(rig):
    connection = await rig.connect(saying(ok(), then_close=True))
    await send(connection)
    await until(lambda: not connection.usable)
    response = await send(connection)
    assert (response.stale, response.sent) == (True, False)


async def test_an_http_1_0_connection_is_not_reused(rig):
    connection = await rig.connect(saying(ok().replace(b"1.1", b"1.0")))
    assert (await send(connection)).complete
    assert not connection.usable


async def test_responses_without_a_body_keep_the_connection(rig):
    promise = b"HTTP/1.1 %d \r\nContent-Length: 9\r\n\r\n"
    connection = await rig.connect(saying(promise % 200, promise % 304, b"HTTP/1.1 204 \r\n\r\n", ok()))
    responses = [await send(connection, method) for method in (b"HEAD", b"GET", b"GET", b"GET")]
    assert [(each.status, each.body) for each in responses] == [
        (200, b""),
        (304, b""),
        (204, b""),
        (200, b"fine"),
    ]


async def test_the_next_request_may_be_sent_from_on_end(rig):
    connection = await rig.connect(saying(ok(b"1"), ok(b"2")))
    later = []
    connection.send(b"GET", b"/", HEADERS, None, timeout=30, on_end=lambda _: later.append(send(connection)))
    await until(lambda: later)
    assert (await later[0]).body == b"2"


async def test_responding_waits_for_the_body_and_arrivals_are_bounded(rig):
    connection = await rig.connect(saying())
    assert isinstance(connection, WireConnection)
    told = []
    done = send(connection, timed=True)
    connection.on_responding(lambda: told.append(time.perf_counter()))
    await asyncio.sleep(0)  # the request leaves
    connection.data_received(CHUNKED)
    assert not told
    for data in [b"x"] * 5000 + [b""]:
        connection.data_received(chunk(data))
    arrivals = (await done).arrivals
    assert (len(told), len(arrivals), arrivals[0][1], arrivals[-1][1]) == (1, MAX_ARRIVALS, 1, 5000)
    connection.on_responding(lambda: told.append("at once"))
    assert told[-1] == "at once"


async def test_closing_the_transport_ends_requests_in_flight(rig):
    transport = rig.open(url=f"http://127.0.0.1:{await rig.serve(saying())}")
    done = send(await transport.connect())
    await transport.aclose()
    assert done.result().problem == "aborted"


async def test_nagles_algorithm_is_off(rig):
    connection = await rig.connect(saying())
    assert connection._socket.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


async def test_ipv6(rig):
    try:
        port = await rig.serve(saying(ok()), host="::1")
    except OSError:
        pytest.skip("no IPv6 loopback")
    assert (await send(await rig.open(url=f"http://[::1]:{port}").connect())).complete


async def test_a_name_is_resolved_once_and_a_dead_address_passed_over(rig, monkeypatch):
    port = await rig.serve(saying(ok()))
    asked = []

    async def resolve(host):
        asked.append(host)
        await asyncio.sleep(0)
        return ["127.0.0.2", "127.0.0.1"]

    monkeypatch.setattr("tenantbleed.targets.transport.dial._look_up", resolve)
    with socket.socket() as dead:
        try:
            dead.bind(("127.0.0.2", port))
        except OSError:
            pytest.skip("no second loopback address")
        transport = rig.open(url=f"http://service.test:{port}")
        connections = await asyncio.gather(*(transport.connect() for _ in range(3)))
    assert [(await send(each)).status for each in connections] == [200] * 3
    assert asked == ["service.test"]


async def test_a_request_is_timed_from_when_it_leaves_not_from_when_it_is_queued(rig):
    connection = await rig.connect(saying(ok()))
    done = send(connection)
    queued = time.perf_counter()
    response = await done
    assert queued < response.started_at < response.ended_at
