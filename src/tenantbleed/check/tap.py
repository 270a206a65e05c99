"""A transport that keeps what passes through it, so that a check shows the very bytes of a run."""

from collections.abc import Callable
from contextvars import ContextVar

from msgspec import Struct

from tenantbleed.targets.http import Prepared
from tenantbleed.targets.transport import Connection, Response, Transport


class Tapped(Struct, frozen=True):
    request: Prepared  # its URL is only the path and the query
    response: Response


# Where the current task's calls are kept. Each part of a check that runs beside others sets its own.
CALLS = ContextVar[list[Tapped]]("calls")


class Tap:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def connect(self) -> Connection:
        return _TappedConnection(await self._transport.connect())

    async def aclose(self) -> None:
        await self._transport.aclose()


class _TappedConnection:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def usable(self) -> bool:
        return self._connection.usable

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
        lines = (line.partition(": ") for line in headers.decode(errors="replace").split("\r\n") if line)
        request = Prepared(method.decode(), target.decode(), [(name, text) for name, _, text in lines], body)
        calls = CALLS.get([])

        def keep(response: Response) -> None:
            calls.append(Tapped(request, response))
            on_end(response)

        self._connection.send(method, target, headers, body, timeout, keep, held, timed)

    def release(self) -> None:
        self._connection.release()

    def abort(self) -> None:
        self._connection.abort()

    def so_far(self) -> Response:
        return self._connection.so_far()

    def on_responding(self, callback: Callable[[], None], *, at_head: bool = False) -> None:
        self._connection.on_responding(callback, at_head=at_head)

    def close(self) -> None:
        self._connection.close()
