"""The one clean-up policy: find what episodes left, and delete it one record at a time."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from math import inf
from time import perf_counter

from msgspec.structs import replace

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.safety import FIRST_UNTOLD
from tenantbleed.engine.session import Session
from tenantbleed.judge.index import is_rejection
from tenantbleed.judge.paging import SHORTEST_PAGE, may_be_cut_off
from tenantbleed.model.episodes import STANDING_TOPIC, Episode, Fixture, Principal, Step, parent_of
from tenantbleed.model.errors import UsageError
from tenantbleed.model.history import Event, StoredRecord
from tenantbleed.model.markers import REQUEST
from tenantbleed.model.problems import Problem
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.abilities import Abilities, ResourceOps, Traits
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import is_unguessable
from tenantbleed.records.record import Record, State
from tenantbleed.schedule.naming import Names
from tenantbleed.schedule.wording import signature

_FRUITLESS_IN_A_ROW = 3
_MOST_PASSES = 4
_TURN_BESIDE_A_LOAD = 2.0  # seconds, after which the rest waits, since the load cannot end before it has
_WORDED = ("title", "slug", "metadata", "query")
_MOST_ROUNDS = 50  # of listing and deleting, for a list that shows only its first few records


class _Left(IntEnum):
    """What a way of looking says of a record. The highest answer stands."""

    UNKNOWN = 0
    NOTHING = 1
    SOMETHING = 2


def search_as(
    serial: int, cast: Iterable[Principal], abilities: Abilities, like: Fixture | None = None
) -> Leftover:
    """Has clean-up search as these callers, with whom a write may have landed by the service's mistake."""
    like = replace(like or Fixture(0), owner=0, target=None, is_parent=False)
    roots = [name for name, each in abilities.resources.items() if each.written and not each.parents]
    return Leftover(
        serial, [], cast=tuple(cast), described=tuple(replace(like, resource=name) for name in roots)
    )


async def clean_up(
    session: Session, leftovers: list[Leftover], *, alone: bool, concurrency: int = 1, counts_all: bool = True
) -> list[Leftover]:
    """Gives what may remain. If it is `alone`, no episode is running, so any of the run's records may go.

    Beside other traffic, a service that swaps identities may answer an owner as if it were a stranger, so
    a record that does not show stays listed for a calmer time. If it `counts_all`, it also gives the run's
    other records that showed and could not be deleted.
    """
    if not session.abilities.can_delete:
        return [left for left in leftovers if left.fixtures != []]
    asked = [_as_listed(left, session.abilities) for left in leftovers]
    left = [each for each in asked if each.fixtures != []]
    searches = [each for each in asked if each.fixtures == []] + (_last_looks(session) if alone else [])
    for turn in range(_MOST_PASSES if alone else 1):
        listed, answered, whole = len(left), session.meter.answered, _Pass(session, alone)
        left = await whole.run(left, 1 if turn else concurrency)
        if not turn:
            others = await whole.search(searches, left, concurrency)
            left += others if counts_all else []
        if not (alone and left) or session.meter.answered == answered or (turn and len(left) >= listed):
            break
        await asyncio.sleep(session.abilities.window)  # a replica may only be slow to show a delete
    with suppress(UsageError):  # the journal then says that more may remain than does
        for serial in {each.serial for each in asked if each.fixtures} - {each.serial for each in left}:
            if session.safety.journal:
                session.safety.journal(Leftover(serial, []))
    return left


async def still_shows(session: Session, leftover: Leftover) -> bool:
    """Whether a read finds the leftover's first record. Nothing is changed."""
    remover = _Remover(_Pass(session, alone=True), leftover, leftover.described[0].owner)
    try:
        return await remover.shows(0)
    finally:
        await remover.run.end_sessions()


def _last_looks(session: Session) -> list[Leftover]:
    """A service may store a write twice, and name only one of the two. Only a list can show the other."""
    writers, session.safety.writers = session.safety.writers.values(), {}
    if session.admission.budget or session.plan.load.max_requests is not None:
        return []
    ops = {name: each.kinds.get("list") for name, each in session.abilities.resources.items()}
    listed = {name for name, op in ops.items() if op and op.extracts and not op.parents}
    return [each for each in writers if each.described[0].resource in listed]


