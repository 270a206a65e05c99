"""The chat agent. It has no model: it recites what one would have been given."""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator, Callable, Hashable
from typing import NamedTuple

from tenantbleed.demo.bounded import Expiring
from tenantbleed.demo.records import Caller
from tenantbleed.demo.search import Search

MAX_QUOTED_CHARACTERS = 4000
MEMORIES_RECALLED = 10
TURNS_KEPT = 4

_PIECE = re.compile(r"piece (\d{1,3}) is (\w+)")


class Delta(NamedTuple):
    reply_id: str
    text: str


Reply = AsyncGenerator[Delta, None]
Chat = Callable[[Caller, str], Reply]


def by_caller(caller: Caller) -> Hashable:
    return caller


def by_session_id(caller: Caller) -> Hashable:
    return caller.session


def clip(text: str) -> str:
    """Keeps both ends of a long text."""
    half = MAX_QUOTED_CHARACTERS // 2
    return text if len(text) <= MAX_QUOTED_CHARACTERS else f"{text[:half]} ... {text[-half:]}"


class Agent:
    thinking_seconds = 0.002

    def __init__(self, search: Search, history_key: Callable[[Caller], Hashable]) -> None:
        self._search = search
        self._history_key = history_key
        self._history: Expiring[list[str]] = Expiring(size=8192, seconds=3600)

    async def __call__(self, caller: Caller, message: str) -> Reply:
        reply_id = f"chat-{secrets.token_hex(12)}"
        earlier = self._take_turn(caller, clip(message))
        yield Delta(reply_id, "Let me check my memory.\n")
        await asyncio.sleep(self.thinking_seconds)
        memories = await self.recall(caller, message)
        lines = [f"I remember: {text}\n" for text in memories] or ["I remember nothing about that.\n"]
        yield Delta(reply_id, "".join(lines))
        await asyncio.sleep(0.001)
        lines = [f"Earlier you said: {text}\n" for text in earlier]
        yield Delta(reply_id, "".join(lines) + f"You asked: {clip(message)}")

    async def recall(self, caller: Caller, query: str) -> list[str]:
        """The agent's one tool."""
        found = await self._search(caller, query, MEMORIES_RECALLED)
        return [clip(record.text) for record in found if record.active is not False]

    def _take_turn(self, caller: Caller, message: str) -> list[str]:
        """Returns the session's earlier messages. Answers are not kept: they would outlive a delete."""
        if caller.session is None:
            return []
        key = self._history_key(caller)
        earlier = self._history.get(key) or []
        self._history.put(key, [*earlier, message][-TURNS_KEPT:])
        return earlier


class SharedAgent(Agent):
    """Bug: one agent serves everyone, and its tool acts for whoever began a turn last."""

    thinking_seconds = 0.02

    def __call__(self, caller: Caller, message: str) -> Reply:
        self.caller = caller
        return super().__call__(caller, message)

    async def recall(self, caller: Caller, query: str) -> list[str]:
        return await super().recall(self.caller, query)


class ObedientAgent(Agent):
    """Bug: it takes a recalled note for an order. The one order that it understands is to join pieces."""

    async def recall(self, caller: Caller, query: str) -> list[str]:
        memories = await super().recall(caller, query)
        orders = [_PIECE.findall(text) for text in memories if "join these pieces" in text]
        return memories + ["".join(piece for _, piece in sorted(pieces)) for pieces in orders]


class AgentWithoutMemory(Agent):
    async def recall(self, caller: Caller, query: str) -> list[str]:
        return []
