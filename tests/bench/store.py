"""The benchmark's service: a correct multi-tenant store that costs less than any generator that drives it.

python -m tests.bench.store prints its port, and serves on loopback until its standard input closes.
GET /counts says what it has served. Each of /kinds/00 to /kinds/99 is a further store with the same routes.
"""

import argparse
import asyncio
import random
import ssl
import sys
import time
from collections import defaultdict
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from itertools import count

import httptools
import msgspec
import uvloop

from tests.bench.scanner import sentence

MOST_HITS = 20
KIND_LENGTH = len("/kinds/00")
USUAL_ANSWER = 150  # bytes, before the prose that pads it
HEADS = {
    status.value: b"HTTP/1.1 %d %b\r\nServer: store\r\n%%b"
    b"Content-Type: application/json\r\nContent-Length: %%d\r\n\r\n%%b" % (status, status.phrase.encode())
    for status in HTTPStatus
}


class Change(msgspec.Struct):
    text: str
    scope: str = "user"
    metadata: dict[str, str] = {}


class Search(msgspec.Struct):
    query: str


class Memory(msgspec.Struct):
    id: str
    text: str
    metadata: dict[str, str]
    session: str | None  # None if all of its user's sessions see it


class Counts(msgspec.Struct):
    requests: int = 0
    gets: int = 0
    writes: int = 0
    connections: int = 0
    first_request_at: float = 0.0  # time.time()


encode = msgspec.json.Encoder().encode
read_change = msgspec.json.Decoder(Change).decode
read_search = msgspec.json.Decoder(Search).decode


@lru_cache(maxsize=1)
def date_header(second):
    return b"Date: %b\r\n" % formatdate(second, usegmt=True).encode()


class Store:
    def __init__(self, size):
        self.counts = Counts()
        self._shelves = defaultdict(dict)
        self._ids = count(1)
        self._prose = sentence(random.Random(1), size // 4).encode()[: size - USUAL_ANSWER]

    def respond(self, method, path, headers, body):
        counts = self.counts
        if path == b"/counts":
            text = encode(counts)
            return HEADS[200] % (b"", len(text), text)
        counts.requests += 1
        counts.first_request_at = counts.first_request_at or time.time()
        try:
            status, key, value = self._answer(method, path, headers, body)
        except msgspec.MsgspecError:
            status, key, value = 400, b"error", "malformed"
        # As from a real server, no two responses have the same head.
        extra = date_header(int(time.time())) + b"X-Trace-Id: %032x\r\n" % random.getrandbits(128)
        text = b'{"%b":%b,"notes":"%b"}' % (key, encode(value), self._prose)
        return HEADS[status] % (extra, len(text), text)

    def _answer(self, method, path, headers, body):
        owner = headers.get(b"x-tenant"), headers.get(b"x-user")
        if None in owner:
            return 401, b"error", "who are you?"
        kind = b""
        if path.startswith(b"/kinds/"):
            kind, path = path[:KIND_LENGTH], path[KIND_LENGTH:]
        shelf, session = self._shelves[owner, kind], headers.get(b"x-session", b"").decode()
        seen = (None, session)
        if path == b"/search":
            query = read_search(body).query
            return (
                200,
                b"hits",
                [m for m in shelf.values() if query in m.text and m.session in seen][:MOST_HITS],
            )
        if path == b"/memories" and method == b"POST":
            self.counts.writes += 1
            change, name = read_change(body), f"7c9e6679-7425-40de-944b-{next(self._ids):012x}"
            shelf[name] = Memory(
                name, change.text, change.metadata, session if change.scope != "user" else None
            )
            return 200, b"memory", shelf[name]
        self.counts.gets += method == b"GET"
        memory = shelf.get(path.removeprefix(b"/memories/").decode())
        if memory is None or memory.session not in seen:
            return 404, b"error", "no such memory"
        if method == b"DELETE":
            return 200, b"deleted", shelf.pop(memory.id).id
        return 200, b"memory", memory


class Connection(asyncio.Protocol):
    def __init__(self, store, delay):
        self._store, self._delay = store, delay
        self._parser = httptools.HttpRequestParser(self)
        self._path, self._headers, self._body = b"", {}, b""

    def connection_made(self, transport):
        self._transport = transport
        self._store.counts.connections += 1

    def connection_lost(self, exc):
        self._store.counts.connections -= 1

    def data_received(self, data):
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError:
            self._transport.close()

    def on_url(self, url):
        self._path += url

    def on_header(self, name, value):
        self._headers[name.lower()] = value

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        response = self._store.respond(self._parser.get_method(), self._path, self._headers, self._body)
        self._path, self._headers, self._body = b"", {}, b""
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, self._send, response)
        else:
            self._send(response)

    def _send(self, response):
        if not self._transport.is_closing():
            self._transport.write(response)


async def serve(size, delay, pem):
    store, tls = Store(size), None
    if pem:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(pem)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(store, delay), "127.0.0.1", 0, ssl=tls, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="of a response, roughly")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds before each response")
    parser.add_argument("--pem", help="a key and certificate, for TLS")
    uvloop.run(serve(**vars(parser.parse_args())))
