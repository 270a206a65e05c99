"""Runs any episode. A run, a replay, a check and a clean-up are this code on different data."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from tenantbleed.engine.accounting import count_last_error
from tenantbleed.engine.budget import over_budget
from tenantbleed.engine.clearance import Clearance
from tenantbleed.engine.exchange import Exchange
from tenantbleed.engine.extra_requests import report_leaks
from tenantbleed.engine.gate import Passage
from tenantbleed.engine.inference import follow_numbers
from tenantbleed.engine.listening import Listening
from tenantbleed.engine.overlaps import Overlapping
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.polling import MOST_UNANSWERED, await_age, poll, settle
from tenantbleed.engine.rechecks import needs_recheck, recheck
from tenantbleed.engine.repeated_ids import discount_repeated_ids, note_reply_ids
from tenantbleed.engine.request import Mode, StepRequest
from tenantbleed.engine.revoking import may_revoke, prepare_actor
from tenantbleed.engine.send import send
from tenantbleed.engine.session import Session
from tenantbleed.engine.steps import StepSender
from tenantbleed.judge.changes import strays
from tenantbleed.judge.crossings import is_crossing
from tenantbleed.judge.replies import ReplyJudge
from tenantbleed.model.episodes import HOOKS, Episode, Step, beats, is_lifecycle
from tenantbleed.model.history import Event, History, Overlap
from tenantbleed.model.problems import Problem
from tenantbleed.model.recovery import Leftover
from tenantbleed.scenarios.catalogue import scenario_named
from tenantbleed.scenarios.spending import is_pointless
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.naming import Names
from tenantbleed.schedule.outline import StepOutline
from tenantbleed.schedule.quiet import Quiet

__all__ = ["EpisodeRun", "Mode"]


@dataclass(slots=True)
class _Pass:
    """How far one pass over a list of steps has come. A second look makes a pass of its own."""

    position: int = 0
    quiet: range = range(0)  # the steps that run with nothing else in flight
    withheld: set[int] = field(default_factory=set)
    may_recheck: bool = True
    needs_recheck: bool = False
    rereads: list[StepRequest] = field(default_factory=list)  # those that have had their first round


class EpisodeRun:
    """One running of one episode."""

    def __init__(
        self,
        session: Session,
        episode: Episode,
        serial: int,
        mode: Mode,
        *,
        names: Names | None = None,
        gate: Passage | None = None,
    ) -> None:
        self.session, self.mode = session, mode
        self.episode = episode = replace(episode)  # a copy, since steps and fixtures may be added to it
        self.binding = binding = Binding(
            episode, serial, names or session.names, session.mint, session.abilities
        )
        self.outline = outline = session.shapes.of(episode, binding.users, is_load=mode is Mode.LOAD)
        self.owned = Owned(session, binding, outline)
        self.abilities, self.causes = session.abilities, session.causes
        self._judge = judge = ReplyJudge(
            session.abilities, session.scanner, binding, outline, session.learnt, self.owned.id_of
        )
        self._clearance = Clearance(
            session, binding, outline, self.owned, judge.parts, self.send_extra, self.rest
        )
        self.exchange = Exchange(session, binding, mode, judge, self._clearance.learn)
        self._experiment = scenario.experiment if (scenario := scenario_named(episode.scenario)) else None
        self.explained: dict[int, str] = {}
        self._sender = StepSender(self.exchange, self._is_cleared, self.rest)
        self.listening = Listening(self._sender, self.owned)
        self._gate, self._pass, self._outages, self.is_cut = gate, _Pass(), session.admission.outages, False
        self._overlaps: list[Overlap] = []
        self.polls: dict[int | None, int] = {}  # by fixture: the waits since it last changed

    @property
    def left_out(self) -> dict[int, str]:
        return self.exchange.left_out

    def withhold(self, ops: frozenset[str]) -> None:
        """Leave out the steps of these operations for their budgets, or every step if it needs them."""
        is_whole = is_pointless(self.episode, self.session.abilities, ops)
        for index, step in enumerate(self.episode.steps):
            if is_whole or step.op in ops:
                self._pass.withheld.add(index)
                self.left_out[index] = over_budget(step.op if step.op in ops else min(ops))

    def run(self) -> Coroutine[Any, Any, History]:
        is_free = self.mode is Mode.LOAD or not self.outline.is_lifecycle
        return self._run() if is_free else self._run_apart_from_hooks()

    async def perform(self, step: Step, values: dict[str, Any] | None = None) -> StepRequest:
        """Add a step to the episode and send it, with `values` in place of its own. See `left_out`."""
        self.episode.steps += (step,)
        self._pass.position = len(self.episode.steps) - 1
        request = self._request(self._pass.position, step)
        request.values.update(values or {})
        self.owned.written += f" {values.get('content') or ''}" if values else ""
        listed = len(request.events)
        await self._sender.send(request)
        report_leaks(self, step, 0, request.events[listed:])
        return request

    async def send_extra(self, step: Step, values: dict[str, Any] | None = None) -> StepRequest:
        """A request that the episode's steps do not list. Only a leak in its reply is judged."""
        request = self._request(self._pass.position, step)
        request.events, request.checks = [], True
        request.values.update(values or {})
        await self._sender.send(request)
        report_leaks(self, step, 0 if self.mode is Mode.DIRECT else self._pass.position, request.events)
        return request

    async def again(self, steps: Sequence[Step]) -> History:
        """Run these steps on fresh copies of the episode's records. See `Runner.again`."""
        episode, exchange = self.episode, self.exchange
        own = episode.steps, exchange.events, exchange.left_out, self._pass
        episode.steps, self._pass = self.binding.add_copies(steps), _Pass(may_recheck=False)
        exchange.events, exchange.left_out = [], {}
        try:
            await self._take_beats(0)
            return replace(self.history(), episode=replace(episode), overlaps=[], explained={})
        finally:
            episode.steps, exchange.events, exchange.left_out, self._pass = own

    async def resume(self, steps: Sequence[Step]) -> History:
        """Run further steps of an episode that has ended, as if they had been its last."""
        first = len(self.episode.steps)
        self.episode.steps += tuple(replace(step, age=0.0) for step in steps)
        try:
            await self._take_beats(first)
            if self._pass.needs_recheck:
                await self._recheck()
        finally:
            self.exchange.close()
        return self.history()

    def history(self, *, cut: bool = False) -> History:
        """If it was `cut` off in the middle, what it did not get to proves nothing."""
        return History(
            self.episode,
            self.binding.serial,
            self.exchange.events,
            self._overlaps,
            self.owned.doubtful,
            outage=cut or self.exchange.dropped or self.session.admission.outages != self._outages,
            cut=cut or self.is_cut,
            crowded=self.mode is Mode.LOAD,
            left_out=self.left_out,
            explained=self.explained,
        )

    def leftover(self, *, cut: bool = False) -> Leftover | None:
        """If it was `cut` off, a write that was in flight may have happened."""
        episode, events, suspects = self.episode, self.exchange.events, set[int]()
        if self.outline.is_lifecycle if episode.steps is self.outline.steps else is_lifecycle(episode):
            suspects |= strays(episode, events)
        if cut and self.exchange.sent:
            flying = next((beat for beat in beats(episode.steps) if self._pass.position in beat), range(0))
            suspects |= {episode.steps[i].fixture or 0 for i in flying if episode.steps[i].expect == "store"}
        queued = cut and any(episode.steps[event.step].kind == "ingest" for event in events)
        return self.owned.leftover(suspects, cut=cut, queued=queued)

    async def end_sessions(self) -> bool:
        """False if a session's teardown failed."""
        callers, worked = self.session.callers, True
        await self._clearance.close()
        self.exchange.close()
        for identity in dict.fromkeys(self.binding.identities):
            if callers.needs_ending and (
                self.exchange.events or self.exchange.sent or callers.has_session(identity)
            ):
                worked &= await callers.end(identity)
            else:
                callers.forget(identity)
        return worked

    def dispose(self) -> None:
        """Ends all use of it. Its parts form cycles, which would otherwise wait for the garbage collector."""
        vars(self._judge).clear()
        vars(self).clear()

    async def rest(self, seconds: float) -> None:
        """Wait, and let the sweep's other episodes send meanwhile."""
        if not self._gate or not seconds or self.listening.is_open:
            return await asyncio.sleep(seconds)
        self._gate.leave()
        await asyncio.sleep(seconds)
        await self._gate.enter(urgent=True)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Keeps the sweep's other episodes from sending for the whole block, waits included."""
        gate, self._gate = self._gate, None
        try:
            if gate:
                await gate.take(Quiet.ALL)
            yield
        finally:
            self._gate = gate

    async def _run_apart_from_hooks(self) -> History:
        """A hook may act for everyone, and so drain another episode's queue or revive its records."""
        await self.session.hooks.enter(alone=any(step.kind in HOOKS for step in self.episode.steps))
        try:
            return await self._run()
        finally:
            self.session.hooks.leave()

    async def _run(self) -> History:
        session, exchange, gate = self.session, self.exchange, self._gate
        if gate:
            self._pass.quiet = _quiet_steps(self.episode)
            await gate.enter()
        self._outages, steps = session.admission.outages, self.episode.steps
        try:
            for beat in self.outline.beats:
                self._pass.position = beat[0].index
                await self._take_beat(beat, steps)
            if self.listening.is_open:
                await self.listening.hang_up()
            await self._run_experiment()
            self._pass.position = len(steps)
            self._clearance.warn_of_lost_plantings()
            if self._judge.parts.has_shown_id:
                await discount_repeated_ids(self)
            if (self.outline.has_reply_ids and note_reply_ids(self)) or self._pass.needs_recheck:
                await self._recheck()
        finally:
            exchange.close()
            if gate:
                gate.leave()
            self._gate = None  # a later wait must not take a place in it again
        return self.history()

    async def _take_beats(self, first: int) -> None:
        """From this step on, for steps that the outline does not have."""
        episode, steps = self.episode, self.episode.steps
        for beat in (beat for beat in beats(steps) if beat.start >= first):
            self._pass.position = beat.start
            await self._take_beat(
                [self.outline.of_step(episode, self.binding.users, i, steps[i]) for i in beat], steps
            )

    async def _take_beat(self, beat: list[StepOutline], steps: tuple[Step, ...]) -> None:
        session, exchange, gate, first = self.session, self.exchange, self._gate, beat[0]
        index, step = first.index, first.step
        if self._pass.withheld and all(each.index in self._pass.withheld for each in beat):
            return
        if (session.stopping or self.is_cut or exchange.unanswered) and self._skips(step):
            return
        if gate and not self.listening.is_open:
            await gate.before(is_quiet=index in self._pass.quiet)
        if step.expect == "remove" and all(each.expect == "remove" for each in steps[index:]):
            await self._run_experiment()
        if (
            step.expect in ("remove", "revise", "act") and self._pass.needs_recheck
        ):  # before the owner changes it
            await self._recheck()
        if not await prepare_actor(self, index, step):
            return
        if step.age:
            await await_age(self, step)
        if len(beat) > 1:
            await self._overlap(beat)
        elif first.op.listens:
            await self.listening.open(exchange.new_request(first))
        elif self._makes_sense(step) and (not step.settle or await settle(self, step)):
            request = exchange.new_request(first)
            await self._sender.send(request)
            if request.reply:
                await self._follow(request)
        if self._pass.rereads and all(later.rounds == 1 for later in steps[index + 1 : index + 2]):
            await self._reread()
        if step.infers and not any(later.infers for later in steps[index + 1 :]):
            await follow_numbers(self)

    async def _reread(self) -> None:
        """Sends the same requests again, so that making them up is paid for once."""
        requests, self._pass.rereads = self._pass.rereads, []
        session, exchange, send = self.session, self.exchange, self._sender.send
        for done in range(1, max(request.step.rounds for request in requests)):
            for request in requests:
                if (session.stopping or exchange.unanswered) and self._skips(request.step):
                    return
                if (left := request.step.rounds - done) > 0:
                    request.is_amid_rounds = left > 1
                    await send(request if request.is_steady else exchange.new_request(request.outline))

    async def _follow(self, request: StepRequest) -> None:
        """What comes after a step's first answer."""
        outline, event = request.outline, request.event
        if outline.step.rounds > 1 and outline.is_read:
            self._pass.rereads.append(request)
        if outline.is_polled:
            await poll(self, outline, event)
        elif event.problem is Problem.SERVER_ERROR and _is_crossing(self.episode, outline.step):
            await self.try_step(outline)  # to tell a way of refusing from a passing fault
        if needs_recheck(outline.step, self.exchange.events[-1]):
            self._pass.needs_recheck = self._pass.may_recheck
        if self.listening.is_open:
            await self.listening.await_news(outline.step)

    async def _run_experiment(self) -> None:
        experiment, self._experiment = self._experiment, None
        if experiment and not (self.is_cut or self.session.stopping):
            await experiment(self)

    async def _recheck(self) -> None:
        self._pass.needs_recheck = False
        await recheck(self)

    def _request(self, index: int, step: Step) -> StepRequest:
        return self.exchange.new_request(self.outline.of_step(self.episode, self.binding.users, index, step))

    async def _is_cleared(self, request: StepRequest) -> bool:
        """Whether a request names all that it must, and has its permit if it is not a read."""
        if self.abilities.is_revoke(request.op.name) and not await may_revoke(self, request.step.actor):
            return False
        is_cleared = await self._clearance.clear(request, self.exchange)
        if is_cleared and not request.op.surface:
            self.polls.pop(request.step.fixture, None)
        return is_cleared

    async def try_step(self, outline: StepOutline) -> Event | None:
        """None if nothing was sent."""
        request = self.exchange.new_request(outline)
        await self._sender.send(request)
        return request.event if request.reply else None

    async def _overlap(self, beat: list[StepOutline]) -> None:
        requests = [
            self.exchange.new_request(each)
            for each in beat
            if each.index not in self._pass.withheld and self._makes_sense(each.step)
        ]
        for request in [request for request in requests if request.op.listens]:
            requests.remove(request)
            await self.listening.open(request)
        longest = self.session.plan.target.max_retry_after
        await send(Overlapping(self._sender, requests, self._overlaps), self.rest, longest_wait=longest)
        for request in requests:
            count_last_error(self.exchange, request)
            if request.reply and request.outline.is_polled:
                await poll(self, request.outline, request.event)

    def _makes_sense(self, step: Step) -> bool:
        """A step that looks for a record is pointless if the change that it follows never went through."""
        if step.if_accepted and all(
            e.outcome != "ok" for e in self.exchange.events if e.step in step.after[:1]
        ):
            return False
        record = None if step.fixture is None else self.owned.records.get(step.fixture)
        if record is not None and step.expect not in ("remove", "gone"):
            return True
        if step.expect == "remove":
            return record is not None and record.is_stored and not self.owned.is_occupied(step)
        if step.expect == "gone" and any(
            self.episode.steps[i].fixture == step.fixture for i in self.left_out
        ):
            return False
        is_awaited = record is None and step.fixture in self.outline.written
        return not is_awaited or step.expect in ("store", "nothing") or bool(step.overlap)

    def _skips(self, step: Step) -> bool:
        """Whether an episode that is stopping, or is getting no answers, leaves this step out."""
        unanswered = self.exchange.unanswered
        self.is_cut = self.is_cut or (self.session.stopping and step.expect != "remove")
        if unanswered > MOST_UNANSWERED:
            return True
        return (self.is_cut or unanswered == MOST_UNANSWERED) and not self._cleans_up(step)

    def _cleans_up(self, step: Step) -> bool:
        """Queued content must land, or clean-up could not find it."""
        if step.kind != "flush":
            return step.expect == "remove"
        return any(self.episode.steps[event.step].kind == "ingest" for event in self.exchange.events)


def _is_crossing(episode: Episode, step: Step) -> bool:
    return is_crossing(episode, step) or (step.compares and step.expect == "probe")


def _quiet_steps(episode: Episode) -> range:
    """The steps of a quiet episode that must run with nothing else in flight."""
    telling = [
        index
        for index, step in enumerate(episode.steps)
        if episode.quiet and (step.overlap or step.disturbance or step.expect in ("probe", "nothing"))
    ]
    return range(telling[0], telling[-1] + 1) if telling else range(0)
