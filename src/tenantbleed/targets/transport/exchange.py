"""What every transport does alike with a request: its deadline, its hold, its byte budget and its end."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from math import inf
from time import perf_counter
from weakref import ref

from msgspec.structs import replace

from tenantbleed.model.problems import Problem
from tenantbleed.targets.transport.base import Response
from tenantbleed.targets.transport.body import Body
from tenantbleed.targets.transport.budget import SMALL_BYTES, ByteBudget
from tenantbleed.targets.transport.deadlines import Deadlines
from tenantbleed.targets.transport.reader import MAX_HEAD_BYTES

MAX_ARRIVALS = 4096
MAX_STRAY_BYTES = 256 * 1024
EXPECT_A_BODY = frozenset((b"POST", b"PUT", b"PATCH"))
_IDLE = Response(ended_at=inf)  # stands in between requests, so that an idle connection keeps no body alive


def length_header(method: bytes, body: bytes | None) -> bytes:
    if body is not None:
        return b"Content-Length: %d\r\n" % len(body)
    return b"Content-Length: 0\r\n" if method in EXPECT_A_BODY else b""


class BaseConnection(ABC):
    """Keeps the promises of `Connection`; a subclass moves the bytes."""

    def __init__(self, deadlines: Deadlines, budget: ByteBudget) -> None:
        self.deadline = inf
        self.excused = self.waiting_since = 0.0
        self._deadlines = deadlines
        self._budget = budget
        self._open = True
        self.held = self.paused = self._timed = self._at_head = False
        self._resumed = asyncio.Event()
        self._timeout = 0.0
        self._response = _IDLE
        self._previous = ref(Response())  # the response that ended last, while its caller keeps it
        self._body: Body | None = None  # None while idle
        self._on_end: Callable[[Response], None] | None = None
        self._listeners: list[Callable[[], None]] = []

    @abstractmethod
    def _start(
        self, method: bytes, target: bytes, headers: bytes, body: bytes | None, into: Body
    ) -> None: ...

    @abstractmethod
    def _send_rest(self) -> None: ...

    @abstractmethod
    def _hang_up(self) -> None:
        """May be called more than once."""

    def set_paused(self, paused: bool) -> None:
        self.paused = paused
        if not paused:
            self._resumed.set()

    async def _unpaused(self) -> None:
        """A transport that reads in a task awaits this before it takes each piece of a body."""
        while self.paused:
            self._resumed.clear()
            await self._resumed.wait()

    @property
    def usable(self) -> bool:
        return self._open and self._body is None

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
        if self._body is not None:
            raise RuntimeError("this connection already has a request in flight")
        now = perf_counter()
        response = self._response = Response()
        response.started_at = now
        into = self._body = Body(self._budget.reply_limit)
        self._on_end = on_end
        if not self._open:
            response.stale = True
            self.held = False
            asyncio.get_running_loop().call_soon(self._end_unsent, response)
            return
        self.held, self._timed, self._timeout = held, timed, timeout
        self.deadline, self.waiting_since, self.excused = now + timeout, now, 0.0
        self._start(method, target, headers, body, into)

    def release(self) -> None:
        if not self.held:
            return
        self.held = False
        now = self.waiting_since = perf_counter()
        self.deadline = now + self._timeout
        if not self._response.first_byte_at:
            self._response.started_at = now
        self._send_rest()
        if self.paused:
            self._budget.rebalance()

    def abort(self) -> None:
        if self._body is not None:
            self._end(Problem.ABORTED)
        else:
            self._open = False
            self._hang_up()

    def close(self) -> None:
        self.abort()

    def expire(self) -> None:
        self._end(Problem.TIMEOUT)

    def so_far(self) -> Response:
        body, problem = self._body.so_far() if self._body else (b"", Problem.CLOSED)
        return replace(
            self._response, body=body, problem=problem, complete=not problem, ended_at=perf_counter()
        )

    def on_responding(self, callback: Callable[[], None], *, at_head: bool = False) -> None:
        self._at_head = at_head
        if self._is_responding():
            callback()
        else:
            self._listeners.append(callback)

    def _is_responding(self) -> bool:
        return self._body is None or bool(self._body.received or (self._at_head and self._response.status))

    def _take_headers(self, headers: Iterable[tuple[bytes, bytes]], body: Body) -> None:
        """For a transport that is handed them parsed."""
        response = self._response
        response.headers += [(bytes(name).lower(), bytes(value)) for name, value in headers]
        body.decode_as(b",".join(value for name, value in response.headers if name == b"content-encoding"))
        if sum(len(name) + len(value) for name, value in response.headers) > MAX_HEAD_BYTES:
            self._end(Problem.TOO_LARGE)
        elif self._listeners and self._is_responding():
            self._tell_listeners()

    def _take_body(self, data: bytes, body: Body) -> None:
        body.add(data)
        if body.problem:
            self._end(body.problem)
        else:
            self._progress(body, perf_counter())

    def _progress(self, body: Body, now: float) -> None:
        """More of an unfinished response has come."""
        if self._timed:
            self._note_arrival(body.size, now)
        if body.size > SMALL_BYTES or body.received > SMALL_BYTES:
            self._budget.grow(self, max(body.size, body.received))
        if self._listeners and self._is_responding():
            self._tell_listeners()

    def _note_arrival(self, size: int, now: float) -> None:
        arrivals = self._response.arrivals
        if size > (arrivals[-1][1] if arrivals else 0):
            del arrivals[MAX_ARRIVALS - 1 :]  # the last entry then stands for all the rest
            arrivals.append((now, size))

    def _tell_listeners(self) -> None:
        listeners, self._listeners = self._listeners, []
        for listener in listeners:
            listener()

    def _unparsed(self) -> bytes:
        """Called once as each request ends."""
        return b""

    def _end_unsent(self, response: Response) -> None:
        if self._response is response:
            self._end(Problem.CLOSED)

    def _end(self, problem: Problem) -> None:
        body, response = self._body, self._response
        if body is None:
            return
        self._body, self.deadline, now = None, inf, perf_counter()
        try:
            response.body = body.finish()
            response.body += self._unparsed()
        except Exception:  # the deadline is gone, so nothing else would end this request
            problem = Problem.UNREADABLE
        response.problem = problem or body.problem
        if self._timed:
            self._note_arrival(body.size, now)
        if problem or self.held:
            self._open = self.held = False
            self._hang_up()
        if body.size > SMALL_BYTES or body.received > SMALL_BYTES:
            self._budget.finish(self, max(body.size, body.received))
        on_end, self._on_end = self._on_end, None
        assert on_end
        self._response, self._previous = _IDLE, ref(response)
        response.ended_at, response.complete = now, not response.problem
        try:
            if self._listeners:
                self._tell_listeners()
        finally:
            on_end(response)
