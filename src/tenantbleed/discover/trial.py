"""Tries one request on the live service, as one of the plan's callers."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from tenantbleed.engine.exchange import connection_fault
from tenantbleed.engine.send import send
from tenantbleed.engine.session import RunKeys, Session, open_session
from tenantbleed.judge.paging import longest_list
from tenantbleed.model.episodes import Identity, Principal
from tenantbleed.model.errors import AccessError
from tenantbleed.model.problems import REJECTIONS, Problem
from tenantbleed.model.reply import Reply
from tenantbleed.plan.placeholders import names_in, names_of, templates_of
from tenantbleed.plan.schema import Operation, Plan
from tenantbleed.records.permits import Permit
from tenantbleed.targets.http import HttpTarget
from tenantbleed.targets.mcp import McpTarget
from tenantbleed.targets.protocol import Alteration, Caller, Target, Values
from tenantbleed.targets.transport import Connection, Transport

WIDTH = 8  # requests in flight: below a small service's pool of database connections

_PAGERS = frozenset(("cursor", "offset", "page_number", "page_index"))
_MOST_SILENT = 3
_SUCCESS_CODES = (0, 1, *range(200, 300))


@dataclass
class Answer:
    """What came back for one request, with all the pages that were read."""

    pages: list[Reply] = field(default_factory=list)
    unsent: str = ""  # why there is no reply
    was_resent: bool = False  # so an earlier try may have taken effect too
    repeats: bool = False  # the next page was the same again

    @property
    def code(self) -> int:
        return self.pages[0].code if self.pages else 0

    @cached_property
    def documents(self) -> list[Any]:
        return [document for page in self.pages for document in page.documents()]

    @property
    def document(self) -> Any:
        return next(iter(self.documents), None)

    @cached_property
    def text(self) -> str:
        return b"\n".join(text for page in self.pages for text in page.texts()).decode(errors="replace")

    def header(self, name: str) -> str:
        heads = b"\n".join(self.pages[0].texts()[1:2]).decode(errors="replace")
        return found[1].strip() if (found := re.search(f"(?im)^{name}: *(.*)", heads)) else ""

    @cached_property
    def refused_by(self) -> str:
        """For a service that refuses with a status of 200: the expression that says so."""
        body = self.document if self.pages and isinstance(self.document, dict) else {}
        if flag := next((name for name in ("success", "ok") if body.get(name) is False), None):
            return f"{flag} == `false`"
        is_envelope = not body.keys().isdisjoint(("message", "msg", "error")) and not body.get("data")
        code = body.get("code")
        return f"code == `{code}`" if is_envelope and type(code) is int and code not in _SUCCESS_CODES else ""

    @property
    def worked(self) -> bool:
        return bool(self.pages) and self.pages[0].outcome == "ok" and not self.refused_by

    @property
    def problem(self) -> Problem:
        if not self.pages:
            return Problem.UNSENDABLE
        return self.pages[0].problem or (Problem.REJECTED if self.refused_by else Problem.NONE)

    @property
    def was_turned_down(self) -> bool:
        """Whether the service understood the request, and so stored nothing."""
        return self.problem in REJECTIONS or not self.pages

    @property
    def why(self) -> str:
        """Why it did not work, to follow "it". This never quotes the reply, which may be a customer's."""
        if not self.pages:
            return f"was not sent, as {self.unsent}"
        label = self.pages[0].label or "a code in its body"
        return f"was refused ({label})" if self.was_turned_down else f"failed ({label})"


