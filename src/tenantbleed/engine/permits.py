"""Gets each change its permit, by making the checks that `records.permits` asks for."""

from collections.abc import Awaitable, Callable
from time import perf_counter

from tenantbleed.engine.checks import Checks
from tenantbleed.engine.existing import Watchman
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.engine.spares import Send
from tenantbleed.model.episodes import HOOKS, Step
from tenantbleed.model.problems import Problem
from tenantbleed.model.tally import count
from tenantbleed.records import permits
from tenantbleed.records.ids import boundary_between, is_within_reach
from tenantbleed.records.permits import Change, Look, Named, Permit, Refusal, decide
from tenantbleed.records.record import Record, Seen, State
from tenantbleed.schedule.binding import Binding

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
        self._binding, self._owned = binding, owned
        is_watched = not self._safety.disposable and binding.episode.phase != "cleanup"
        self._watchman = Watchman(session, binding, send, rest) if is_watched else None
        self._checks = Checks(session, binding, owned, send, rest)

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
        if self._session.callers.needs_ending and self._owned.has_lost_one():
            for identity in self._binding.identities:
                self._session.callers.doubt(identity)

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
            is_hook=op.kind in HOOKS,
            races_a_delete=step.expect == "revise" and self._owned.is_raced(step.fixture or 0),
        )
        while isinstance(answer := decide(change, perf_counter()), Look):
            fixture = next(f for f, each in named.items() if each is answer.named)
            await self._checks.make(answer, step, fixture, step.actor if other is None else other, change)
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
            if record.is_held
        ]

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