def _as_listed(leftover: Leftover, abilities: Abilities) -> Leftover:
    return replace(
        leftover,
        described=tuple(replace(f, resource=abilities.listed_as(f.resource)) for f in leftover.described),
        deleted=[(abilities.listed_as(resource), id_) for resource, id_ in leftover.deleted],
    )


class _Pass:
    """One try at each leftover. It gives up on the rest once the target has plainly stopped answering."""

    def __init__(self, session: Session, alone: bool) -> None:
        self.session, self.alone = session, alone
        self.settles_at = perf_counter() + session.abilities.window  # for deletes sent before this pass
        self.searched: dict[object, _Left] = {}
        self.complete: set[object] = set()  # those of them that showed too few records to have cut any off
        self.flushed: set[object] = set()  # by operation and user
        self.stuck: dict[tuple[str, str], Leftover] = {}  # by resource and id: shown, and not removed
        self._waiting, self._remaining = list[Leftover](), list[Leftover]()
        self._has_given_up = False
        self._ends_at = inf if alone else perf_counter() + _TURN_BESIDE_A_LOAD

    async def run(self, leftovers: list[Leftover], concurrency: int) -> list[Leftover]:
        self._waiting, self._remaining = leftovers[::-1], []
        async with asyncio.TaskGroup() as tasks:
            for _ in range(concurrency):
                tasks.create_task(self._drain())
        self._has_given_up = bool(self._waiting)
        return self._remaining + self._waiting

    async def search(
        self, searches: list[Leftover], left: list[Leftover], concurrency: int
    ) -> list[Leftover]:
        """Gives a leftover for each record that stays, unless one of those `left` has it."""
        await self.run([] if self._has_given_up else searches, concurrency)
        known = {(each.described[f].resource, str(id_)) for each in left for f, id_ in each.ids.items()}
        unnamed = sum(f not in each.ids for each in left for f in each.fixtures or ())  # these may be any
        stuck = [leftover for key, leftover in self.stuck.items() if key not in known][unnamed:]
        return [replace(leftover, serial=FIRST_UNTOLD + place) for place, leftover in enumerate(stuck)]

    async def _drain(self) -> None:
        fruitless = 0
        while self._waiting and fruitless < _FRUITLESS_IN_A_ROW and perf_counter() < self._ends_at:
            leftover, callers = self._waiting.pop(), dict[int, _Remover]()
            try:
                self._remaining += await self._remove(leftover, callers)
            finally:
                for caller in callers.values():
                    await caller.run.end_sessions()
            events = [event for caller in callers.values() for event in caller.events]
            if any(caller.run.exchange.unanswered for caller in callers.values()):
                fruitless = _FRUITLESS_IN_A_ROW
            elif events:
                is_heard = any(event.outcome == "ok" or is_rejection(event) for event in events)
                fruitless = 0 if is_heard else fruitless + 1

    async def _remove(self, leftover: Leftover, callers: dict[int, "_Remover"]) -> list[Leftover]:
        def caller(actor: int) -> _Remover:
            return callers.get(actor) or callers.setdefault(actor, _Remover(self, leftover, actor))

        fixtures = range(len(leftover.described)) if leftover.fixtures is None else leftover.fixtures
        remaining, is_astray = [], leftover.fixtures == [] or (leftover.unheard and self.alone)
        of = self.session.abilities.of
        for fixture in sorted(fixtures, key=lambda f: -len(of(leftover.described[f].resource).parents)):
            owner = leftover.described[fixture].owner
            left = await caller(owner).remove(fixture)
            if caller(owner).missed and fixture in leftover.ids:
                is_astray = True
                left = left if self.alone else _Left.SOMETHING
            copies = [await caller(actor).remove(fixture) for f, actor in leftover.copies if f == fixture]
            if any(each is not _Left.NOTHING for each in (left, *copies)):
                remaining.append(fixture)
            else:  # what was in it has gone with it
                inside = (
                    caller(owner).run.owned.children_of(fixture)
                    if leftover.described[fixture].is_parent
                    else []
                )
                remaining = [each for each in remaining if each not in inside]
        # A write that landed with the wrong caller can be found, and deleted, only as that caller.
        for actor, principal in enumerate(leftover.cast) if is_astray and leftover.described else ():
            plain = [
                f for f in fixtures or range(len(leftover.described)) if not leftover.described[f].is_parent
            ]
            for fixture in () if principal.is_wildcard else plain:
                await caller(actor).search(fixture)
        deleted = [*leftover.deleted, *(id_ for each in callers.values() for id_ in each.run.owned.deleted)]
        ids = {fixture: id_ for fixture, id_ in leftover.ids.items() if fixture in remaining}
        return [replace(leftover, fixtures=remaining, ids=ids, deleted=deleted)] if remaining else []


