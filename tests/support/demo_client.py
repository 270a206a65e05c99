"""A raw client for the bundled service that shares no code with the tester."""

import json
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from urllib.parse import urlsplit

from tests.support.service import in_thread

ANN = ("north", "ann", "s1")
NOBODY = (None, None, None)


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def events(self):
        lines = (line.removeprefix(b"data: ") for line in self.body.splitlines())
        return [json.loads(line) for line in lines if line not in (b"", b"[DONE]")]

    @property
    def answer(self):
        return "".join(event["choices"][0]["delta"]["content"] for event in self.events if "choices" in event)

    def __contains__(self, text):
        return text.encode() in self.body


def request(who, line, body=None, **headers):
    """The bytes of one request. `who` is (tenant, user, session), and None leaves a header out."""
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    headers |= dict(zip(("x_tenant", "x_user", "x_session"), who, strict=True), content_length=len(data))
    fields = [f"{name.replace('_', '-')}: {value}" for name, value in headers.items() if value is not None]
    return "\r\n".join([f"{line} HTTP/1.1", "host: demo", *fields, "", ""]).encode() + data


def search(who, query="budget", **headers):
    return request(who, "POST /v1/search", {"query": query}, **headers)


def chat(who, message="budget", **headers):
    return request(who, "POST /v1/chat", {"message": message}, **headers)


def write(who, text, **fields):
    return request(who, "POST /v1/memories", {"text": text, **fields})


class Connection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def reply(self):
        response = HTTPResponse(self.socket)
        response.begin()
        return Reply(response.status, dict(response.getheaders()), response.read())

    def call(self, data):
        self.socket.sendall(data)
        return self.reply()


class Client:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._connections = []
        self.call = self.connect().call

    def connect(self):
        """Returns a connection that the service has already accepted."""
        connection = Connection(self._port)
        self._connections.append(connection)
        connection.call(request(NOBODY, "GET /healthz"))
        return connection

    def close(self):
        for connection in self._connections:
            connection.socket.close()

    def remember(self, who, text, **fields):
        """Stores a record and returns its path."""
        return "/v1/memories/" + self.call(write(who, text, **fields)).json["memory"]["id"]

    def catch_up(self):
        """Returns once the service has begun on everything sent so far."""
        self.call(request(NOBODY, "GET /healthz"))

    def hold(self, held, other):
        """Runs `other` before the last byte of `held`, and returns the reply to `held`."""
        connection = self.connect()
        connection.socket.sendall(held[:-1])
        self.catch_up()
        self.call(other)
        return connection.call(held[-1:])

    def volley(self, *requests):
        pairs = [(self.connect(), data) for data in requests]
        for connection, data in pairs:
            connection.socket.sendall(data)
        return [connection.reply() for connection, _ in pairs]

    def abandon(self, data):
        """Hangs up once the service has begun on the request."""
        connection = self.connect()
        connection.socket.sendall(data)
        self.catch_up()
        connection.socket.close()


@contextmanager
def client_of(*faults):
    with in_thread(*faults) as url:
        client = Client(url)
        try:
            yield client
        finally:
            client.close()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
