"""HTTP/1.1 straight on a socket: fast, and in control of when each byte leaves."""

import asyncio
from time import perf_counter
from typing import cast

from tenantbleed.model.problems import Problem
from tenantbleed.plan.schema import TargetSpec
from tenantbleed.targets.transport.base import Connection
from tenantbleed.targets.transport.body import Body
from tenantbleed.targets.transport.budget import ByteBudget
from tenantbleed.targets.transport.deadlines import Deadlines
from tenantbleed.targets.transport.dial import Dialer
from tenantbleed.targets.transport.exchange import EXPECT_A_BODY, MAX_STRAY_BYTES, BaseConnection
from tenantbleed.targets.transport.outbox import Outbox
from tenantbleed.targets.transport.reader import ResponseReader

_WITH_BODY = b"%b %b HTTP/1.1\r\n%bContent-Length: %d\r\n\r\n%b"
_WITHOUT_BODY = b"%b %b HTTP/1.1\r\n%b\r\n"
_LINGER = 1.0  # seconds that an unusable connection stays open, in case the server sends stray bytes


class WireTransport:
    def __init__(self, target: TargetSpec) -> None:
        self._dialer = Dialer(target)
        self._deadlines, self._outbox = Deadlines(), Outbox()
        self._budget = ByteBudget(target.max_response_bytes, self._deadlines.watched)

    async def connect(self) -> Connection:
        _, connection = await self._dialer.dial(
            lambda: WireConnection(self._deadlines, self._outbox, self._budget)
        )
        return connection

    async def aclose(self) -> None:
        await self._deadlines.close_all()


class WireConnection(BaseConnection, asyncio.Protocol):
    _socket: asyncio.Transport

    def __init__(self, deadlines: Deadlines, outbox: Outbox, budget: ByteBudget) -> None:
        super().__init__(deadlines, budget)
        self._outbox, self._reader = outbox, ResponseReader(budget.reply_limit)
        self._reused = self._head_only = False
        self._last_byte = b""

    def _start(self, method: bytes, target: bytes, headers: bytes, body: bytes | None, into: Body) -> None:
        self._head_only = method == b"HEAD"
        if body is None and method not in EXPECT_A_BODY:
            request = _WITHOUT_BODY % (method, target, headers)
        else:
            request = _WITH_BODY % (method, target, headers, len(body or b""), body or b"")
        if self.held:
            request, self._last_byte = request[:-1], request[-1:]
        self._outbox.post(self._write, request)

    def _send_rest(self) -> None:
        self._outbox.post(self._write, self._last_byte)

    def _write(self, data: bytes) -> None:
        response = self._response
        if self._socket.is_closing() or response.ended_at:  # in the first case connection_lost is on its way
            self._open = False
            return
        if response.first_byte_at:
            self._open = False  # a server that answers early may take the late byte for a new request
        else:
            response.sent, response.started_at = True, perf_counter()
        self._socket.write(data)

    def abort(self) -> None:
        self._outbox.flush()
        super().abort()

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        if self._socket.is_closing():
            return
        if paused:
            self._socket.pause_reading()
        else:
            self._socket.resume_reading()

    def _unparsed(self) -> bytes:
        return self._reader.finish() if self._response.first_byte_at else b""

    def _hang_up(self) -> None:
        if not self._socket.is_closing():
            self._socket.close()  # flushes first; `expire` cuts it off if the server will not read
            self.deadline = perf_counter() + max(self._timeout, _LINGER)

    def _close_soon(self) -> None:
        self._open = False
        self.deadline = min(self.deadline, perf_counter() + _LINGER)

    def expire(self) -> None:
        self._open = False
        self._socket.abort()
        super().expire()

    # The event loop calls the rest.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        self._deadlines.watch(self)

    def data_received(self, data: bytes) -> None:
        body, response = self._body, self._response
        if body is None or not response.sent:
            self._keep_stray(data)
            return
        try:
            if not response.first_byte_at:
                response.first_byte_at = perf_counter()
                self._reader.begin(response, body, self._head_only)
            outcome = self._reader.feed(data)
            if outcome is None:
                self._progress(body, perf_counter())
            elif self._open and self._reader.reusable:
                self._reused = True
                self._end(outcome)
            else:
                self._end_for_good(outcome)
        except Exception:
            if self._response is not response:  # it has ended, so the error is from its caller's callback
                raise
            self._end(Problem.UNREADABLE)

    def _end_for_good(self, outcome: Problem) -> None:
        self._reused, self._open = True, False
        try:
            self._end(outcome)
        finally:
            if not self._socket.is_closing():
                self._close_soon()

    def _keep_stray(self, data: bytes) -> None:
        if self._open and not data.strip(b"\r\n"):  # some servers end a body with a spare line break
            return
        self._close_soon()
        response = self._previous() if self._body is None else self._response
        if response is not None:
            response.stray += data[: max(0, MAX_STRAY_BYTES - len(response.stray))]
        if response is None or len(response.stray) >= MAX_STRAY_BYTES:
            self._socket.abort()

    def eof_received(self) -> None:
        self._server_closed(cleanly=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadlines.forget(self)
        self._server_closed(cleanly=exc is None)

    def _server_closed(self, *, cleanly: bool) -> None:
        self._open = False
        response = self._response
        if self._body is None:
            return
        if response.first_byte_at:
            self._end(Problem.NONE if cleanly and self._reader.ends_at_close else Problem.CLOSED)
        else:
            response.stale = self._reused or not response.sent
            self._end(Problem.CLOSED)