class _Remover:
    """Removes a leftover's records as one of its callers."""

    def __init__(self, whole: _Pass, leftover: Leftover, actor: int) -> None:
        self._pass, self._session, self._leftover = whole, whole.session, leftover
        session, namespace = whole.session, leftover.namespace
        fixtures = (
            replace(
                each, owner=0, target=None, is_parent=each.is_parent and self._is_same_user(each.owner, actor)
            )
            for each in leftover.described
        )
        episode = Episode.of_one(leftover.cast[actor], "cleanup", fixtures)
        names = Names(session.plan.identities, session.population, namespace) if namespace else None
        self.run = EpisodeRun(session, episode, leftover.serial, Mode.DIRECT, names=names)
        self.run.owned.texts.is_ours = lambda _, text: self._is_ours(text)
        self.run.owned.written, self.run.owned.landed = leftover.written, set(leftover.landed)
        self.run.exchange.is_removing = leftover.fixtures != []
        self.events: list[Event] = []
        self.missed = False  # the last record that it was to remove was not under the id that its write gave
        self._is_flushed = not leftover.queued
        self._sought: set[int] = set()  # the parents that have been looked for

    async def remove(self, fixture: int) -> _Left:
        kinds = self._ops_of(fixture).kinds
        if "delete" not in kinds:
            return _Left.SOMETHING
        await self._find_parents(fixture)
        if not self._is_flushed and "flush" in kinds:  # queued content must land before it can be found
            self._is_flushed, queue = True, (kinds["flush"].name, *self.run.binding.users[0])
            if not (self._pass.alone and queue in self._pass.flushed):
                await self._perform(Step(0, kinds["flush"].name, "nothing", fixture, optional=True))
                self._pass.flushed.add(queue)
        record = self._saved(fixture)
        is_named = record.id is not None or bool(record.captures)
        before = len(self.run.owned.deleted)
        by_id = await self._delete(fixture, record) if is_named else _Left.UNKNOWN
        self.missed = by_id is _Left.NOTHING and len(self.run.owned.deleted) == before
        # A queue, a rebuild or an update may have made copies under ids of their own.
        left = max(by_id, await self.search(fixture))
        return _Left.NOTHING if left is _Left.UNKNOWN and self._went_with_a_parent(fixture) else left

    async def shows(self, fixture: int) -> bool:
        self.run.owned.records[fixture] = self._saved(fixture)
        for op in self._ops_of(fixture).witnesses:
            event = (await self._perform(Step(0, op.name, "find", fixture, optional=True))).event
            if event and (
                event.found or any(self._is_ours(each.content or "") for each in event.records or ())
            ):
                return True
        return False

    async def search(self, fixture: int) -> _Left:
        """Delete the run's records among those that this caller can find."""
        session, binding, described = self._session, self.run.binding, self._leftover.described[fixture]
        ops = self._ops_of(fixture)
        finders, results = ops.finders, [_Left.UNKNOWN]
        if "delete" not in ops.kinds:
            return _Left.UNKNOWN
        await self._find_parents(fixture)
        working = [op for op in finders if not session.meter.ops[op.name].timeouts] or finders
        # One list can spare a search for each of the many topics that are only a guess.
        is_guess = self._leftover.fixtures is None and not session.population.accounts
        for op in sorted(working, key=lambda op: is_guess and op.by_query):
            tenant, user, conversation, _ = binding.identities[0]
            in_session = "session" not in op.unscoped and "session" in session.abilities.promised
            in_session &= not is_guess or described.scope == "session" or not ops.can_scope
            # A record that may have no marker is known only by its own episode's words.
            is_marked = "content" in ops.written and not (session.plan.target.rewords or ops.stores_answers)
            place = (
                None if is_marked else self._leftover.serial,
                (self._leftover.serial, fixture) if op.parents or self._needs_its_own_turn(fixture) else None,
                (op.name, tenant, user, described.scope),
                conversation if in_session or op.names & session.abilities.captures("session") else None,
                binding.topic_of(fixture).title if op.by_query or not self._pass.alone else None,
            )
            if place not in self._pass.searched:
                self._pass.searched[place] = await self._search(fixture, op)
                last = self.events[-1] if self.events else None
                if last and last.whole and last.records is not None and len(last.records) < SHORTEST_PAGE:
                    self._pass.complete.add(place)
            results.append(self._pass.searched[place])
            if is_guess and not op.by_query and place in self._pass.complete and results[-1] is _Left.NOTHING:
                break
        return max(results)

    def _ops_of(self, fixture: int) -> ResourceOps:
        return self._session.abilities.of(self._leftover.described[fixture].resource)

    def _went_with_a_parent(self, fixture: int) -> bool:
        """Once its episode has deleted the parent, no list of what was inside can be read."""
        listed, deleted = self._leftover.fixtures, {resource for resource, _ in self._leftover.deleted}
        if listed is None or self._leftover.described[fixture].target is not None:
            return False
        slots = (
            parent_of(self.run.episode, 0, each)
            for each in deleted.intersection(self._ops_of(fixture).parents)
        )
        return any(slot is not None and slot not in listed for slot in slots)

    def _is_same_user(self, actor: int, other: int) -> bool:
        a, b = self._leftover.cast[actor], self._leftover.cast[other]
        return (a.tenant, a.user) == (b.tenant, b.user)

    def _saved(self, fixture: int) -> Record:
        """What was saved of it, of which nothing is trusted until a read has borne it out."""
        leftover = self._leftover
        picked = self.run.binding.own_id(fixture) if self._ops_of(fixture).picks_ids else None
        captures = leftover.captures.get(fixture, {})
        state = State.FOREIGN if fixture in leftover.foreign else State.DOUBTFUL
        record_id, is_occupied = leftover.ids.get(fixture, picked), fixture in leftover.occupied
        return Record(record_id, captures, [fixture], state, holds_others=is_occupied)

    async def _find_parents(self, fixture: int) -> None:
        """A record can be named only with its parents' ids, which a crash may have lost."""
        for resource in self._ops_of(fixture).parents:
            slot = parent_of(self.run.episode, 0, resource)
            if slot is None or slot in self._sought:
                continue
            self._sought.add(slot)
            record, words = self._saved(slot), self.run.binding.topic_of(slot).words
            for op in self._ops_of(slot).finders if record.id is None else ():
                event = (await self._perform(Step(0, op.name, "inspect", slot, optional=True))).event
                shown = [
                    each
                    for each in (event and event.records) or ()
                    if words[0] in (each.content or "").lower()
                ]
                # A colleague's parent has the same topic, and may be listed too.
                own = [self.run.binding.word(slot, part) for part in ("text", "title")]
                shown.sort(key=lambda each: not any(word in (each.content or "").lower() for word in own))
                record.id = shown[0].id if shown else record.id
            if record.id is not None or record.captures:
                self.run.owned.records[slot] = record

    async def _search(self, fixture: int, op: Traits) -> _Left:
        tried, left = self._ids_to_skip(op.resource), _Left.NOTHING
        for _ in range(_MOST_ROUNDS):
            if self.run.exchange.unanswered:
                return _Left.UNKNOWN
            event = (await self._perform(Step(0, op.name, "inspect", fixture, optional=True))).event
            if event is None or (event.records is None and not self._holds_nothing(event)):
                return _Left.UNKNOWN
            found = list(self._untried(event.records or [], tried, fixture))
            if not found:
                is_blind = op.name in self._session.safety.cut_off and may_be_cut_off(op, event)
                return _Left.UNKNOWN if is_blind and left is _Left.NOTHING else left
            for record in found:
                is_saved = record.id == self._leftover.ids.get(fixture)
                owned = self._saved(fixture) if is_saved else Record(record.id, {}, [fixture])
                owned.seen_at = 0.0  # if only an index has it, a delete is still worth a try
                if (op.resource, record.id) in self._leftover.deleted:
                    owned.settles_at = self._pass.settles_at
                outcome = await self._delete(fixture, owned, shown=True)
                left = max(left, outcome)
                if outcome is _Left.SOMETHING and self._pass.alone:
                    self._pass.stuck[op.resource, str(record.id)] = replace(
                        self._leftover,
                        fixtures=[0],
                        captures={},
                        copies=[],
                        occupied=[0] if owned.holds_others else [],
                        foreign=[0] if owned.state is State.FOREIGN else [],
                        ids={0: record.id},
                        cast=self.run.episode.cast,
                        described=(self.run.episode.fixtures[fixture],),
                    )
        return _Left.SOMETHING

    def _ids_to_skip(self, resource: str) -> list[object]:
        """An index may still show a deleted record, whose id may be a stranger's by now.

        But the number that one caller deleted may be that of another's lost write. A read by id can tell.
        """
        can_tell = any(op.by_id for op in self._session.abilities.of(resource).witnesses)
        earlier = [each for each in self._leftover.deleted if not can_tell or is_unguessable(each[1])]
        return [id_ for name, id_ in (*earlier, *self.run.owned.deleted) if name == resource]

    def _untried(
        self, records: list[StoredRecord], tried: list[object], fixture: int
    ) -> Iterator[StoredRecord]:
        takes_any = not self._needs_its_own_turn(fixture)
        word = self.run.binding.topic_of(fixture).words[0]
        for record in records:
            text = record.content or ""
            if record.id not in tried and self._is_ours(text) and (takes_any or word in text.lower()):
                tried.append(record.id)
                yield record

    def _needs_its_own_turn(self, fixture: int) -> bool:
        """Only its own episode's clean-up empties a parent first, or has the words that a delete goes by."""
        ops = self._ops_of(fixture)
        delete, is_last = ops.kinds["delete"], self._leftover.fixtures == [] and self._pass.alone
        return (bool(ops.children) and not is_last) or not (delete.by_id or delete.names.isdisjoint(_WORDED))

    async def _delete(self, fixture: int, record: Record, *, shown: bool = False) -> _Left:
        """The engine reads the record first, and deletes it only if that shows the run's own text."""
        if self.run.exchange.unanswered:
            return _Left.SOMETHING
        self.run.owned.records[fixture] = record
        request = await self._perform(
            Step(0, self._ops_of(fixture).kinds["delete"].name, "remove", fixture, optional=True)
        )
        if request.event is not None and (
            request.event.outcome == "ok" or request.event.problem is Problem.ABSENT
        ):
            is_denied = request.event.outcome != "ok" and record.last_holding is Holding.OURS
            return _Left.SOMETHING if is_denied else _Left.NOTHING
        if record.last_holding in (Holding.NOTHING, Holding.ANOTHER):
            return _Left.NOTHING
        # Some services refuse a missing id as they would a bad login, so a list must tell.
        is_unheard = request.event is None or is_rejection(request.event)
        is_unread = is_unheard and record.last_holding is Holding.UNKNOWN
        return _Left.UNKNOWN if is_unread and not shown else _Left.SOMETHING

    async def _perform(self, step: Step) -> StepRequest:
        request = await self.run.perform(step, self._leftover.values if step.kind == "delete" else None)
        self.events += [request.event] if request.event else []
        return request

    def _holds_nothing(self, event: Event) -> bool:
        """Whether a read was turned down because there is nothing to find, not for bad credentials."""
        if event.outcome == "refused":
            return event.problem is Problem.ABSENT or bool(self._session.authenticated)
        # The service would have rejected this lookalike id's writes as well.
        return bool(self.run.episode.cast[0].lookalike and self._session.authenticated) and is_rejection(
            event
        )

    def _is_ours(self, text: str) -> bool:
        session, alone = self._session, self._pass.alone
        marks = [m for m in session.scanner.marks(text.encode(errors="replace")) if m.kind != REQUEST]
        if any(alone or mark.episode == self._leftover.serial for mark in marks):
            return True
        if alone and signature(session.mint.key) in text:
            return True
        # Every episode has the standing topic, so beside others it says nothing of whose a record is.
        topics = {each.topic for each in self._leftover.described if alone or each.topic != STANDING_TOPIC}
        return any(word in text.lower() for topic in topics for word in self.run.binding.topic(topic).words)
