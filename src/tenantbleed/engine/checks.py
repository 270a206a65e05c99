"""The reads and writes by which a change's permit is decided."""

from collections.abc import Awaitable, Callable
from math import inf
from time import perf_counter

from tenantbleed.engine.owned import Owned
from tenantbleed.engine.session import Session
from tenantbleed.engine.spares import Send, spare_record
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.model.history import StoredRecord
from tenantbleed.model.markers import MOST_FIXTURES
from tenantbleed.model.problems import Problem
from tenantbleed.plan.abilities import ResourceOps, Traits
from tenantbleed.records import permits
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import ALTERNATION, Numbering, boundary_between
from tenantbleed.records.permits import Change, Check, Look
from tenantbleed.records.record import Record, State
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import foreign_words, has_made_up_words


class Checks:
    """One episode's. `send` sends a request beside its steps, and `rest` waits."""

    def __init__(
        self,
        session: Session,
        binding: Binding,
        owned: Owned,
        send: Send,
        rest: Callable[[float], Awaitable[None]],
    ) -> None:
        self._session, self._safety, self._abilities = session, session.safety, session.abilities
        self._binding, self._owned, self._send, self._rest = binding, owned, send, rest
        self._ordered: set[str] = set()  # the resources whose ids this episode has tried to put in order

    async def make(self, look: Look, step: Step, fixture: int, other: int, change: Change) -> None:
        """`other` is the actor whose records or handles the step sends beside the sender's."""
        named, described = look.named, self._binding.episode.fixtures[fixture]
        match look.check:
            case Check.ORDER:
                named.numbering = await self._find_order(named.record, described, (step.actor, other))
            case Check.SENDERS_READ:
                named.shows_sender = await self._read_as_sender(step, fixture)
            case Check.CONTENTS:
                named.record.holds_others = await self._holds_others(fixture)
            case Check.OWNERS_READ:
                if not permits.lasts(change, named):  # a replica may still show a record under a freed id
                    await self._rest(max(0.0, named.record.settles_at - perf_counter()))
                # A planted record is in its target's parent, so its check must borrow as its delete does.
                is_planted = step.expect == "remove" and fixture == step.fixture
                await self._read_as_owner(fixture, step if is_planted else None)

    async def _find_order(self, record: Record, like: Fixture, actors: tuple[int, int]) -> Numbering:
        """Writes by turns until the ids' order is known, with two records stored at a time."""
        binding, ops, ids = (
            self._binding,
            self._abilities.of(like.resource),
            self._safety.ids_of(like.resource),
        )
        boundary = boundary_between(binding.users[actors[0]], binding.users[actors[1]]) or "user"
        has_room = len(binding.episode.fixtures) + len(ALTERNATION) < MOST_FIXTURES
        is_possible = {"write", "delete"} <= ops.kinds.keys() and ops.name not in self._ordered and has_room
        self._ordered.add(ops.name)
        removal: Step | None = None
        for side in ALTERNATION if is_possible else ():
            if ids.numbering(record.id, boundary) is not Numbering.UNKNOWN or self._session.stopping:
                break
            write, delete = spare_record(binding, ops, actors[side], distinct=like.distinct)
            await self._send(write)
            if write.fixture not in self._owned.records:
                break
            if removal:
                await self._send(removal)
            removal = delete
        if removal:
            await self._send(removal)
        return ids.numbering(record.id, boundary)

    async def _read_as_sender(self, step: Step, fixture: int) -> Holding:
        resource, shown = self._binding.episode.fixtures[fixture].resource, Holding.UNKNOWN
        reads = self._abilities.of(resource).witnesses if self._safety.has_text(resource) else ()
        for read in (read for read in reads if not read.by_query):
            look = Step(step.actor, read.name, "find", fixture, via_owner=step.via_owner, optional=True)
            look.borrows, look.borrows_in = tuple(b for b in step.borrows if b != resource), step.borrows_in
            shown = max(shown, (await self._send(look)).holding)
            if shown > Holding.UNKNOWN and (read.by_id or not read.parents):
                break
        return shown

    async def _read_as_owner(self, fixture: int, borrower: Step | None = None) -> None:
        record, described = self._owned.records[fixture], self._binding.episode.fixtures[fixture]
        reads, is_pending = self._abilities.of(described.resource).witnesses, record.state is State.PENDING
        if reads and reads[0].by_id and not is_pending:
            reads = reads[:1]  # an index may go on showing a record whose id has been given to another
        # A write may take the consistency window to show. A planted one may be elsewhere, and is not awaited.
        is_awaited = is_pending and not (self._safety.disposable and described.target is not None)
        deadline = record.written_at + self._abilities.window if is_awaited else -inf
        while True:
            held, began = Holding.UNKNOWN, perf_counter()
            for read in reads:
                look = Step(described.owner, read.name, "find", fixture, optional=True)
                if borrower:
                    look.borrows, look.borrows_in = borrower.borrows, borrower.borrows_in
                request = await self._send(look)
                held = max(held, request.holding)
                if held > Holding.NOTHING or request.event is None or request.event.outcome == "unknown":
                    break
            if held is Holding.NOTHING and is_awaited and began > deadline:
                self._safety.note_astray(described.resource)
            if held is not Holding.NOTHING or began > deadline:
                return record.note(held, began)
            await self._rest(self._abilities.plan.consistency.interval)

    async def _holds_others(self, fixture: int) -> bool:
        """Deleting a parent deletes what is in it, so its lists and counts must show no one else's."""
        of, fixtures, records = self._abilities.of, self._binding.episode.fixtures, self._owned.records
        inside = {
            slot: records[slot]
            for slot in self._owned.children_of(fixture)
            if slot in records and records[slot].fixtures[0] == slot
        }
        for slot, record in inside.items():
            has_children = of(fixtures[slot].resource).children
            if record.holds_others or (record.is_stored and has_children and await self._holds_others(slot)):
                return True
        own = 0
        for child in map(of, of(fixtures[fixture].resource).children):
            if (listing := self._list_of(child, fixtures[fixture].resource)) is None:
                alike = (record for slot, record in inside.items() if fixtures[slot].resource == child.name)
                is_listed_elsewhere = self._abilities.listed_as(child.name) != child.name
                own += 0 if is_listed_elsewhere else sum(record.is_held for record in alike)
                continue
            look = Step(fixtures[fixture].owner, listing.name, "inspect", fixture, optional=True)
            event = (await self._send(look)).event
            if event is not None and event.problem is Problem.ABSENT:
                continue
            if event is None or not event.whole or event.records is None:
                return True
            if not all(self._may_go_too(record, child, inside) for record in event.records):
                return True
            own += len(event.records)
        return await self._counts_more(fixture, own, list(inside.values()))

    def _list_of(self, child: ResourceOps, parent: str) -> Traits | None:
        """None too if it lists what is further down, or what has a second parent."""
        listing = child.kinds.get("list")
        if not (listing and child.written and listing.extracts and parent in listing.parents):
            return None
        return listing if {*listing.parents} <= {parent, *self._abilities.of(parent).parents} else None

    async def _counts_more(self, fixture: int, own: int, children: list[Record]) -> bool:
        """Whether a parent's own view tells of more than the run's `own` records."""
        resource, parent = self._binding.episode.fixtures[fixture].resource, self._owned.records[fixture]
        if not self._abilities.of(resource).witnesses:
            return False
        settles_at = max((record.settles_at for record in children), default=-inf)
        while True:
            is_settled = perf_counter() > settles_at
            await self._read_as_owner(fixture)
            if parent.last_holding is Holding.UNKNOWN:
                return True
            if not self._safety.counts_of(resource).unexplained(parent, inside=own, ever=len(children)):
                return False
            if is_settled:
                return True
            await self._rest(self._abilities.plan.consistency.interval)  # a count may lag behind a delete

    def _may_go_too(self, listed: StoredRecord, child: ResourceOps, inside: dict[int, Record]) -> bool:
        """Whether a record in a parent is the run's, with nothing unchecked in it in turn."""
        fixtures, listed_as = self._binding.episode.fixtures, self._abilities.listed_as
        known = [
            record
            for slot, record in inside.items()
            if str(record.id) == str(listed.id) and listed_as(fixtures[slot].resource) == child.name
        ]
        lasts = self._safety.ids_of(child.name).is_unique(listed.id)  # a number may have gone to another
        if any(each.is_held or (lasts and each.state in (State.DOUBTFUL, State.GONE)) for each in known):
            return True
        if child.children and "delete" in child.kinds and not known:
            return False  # it must be emptied and deleted first
        text, wording = listed.content or "", self._abilities.plan.fixtures.wording or ""
        is_marked = self._session.scanner.marks(text.encode(errors="replace")) or has_made_up_words(text)
        return bool(is_marked) and not foreign_words(text, f"{wording} {child.fixed_text}")
