"""One phase of a run in one worker: starts leased episodes at the pace asked for, and scores them."""

import asyncio
from collections import deque
from collections.abc import Callable
from math import inf
from time import perf_counter

from tenantbleed.model.episodes import Episode, number_of
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.history import Leftover
from tenantbleed.schedule.dice import dice
from tenantbleed.schedule.schedule import Schedule
from tenantbleed.worker.executor import Performance
from tenantbleed.worker.gate import Gate
from tenantbleed.worker.messages import Begin
from tenantbleed.worker.pacer import Pacer, Profile, share
from tenantbleed.worker.runtime import Runtime
from tenantbleed.worker.scorer import Scorer

MOST_LAG = 1.0  # an open load drops a start that is later than this

_TICK = 0.05
_GRACE = 5.0  # for the episodes in flight when the stages end
_OUTAGE_PAUSE = 0.25
_LEASE_RANGE = (8, 1024)
_LEASE_SECONDS = 0.5
_SWEEP_IN_FLIGHT = 32
_SWEEP_WIDTH = 8
_SLOW = 0.005  # where requests take longer, the sweep's calm steps may share the wire
_STARTS_AT_ONCE = 16  # before replies get a turn, so that starting does not show as latency


class Shift:
    def __init__(
        self,
        runtime: Runtime,
        schedule: Schedule,
        scorer: Scorer,
        begin: Begin,
        want: Callable[[int], None],
        finished: Callable[[int, Leftover | None, bool], None],
    ) -> None:
        self._runtime, self._schedule, self._scorer, self._begin = runtime, schedule, scorer, begin
        self._want, self._finished = want, finished
        self._profile = Profile(begin.stages)
        poisson = dice(schedule.seed, "arrivals", begin.place) if begin.arrivals == "poisson" else None
        self._pacer = Pacer(self._profile, begin.place, begin.of, poisson, begin.into_stages)
        self._gate = Gate(self._sweep_width) if begin.sweep else None
        self._most = max(1, share(begin.concurrency, begin.place, begin.of))
        if begin.sweep and begin.concurrency > 1:
            self._most = _SWEEP_IN_FLIGHT
        self._zero = perf_counter() - begin.into_stages
        self._queue: deque[int] = deque()
        self._next: Episode | None = None
        self._asked = self._exhausted = self._halted = False
        self._started = self._in_flight = self._promised = 0
        self._allowance = inf if begin.requests is None else runtime.meter.sent + begin.requests
        self._lags: list[float] = []
        self._wake = asyncio.Event()

    def lease(self, serials: list[int]) -> None:
        self._queue += serials
        self._asked, self._exhausted = False, not serials
        self._wake.set()

    def halt(self) -> None:
        self._halted = self._runtime.stopping = True
        self._wake.set()

    def drain_lags(self) -> Histogram:
        lags, self._lags = self._lags, []
        return Histogram.of(lags)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            while (wait := self._start_due(tasks)) is not None:
                self._wake.clear()
                timer = loop.call_later(wait, self._wake.set)
                await self._wake.wait()
                timer.cancel()
            grace = loop.call_later(_GRACE, self.halt) if self._now() >= self._profile.end else None
        if grace:
            grace.cancel()
        self._runtime.stopping = False

    def _now(self) -> float:
        return perf_counter() - self._zero

    def _start_due(self, tasks: asyncio.TaskGroup) -> float | None:
        """Start what is due. Gives how long to wait before looking again, or None when the phase is over."""
        begin = self._begin
        for _ in range(_STARTS_AT_ONCE):
            now = self._now()
            if self._halted or now >= self._profile.end or (self._exhausted and not self._queue):
                return None
            self._top_up(now)
            if not self._queue:
                return _TICK
            episode = self._next = self._next or self._schedule.episode(number_of(self._queue[0]))
            cost = len(episode.steps)
            if self._runtime.meter.sent + self._promised + cost > self._allowance:
                return _TICK if self._in_flight else None
            level = self._profile.in_flight(now) if begin.stages else begin.concurrency
            if level is not None:
                if self._in_flight >= (share(level, begin.place, begin.of) if begin.stages else self._most):
                    return _TICK
            elif (wait := self._wait_for_turn(now, cost)) is not None:
                return wait
            self._next = None
            self._started += 1
            self._in_flight += 1
            self._promised += cost
            tasks.create_task(self._perform(episode, self._queue.popleft(), paced=level is None))
        return 0.0

    def _wait_for_turn(self, now: float, cost: int) -> float | None:
        while (lag := now - self._pacer.due(cost)) > MOST_LAG:
            # The start is dropped, not the episode: the schedule has no gaps.
            self._pacer.spend(cost)
            self._runtime.meter.tally.dropped += 1
        if lag < 0:
            return min(max(-lag, 0.001), _TICK)
        if self._in_flight >= self._most:
            return _TICK
        self._pacer.spend(cost)
        self._lags.append(lag)
        return None

    def _top_up(self, now: float) -> None:
        pace = self._started / max(now - self._begin.into_stages, _LEASE_SECONDS)
        size = min(
            max(_LEASE_RANGE[0], int(pace * _LEASE_SECONDS), self._most - self._in_flight), _LEASE_RANGE[1]
        )
        if not (self._asked or self._exhausted) and 2 * len(self._queue) < size:
            self._asked = True
            self._want(size)

    def _sweep_width(self) -> int:
        write = self._runtime.meter.ops.get("write") or self._runtime.meter.ops.get("ask")
        return min(_SWEEP_WIDTH, self._begin.concurrency) if write and write.typical > _SLOW else 1

    async def _perform(self, episode: Episode, serial: int, *, paced: bool) -> None:
        runtime, scorer = self._runtime, self._scorer
        performance = scorer.running[serial] = Performance(runtime, episode, serial, gate=self._gate)
        history = await performance.run()
        await performance.end_sessions()
        del scorer.running[serial]
        sent = performance.exchange.sent
        judgement = scorer.score(history, runtime.meter.sent - sent)
        leftover = performance.leftover()
        if leftover is None and any(v.mark and v.mark.scoped for v in judgement.violations):
            leftover = Leftover(serial, [])  # that record may have been stored under one of these sessions
        self._finished(serial, leftover, bool(judgement.violations))
        if paced:
            self._pacer.correct(max(sent, 1) - len(episode.steps))
        if judgement.verdict == "ERROR" and not runtime.stopping:
            await asyncio.sleep(_OUTAGE_PAUSE)  # or a target that is down would use up every episode at once
        self._in_flight -= 1
        self._promised -= len(episode.steps)
        self._wake.set()
