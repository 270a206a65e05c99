"""An MCP call, which lasts until its result has come, whenever the server ends the stream.

A server may leave the stream open after the result. It may also close it early, for the client to resume.
"""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from time import perf_counter

from tenantbleed.targets.mcp.reply import McpReply
from tenantbleed.targets.protocol import Call, Channel, Reply, Target

# Seconds between checks of an open stream. Most servers have ended theirs before the first.
_FIRST_CHECK, _SLOWEST_CHECK = 0.05, 0.5


class McpCall:
    def __init__(
        self, first: Call, target: Target, resume: Callable[[Channel, str], Call | None], timeout: float
    ) -> None:
        """`resume` asks, on a new channel, for what came after an event id."""
        self._first = self._current = first
        self._target, self._resume, self._timeout = target, resume, timeout
        self._aborted = asyncio.Event()
        self.request = first.request
        self.release, self.so_far, self.responding = first.release, first.so_far, first.responding
        self.done: asyncio.Future[Reply] = asyncio.create_task(self._follow())

    def abort(self) -> None:
        self._aborted.set()
        self._current.abort()

    async def _follow(self) -> Reply:
        reply = await _until_result(self._first)
        if not (isinstance(reply, McpReply) and reply.is_resumable):
            return reply
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(reply.started_at + self._timeout - perf_counter()):
                while reply.is_resumable and not await self._is_aborted_within(reply.seconds_to_resume()):
                    with closing(await self._target.connect()) as channel:
                        if self._aborted.is_set() or not (
                            call := self._resume(channel, reply.event_ids()[-1])
                        ):
                            break
                        self._current = call
                        rest = await _until_result(call)
                    if not isinstance(rest, McpReply):
                        break
                    reply = reply.followed_by(rest)
                    if rest.outcome != "ok":
                        break
        return reply

    async def _is_aborted_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._aborted.wait()
        return self._aborted.is_set()


async def _until_result(call: Call) -> Reply:
    pause = _FIRST_CHECK
    while not call.done.done():
        await asyncio.wait([call.done], timeout=pause)
        with suppress(Exception):  # a stream that cannot be read is reported when it ends
            if not call.done.done() and isinstance(reply := call.so_far(), McpReply) and reply.has_answer:
                call.abort()
        pause = min(2 * pause, _SLOWEST_CHECK)
    return call.done.result()
