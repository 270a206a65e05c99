"""One try at one of an episode's requests: getting it ready, sending it, and having its reply judged."""

import asyncio
import errno
import ssl
import traceback
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from tenantbleed.engine.accounting import account_for, count_error
from tenantbleed.engine.admission import is_urgent
from tenantbleed.engine.budget import Budget, over_budget
from tenantbleed.engine.limiter import STILL_THROTTLED
from tenantbleed.engine.request import NOT_YET, Mode, StepRequest, Turn
from tenantbleed.engine.session import Session
from tenantbleed.judge.paging import longest_list
from tenantbleed.judge.replies import ReplyJudge
from tenantbleed.model.episodes import DISTURBANCES
from tenantbleed.model.errors import AccessError
from tenantbleed.model.history import Event
from tenantbleed.model.problems import Problem
from tenantbleed.model.tally import count
from tenantbleed.model.vocabulary import BOUNDARIES
from tenantbleed.plan.schema import TargetSpec
from tenantbleed.scenarios.numbers import numbers_of
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.outline import StepOutline
from tenantbleed.targets.protocol import Alteration, Caller, Channel, Reply
from tenantbleed.targets.transport.dial import proxy_hint

_STALE_CHECK = 0.25  # seconds of waiting for a turn, after which an ownership check is made again


