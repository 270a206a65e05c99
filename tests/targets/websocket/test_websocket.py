import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from wsproto import ConnectionType, WSConnection, events

from tenantbleed.model.problems import Problem
from tenantbleed.targets.opening import open_target
from tenantbleed.targets.protocol import Alteration, Caller
from tests.support.plan_files import TARGET, load
from tests.support.raw_http import CHUNKED, Rig, read_head, until

CHAT = '[ops.ask]\nrequest = "WS /chat"\njson = { q = "{query}" }\ntext = "t"\nuntil = "done"\n'
FEED = '[ops.feed]\nrequest = "WS /feed"\nsurface = "events"\nlisten = true\n'
ANN, BEA = (Caller({"tenant": "a", "user": user}) for user in ("ann", "bea"))
DONE = {"done": True}


class Peer:
    """The server's end of one socket."""

    def __init__(self, writer):
        self.writer, self.socket = writer, WSConnection(ConnectionType.SERVER)
        self.request, self.messages, self.pongs = None, [], 0

    def say(self, *frames):
        for frame in frames:
            if not isinstance(frame, events.Event):
                frame = events.TextMessage(frame if isinstance(frame, str) else json.dumps(frame, indent=1))
            self.writer.write(self.socket.send(frame))


@asynccontextmanager
async def connected(directory, ops, *answer, refusal=None):
    """Yields a channel, and the peers so far. The server gives `answer` to each message."""
    peers = []

    async def handler(reader, writer):
        peer, text = Peer(writer), ""
        while data := await reader.read(65536):
            peer.socket.receive_data(data)
            for event in peer.socket.events():
                if isinstance(event, events.Request):
                    peer.request = event
                    peers.append(peer)
                    peer.say(refusal or events.AcceptConnection(next(iter(event.subprotocols), None)))
                elif isinstance(event, events.Pong):
                    peer.pongs += 1
                elif isinstance(event, events.TextMessage):
                    text += event.data
                    if event.message_finished:
                        peer.messages.append(json.loads(text))
                        peer.say(*answer)
                        text = ""

    async with Rig() as rig, asyncio.timeout(20):
        text = TARGET.replace(":1", f":{await rig.serve(handler)}") + "max_response_bytes = 4096\n" + ops
        target = await open_target(load(directory, text))
        rig.push_async_callback(target.aclose)
        yield await target.connect(), peers


def ask(directory, *answer, ops=CHAT, **options):
    async def main():
        async with connected(directory, ops, *answer, **options) as (channel, _):
            return await channel.start("ask", ANN, {"query": "why"}).done

    return asyncio.run(main())


def test_each_frame_is_an_event_and_their_deltas_are_joined(tmp_path):
    split = [events.TextMessage('{"t":', message_finished=False), events.TextMessage('"ker"}')]
    reply = ask(tmp_path, {"t": "mar"}, events.Ping(b"x"), *split, events.BytesMessage(b"\xff\nraw"), DONE)
    assert (reply.outcome, reply.code, reply.text()) == ("ok", 101, "marker")
    assert reply.documents() == [{"t": "mar"}, {"t": "ker"}, "\ufffd\nraw", DONE]
    assert b"marker" in reply.texts() and reply.first_token_at() >= reply.started_at


@pytest.mark.parametrize(
    ("answer", "outcome", "problem"),
    [
        ([DONE, events.CloseConnection(1011)], "ok", Problem.NONE),
        ([events.CloseConnection(1000)], "failed", Problem.CLOSED),
        ([events.CloseConnection(1008)], "refused", Problem.FORBIDDEN),
        ([events.CloseConnection(4401)], "failed", Problem.UNAUTHENTICATED),
        ([events.CloseConnection(1013)], "throttled", Problem.THROTTLED),
        ([events.CloseConnection(1011)], "failed", Problem.SERVER_ERROR),
        ([{"type": "error"}], "failed", Problem.ERROR_IN_STREAM),
        (["x" * 3000, "x" * 3000], "failed", Problem.TOO_LARGE),
        ([events.TextMessage("x" * 5000, message_finished=False)], "failed", Problem.TOO_LARGE),
    ],
)
def test_endings_keep_what_came(tmp_path, answer, outcome, problem):
    reply = ask(tmp_path, {"t": "marker"}, *answer)
    assert (reply.outcome, reply.problem) == (outcome, problem)
    assert b"marker" in reply.texts()[0]


def test_without_until_the_servers_close_ends_the_reply(tmp_path):
    ops = CHAT.replace('"t"\nuntil = "done"', '"@"')
    reply = ask(tmp_path, "mar", "ker", events.CloseConnection(1000), ops=ops)
    assert (reply.outcome, reply.text()) == ("ok", "marker")


def test_a_refused_handshake_is_read_by_its_status(tmp_path):
    reply = ask(tmp_path, refusal=events.RejectConnection(403))
    assert (reply.outcome, reply.code) == ("refused", 403)


