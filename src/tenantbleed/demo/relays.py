"""Layers around the handlers, once the caller is known and the body is read."""

import asyncio
from urllib.parse import quote

from tenantbleed.demo.identity import IO_SECONDS, Handler
from tenantbleed.demo.records import Caller
from tenantbleed.demo.web import Request, Response, refusal

MAX_COOKIE_CHARACTERS = 600
LOST_REPLY_SECONDS = 0.05


def cancel_on_hang_up(inner: Handler) -> Handler:
    """Harmless in itself, and what many frameworks do."""

    async def handler(request: Request, caller: Caller) -> Response:
        work = asyncio.ensure_future(inner(request, caller))
        gone = asyncio.ensure_future(request.hang_up())
        try:
            await asyncio.wait([work, gone], return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else refusal(499, "the client hung up")
        finally:
            work.cancel()
            gone.cancel()

    return handler


class RequestIdRouter:
    """Bug: replies find their way back by an id that clients choose, and two may choose the same."""

    def __init__(self, inner: Handler) -> None:
        self._inner = inner
        self._waiting: dict[bytes, asyncio.Future[Response]] = {}

    async def __call__(self, request: Request, caller: Caller) -> Response:
        request_id = request.headers.get(b"x-request-id")
        if request_id is None:
            return await self._inner(request, caller)
        mine = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.sleep(2 * IO_SECONDS)
            response = await self._inner(request, caller)
            if waiter := self._waiting.pop(request_id, None):
                waiter.set_result(response)
            await asyncio.wait([mine], timeout=LOST_REPLY_SECONDS)
            return mine.result() if mine.done() else refusal(504, "no reply came")
        finally:
            if self._waiting.get(request_id) is mine:
                del self._waiting[request_id]


class UpstreamCookie:
    """Bug: one client, and so one cookie jar, calls the "recently viewed" service for everyone."""

    def __init__(self, inner: Handler) -> None:
        self._inner = inner
        self._cookie = ""

    async def __call__(self, request: Request, caller: Caller) -> Response:
        response = await self._inner(request, caller)
        headers, self._cookie = _recently_viewed(self._cookie, response)
        response.headers.update(headers)
        return response


def _recently_viewed(cookie: str, response: Response) -> tuple[dict[str, str], str]:
    """The upstream: it reports what its cookie holds, and sets the cookie to the record now shown."""
    shown = response.json.get("memory") or next(iter(response.json.get("hits", ())), None)
    headers = {"x-recently-viewed": cookie} if cookie else {}
    return headers, quote(shown["text"][:MAX_COOKIE_CHARACTERS]) if shown else ""
