"""Spare records, which no step lists. They are written to learn something of the service, and deleted."""

from collections import Counter
from collections.abc import Awaitable, Callable
from math import inf
from time import perf_counter
from typing import Any, Protocol

from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import Fixture, Step, beats
from tenantbleed.model.markers import MOST_FIXTURES
from tenantbleed.plan.abilities import ResourceOps
from tenantbleed.schedule.binding import Binding

_FIRST_TOPIC = 3000
_POLL, _LONGEST_WAIT = 0.01, 30.0


class Send(Protocol):
    """Sends a request beside an episode's steps."""

    async def __call__(self, step: Step, values: dict[str, Any] | None = None) -> StepRequest: ...


def spare_record(binding: Binding, ops: ResourceOps, actor: int, *, distinct: bool) -> tuple[Step, Step]:
    """Its write and its delete."""
    topic = _FIRST_TOPIC + len(binding.episode.fixtures)
    new = binding.add(Fixture(actor, topic=topic, resource=ops.name, distinct=distinct))
    return (
        Step(actor, ops.kinds["write"].name, "store", new, new, optional=True),
        Step(actor, ops.kinds["delete"].name, "remove", new, optional=True),
    )


class Room:
    """Keeps a quota that evicts from costing more than one existing record.

    Nothing shows such a quota until it has evicted. So an account grows past the longest list yet seen
    only by a spare record, one at a time in the whole process, with a `look` at the list after each.
    An episode's own write will not do: it may overlap another, and cannot be deleted at once to tell an
    eviction from a record that was pushed off the page.
    """

    def __init__(
        self,
        session: Session,
        binding: Binding,
        send: Send,
        rest: Callable[[float], Awaitable[None]],
        look: Callable[[int], Awaitable[None]],
    ) -> None:
        self._session, self._safety, self._binding = session, session.safety, binding
        self._send, self._rest, self._look = send, rest, look
        self._beat = range(0)  # the steps of the overlap for which room was made last
        self._is_trying = False

    async def make_for(self, request: StepRequest) -> None:
        """For a write, and those that overlap it. A replay writes few, and a budget has none to spare."""
        safety, users = self._safety, self._binding.users
        is_exempt = self._binding.episode.phase == "replay" or self._session.admission.budget
        if is_exempt or self._is_trying or request.index in self._beat:
            return
        wanted, began = self._wanted(request), perf_counter()
        for actor, _ in wanted:
            if safety.accounts[users[actor]].views is None:
                await self._look(actor)
        accounts = {users[actor] for actor, _ in wanted}
        while True:
            short = [(*place, more) for place, more in wanted.items() if self._is_short(*place, more)]
            if not (safety.making_room and (short or safety.making_room & accounts)):
                break
            if perf_counter() - began > _LONGEST_WAIT:
                return
            await self._rest(_POLL)
        if not short:
            return
        safety.making_room, self._is_trying = accounts, True
        try:
            for actor, resource, more in short:
                await self._make(actor, self._session.abilities.of(resource), more)
        finally:
            safety.making_room, self._is_trying = set(), False

    def _wanted(self, request: StepRequest) -> Counter[tuple[int, str]]:
        """How many records are about to be written, by one actor of each account and by resource."""
        steps, users, ops = self._binding.episode.steps, self._binding.users, self._session.abilities.ops
        writes = [request.step]
        if request.step.overlap:
            self._beat = next((beat for beat in beats(steps) if request.index in beat), range(0))
            writes = [steps[index] for index in self._beat if steps[index].expect == "store"]
        return Counter((users.index(users[step.actor]), ops[step.op].resource) for step in writes)

    def _is_short(self, actor: int, resource: str, more: int) -> bool:
        account = self._safety.accounts[self._binding.users[actor]]
        view, kinds = (account.views or {}).get(resource), self._session.abilities.of(resource).kinds
        if not (view and {"write", "delete"} <= kinds.keys()) or self._safety.stop or self._session.stopping:
            return False
        is_longest = len(view) + account.stored[resource] + more > self._safety.room[resource]
        return is_longest and account.is_full(resource, more)

    async def _make(self, actor: int, ops: ResourceOps, more: int) -> None:
        binding, safety, deletes = self._binding, self._safety, list[Step]()
        views = safety.accounts[binding.users[actor]].views or {}
        await self._look(actor)
        for _ in range(min(more + 1, MOST_FIXTURES - len(binding.episode.fixtures) - 1)):
            if safety.stop or len(views[ops.name].listed) - len(deletes) + more <= safety.room[ops.name]:
                break
            write, delete = spare_record(binding, ops, actor, distinct=True)
            event = (await self._send(write)).event
            if event is None or event.outcome != "ok":
                break
            deletes.append(delete)
            await self._look(actor)
            if event.record_id not in views[ops.name].listed:
                safety.room[ops.name] = inf  # the list is cut off or lags, so its length says nothing
            if not views[ops.name].is_intact:
                break
        has_lost_one = bool(deletes) and not views[ops.name].is_intact
        for delete in deletes:
            await self._send(delete)
        if has_lost_one and not safety.stop:
            await self._look(actor)
            safety.room[ops.name] = inf  # either the run has stopped now, or the list is a full page
