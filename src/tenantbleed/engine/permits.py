"""Gets each change its permit, by making the checks that `records.permits` asks for."""

from collections.abc import Awaitable, Callable
from math import inf
from time import perf_counter

from tenantbleed.engine.existing import Send, Watchman
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.model.history import StoredRecord
from tenantbleed.model.markers import MOST_FIXTURES
from tenantbleed.model.problems import Problem
from tenantbleed.model.tally import count
from tenantbleed.plan.abilities import ResourceOps
from tenantbleed.records import permits
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import ALTERNATION, Numbering, boundary_between, is_within_reach
from tenantbleed.records.permits import Change, Check, Look, Named, Permit, Refusal, decide
from tenantbleed.records.record import Record, Seen, State
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import foreign_words, has_made_up_words

_FIRST_SPARE_TOPIC = 3000
_LONGEST_ID = 100


class Permits:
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
        is_watched = not self._safety.disposable and binding.episode.phase != "cleanup"
        self._watchman = Watchman(session, binding, send, rest) if is_watched else None
        self._ordered: set[str] = set()  # the resources whose ids this episode has tried to put in order

    async def ask(self, request: StepRequest, *, is_named: bool = True) -> Permit | Refusal:
        """For any request that is not a read. It `is_named` if every value that names a record is set."""
        step, op, safety = request.step, request.op, self._safety
        fixtures = self._owned.named_by(request)
        if not is_named or not all(fixture in self._owned.records for fixture in fixtures):
            return self._refused(request, Refusal(permits.UNNAMED))
        if step.expect == "store" and safety.would_merge(op.resource, self._binding.users[step.actor]):
            return Refusal(Problem.MERGES.value, is_error=True)
        if why := safety.would_strand(step, op.resource, in_load=self._binding.episode.phase == "load"):
            return Refusal(why)
        if self._watchman and step.fixture is not None and not safety.stop:
            await self._watchman.look_before(request)
        if safety.stop and (step.expect != "remove" or op.name in safety.blamed):
            return Refusal(safety.stop)
        answer = await self._decide(request, fixtures)
        if isinstance(answer, Refusal):
            return self._refused(request, answer)
        if step.expect != "remove" and (why := self._owned.journal(request)):
            return Refusal(why)
        if step.expect == "store" and self._session.population.accounts and not self._is_deleted(op.resource):
            safety.note_permanent(op.resource)
        if self._watchman:
            self._watchman.admit(request)
        return answer

    async def may_name(self, request: StepRequest, fixture: int) -> str | None:
        """Why another caller's record must be left out of a request that can do without it, if it must."""
        answer = await self._decide(request, [fixture])
        return answer.reason if isinstance(answer, Refusal) else None

    async def close(self) -> None:
        if self._watchman:
            await self._watchman.close()

    async def _decide(self, request: StepRequest, fixtures: list[int]) -> Permit | Refusal:
        step, op = request.step, request.op
        other = self._other_party(step, fixtures)
        is_own_by_id = other is None and op.by_id and not request.placed_records
        # The owner's read of a record goes through its parents, so they need no check of their own.
        named = {f: self._named(request, f, other) for f in (fixtures[:1] if is_own_by_id else fixtures)}
        reaches_many = op.is_bulk and op.kind in ("update", "delete")
        change = Change(
            list(named.values()),
            disposable=self._safety.disposable,
            confined=op.is_confined,
            borrows=bool(step.borrows),
            is_bulk=reaches_many or (other is not None and not named and step.expect != "store"),
            races_a_delete=step.expect == "revise" and self._owned.is_raced(step.fixture or 0),
        )
        while isinstance(answer := decide(change, perf_counter()), Look):
            fixture = next(f for f, each in named.items() if each is answer.named)
            await self._check(answer, step, fixture, step.actor if other is None else other, change)
            answer.named.checked.add(answer.check)
        return answer

    def _other_party(self, step: Step, fixtures: list[int]) -> int | None:
        """The actor whose records or handles the step sends, unless that is the sender's own user."""
        described, users = self._binding.episode.fixtures, self._binding.users
        actors = [described[fixture].owner for fixture in fixtures]
        if step.fixture is not None and (step.borrows or step.slot or step.claims or step.via_owner):
            actors.append(described[step.fixture].lender)
        return next((actor for actor in actors if users[actor] != users[step.actor]), None)

    def _named(self, request: StepRequest, fixture: int, other: int | None) -> Named:
        step, op, users = request.step, request.op, self._binding.users
        record, described = self._owned.records[fixture], self._binding.episode.fixtures[fixture]
        ops, ids = self._abilities.of(described.resource), self._safety.ids_of(described.resource)
        if self._safety.existed(users[described.owner], described.resource, record.id):
            record.note(Seen.EXISTED, perf_counter())
        is_picked = self._owned.has_picked_id(fixture)
        is_action = self._abilities.plan.ops[op.name].changes
        named = Named(
            record,
            is_unique=is_picked or ids.is_unique(record.id),
            is_picked=is_picked,
            is_readable=bool(ops.witnesses),
            is_parent=fixture != step.fixture and not is_action,
            cascades=bool(ops.children) and (is_action or (op.kind == "delete" and fixture == step.fixture)),
        )
        if other is None:
            return named
        is_senders = users[described.owner] == users[step.actor]
        stays_home = is_senders and named.is_parent and {*step.borrows} <= {*op.parents} and not step.claims
        far_side = self._ids_held_by(other if is_senders else step.actor, described.resource)
        boundary = boundary_between(users[other], users[step.actor]) or "user"
        if self._safety.existed(users[other if is_senders else step.actor], described.resource, record.id):
            ids.learn_clash(boundary)
        named.is_crossed = not stays_home
        named.numbering = ids.numbering(record.id, boundary)
        named.has_twin = str(record.id) in map(str, far_side)
        is_crowded = self._binding.episode.phase == "load" and is_within_reach(record.id, [record.id])
        named.may_collide = is_crowded or named.has_twin or is_within_reach(record.id, far_side)
        return named

    def _ids_held_by(self, actor: int, resource: str) -> list[object]:
        fixtures, users = self._binding.episode.fixtures, self._binding.users
        return [
            record.id
            for fixture, record in self._owned.records.items()
            if fixtures[fixture].resource == resource and users[fixtures[fixture].owner] == users[actor]
            if record.state in (State.PENDING, State.OURS)
        ]

    async def _check(self, look: Look, step: Step, fixture: int, other: int, change: Change) -> None:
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
            topic = _FIRST_SPARE_TOPIC + len(binding.episode.fixtures)
            new = binding.add(Fixture(actors[side], topic=topic, resource=ops.name, distinct=like.distinct))
            await self._send(Step(actors[side], ops.kinds["write"].name, "store", new, new, optional=True))
            if new not in self._owned.records:
                break
            if removal:
                await self._send(removal)
            removal = Step(actors[side], ops.kinds["delete"].name, "remove", new, optional=True)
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
            if held is not Holding.NOTHING or began > deadline:
                return record.note(held, began)
            await self._rest(self._abilities.plan.consistency.interval)

    async def _holds_others(self, fixture: int) -> bool:
        """Deleting a parent deletes what is in it, so its lists and counts must show no one else's."""
        of, records = self._abilities.of, self._owned.records
        described, parent = self._binding.episode.fixtures[fixture], records[fixture]
        inside = {slot: records[slot] for slot in self._owned.children_of(fixture) if slot in records}
        for slot, record in inside.items():
            has_children = of(self._binding.episode.fixtures[slot].resource).children
            if record.holds_others or (record.is_stored and has_children and await self._holds_others(slot)):
                return True
        listed = 0
        for child in map(of, of(described.resource).children):
            listing = child.kinds.get("list")
            if not (listing and child.written and listing.extracts and described.resource in listing.parents):
                continue
            if not set(listing.parents) <= {described.resource, *of(described.resource).parents}:
                continue  # it lists what is further down, or what has a second parent
            event = (
                await self._send(Step(described.owner, listing.name, "inspect", fixture, optional=True))
            ).event
            if event is not None and event.problem is Problem.ABSENT:
                continue
            if event is None or not event.whole or event.records is None:
                return True
            if not all(self._may_go_too(record, child, inside) for record in event.records):
                return True
            listed += len(event.records)
        counts, stored = self._safety.counts_of(described.resource), sum(r.is_stored for r in inside.values())
        settles_at = max((record.settles_at for record in inside.values()), default=-inf)
        for wait in (0.0, settles_at - perf_counter()):  # a count may lag behind the run's own deletes
            if wait >= 0:
                await self._rest(wait)
                await self._read_as_owner(fixture)
                if not counts.unexplained(parent, inside=max(listed, stored), ever=len(inside)):
                    return False
        return True

    def _may_go_too(self, listed: StoredRecord, child: ResourceOps, inside: dict[int, Record]) -> bool:
        """Whether a record in a parent is the run's, with nothing unchecked in it in turn."""
        fixtures, ids = self._binding.episode.fixtures, self._safety.ids_of(child.name)
        known = [
            record
            for slot, record in inside.items()
            if str(record.id) == str(listed.id)
            and self._abilities.listed_as(fixtures[slot].resource) == child.name
        ]
        # A number may have been freed and given to another.
        trusted = {State.PENDING, State.OURS} | (
            {State.DOUBTFUL, State.GONE} if ids.is_unique(listed.id) else set()
        )
        if any(record.state in trusted for record in known):
            return True
        if child.children and "delete" in child.kinds and not known:
            return False  # it must be emptied and deleted first
        text, wording = listed.content or "", self._abilities.plan.fixtures.wording or ""
        is_marked = self._session.scanner.marks(text.encode(errors="replace")) or has_made_up_words(text)
        return bool(is_marked) and not foreign_words(text, f"{wording} {child.fixed_text}")

    def _is_deleted(self, resource: str) -> bool:
        of = self._abilities.of
        return any("delete" in of(each).kinds for each in (resource, *of(resource).parents))

    def _refused(self, request: StepRequest, refusal: Refusal) -> Refusal:
        """Warns of a record that will be left, and counts it so that such records cannot pile up."""
        step, resource, reason, safety = request.step, request.op.resource, refusal.reason, self._safety
        record, warnings = self._owned.records.get(step.fixture or 0), self._session.meter.tally.warnings
        if record is None or step.expect != "remove":
            return refusal
        is_cleanup, user = self._binding.episode.phase == "cleanup", self._binding.users[step.actor]
        is_planted = self._binding.episode.fixtures[step.fixture or 0].target is not None
        if reason == permits.MERGED and record.state is not State.MERGED and (is_cleanup or is_planted):
            return Refusal(permits.UNSEEN)  # the id is another record's in this place, or by now
        if reason == permits.MERGED and record.may_be_blank:
            safety.filled_in.add(resource)
            count(warnings, _filled_in(request.op.name, record, user))
        elif reason in (permits.MERGED, permits.EXISTED, permits.HOLDS_OTHERS):
            count(warnings, reason)
        if is_cleanup:
            return refusal
        if not safety.disposable and (reason == permits.EXISTED or record.has_grown):
            safety.merges[resource, user] += 1
        if reason in (permits.HOLDS_OTHERS, permits.UNNAMED, permits.UNREADABLE):
            safety.note_left(resource, reason, for_good=reason != permits.UNNAMED)
            if resource in safety.piling_up:
                count(warnings, f"the load makes no more of `{resource}`, as they pile up")
        return refusal


def _filled_in(delete: str, record: Record, user: tuple[str, str]) -> str:
    return (
        f"a malformed write was accepted, and named a record with none of the run's text. If it is new, "
        f"remove it with {delete}: id {str(record.id)[:_LONGEST_ID]}, of {user[1]} in {user[0]}"
    )