class Trial:
    def __init__(self, session: Session, transport: Transport) -> None:
        self.session, self._transport = session, transport
        self._idle: list[Connection] = []
        self._width = asyncio.Semaphore(WIDTH)
        self._used: set[Identity] = set()
        self._last_read: _Request | None = None  # it worked
        self._silent = 0

    def identity(self, principal: Principal) -> Identity:
        return Identity(*self.session.names.ids(principal, 0), True)

    async def rounds(self) -> AsyncIterator[bool]:
        """The tries that `[consistency]` allows, with its waits between. True for the first."""
        consistency = self.session.plan.consistency
        for attempt in range(consistency.attempts):
            await asyncio.sleep(consistency.interval if attempt else 0)
            yield not attempt

    async def change(self, op: Operation, principal: Principal, values: Values, _: Permit) -> Answer:
        return await self._answer(_Request(self, op, principal, values))

    async def read(
        self,
        op: Operation,
        principal: Principal,
        values: Values,
        *,
        owner: Principal | None = None,
        anonymous: bool = False,
        until: Callable[[Answer], bool] = lambda _: True,
    ) -> Answer:
        """Turns pages `until` it has enough. With `owner`, the request holds that caller's handles."""
        offset, target = 0, self.session.plan.target
        first = _Request(
            self, op, principal, {**values, "offset": 0, "page_number": 1, "page_index": 0}, owner, anonymous
        )
        answer = await self._answer(first)
        if answer.worked and not (owner or anonymous):
            self._last_read = first
        pagers = names_of(op, target) & _PAGERS
        while pagers and answer.worked and (count := len(answer.pages)) < target.max_pages:
            last = answer.pages[-1]
            size, cursor = longest_list(last.documents()), last.cursor()
            if until(answer) or not (cursor if "cursor" in pagers else size):
                break
            offset += size
            paging = {"offset": offset, "page_number": count + 1, "page_index": count, "cursor": cursor}
            page = await self._answer(_Request(self, op, principal, {**values, **paging}, owner))
            answer.repeats = page.documents == last.documents()
            if answer.repeats or not page.worked:
                break
            answer = Answer(answer.pages + page.pages)
        return answer

    async def close(self) -> None:
        for identity in self._used if self.session.callers.needs_ending else ():
            await self.session.callers.end(identity)
        for connection in self._idle:
            connection.close()

    async def _answer(self, request: "_Request") -> Answer:
        """Raises AccessError if the target cannot be reached, or has stopped answering."""
        if self._silent >= _MOST_SILENT:
            raise AccessError("the target stopped answering")
        if (reply := await self._send(request)) is None:
            return Answer(unsent="a value that it needs was not given")
        is_silent = not reply.code and reply.problem is Problem.TIMEOUT
        self._silent = 0 if reply.code else self._silent + is_silent
        if is_silent and self._last_read:
            # One route may hang by itself, so a read that has worked tells whether they all do.
            probe = await self._send(self._last_read)
            self._silent = 0 if probe and probe.code else _MOST_SILENT
        return Answer([reply], was_resent=request.tries > 1)

    async def _send(self, request: "_Request") -> Reply | None:
        self._used.add(self.identity(request.principal))
        async with self._width:
            return await send(request, asyncio.sleep, longest_wait=self.session.plan.target.max_retry_after)

    async def call(self, op: Operation, caller: Caller, values: Values, anonymous: bool) -> Reply | None:
        session, lease = self.session, _Lease(self._transport, self._idle)
        if (tokens := await session.limiter.take()) is None:
            raise AccessError("the target keeps throttling")
        plan = replace(session.plan, ops={"trial": op})
        target: Target = (
            McpTarget(plan, lease, after=session.target)
            if isinstance(session.target, McpTarget)
            else HttpTarget(plan, lease)
        )
        tokens.arrive_by(inf)  # it may have a connection to open first
        try:
            channel = await target.connect()
        except OSError as error:
            tokens.give_back()
            raise AccessError(connection_fault(error, plan.target)) from None
        try:
            sent_at, alteration = perf_counter(), Alteration(anonymous=True) if anonymous else None
            call = channel.start("trial", caller, values, alteration=alteration)
            reply = await call.done if call else None
        finally:
            tokens.arrive_by(perf_counter())
            await lease.aclose()
        if reply:
            session.limiter.note(reply, sent_at)
        return reply


@dataclass
class _Request:
    trial: Trial
    op: Operation
    principal: Principal
    values: Values
    owner: Principal | None = None
    anonymous: bool = False
    tries: int = 0

    async def once(self) -> Reply | None:
        trial, session, values = self.trial, self.trial.session, self.values
        self.tries += 1
        self._caller = caller = await session.callers.obtain(trial.identity(self.principal))
        if self.owner:
            theirs = (await session.callers.obtain(trial.identity(self.owner))).values
            sent = names_in(templates_of(self.op, headers=False)) - names_in(session.plan.target.headers)
            borrowed = {
                name: theirs[name] for name in sent & session.abilities.handles.handles & theirs.keys()
            }
            caller = Caller({**caller.values, **borrowed}, caller.cookies)
        if "vector" in names_of(self.op, session.plan.target):
            values = {**values, "vector": await session.embedder.vector(values.get("query", ""))}
        return await trial.call(self.op, caller, values, self.anonymous)

    async def renew(self) -> bool:
        """A service may answer another's id with "not logged in", and logging in again would not help."""
        callers, identity = self.trial.session.callers, self.trial.identity(self.principal)
        return not (self.anonymous or self.owner) and bool(await callers.renew(identity, self._caller))


class _Lease:
    """The transport of one request. Each request has a target of its own, and they share connections."""

    def __init__(self, transport: Transport, idle: list[Connection]) -> None:
        self._transport, self._idle = transport, idle

    async def connect(self) -> Connection:
        while self._idle and not self._idle[-1].usable:
            self._idle.pop().close()
        self._connection = self._idle.pop() if self._idle else await self._transport.connect()
        return self._connection

    async def aclose(self) -> None:
        self._idle.append(self._connection)


@asynccontextmanager
async def open_trial(plan: Plan, keys: RunKeys) -> AsyncIterator[Trial]:
    transports: list[Transport] = []

    def keep(transport: Transport) -> Transport:
        transports.append(transport)
        return transport

    async with open_session(plan, keys, wrap=keep) as session:
        trial = Trial(session, transports[0])
        try:
            yield trial
        finally:
            await trial.close()
