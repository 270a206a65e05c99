"""Layers in front of the agent, as a gateway or an inference engine would be. All are bugs."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass

from tenantbleed.demo.agent import Chat, Delta, Reply, clip
from tenantbleed.demo.bounded import Expiring, Pool
from tenantbleed.demo.records import Caller
from tenantbleed.demo.search import CACHE_SECONDS, LONGEST_CACHED_TEXT

BATCH_ROWS = 15
BATCH_WINDOW_SECONDS = 0.01


class AnswerCache:
    """A whole reply, id and all, is kept under the message alone."""

    def __init__(self, inner: Chat) -> None:
        self._inner = inner
        self._replies: Expiring[list[Delta]] = Expiring(1024, CACHE_SECONDS)

    async def __call__(self, caller: Caller, message: str) -> Reply:
        if cached := self._replies.get(message):
            for delta in cached:
                yield delta
            return
        deltas = []
        async with aclosing(self._inner(caller, message)) as reply:
            async for delta in reply:
                deltas.append(delta)
                yield delta
        if len(message) <= LONGEST_CACHED_TEXT:
            self._replies.put(message, deltas)


class BatchMixup:
    """Prompts wait in a ring of 15 rows, so the sixteenth at once overwrites the first."""

    def __init__(self, inner: Chat) -> None:
        self._inner = inner
        self._rows = [""] * BATCH_ROWS
        self._next_row = 0

    async def __call__(self, caller: Caller, message: str) -> Reply:
        row, self._next_row = self._next_row, (self._next_row + 1) % BATCH_ROWS
        self._rows[row] = message
        await asyncio.sleep(BATCH_WINDOW_SECONDS)
        async with aclosing(self._inner(caller, self._rows[row])) as reply:
            async for delta in reply:
                yield delta


@dataclass
class _Slot:
    text: str = ""


class SlotAfterAbort:
    """A slot is emptied when its reply ends, which an abandoned reply never does."""

    def __init__(self, inner: Chat) -> None:
        self._inner = inner
        self._slots = Pool(_Slot)

    async def __call__(self, caller: Caller, message: str) -> Reply:
        with self._slots.borrow() as slot:
            slot.text = clip(f"{slot.text} {message}".lstrip())
            async with aclosing(self._inner(caller, slot.text)) as reply:
                async for delta in reply:
                    yield delta
            slot.text = ""


def speechless(inner: Chat) -> Chat:
    async def chat(caller: Caller, message: str) -> Reply:
        async with aclosing(inner(caller, message)) as reply:
            async for delta in reply:
                yield delta._replace(text="")

    return chat