def test_silence_times_out(tmp_path):
    reply = ask(tmp_path, ops=CHAT + 'timeout = "50ms"\n')
    assert (reply.outcome, reply.problem) == ("unknown", Problem.TIMEOUT)


def test_a_held_message_arrives_only_when_it_is_released(tmp_path):
    async def main():
        async with connected(tmp_path, CHAT, DONE) as (channel, peers):
            call = channel.start("ask", ANN, {"query": "why"}, held=True)
            await until(lambda: peers)
            peers[0].say(events.Ping(b"x"), DONE)
            await asyncio.wait([call.done], timeout=0.05)
            assert not peers[0].messages and not call.done.done()
            call.release()
            assert (await call.done).outcome == "ok"
            assert (peers[0].messages, peers[0].pongs) == ([{"q": "why"}], 1)

    asyncio.run(main())


@pytest.mark.parametrize(("knows", "sockets"), [("history", [2, 1]), ("memory", [1, 1, 1])])
def test_only_a_chat_with_history_keeps_its_socket_and_only_for_the_same_caller(tmp_path, knows, sockets):
    async def main():
        async with connected(tmp_path, f'{CHAT}knows = ["{knows}"]\n', DONE) as (channel, peers):
            for number, caller in enumerate((ANN, ANN, BEA)):
                reply = await channel.start("ask", caller, {"query": "why"}, request_id=f"r{number}").done
                assert reply.outcome == "ok" and channel.usable
            assert [len(peer.messages) for peer in peers] == sockets
            assert dict(peers[-1].request.extra_headers)[b"x-user"] == b"bea"

    asyncio.run(main())


@pytest.mark.parametrize("anonymous", [False, True])
def test_graphql_subscribes_once_it_is_acknowledged(tmp_path, anonymous):
    ops = (
        FEED
        + 'graphql = "subscription { added {id} }"\nhello = { type = "connection_init", as = "{user}" }\n'
    )

    async def main():
        async with connected(tmp_path, ops) as (channel, peers):
            call = channel.start("feed", ANN, {}, alteration=Alteration(anonymous=anonymous))
            await until(lambda: peers and peers[0].messages)
            assert peers[0].request.subprotocols == ["graphql-transport-ws"]
            assert peers[0].messages == [{"type": "connection_init"} | ({} if anonymous else {"as": "ann"})]
            assert not call.responding().done()
            peers[0].say({"type": "connection_ack"})
            await call.responding()
            await until(lambda: peers[0].messages[1:])
            assert peers[0].messages[1]["payload"] == {"query": "subscription { added {id} }"}
            peers[0].say({"type": "ping"})
            await until(lambda: peers[0].messages[2:] == [{"type": "pong"}])

    asyncio.run(main())


def test_a_subscription_lasts_until_it_is_aborted(tmp_path):
    async def main():
        async with connected(tmp_path, FEED) as (channel, peers):
            call = channel.start("feed", ANN, {})
            await call.responding()
            peers[0].say(
                {"t": "marker"}, events.TextMessage("half", message_finished=False), events.Ping(b"x")
            )
            await until(lambda: peers[0].pongs)
            call.abort()
            reply = await call.done
            assert (reply.problem, reply.code) == (Problem.ABORTED, 101)
            assert reply.documents() == [{"t": "marker"}, "half"]

    asyncio.run(main())


@pytest.mark.parametrize("transport", ["wire", "httpx"])
def test_a_subscription_over_http_responds_at_its_head(tmp_path, transport):
    async def handler(reader, writer):
        await read_head(reader)
        writer.write(CHUNKED)
        await reader.read()

    async def main():
        async with Rig() as rig, asyncio.timeout(20):
            text = TARGET.replace(":1", f":{await rig.serve(handler)}") + f'transport = "{transport}"\n'
            target = await open_target(load(tmp_path, text + FEED.replace("WS", "GET") + 'stream = "sse"\n'))
            rig.push_async_callback(target.aclose)
            call = (await target.connect()).start("feed", ANN, {})
            await call.responding()
            call.abort()
            reply = await call.done
            assert (reply.problem, reply.code) == (Problem.ABORTED, 200)

    asyncio.run(main())


def test_a_held_message_has_its_placed_values(tmp_path):
    async def main():
        async with connected(tmp_path, CHAT, DONE) as (channel, peers):
            placed = Alteration(placed={"body.room.id": 7, "query.org": "b"})
            call = channel.start("ask", ANN, {"query": "why"}, held=True, alteration=placed)
            await until(lambda: peers)
            assert (peers[0].request.target, peers[0].messages) == ("/chat?org=b", [])
            call.release()
            await call.done
            assert peers[0].messages == [{"q": "why", "room": {"id": 7}}]

    asyncio.run(main())
