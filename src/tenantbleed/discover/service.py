"""The live service as discovery sees it. Each request is one step of the engine, under a plan made for it."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from tenantbleed.discover.journal import Journal, SavedRecord, SavedTable
from tenantbleed.discover.progress import LeftOut
from tenantbleed.discover.records import FIRST, PARENTS, REVISED, Answer, TrialRecord
from tenantbleed.discover.start import Start
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import RunKeys, Session, open_session
from tenantbleed.judge.ledger import is_rejection
from tenantbleed.judge.ownership import Holding
from tenantbleed.model.episodes import Expectation, Identity, Principal, Step
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.op_names import qualified
from tenantbleed.model.problems import Problem
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.reply import Reply
from tenantbleed.model.secrets import mask
from tenantbleed.plan.abilities import window_of
from tenantbleed.plan.openapi.resources import Kind
from tenantbleed.plan.openapi.verbs import Route, route_of
from tenantbleed.plan.openapi.writing import ResourceTable
from tenantbleed.plan.schema import Plan
from tenantbleed.targets.http import HttpTarget
from tenantbleed.targets.mcp import McpTarget
from tenantbleed.targets.protocol import Target
from tenantbleed.targets.transport import Transport

_LOOK = "a-look"  # no discovered resource has a hyphen in its name
_QUOTED = 120
_WORD = re.compile("[a-z]{8,}")
_LOCATION = re.compile(rb"(?im)^location: *(\S+)")


class LiveService:
    def __init__(self, start: Start, session: Session, transport: Transport, journal: Journal | None) -> None:
        self._start, self._session, self._transport, self._journal = start, session, transport, journal
        self._tables: dict[str, ResourceTable] = defaultdict(ResourceTable)
        self._children: dict[str, set[str]] = defaultdict(set)
        self._records: list[TrialRecord] = []
        self._by_word: dict[str, TrialRecord] = {}  # the standing records
        self._in_use = ""

    def table(self, kind: Kind) -> ResourceTable:
        """The operations that the next request for this resource is made with."""
        return self._tables[kind.name]

    async def rounds(self) -> AsyncIterator[bool]:
        """The tries that `[consistency]` allows, with its waits between. True for the first."""
        consistency = self._start.plan.consistency
        for attempt in range(consistency.attempts):
            await asyncio.sleep(consistency.interval if attempt else 0)
            yield not attempt

    async def wait_out_window(self) -> None:
        await asyncio.sleep(window_of(self._start.plan))

    def new_record(
        self, kind: Kind, parent: TrialRecord | None, *, account: int = 0, is_standing: bool = False
    ) -> TrialRecord:
        """Account 1 is of another tenant, where there is one."""
        population = self._session.population
        other = len(population.sizes) > 1
        principal = Principal(account if other else 0, 0 if other else min(account, population.sizes[0] - 1))
        record = TrialRecord(kind, parent, account, principal, len(self._records), is_standing)
        self._records.append(record)
        if parent and kind.name != _LOOK:
            self._children[parent.resource].add(kind.name)
        return record

    def restore(self, tables: dict[str, dict[str, dict[str, Any]]], saved: list[SavedRecord]) -> None:
        """Takes over the records in a journal, of which parents come first."""
        self._tables.update({name: ResourceTable(ops) for name, ops in tables.items()})
        endpoints, session = {each.route: each for each in self._start.api.endpoints}, self._session
        records: dict[int | None, TrialRecord] = {}
        for each in saved:
            is_known = session.population.holds(each.principal)
            if not is_known or session.names.ids(each.principal, each.serial)[:2] != each.owner:
                raise UsageError("the plan has other accounts than the discovery had: use its plan.")
            if each.route not in endpoints:
                raise UsageError(f"the API no longer has {each.route}, with which the discovery wrote.")
            kind = Kind(each.resource, "", route_of(endpoints[each.route]), [], [], [], [])
            record = records[each.serial] = TrialRecord.restored(each, kind, records.get(each.parent))
            if record.parent:
                self._children[record.parent.resource].add(each.resource)
        self._records = list(records.values())

    def stand_in(self, route: Route, parent: TrialRecord | None) -> TrialRecord:
        """Never written. It gives reads that belong to no resource yet their parents and their question."""
        return self.new_record(Kind(_LOOK, "", route, [], [], [], []), parent, is_standing=True)

    def name(self, record: TrialRecord, record_id: Any, captures: dict[str, Any] | None = None) -> None:
        """Only a guess: the engine still reads under it before it lets any change through."""
        if record.owned:
            record.owned.id = record_id
            record.owned.captures = record.owned.captures if captures is None else captures

    async def write(self, record: TrialRecord) -> Answer:
        answer = await self._perform(record, "write", "store", FIRST)
        if record.is_standing and answer.worked:
            self._by_word |= dict.fromkeys(record.markers[FIRST][1:], record)
        return answer

    async def update(self, record: TrialRecord) -> Answer:
        answer = await self._perform(record, "update", "revise", REVISED)
        record.fixture = REVISED if answer.worked else FIRST
        return answer

    async def delete(self, record: TrialRecord) -> Answer:
        return await self._perform(record, "delete", "remove")

    async def read(self, record: TrialRecord, name: str, keys: dict[str, Any]) -> Answer:
        return await self._perform(record, name, "find", extra={name: keys})

    async def look(self, stand_in: TrialRecord, keys: dict[str, Any]) -> Answer:
        """A read that may show any standing record."""
        for record in stand_in.ancestors() if keys.get("request", "").startswith("POST ") else ():
            record.is_doubtful = True  # it may be an action that copies it
        return await self.read(stand_in, "list", keys)

    def has_left(self, kind: Kind) -> bool:
        """Whether a record of this resource may still be stored."""
        return any(record.kind is kind and _may_exist(record) for record in self._records)

    async def clean_up(self) -> list[str]:
        """Children go before their parents. Gives what may remain."""
        remaining = []
        for record in sorted(self._records, key=lambda each: (-len(each.ancestors()), each.resource)):
            with suppress(LeftOut, AccessError):
                await self._remove(record)
            if _may_exist(record):
                tenant, user, _ = self._session.names.ids(record.principal, record.serial)
                named = "" if record.id is None else f" with id {record.id}"
                words = " or ".join(f'"{word}"' for word in record.markers[record.fixture][1:])
                remaining.append(
                    f"a record of {record.kind.write.name}{named}, with {words}, of {user} in {tenant}."
                )
            identity = Identity(*self._session.names.ids(record.principal, record.serial), True)
            if self._session.callers.needs_ending and self._session.callers.has_session(identity):
                await self._session.callers.end(identity)
        return remaining

    async def _remove(self, record: TrialRecord) -> None:
        if _may_exist(record) and record.id is not None and "delete" in self._tables[record.resource].ops:
            await self.delete(record)
            # The kill may have come just after its delete. A new set-up, though, may give another scope.
            is_missing = record.owned and record.owned.last_holding is Holding.NOTHING
            if record.was_seen and is_missing and not self._start.plan.setup:
                record.owned = None
        if not _may_exist(record):
            return
        self._use(record, "delete", {})
        known = {FIRST: record, **dict(enumerate(record.ancestors(), PARENTS))}
        leftover = structs.replace(
            Leftover.of(record.episode(), record.serial),
            fixtures=[FIRST],
            ids={slot: each.id for slot, each in known.items() if each.id is not None},
            captures={slot: each.owned.captures for slot, each in known.items() if each.owned},
        )
        deletes = self._session.meter.ops[qualified(record.resource, "delete")]
        before = deletes.requests
        # A write that was accepted did store something, even if no list shows it.
        if not await clean_up(self._session, [leftover], alone=True) and (
            deletes.requests > before or not (record.owned and record.owned.is_stored)
        ):
            record.owned, record.is_doubtful = None, False

    async def _perform(
        self,
        record: TrialRecord,
        op: str,
        expect: Expectation,
        carries: int | None = None,
        extra: dict[str, Any] | None = None,
    ) -> Answer:
        self._use(record, op, extra or {})
        run = self._begin(record)
        fixture = record.fixture if expect == "find" else FIRST
        step = Step(0, qualified(record.resource, op), expect, fixture, carries=carries)
        await self._session.callers.obtain(run.binding.identities[0])
        record.is_doubtful |= op == "write"  # until its reply says otherwise
        self._note(record)
        try:
            request = await run.perform(step)
        finally:
            run.exchange.close()
            record.owned = run.owned.records.get(FIRST)
        record.is_doubtful = FIRST in run.owned.doubtful if op == "write" else record.is_doubtful
        for slot, each in {FIRST: record, **dict(enumerate(record.ancestors(), PARENTS))}.items():
            each.is_doubtful |= slot in run.owned.copied
        self._note(record)
        return self._answer(request, run.left_out.values())

    def _note(self, record: TrialRecord) -> None:
        if self._journal and (name := record.resource) != _LOOK:
            tenant, user, _ = self._session.names.ids(record.principal, record.serial)
            self._journal.note(name, SavedTable(name, self._tables[name].ops))
            self._journal.note(record.serial, record.saved((tenant, user)))

    def _use(self, record: TrialRecord, op: str, extra: dict[str, Any]) -> None:
        """The plan has only what this request needs, so the work does not grow with the API."""
        own = self._tables[record.resource].ops | extra
        tables = {each.resource: self._tables[each.resource] for each in record.ancestors()}
        if op == "delete":  # the engine first looks for others' records inside it
            children = sorted(self._children[record.resource])
            tables |= {name: self._tables[name] for name in children if "write" in self._tables[name].ops}
        elif op != "update":
            own = {name: keys for name, keys in own.items() if name in ("write", op)}
            tables = {name: ResourceTable({"write": each.ops["write"]}) for name, each in tables.items()}
        tables[record.resource] = ResourceTable(own)
        if repr(tables) != self._in_use:
            try:
                plan = self._start.trial_plan(tables)
            except UsageError as error:
                raise LeftOut(
                    f"no plan can hold it ({str(error).splitlines()[0].partition(': ')[2]})"
                ) from None
            self._session.use(plan, self._target_for(plan))
            self._in_use = repr(tables)

    def _target_for(self, plan: Plan) -> Target:
        last = self._session.target
        if isinstance(last, McpTarget):  # its sessions are still open, and must not repeat an id
            return McpTarget(plan, self._transport, after=last)
        return HttpTarget(plan, self._transport)

    def _begin(self, record: TrialRecord) -> EpisodeRun:
        run = EpisodeRun(self._session, record.episode(), record.serial, Mode.DIRECT)
        run.exchange.keeps_pages = True
        binding = run.binding
        binding.sent_words = record.sent_words
        record.markers = record.markers or {
            slot: [binding.token(slot), binding.word(slot, "text"), binding.word(slot, "title")]
            for slot in (FIRST, REVISED)
        }
        if record.owned:
            run.owned.records |= dict.fromkeys({FIRST, record.fixture}, record.owned)
        for slot, parent in enumerate(record.ancestors(), PARENTS):
            if parent.owned:
                run.owned.records[slot] = replace(parent.owned, fixtures=[slot])
        return run

    def _answer(self, request: StepRequest, objections: Iterable[str]) -> Answer:
        event, reply = request.event, request.reply
        if event is None:
            return Answer(
                next((f"was not sent: {each.partition(': ')[2]}" for each in objections), "could not be sent")
            )
        if event.problem is Problem.UNREACHABLE:
            raise AccessError(event.label)
        if reply is None:
            return Answer(f"failed ({event.label})")
        pages = [*request.earlier_pages, reply]
        if event.outcome == "ok" and not event.found:
            reply = pages[0]  # the last is often empty
        body, *others = reply.texts() or [b""]
        text = body.decode(errors="replace")
        location = _LOCATION.search(b"\n".join(others))
        answer = Answer(
            rejected=is_rejection(event),
            found=event.found,
            has_additions=request.holding is Holding.MERGED,
            text=text,
            document=next(iter(reply.documents()), None),
            location=location and location[1].decode(errors="replace"),
            sent_id=request.values.get("id"),
            shown=self._standing_in(pages),
        )
        if event.outcome != "ok":
            said = " ".join(mask(text[:10_000], self._session.secrets).split())[:_QUOTED]
            answer.why = (
                f"was refused ({event.label}{said and f': {said}'})"
                if answer.rejected
                else f"failed ({event.label})"
            )
        return answer

    def _standing_in(self, pages: list[Reply]) -> list[TrialRecord]:
        text = b"\n".join(body for page in pages for body in page.texts()[:1]).decode(errors="replace")
        length = len(next(iter(self._by_word), ""))
        found = (self._by_word.get(word[:length]) for word in _WORD.findall(text.lower()))
        return list(dict.fromkeys(filter(None, found)))


def _may_exist(record: TrialRecord) -> bool:
    return record.is_doubtful or (record.owned is not None and record.owned.is_stored)


@asynccontextmanager
async def open_service(
    start: Start, keys: RunKeys, journal: Journal | None = None
) -> AsyncIterator[LiveService]:
    transports: list[Transport] = []

    def keep(transport: Transport) -> Transport:
        transports.append(transport)
        return transport

    # A session sorts its callers by what its plan's operations promise, so it needs one. This is never sent.
    plan = start.trial_plan({_LOOK: ResourceTable({"list": {"request": "GET /{tenant}/{user}"}})})
    async with open_session(plan, keys, wrap=keep) as session:
        yield LiveService(start, session, transports[0], journal)
