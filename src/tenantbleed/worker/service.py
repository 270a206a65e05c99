"""A worker's whole life, over any link that carries messages: a local socket, or Ray."""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from itertools import count
from math import inf
from random import randrange
from time import perf_counter
from typing import Any, cast

import msgspec

from tenantbleed.engine.access.messages import Grant
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.session import RunKeys, Session, open_session
from tenantbleed.model.episodes import RERUN
from tenantbleed.model.errors import AccessError, UsageError, first_cause
from tenantbleed.model.recovery import AttemptNote, Leftover
from tenantbleed.model.secrets import mask
from tenantbleed.targets.plugins import schedule_for
from tenantbleed.worker import messages as say
from tenantbleed.worker.limits import prepare_process, seconds_busy
from tenantbleed.worker.phase import Finished, PhaseRun
from tenantbleed.worker.scorer import Scorer
from tenantbleed.worker.watch import Watch

BATCH_SECONDS = 0.25
SILENCE_SECONDS = 7.0  # without a word from the coordinator, after which a worker stops sending

_COLLECTING_SHARE = 0.01  # of the time, at most
_COLLECT_SECONDS = 5.0
_FIRST_ATTEMPT = 15 * RERUN  # past every serial that the run itself can use

Receive = Callable[[], Awaitable[bytes | None]]  # None once the link has closed
Send = Callable[[bytes], None]

_encode = msgspec.msgpack.Encoder(enc_hook=str).encode
_decode = msgspec.msgpack.Decoder(say.ToWorker).decode


class _Dismissed(Exception):
    """The coordinator said to quit, or is gone."""