class Exchange:
    """Sends one episode's requests, on connections that are the episode's own until it ends."""

    def __init__(
        self,
        session: Session,
        binding: Binding,
        mode: Mode,
        judge: ReplyJudge,
        on_reply: Callable[[StepRequest], None],
    ) -> None:
        self.session, self.binding, self.mode = session, binding, mode
        self.events: list[Event] = []
        self.left_out: dict[int, str] = {}  # by step: why it was not sent
        self.is_removing = False  # what it sends now is needed to remove a record
        self.sent = 0
        self.unanswered = 0  # requests that could not connect, or timed out
        self.is_unplanned = mode is Mode.DIRECT  # the pacer has not counted on its requests
        self.dropped = False  # one of its connections broke during a request
        self._judge, self._on_reply = judge, on_reply
        self._discards = mode is not Mode.DIRECT  # bodies, once they are judged
        self.is_pooled = mode in (Mode.LOAD, Mode.DIRECT)
        self._channels: dict[int, Channel] = {}
        self._turn: Turn | None = None
        self.revoked: dict[int, Caller] = {}  # by actor: the credentials that it had, which are never renewed

    def close(self) -> None:
        if self._turn:  # a request that was cancelled never gets its reply
            self.session.admission.release(self._turn)
        for channel in self._channels.values():
            if self.is_pooled:
                self.session.put_back(channel)
            else:
                channel.close()
        self._channels.clear()

    def new_request(self, outline: StepOutline) -> StepRequest:
        step, values = outline.step, self.binding.values(outline.step, outline.op)
        meter = self.session.meter.ops[step.op]
        return StepRequest(
            outline, outline.index, step, outline.op, meter, values, self.events, outline.connection
        )

    async def prepare(self, request: StepRequest) -> bool:
        """Gets it a caller and a connection. If it cannot, its event says why."""
        session, step, meter = self.session, request.step, request.meter
        if meter.rest_until and request.op.kind != "delete" and meter.rest_until > perf_counter():
            self.fail(request, Problem.UNSENDABLE, "not sent, as it keeps timing out")
            return False
        try:
            request.caller = self._current(step.actor) or await self._caller(step.actor)
            if request.outline.has_rare_values:
                await self._add_rare_values(request)
            if step.disturbance == "resume" and step.fixture is not None:
                request.resumes = await self._caller(self.binding.episode.fixtures[step.fixture].owner)
            channel = self._channels.get(request.connection)
            # After a stale connection take a new one, even if the ownership check has just opened another.
            was_stale = request.reply and request.reply.problem and request.reply.stale
            if was_stale or not (channel and channel.usable):
                channel = await self._connect(request.connection)
            request.channel = channel
        except AccessError as error:
            self.fail(request, error.problem, str(error))
        except OSError as error:
            session.admission.outages += 1
            self.unanswered += 1
            self.fail(
                request,
                Problem.TIMEOUT if isinstance(error, TimeoutError) else Problem.UNREACHABLE,
                connection_fault(error, session.plan.target),
            )
        else:
            return True
        count_error(self, request)
        return False

    async def take_turn(self, requests: list[StepRequest], *, is_last_try: bool) -> Turn | None:
        """Waits until these prepared requests may leave together.

        None if they must be cleared and prepared again, since a connection closed or an ownership check
        grew old meanwhile. On the last try, None means that they have failed.
        """
        admission = self.session.admission
        turn = self._turn = await admission.acquire(requests)
        if turn is None:
            for request in requests if is_last_try else ():
                self.fail(request, Problem.THROTTLED, STILL_THROTTLED)
                count_error(self, request)
            return None
        has_waited = turn.waited or len(requests) > 1  # each of several was prepared while the others waited
        if is_last_try or not has_waited or self._are_still_ready(requests, turn):
            for request in requests:
                request.turn = turn
            return turn
        admission.release(turn, is_unused=True)
        return None

    def _are_still_ready(self, requests: list[StepRequest], turn: Turn) -> bool:
        is_old = turn.waited > _STALE_CHECK + 2 / self.session.admission.limiter.rate
        return not (is_old and is_urgent(requests)) and all(request.channel.usable for request in requests)

    def launch(self, request: StepRequest, held: bool = False, name: str | None = None) -> bool:
        """False if the path needs a value that is unset, or a budget is spent. `name` is a poll's."""
        step, session, binding = request.step, self.session, self.binding
        if not (request.outline.is_read or name):
            permit, request.permit = request.permit, None
            if not permit:
                raise RuntimeError(f"{step.op} was about to be sent with no permit")
        if (budget := session.admission.budget) and not name and not self._spend(budget, request):
            return False
        request_id = binding.request_id(step)
        request.slot, request.started = binding.last_request_slot, perf_counter()
        alteration = _alteration(request) if step.disturbance or request.placed else None
        call = request.channel.start(
            name or step.op, request.caller, request.values, request_id, held, alteration
        )
        if call is None:
            return False
        request.call = call
        if not request.is_steady:
            self._note_first_try(request)
        self.sent += 1
        session.meter.sent += 1
        request.meter.requests += 1
        if self.is_unplanned:
            session.meter.unplanned += 1
        return True

    def note(self, request: StepRequest, reply: Reply) -> None:
        """Has a reply judged, times it and adds it to the history."""
        outline, problem, ended, request.reply = request.outline, reply.problem, reply.ended_at, reply
        event = Event(
            request.index, reply.outcome, problem, request.started, ended, [], reply.label, reply.code
        )
        request.event, event.request = event, request.call.request
        if request.is_lost and problem is Problem.ABORTED:
            event.problem, event.label = Problem.TIMEOUT, "reply lost in an overlap"
        try:
            self._judge.read(outline, reply, event, request.slot)
            if not request.is_amid_rounds:
                self._on_reply(request)
            if outline.keeps_more and reply.outcome == "ok":
                self._keep_more(request, reply, event)
        except Exception as error:  # whatever a target sends, it costs one call and never the run
            where = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} in {Path(where.filename).name}:{where.lineno}"
            count(
                self.session.meter.tally.warnings,
                f"a reply to {request.op.name} could not be judged: {place}",
            )
            event.outcome, event.problem = "unknown", Problem.UNREADABLE
            event.label, event.whole, event.found = Problem.UNREADABLE.value, False, False
        request.events.append(event)
        account_for(self, request, reply, event)
        # A burst or a long list must not hold all its bodies.
        if outline.is_read and self._discards and not outline.op.polls:
            reply.discard()

    async def renew(self, request: StepRequest) -> bool:
        identity = self.binding.identities[request.step.actor]
        # A service may answer a borrowed id with "not logged in", and logging in again would not help.
        is_expected = request.step.disturbance == "anonymous" or bool(request.step.borrows or request.placed)
        is_expected = is_expected or request.step.actor in self.revoked
        return not is_expected and bool(await self.session.callers.renew(identity, request.caller))

    async def abort(self, request: StepRequest) -> None:
        """Hang up part of the way through the operation's usual latency."""
        step, steps = request.step, self.binding.episode.steps
        # A burst leaves the running estimate high for a while, and a late hang-up aborts nothing.
        own = [e.ended - e.started for e in self.events if e.outcome == "ok" and steps[e.step].op == step.op]
        latency = min([request.meter.latency, *own[-1:]])
        await self.pause(step.abort_at * latency)
        request.call.abort()
        await self.pause(step.abort_gap * latency)

    def calm_latency(self, request: StepRequest) -> float:
        """The operation's best in this episode, since a burst leaves the running estimate high."""
        steps, op = self.binding.episode.steps, request.step.op
        own = [e.ended - e.started for e in self.events if e.outcome == "ok" and steps[e.step].op == op]
        return min([request.meter.latency, *own])

    async def pause(self, seconds: float) -> None:
        """Finer than the loop's millisecond timers, except under load, where spinning starves others."""
        until = perf_counter() + seconds
        if self.is_pooled and seconds > 0:
            return await asyncio.sleep(seconds)
        if seconds > 0.002:
            await asyncio.sleep(seconds - 0.001)
        while perf_counter() < until:
            await asyncio.sleep(0)

    async def open_spare(self, connection: int, patience: float) -> bool:
        """False if no connection was to be had in time, which for a spare one is no error."""
        channel = self._channels.get(connection)
        try:
            if not (channel and channel.usable):
                async with asyncio.timeout(patience):
                    await self._connect(connection)
        except OSError:
            return False
        return True

    def _note_first_try(self, request: StepRequest) -> None:
        op, carried = request.op, request.outline.carried
        if carried or request.placed_records:
            values = [*map(request.values.get, carried), *request.placed.values()]
            self._judge.parts.note_sent(request.step.actor, values)
        request.is_steady = bool(op.surface) and not (op.pages or op.polls or op.listens)

    def _spend(self, budget: Budget, request: StepRequest) -> bool:
        """Leaving a record behind would be worse than going over a budget, so a removal is never refused."""
        op, stores = request.op, request.step.expect == "store"
        is_removal = self.is_removing or request.step.expect == "remove"
        warnings = self.session.meter.tally.warnings
        if not is_removal and (spent := budget.refusal(op, stores=stores)):
            budget.refusals += 1
            count(warnings, f"the budget of {spent} ran out, so some steps were left out")
            if request.checks or self.mode is Mode.DIRECT:  # its caller must not take silence for an answer
                self.fail(request, Problem.UNSENDABLE, over_budget(spent))
            else:
                self.left_out[request.index] = over_budget(spent)
            return False
        if not budget.spend(op, stores=stores):
            count(warnings, f"{op.name} went over its budget, so as to leave no record behind")
        return True

    def _keep_more(self, request: StepRequest, reply: Reply, event: Event) -> None:
        step, op = request.step, request.op
        if step.infers:
            event.numbers = numbers_of(reply, has_headers=self.session.abilities.has_wire)
        if op.pages and (not event.found or step.expect == "inspect"):
            request.cursor = reply.cursor()
            if op.extracts and not op.by_id:  # one record comes on every page, beside a part of its contents
                request.page_size = len(reply.records() or ())
            elif (
                op.resource or op.extracts
            ):  # its extra reads have no `records`, nor has a list while it is discovered
                request.page_size = longest_list(reply.documents())

    def _current(self, actor: int) -> Caller | None:
        return self.revoked.get(actor) or self.session.callers.current(self.binding.identities[actor])

    async def _caller(self, actor: int) -> Caller:
        return self._current(actor) or await self.session.callers.obtain(self.binding.identities[actor])

    async def _add_rare_values(self, request: StepRequest) -> None:
        step, values, caller = request.step, request.values, request.caller
        owner = caller
        if (step.via_owner or step.borrows) and step.fixture is not None:
            owner = await self._caller(self.binding.episode.fixtures[step.fixture].lender)
        for name in request.op.owner_names or BOUNDARIES:
            values[f"owner.{name}"] = (owner if step.via_owner else caller).values.get(name, values.get(name))
        borrowed = {name: owner.values[name] for name in step.borrows if name in owner.values}
        if borrowed and step.borrows_in == "both":
            own: dict[str, Any] = {name: caller.values[name] for name in BOUNDARIES}
            request.caller = Caller({**caller.values, **borrowed}, caller.cookies, own)
        if "vector" in request.op.names and "vector" not in values:
            # Of the topic, never of the marker: twins are then equally near to every question.
            values["vector"] = await self.session.embedder.vector(
                values.get("embedded") or self.binding.topic_for(step).title
            )

    def _take_idle(self, connection: int) -> Channel | None:
        if channel := self.session.idle_channel() if self.is_pooled else None:
            self._channels[connection] = channel
        return channel

    async def _connect(self, connection: int) -> Channel:
        if spent := self._channels.pop(connection, None):
            spent.close()
        # After a connection has died, others that sat idle beside it may have too.
        channel = None if spent else self._take_idle(connection)
        channel = self._channels[connection] = channel or await self.session.target.connect()
        return channel

    def fail(self, request: StepRequest, problem: Problem, label: str) -> None:
        now = perf_counter()
        request.reply, request.event = NOT_YET, Event(request.index, "failed", problem, now, now, [], label)
        request.events.append(request.event)


def _alteration(request: StepRequest) -> Alteration:
    step = request.step
    # A delete that lost a field might remove more than it was meant to.
    spoilt = step.disturbance == "malformed" and step.kind != "delete"
    return Alteration(
        anonymous=step.disturbance == "anonymous",
        malformed=(step.malformation or "truncated") if spoilt else None,
        resumes=request.resumes,
        placed=request.placed,
        pad_to=DISTURBANCES[step.disturbance].pads_to,
    )


def connection_fault(error: OSError, target: TargetSpec) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "the TLS certificate is not trusted (set target.tls.ca)"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return "out of file descriptors (raise `ulimit -n` or lower --concurrency)"
    hint = "" if target.proxy else proxy_hint(target.url)
    if isinstance(error, TimeoutError):
        return f"connecting timed out{hint}"
    return f"cannot connect ({error.strerror or error}){hint}"
