import asyncio
import contextvars
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from tenantbleed.model.errors import UsageError
from tests.support.raw_http import HEADERS, send, until

pytestmark = pytest.mark.anyio
START = {"type": "http.response.start", "status": 200}


@pytest.fixture
def serve(rig, monkeypatch):
    def serve(app, **settings):
        monkeypatch.setitem(sys.modules, "app_under_test", SimpleNamespace(app=app))
        return rig.open(asgi="app_under_test:app", **settings)

    return serve


def http_only(handler):
    async def app(scope, receive, reply):
        assert scope["type"] == "http"
        await handler(receive, reply)

    return app


def recording(seen):
    async def handler(receive, reply):
        seen.append("called")
        while (message := await receive())["type"] == "http.request":
            seen.append((message["body"], message["more_body"]))
        seen.append("gone")

    return http_only(handler)


async def test_a_starlette_app_with_a_lifespan(serve):
    events = []

    @asynccontextmanager
    async def lifespan(app):
        events.append("up")
        yield {"pool": "ready"}
        events.append("down")

    async def echo(request):
        words = request.state.pool, request.path_params["name"], request.url.query, await request.body()
        return PlainTextResponse(str(words))

    app = Starlette(routes=[Route("/{name}", echo, methods=["GET", "POST"])], lifespan=lifespan)
    transport = serve(GZipMiddleware(app, minimum_size=1))
    connection, _ = await asyncio.gather(transport.connect(), transport.connect())
    response = await send(connection, b"POST", b"/caf%C3%A9?q=1", b"{}")
    assert response.body.decode() == "('ready', 'café', 'q=1', b'{}')"
    assert (b"content-encoding", b"gzip") in response.headers
    head = await send(connection, b"HEAD", b"/a")
    assert (head.status, head.body, head.complete) == (200, b"", True)
    await transport.aclose()
    assert events == ["up", "down"]


async def test_a_failed_startup_is_an_oserror(serve):
    def lifespan(app):
        raise RuntimeError("no database")

    with pytest.raises(OSError, match="failed to start"):
        await serve(Starlette(lifespan=lifespan)).connect()


async def test_a_hold_withholds_the_last_byte_and_an_abort_disconnects(serve):
    seen = []
    connection = await serve(recording(seen)).connect()
    done = send(connection, b"POST", body=b"abc", held=True)
    await until(lambda: seen)
    assert seen == ["called", (b"ab", True)]
    connection.release()
    connection.abort()
    await until(lambda: "gone" in seen)
    assert seen == ["called", (b"ab", True), (b"c", False), "gone"]
    assert (await done).problem == "aborted"


async def test_a_held_request_without_a_body_reaches_the_app_on_release(serve):
    seen = []
    connection = await serve(recording(seen)).connect()
    send(connection, held=True)
    await asyncio.sleep(0)
    assert not seen
    connection.release()
    await until(lambda: seen == ["called", (b"", False)])


async def test_a_timeout_disconnects(serve):
    seen = []
    assert (await send(await serve(recording(seen)).connect(), timeout=0.02)).problem == "timeout"
    await until(lambda: "gone" in seen)


async def test_an_endless_stream_can_be_aborted_and_is_limited(serve):
    async def tokens():
        while True:
            yield b"token "

    app = Starlette(routes=[Route("/", lambda request: StreamingResponse(tokens()))])
    transport = serve(app, max_response_bytes=60)
    connection = await transport.connect()
    done = send(connection)
    connection.on_responding(connection.abort)
    assert ((await done).problem, (await done).body) == ("aborted", b"token ")
    response = await send(await transport.connect(), timed=True)
    assert (response.problem, response.body) == ("response too large", b"token " * 10)
    assert [size for _, size in response.arrivals] == list(range(6, 61, 6))


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([], (500, b"", "")),
        (
            [START, {"type": "http.response.body", "body": b"a", "more_body": True}],
            (200, b"a", "connection closed"),
        ),
    ],
)
async def test_an_exception_is_a_500_or_cuts_the_body_short(serve, messages, expected):
    async def handler(receive, reply):
        for message in messages:
            await reply(message)
        raise ValueError("boom")

    response = await send(await serve(http_only(handler)).connect())
    assert (response.status, response.body, response.problem) == expected


async def test_a_request_does_not_inherit_the_context_of_the_last(serve):
    tenant = contextvars.ContextVar("tenant", default=b"nobody")

    async def handler(receive, reply):
        before = tenant.get()
        tenant.set(b"acme")
        await reply(START)
        await reply({"type": "http.response.body", "body": before})

    connection = await serve(http_only(handler)).connect()
    later = []
    connection.send(b"GET", b"/", HEADERS, None, timeout=30, on_end=lambda _: later.append(send(connection)))
    await until(lambda: later)
    assert (await later[0]).body == b"nobody"


@pytest.mark.parametrize("name", ["no_such_module:app", "json:no_such_app", "json", "not a name"])
async def test_an_app_that_cannot_be_loaded_is_a_usage_error(rig, name):
    with pytest.raises(UsageError, match=r"target\.asgi"):
        rig.open(asgi=name)
