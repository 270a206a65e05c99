"""Looks at what an account in use held before the run, and stops the run if its requests move any of it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from time import perf_counter
from typing import Any

from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.engine.spares import Room, Send
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import StoredRecord
from tenantbleed.model.tally import count
from tenantbleed.plan.abilities import Traits
from tenantbleed.records.existing import Account, Doubt, Existing, Moved
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.wording import has_made_up_words

_MOVED = "records that an account held before the run changed or went during it, though not in step with it"
_POLL = 0.005
_LONGEST_TRIAL = 2.0  # seconds for which a change waits for the answer to another that is on trial
_LONGEST_LOOK = 30.0  # and for which it waits in all, before it takes a look of its own
_IDLE = 1.0  # seconds without a change, in which records that move are someone else's doing
_MOST_ASKED_FOR = 3  # missing records that are read by id in one look


class Watchman:
    """One episode's part in the watch. `send` sends a request beside its steps.

    Its waits keep the episode's place in the sweep's gate, since others may be waiting for the look.
    """

    def __init__(
        self, session: Session, binding: Binding, send: Send, rest: Callable[[float], Awaitable[None]]
    ) -> None:
        self._session, self._safety, self._binding, self._send = session, session.safety, binding, send
        self._changed: dict[int, Account] = {}  # by actor
        self._on_trial: list[StepRequest] = []
        self._room = Room(session, binding, send, rest, self._look_in_turn)
        self._fixture = 0  # a list's records are extracted only for a step that has a fixture

    async def look_before(self, request: StepRequest) -> None:
        """Waits for its turn if the change is to go on trial, and takes any look that is due."""
        actor, self._fixture = request.step.actor, request.step.fixture or 0
        account = self._changed[actor] = self._safety.accounts[self._binding.users[actor]]
        # The episode's own change on trial is unanswered only if the two are to overlap.
        is_overlap = any(each.event is None and each.step.overlap for each in self._on_trial)
        may_wait, began = not is_overlap and request.step.expect != "remove", perf_counter()
        while account.is_watched and (waited := perf_counter() - began) < _LONGEST_LOOK:
            is_undecided = account.is_unanswered() or (account.is_in_doubt and waited < _LONGEST_TRIAL)
            is_held = may_wait and is_undecided and self._is_risky(request, account)
            if not (is_held or account.is_looking or self._safety.pauses):
                break
            await asyncio.sleep(_POLL)
        is_due = account.needs_look(perf_counter(), before_trial=self._is_risky(request, account))
        if account.is_watched and is_due and not account.is_unanswered():
            await self._look(actor, account)
        if request.step.expect == "store":
            await self._room.make_for(request)

    def admit(self, request: StepRequest) -> None:
        """The change is about to be sent."""
        account, expires = self._changed.get(request.step.actor), perf_counter() + _LONGEST_TRIAL
        if account is None or not account.is_watched:
            return

        def is_unanswered() -> bool:
            return request.event is None and perf_counter() < expires

        if self._is_risky(request, account):
            self._safety.tried.add(request.op.name)
            self._on_trial.append(request)
            account.on_trial.append(request.op.name)
            account.is_unanswered = is_unanswered
        if request.step.expect == "store":
            account.stored[request.op.resource] += 1
            account.writes = [*(each for each in account.writes if each()), is_unanswered]

    async def close(self) -> None:
        """An episode's last change has no later one that would look at what it did."""
        for actor, account in self._changed.items():
            is_due = account.on_trial or account.is_in_doubt
            if is_due and not (account.is_looking or account.is_unanswered()):
                await self._look(actor, account)
        self._on_trial.clear()

    def _is_risky(self, request: StepRequest, account: Account) -> bool:
        is_new_peak = request.step.expect == "store" and account.is_full(request.op.resource)
        return is_new_peak or request.op.name not in self._safety.tried

    async def _look_in_turn(self, actor: int) -> None:
        account = self._changed[actor] = self._safety.accounts[self._binding.users[actor]]
        writes, began = [*account.writes], perf_counter()
        while account.is_looking or account.is_unanswered() or any(each() for each in writes):
            if perf_counter() - began > _LONGEST_LOOK:
                break
            await asyncio.sleep(_POLL)
        await self._look(actor, account)

    async def _look(self, actor: int, account: Account) -> None:
        account.is_looking, began = True, perf_counter()
        try:
            if account.views is None:
                account.views = {op.resource: await self._first_view(actor, op) for op in self._lists()}
                moved = 0
            else:
                moved = await self._count_moved(actor, account)
            ended = perf_counter()
            if moved and account.would_blame and await self._moves_alone(actor, account):
                account.note_others()
            if blamed := account.looked(began, ended, moved=bool(moved)):
                self._stop(actor, blamed, moved)
            elif moved:
                count(self._session.meter.tally.warnings, _MOVED)
        finally:
            account.is_looking = False

    async def _moves_alone(self, actor: int, account: Account) -> bool:
        """Whether records go on moving while this process sends no change to any account."""
        self._safety.pauses += 1
        try:
            await asyncio.sleep(_IDLE)
            return bool(await self._count_moved(actor, account))
        finally:
            self._safety.pauses -= 1

    def _lists(self) -> Iterator[Traits]:
        """The lists in which the run's own records can be told from the rest."""
        abilities, chosen = self._session.abilities, self._session.plan.load.resources
        for name, ops in abilities.resources.items():
            op = ops.kinds.get("list")
            is_wanted = not chosen or name in chosen or not {*ops.children}.isdisjoint(chosen)
            if not (op and op.extracts and is_wanted and ops.written and self._safety.has_text(name)):
                continue
            is_per_session = op.names & {"session", *abilities.captures("session")}
            if not (op.parents or op.by_query or op.by_id or is_per_session):
                yield op

    async def _first_view(self, actor: int, op: Traits) -> Existing:
        shown = await self._list(actor, op) or []
        self._safety.room[op.resource] = max(self._safety.room[op.resource], len(shown))
        return Existing((each for each in shown if not self._is_a_runs(each)), len(shown))

    def _is_a_runs(self, record: StoredRecord) -> bool:
        """This run's or another's. A record with no text may be that of a malformed write."""
        text = record.content or ""
        marks = self._session.scanner.marks(text.encode(errors="replace"))
        return not text or bool(marks) or has_made_up_words(text)

    async def _count_moved(self, actor: int, account: Account) -> int:
        total, views = 0, account.views or {}
        for resource, view in views.items():
            op = self._session.abilities.of(resource).kinds["list"]
            if not view or (shown := await self._list(actor, op)) is None:
                continue
            moved, others = view.compare(shown), [each for each in shown if not self._is_a_runs(each)]
            if not moved.missing:
                self._safety.room[resource] = max(self._safety.room[resource], len(shown))
            if moved.missing and others and not any(each.id in view for each in others):
                # All new records mean a database that was reset, a reply that went astray, or a short page.
                views[resource] = Existing(others, len(shown))
                continue
            gone = await self._gone(actor, resource, moved, len(shown))
            if gone is None:
                view.suspect(Doubt([*account.on_trial], account.stored[resource]))
            else:
                account.on_trial = view.doubt.ops if gone and view.doubt else account.on_trial
                view.doubt = None
            for record_id in gone or ():
                view.drop(record_id)
            # Where others are known to edit, only an edit with the run's text in it is the run's doing.
            edits = [each for each in moved.changed if not account.is_busy or self._is_a_runs(each)]
            total += len(edits) + len(gone or ())
        return total

    async def _gone(self, actor: int, resource: str, moved: Moved, length: int) -> list[Any] | None:
        """Which of the missing records have really gone. None if nothing can tell yet."""
        get, is_whole = self._session.abilities.of(resource).kinds.get("get"), moved.is_shorter
        if get is None or get.naming != {"id"} or get.parents:
            return moved.missing if is_whole or not moved.missing else None
        if is_whole and length:  # an empty list may be a passing fault
            return moved.missing
        return [id_ for id_ in moved.missing[:_MOST_ASKED_FOR] if await self._is_absent(actor, get, id_)]

    async def _is_absent(self, actor: int, get: Traits, record_id: Any) -> bool:
        event = (await self._send(Step(actor, get.name, "inspect", optional=True), {"id": record_id})).event
        return event is not None and event.outcome == "refused"

    async def _list(self, actor: int, op: Traits) -> list[StoredRecord] | None:
        event = (await self._send(Step(actor, op.name, "inspect", self._fixture, optional=True))).event
        return event.records if event and event.outcome == "ok" else None

    def _stop(self, actor: int, blamed: list[str], moved: int) -> None:
        (tenant, user), ops = self._binding.users[actor], self._session.plan.ops
        routes = " or ".join(dict.fromkeys(ops[name].request or name for name in blamed))
        self._safety.blamed.update(blamed)
        self._safety.stop = self._safety.stop or (
            f"{moved} of the records that {user} in {tenant} held before the run changed or went in step "
            f"with {routes}, as under a quota or a merge. Use other accounts, or set `identities.disposable`"
        )
        count(self._session.meter.tally.warnings, self._safety.stop)
