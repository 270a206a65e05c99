"""Bytes in, bytes out: what every way of reaching an HTTP service offers."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from tenantbleed.model.problems import Problem


class Response(Struct, eq=False, weakref=True):
    """All that came back for one request. Times are `time.perf_counter()`."""

    status: int = 0  # 0 if none arrived
    # Names are lowercased. Those of 1xx responses and trailers are here too, and an unusual reason phrase
    # comes last as ":reason".
    headers: list[tuple[bytes, bytes]] = []
    body: bytes = b""  # de-chunked and decompressed, followed by whatever could not be parsed or decoded
    arrivals: list[tuple[float, int]] = []  # (time, length of `body` so far), if the request was `timed`
    problem: Problem = Problem.NONE  # NONE if and only if `complete`
    complete: bool = False
    sent: bool = False  # False if the request surely never left
    stale: bool = False  # a reused connection closed before one byte of the response
    # When the last byte was written. For a held request that is the release, unless the server answered
    # sooner: then it is the first write.
    started_at: float = 0.0
    first_byte_at: float = 0.0  # 0.0 if none came
    ended_at: float = 0.0
    # What the server sent unasked after this response. Bytes that come while the connection is idle are
    # added after `on_end`, for as long as the caller keeps the response.
    stray: bytes = b""


def join_headers(headers: list[tuple[bytes, bytes]]) -> bytes:
    return b"\n".join(map(b": ".join, headers))


def header_pairs(block: bytes) -> list[tuple[bytes, bytes]]:
    lines = (line.partition(b":") for line in block.split(b"\r\n") if line)
    return [(name, value.strip(b" \t")) for name, _, value in lines]


class Connection(Protocol):
    """Carries one request at a time."""

    @property
    def usable(self) -> bool:
        """Open and idle. Once False for an idle connection, it stays so."""

    def send(
        self,
        method: bytes,
        target: bytes,
        headers: bytes,
        body: bytes | None,
        timeout: float,
        on_end: Callable[[Response], None],
        held: bool = False,
        timed: bool = False,
    ) -> None:
        """Start a request, all but its last byte if `held`.

        `target` is the escaped path and query. `headers` is a block of CRLF-ended lines that has Host and
        Accept-Encoding but no Content-Length. `on_end` is called exactly once, never from inside `send`.
        `timeout` covers the whole response, and starts afresh when a held request is released.
        """

    def release(self) -> None:
        """Send the last byte of a held request. Harmless at any other time."""

    def abort(self) -> None:
        """End the request in flight, if any, and hang up once the bytes already written have left."""

    def so_far(self) -> Response:
        """The response in flight, as if it ended here. Its status is 0 until a head has come."""

    def on_responding(self, callback: Callable[[], None], *, at_head: bool = False) -> None:
        """Call back once, at the body's first byte (or `at_head`) or at the end; at once if that is past."""

    def close(self) -> None:
        """Hang up. A request in flight ends as aborted."""


class Transport(Protocol):
    async def connect(self) -> Connection:
        """Raises OSError within the target's timeout."""

    async def aclose(self) -> None: ...