def ticks_per_batch(workers: int) -> int:
    """A batch costs the coordinator much the same whatever it covers, so a large pool reports less often."""
    return min(1 + workers // 32, 4)


async def serve(receive: Receive, send: Send) -> None:
    """Returns when told to quit, or when the coordinator is gone or silent; by then nothing is being sent."""
    first = await receive()
    if first is None:
        return
    start = msgspec.msgpack.decode(first, type=say.Start)
    worker = _Worker(receive, send)
    try:
        async with open_session(start.plan, RunKeys(start.namespace, start.key), grantor=worker) as session:
            await worker.work(session, start)
    except* _Dismissed:
        pass
    except* Exception as group:
        error = first_cause(group)
        is_usage = isinstance(error, UsageError)
        text = str(error) if is_usage else f"{type(error).__name__}: {error}"
        worker.send(say.Failed(mask(text, start.plan.secrets), is_usage))


async def _collect_garbage() -> None:
    """Closed connections leave cycles that hold their last reply, too few to set the collector off."""
    took = 0.0
    while True:
        await asyncio.sleep(max(_COLLECT_SECONDS, took / _COLLECTING_SHARE))  # a large plan has a large heap
        began = perf_counter()
        gc.collect()
        took = perf_counter() - began


class _Worker:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._tickets, self._watch = count(), Watch()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._phase: PhaseRun | None = None
        self._done: list[int] = []
        self._leftovers: list[Leftover] = []
        self._timings_wanted: set[int] = set()
        self._silent_for = 0.0
        self._last_batch = (perf_counter(), seconds_busy())
        self._again: list[int] = []
        self._has_found = self._in_stages = self._confirming = False

    def send(self, message: say.FromWorker) -> None:
        self._send(_encode(message))

    async def grant(self, tenant: str, user: str, stale: int | None, provision: bool) -> Grant:
        granted = await self._await_answer(say.WantGrant(next(self._tickets), tenant, user, stale, provision))
        if granted.grant is None:
            raise AccessError(granted.error, granted.problem)
        return cast(Grant, granted.grant)

    async def reinstate(self, tenant: str, user: str, anew: bool = False) -> None:
        if error := (await self._await_answer(say.Reinstate(next(self._tickets), tenant, user, anew))).error:
            raise AccessError(error)

    async def _await_answer(self, question: say.WantGrant | say.Reinstate | say.Attempting) -> Any:
        answer = self._answers[question.ticket] = asyncio.get_running_loop().create_future()
        self.send(question)
        try:
            return await answer
        finally:
            del self._answers[question.ticket]

    async def work(self, session: Session, start: say.Start) -> None:
        self._session, self._schedule = session, schedule_for(start.plan, start.seed)
        self._scorer = Scorer(session, self._schedule)
        session.limiter.set_ceiling(start.max_rate)
        if session.admission.budget and start.allowance is not None:
            session.admission.budget.limits = start.allowance
        if start.stalled_at:
            session.admission.width.stay_below(start.stalled_at)
        if start.slowed_to:
            session.limiter.slow_to(start.slowed_to)
        if start.pause:
            session.limiter.pause(start.pause)
        session.limiter.on_pause = self._send_slowed
        prepare_process()
        self.send(say.Ready())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_in_touch(ticks_per_batch(start.plan.load.workers or 1)))
            tasks.create_task(_collect_garbage())
            tasks.create_task(self._watch.keep())
            while (data := await self._receive()) is not None:
                self._silent_for = 0.0
                self._handle(_decode(data), tasks)
            raise _Dismissed

    def _handle(self, message: say.ToWorker, tasks: asyncio.TaskGroup) -> None:
        match message:
            case say.Begin():
                self._scorer.origin = perf_counter() - message.elapsed
                if message.stalled_at:  # the workers' requests add up at the service
                    self._session.admission.width.stay_below(message.stalled_at // message.of)
                self._phase = PhaseRun(
                    self._session, self._schedule, self._scorer, message, self._want, self._finished
                )
                self._phase.watch, self._watch.gates = self._watch, self._phase.gates
                self._in_stages = bool(message.stages) and self._phase.seconds_left > 0
                tasks.create_task(self._run_phase(self._phase))
            case say.Share():
                self._session.limiter.set_ceiling(message.max_rate)
            case say.Pause():
                if self._session.limiter.pause(message.seconds, slow_down=message.slow_down):
                    self._send_slowed()
            case say.Pace():
                self._session.limiter.slow_to(message.rate)
            case say.Lease() if self._phase:
                self._phase.lease(message.serials)
            case say.Halt() if self._phase:
                self._phase.halt()
                self._watch.halt()
            case say.Halt():
                self._watch.halt()
                self._session.stopping = self._confirming
            case say.LastLook():
                tasks.create_task(self._look_last())
            case say.CleanUp():
                tasks.create_task(self._clean_up(message))
            case say.Confirm():
                self._confirming = True
                tasks.create_task(self._confirm(message))
            case say.Granted() | say.Reinstated() | say.Saved() if (
                waiter := self._answers.get(message.ticket)
            ) and not waiter.done():
                waiter.set_result(message)
            case say.WantTimings() if message.serial in self._scorer.running:
                self._timings_wanted.add(message.serial)
            case say.WantTimings():
                self._send_timings(message.serial)
            case say.Quit():
                raise _Dismissed

    async def _keep_in_touch(self, every: int) -> None:
        ticks = count(randrange(every))  # so that the workers do not all report at once
        # Counted in ticks, so that a spell in which this loop was blocked is not taken for silence.
        while self._silent_for < SILENCE_SECONDS:
            await asyncio.sleep(BATCH_SECONDS)
            self._silent_for += BATCH_SECONDS
            if next(ticks) % every == 0:
                self._send_batch()
        raise _Dismissed

    async def _run_phase(self, phase: PhaseRun) -> None:
        loop, left = asyncio.get_running_loop(), phase.seconds_left
        timer = loop.call_later(max(left, 0), self._close_stages) if left < inf else None
        await phase.run()
        if timer:
            timer.cancel()
        self._close_stages()
        self._phase = None
        self.send(say.Ended())

    def _close_stages(self) -> None:
        self._send_batch()
        self._in_stages = False

    async def _look_last(self) -> None:
        await self._watch.finish(self._scorer.score)
        self._send_batch()
        self.send(say.Ended())

    async def _clean_up(self, order: say.CleanUp) -> None:
        remaining = await clean_up(
            self._session, order.leftovers, alone=order.alone, concurrency=order.concurrency
        )
        self._send_batch()
        self.send(say.CleanedUp(remaining))

    async def _confirm(self, order: say.Confirm) -> None:
        from tenantbleed.replay.confirming import confirm  # slow to import, and most runs never need it

        async def save(note: AttemptNote) -> None:
            if not (await self._await_answer(say.Attempting(next(self._tickets), note))).worked:
                self._session.safety.stop = "the run's journal could not be written"

        load = self._session.plan.load
        self._session.admission.width.least = order.least_width
        remaining = await confirm(
            self._session,
            self._schedule,
            order.findings,
            seconds=load.confirm,
            concurrency=load.concurrency or 1,
            first_serial=_FIRST_ATTEMPT,
            on_result=lambda fingerprint, file: self.send(say.Confirmed(fingerprint, file)),
            on_attempt=save,
        )
        self._send_batch()
        self.send(say.CleanedUp(remaining))

    def _want(self, episodes: int) -> None:
        self.send(say.Want(episodes))

    def _finished(self, finished: Finished) -> None:
        serial, leftover, violated, again = finished
        self._done.append(serial)
        if again:
            self._again.append(serial)
        if leftover:
            self._leftovers.append(leftover)
        if serial in self._timings_wanted:
            self._timings_wanted.remove(serial)
            self._send_timings(serial)
        if violated and not self._has_found:
            self._has_found = True
            self._send_batch()

    def _send_timings(self, serial: int) -> None:
        if timings := self._scorer.timings(serial):
            self.send(say.Timings(serial, timings))

    def _send_slowed(self, pause: float = 0.0) -> None:
        self.send(say.Slowed(self._session.limiter.pace, pause))

    def _restraint(self) -> say.Restraint:
        admission = self._session.admission
        limiter, budget, width = admission.limiter, admission.budget, admission.width
        unspent = {op: most - budget.spent[op] for op, most in budget.limits.items()} if budget else {}
        return say.Restraint(
            throttled=limiter.backoff.throttled,
            slowed_to=limiter.backoff.slowed_to,
            is_paused=admission.is_paused,
            was_crowded=width.was_crowded,
            stalled_at=width.stalled_at,
            width=width.steady,
            unspent=unspent,
            pace=limiter.pace,
        )

    def _send_batch(self) -> None:
        tally = self._scorer.drain()
        if self._phase:
            tally.start_lag = self._phase.drain_lags()
        (wall, work), now = self._last_batch, (perf_counter(), seconds_busy())
        busy = (now[1] - work) / max(now[0] - wall, BATCH_SECONDS)
        stalled = self._phase.stalled() if self._phase else None
        self.send(
            say.Batch(
                tally,
                self._done,
                self._leftovers,
                busy,
                self._in_stages,
                self._again,
                stalled,
                self._restraint(),
                self._session.safety.stop,
            )
        )
        self._done, self._leftovers, self._again, self._last_batch = [], [], [], now
