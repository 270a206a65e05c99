"""One phase of a run in one worker: starts leased episodes at the pace asked for, and scores them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import ceil, inf
from time import perf_counter
from typing import NamedTuple

from tenantbleed.engine.accounting import TIMEOUTS_BEFORE_REST
from tenantbleed.engine.budget import Budget
from tenantbleed.engine.cleanup import search_as
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.gate import Passage, SweepGates
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import RERUN, Episode, size_of
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.history import History
from tenantbleed.model.op_names import kind_of, resource_of
from tenantbleed.model.problems import SERVER_FAULTS
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.tally import count
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import calls_of, is_pointless, plan_spending
from tenantbleed.scenarios.verdict import judge
from tenantbleed.schedule.interleavings import WIDEST_BURST
from tenantbleed.schedule.quiet import Quiet, affordable_quiet, resource_under_test
from tenantbleed.schedule.seeding import seeded
from tenantbleed.worker.messages import Begin
from tenantbleed.worker.pacer import Pacer, Profile, share
from tenantbleed.worker.queue import CHOICE, EpisodeQueue
from tenantbleed.worker.scorer import Scorer
from tenantbleed.worker.watch import Watch, split_watched

MOST_LAG = 1.0  # an open load drops a start that is later than this

_NOTHING: frozenset[str] = frozenset()
_TICK = 0.05
_GRACE = 5.0  # for the episodes in flight when the stages end
_PATIENCE = 3.0  # of a halted phase, with a target that says nothing
_OUTAGE_PAUSES = (0.25, 2.0)  # the first, and the longest
_LAST_LAG = 0.25  # a start that is later than this when the stages end counts as dropped
_LEASE_RANGE = (8, 1024)
_LEASE_SECONDS = 0.5
_SWEEP_IN_FLIGHT = 32
_IN_FLIGHT_FOR_EACH_SENDING = 4  # the others wait for quiet, or for a change to show
_MOST_PASSED_OVER = 500  # episodes in a row, after which a load has nothing left to run
_SLOW = 0.005  # where requests take longer, the sweep's calm steps may share the wire
_SLOW_AT_WORST = 0.05  # they also may if any one operation takes longer than this
_STARTS_AT_ONCE = 16  # before replies get a turn, so that starting does not show as latency


class Finished(NamedTuple):
    serial: int
    leftover: Leftover | None
    violated: bool
    again: bool  # an outage or a server error spoilt it, so it was not counted


def _release(budget: Budget, calls: Counter[str], _task: object) -> None:
    budget.promised.subtract(calls)


class PhaseRun:
    def __init__(
        self,
        session: Session,
        schedule: Schedule,
        scorer: Scorer,
        begin: Begin,
        want: Callable[[int], None],
        finished: Callable[[Finished], None],
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        self._session, self._schedule, self._scorer, self._begin = session, schedule, scorer, begin
        self._want, self._finished = want, finished
        self._profile = Profile(begin.stages)
        poisson = seeded(schedule.seed, "arrivals", begin.place) if begin.arrivals == "poisson" else None
        self._pacer = Pacer(self._profile, begin.place, begin.of, poisson, begin.into_stages)
        self.gates = SweepGates() if begin.sweep else None
        self._admission, self._tuned_at = session.admission, -inf
        self._most = max(1, share(begin.concurrency, begin.place, begin.of))
        if begin.sweep and begin.concurrency > 1:
            self._most = _SWEEP_IN_FLIGHT
        self._clock, self._zero = clock, clock() - begin.into_stages
        self._queue = EpisodeQueue(schedule)
        self._asked = self._exhausted = self._halted = self._ordered_to_halt = self._gave_up = False
        self._started = self._started_now = self._promised = 0
        self._tasks: dict[asyncio.Task[None], Episode] = {}
        self._allowance = inf if begin.requests is None else session.meter.sent + begin.requests
        self._charged = session.meter.unplanned  # requests that the pacer knows of
        self._pause = self._paused_until = 0.0  # while the target is down
        self._lags: list[float] = []
        self._wake = asyncio.Event()
        self.watch = Watch()
        self._withheld = plan_spending(schedule).withheld if begin.sweep else {}
        self._passed_over, self._has_counted = 0, False

    @property
    def seconds_left(self) -> float:
        return self._profile.end - self._now()

    def lease(self, serials: list[int]) -> None:
        self._queue.add(serials)
        self._asked, self._exhausted = False, not serials
        self._wake.set()

    def halt(self) -> None:
        self._ordered_to_halt = self._halted = self._session.stopping = True
        self._wake.set()

    def stalled(self) -> dict[str, int]:
        """The operations that keep timing out, and how many times in a row they have."""
        least = 1 if self._gave_up else min(TIMEOUTS_BEFORE_REST, self._most)
        return {name: op.timeouts for name, op in self._session.meter.ops.items() if op.timeouts >= least}

    def drain_lags(self) -> Histogram:
        lags, self._lags = self._lags, []
        return Histogram.of(lags)

    async def run(self) -> None:
        admission = self._admission
        admission.width.least = self._most if self._begin.is_set and not self._begin.sweep else 0
        if self._begin.sweep and admission.outages:
            await self._await_target()
        async with asyncio.TaskGroup() as tasks:
            while (wait := self._start_due(tasks)) is not None:
                await self._sleep(wait)
                if self.gates and self._now() > self._tuned_at + _TICK:
                    self._tune(self.gates)
            if self._queue and self.seconds_left <= 0 and not self._halted:
                cost = size_of(self._queue.episode(self._queue.first()))
                if self._pacer.left > cost:
                    self._session.meter.tally.dropped += self._pacer.drop(cost, self._profile.end - _LAST_LAG)
            await self._wind_down()
        self._session.stopping = admission.is_wide = admission.shares_races = False
        admission.width.least = 0

    async def _await_target(self) -> None:
        """Before running again what an outage spoilt. The coordinator halts the wait if it is in vain."""
        self._pause = _OUTAGE_PAUSES[0]
        while not self._halted:
            with suppress(OSError):
                return (await self._session.target.connect()).close()
            await self._sleep(self._pause)

    async def _sleep(self, seconds: float) -> None:
        self._wake.clear()
        timer = asyncio.get_running_loop().call_later(seconds, self._wake.set)
        await self._wake.wait()
        timer.cancel()

    async def _wind_down(self) -> None:
        """Wait for the episodes in flight, but not through one timeout after another."""
        session, give_up_at = self._session, inf
        sent, timeouts, quiet_since = session.meter.sent, self._admission.timeouts, self._now()
        while self._tasks:
            now = self._now()
            session.stopping |= self.seconds_left < -_GRACE
            if session.meter.sent != sent or self._admission.waiting:
                sent, quiet_since = session.meter.sent, now
            # Unless the run is stopping, a slow target is given the whole of its timeout.
            if session.stopping and (self._admission.timeouts != timeouts or self.stalled()):
                give_up_at = min(give_up_at, now + _PATIENCE)
            if now > give_up_at or (self._ordered_to_halt and now > quiet_since + _PATIENCE):
                self._gave_up = True
                for task in self._tasks:
                    task.cancel()
                return
            await self._sleep(_TICK)

    def _now(self) -> float:
        return self._clock() - self._zero

    def _is_open(self, now: float) -> bool:
        return bool(self._begin.stages) and self._profile.in_flight(now) is None

    def _start_due(self, tasks: asyncio.TaskGroup) -> float | None:
        """Start what is due. Gives how long to wait before looking again, or None when the phase is over."""
        queue, self._started_now = self._queue, 0
        # Among many episodes more than a few end in each turn, and a closed load must keep up with them.
        for _ in range(max(_STARTS_AT_ONCE, len(self._tasks) // 4)):
            now = self._now()
            if self._halted or now >= self._profile.end or (self._exhausted and not queue):
                return None
            paced = self._is_open(now)
            self._top_up(now, paced=paced)
            if not queue or (serial := self._choose(now) if paced else queue.first()) is None:
                return _TICK
            episode = queue.episode(serial)
            if self._begin.sweep and self._would_harm_others(episode):
                return _TICK
            withheld, calls = self._within_budgets(episode)
            if (withheld or self._session.safety.piling_up) and self._is_passed_over(episode, withheld):
                queue.take(serial)
                self._finished(Finished(serial, None, violated=False, again=False))
                self._passed_over += 1
                if self._passed_over > _MOST_PASSED_OVER:
                    reason = next(iter(self._session.safety.piling_up.values()), "")
                    why = (
                        "the budgets were spent"
                        if withheld
                        else f"its records could not be deleted: {reason}"
                    )
                    count(self._session.meter.tally.warnings, f"the load ended early, as {why}")
                    return None
                continue
            self._passed_over, cost = 0, size_of(episode)
            if self._session.meter.sent + self._promised + cost > self._allowance:
                return _TICK if self._tasks else None
            if (wait := self._wait_for_turn(now, cost) if paced else self._wait_for_room(now)) is not None:
                return wait
            queue.take(serial)
            self._started += 1
            self._started_now += 1
            self._promised += cost
            task = tasks.create_task(self._perform(episode, serial, withheld, paced=paced))
            if calls and (budget := self._admission.budget):
                budget.promised.update(calls)
                task.add_done_callback(partial(_release, budget, calls))
            self._tasks[task] = episode
            task.add_done_callback(self._forget)
        return 0.0

    def _within_budgets(self, episode: Episode) -> tuple[frozenset[str], Counter[str] | None]:
        """The operations that it must do without, and under load the calls to set aside for the others."""
        budget = self._admission.budget
        if budget is None or episode.phase != "load":
            return self._withheld.get(episode.number, _NOTHING), None
        calls = calls_of(episode, self._session.abilities)
        withheld = budget.unaffordable(calls)
        return withheld, Counter({op: number for op, number in calls.items() if op not in withheld})

    def _is_passed_over(self, episode: Episode, withheld: frozenset[str]) -> bool:
        """A load has no use for an episode that cannot afford its probes, or would leave its records."""
        if self._begin.sweep:
            return False
        if episode.phase == "load" and any(
            f.resource in self._session.safety.piling_up for f in episode.fixtures
        ):
            return True
        return bool(withheld) and is_pointless(episode, self._session.abilities, withheld)

    def _would_harm_others(self, episode: Episode) -> bool:
        """An abort's damage lasts, and would be blamed on a gentler episode that is still running."""
        return episode.disturbance == "abort" and any(e.disturbance != "abort" for e in self._tasks.values())

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._tasks[task]
        self._wake.set()

    def _choose(self, now: float) -> int | None:
        ending = self._profile.end - now < self._session.abilities.window + _LAST_LAG
        return self._queue.fitting(self._pacer.left, brisk=ending)

    def _wait_for_room(self, now: float) -> float | None:
        begin = self._begin
        most = share(self._profile.in_flight(now) or 0, begin.place, begin.of) if begin.stages else self._most
        if begin.stages and not begin.is_set:
            most = min(most, self._admission.width.steady)
        if self._is_held_back() and not begin.sweep:
            return _TICK
        if self._pause:  # or a target that is down would use up every episode at once
            most = min(most, 1) if now >= self._paused_until else 0
        return _TICK if len(self._tasks) >= most else None

    def _wait_for_turn(self, now: float, cost: int) -> float | None:
        # The start is dropped, not the episode: the schedule has no gaps.
        self._session.meter.tally.dropped += self._pacer.drop(cost, now - MOST_LAG)
        if (lag := now - self._pacer.due(cost)) < 0:
            return min(max(-lag, 0.001), _TICK)
        if len(self._tasks) >= self._most or self._is_held_back():
            return _TICK
        self._pacer.spend(cost)
        self._lags.append(lag)
        return None

    def _is_held_back(self) -> bool:
        """More episodes than the limiter can serve would only stretch each one, and pile up their records."""
        limiter = self._session.limiter
        if not (limiter.is_on and self._tasks):
            return False
        # Those that have just been started are not waiting yet, but soon will be.
        return limiter.is_paused or limiter.waiting + self._started_now > 1 + limiter.rate * _TICK

    def _top_up(self, now: float, *, paced: bool) -> None:
        """Leases stay small, because a crash leaves every leased episode to be searched for."""
        pace = self._started / max(now - self._begin.into_stages, _LEASE_SECONDS)
        least = 2 * CHOICE if paced else self._most - len(self._tasks)
        size = min(max(_LEASE_RANGE[0], int(pace * _LEASE_SECONDS), least), _LEASE_RANGE[1])
        if not (self._asked or self._exhausted) and 2 * len(self._queue) < size:
            self._asked = True
            self._want(size)

    def _tune(self, gates: SweepGates) -> None:
        """Sets how many of the sweep's episodes may send together, and which wait while one races."""
        admission, begin, self._tuned_at = self._admission, self._begin, self._now()
        typical = {name: op.typical for name, op in self._session.meter.ops.items() if op.typical}
        slowest, mean = max(typical.values(), default=0.0), sum(typical.values()) / (len(typical) or 1)
        seconds = defaultdict[str, float](float)
        for op, calls in begin.quiet_calls.items():
            seconds[resource_of(op)] += calls * typical.get(op, mean)
        quiet = affordable_quiet(seconds.values(), admission.width.steady)
        changes = (latency for name, latency in typical.items() if kind_of(name) in ("write", "ask"))
        is_slow = next(changes, 0.0) > _SLOW or slowest > _SLOW_AT_WORST or quiet is not Quiet.ALL
        width = min(admission.width.steady, begin.concurrency if begin.is_set else WIDEST_BURST)
        # Any more would only queue at the limiter, and a short-lived leak could be over before its probe.
        width = ceil(min(width, admission.limiter.rate * max(slowest, _SLOW)))
        # Replies that go missing beside others are looked for in the quiet races, one episode at a time.
        gates.width = width if is_slow and not admission.loses_replies else 1
        gates.quiet = quiet if gates.width > 1 else Quiet.ALL
        admission.is_wide, admission.shares_races = gates.width > 1, gates.quiet is not Quiet.ALL
        if begin.concurrency > 1:
            self._most = max(_SWEEP_IN_FLIGHT, _IN_FLIGHT_FOR_EACH_SENDING * gates.width)
        gates.whole.widen()

    def _quiet_for(self, episode: Episode) -> Quiet:
        """The least that its verdict needs, however long that takes."""
        if self._schedule.is_sound_under_load(episode):
            return Quiet.NONE
        # A resource's numbers move only with its own records, which its children's episodes write too.
        # The first count still has all the quiet, in case one counter serves every resource.
        counts = any(step.infers and step.question == "topic" for step in episode.steps)
        had_counted, self._has_counted = self._has_counted, self._has_counted or counts
        has_children = self._session.abilities.of(resource_under_test(episode)).children
        return Quiet.RESOURCE if counts and had_counted and not has_children else Quiet.ALL

    async def _perform(self, episode: Episode, serial: int, withheld: frozenset[str], *, paced: bool) -> None:
        session, scorer = self._session, self._scorer
        mode = Mode.SWEEP if self._begin.sweep else Mode.LOAD
        promised = size_of(episode)
        episode, probes = split_watched(episode) if episode.phase == "standing" else (episode, [])
        gate = None
        if self.gates:
            gate = Passage(self.gates, resource_under_test(episode), self._quiet_for(episode))
        run = scorer.running[serial] = EpisodeRun(session, episode, serial, mode, gate=gate)
        if withheld:
            run.withhold(withheld)
        try:
            history = await run.run()
            if probes:
                self.watch.add(run, probes)
            else:
                await run.end_sessions()
        except asyncio.CancelledError:
            self._abandon(run, serial)
            raise
        finally:
            del scorer.running[serial]
            self._promised -= promised
        again = self._needs_rerun(history)
        history.cut |= again
        sent = run.exchange.sent
        judgement = scorer.score(run, history)
        leftover = run.leftover()
        if leftover is None and any(v.mark and v.mark.scoped for v in judgement.violations):
            leftover = search_as(
                serial, episode.cast, session.abilities
            )  # it may have been stored under one of these sessions
        self._finished(Finished(serial, leftover, bool(judgement.violations), again))
        self._charge(promised - len(probes), sent, paced=paced, failed=judgement.verdict == "ERROR")
        self._heed_outage(history, failed=judgement.verdict == "ERROR")
        if not probes:
            run.dispose()

    def _charge(self, planned: int, sent: int, *, paced: bool, failed: bool) -> None:
        """Corrects the pace for what an episode really sent, and for set-up and clean-up since the last."""
        self._session.count_access()
        others, self._charged = self._session.meter.unplanned - self._charged, self._session.meter.unplanned
        if paced and self._is_open(self._now()):
            # What a failed episode did not send is not made up, or an outage would multiply the starts.
            self._pacer.correct(max(sent, planned if failed else 1) + others - planned, self._now())

    def _needs_rerun(self, history: History) -> bool:
        """The load never repeats the sweep's races in quiet, so a restart or an error must not use one up."""
        worth_it = self._begin.sweep and history.serial < RERUN and bool(self._session.authenticated)
        troubled = worth_it and (
            history.outage or any(event.problem in SERVER_FAULTS for event in history.events)
        )
        if not troubled or history.cut:
            return False
        return judge(self._session.abilities, history).verdict in ("ERROR", "INCONCLUSIVE")

    def _heed_outage(self, history: History, *, failed: bool) -> None:
        now = self._now()
        if not failed or any(event.outcome == "ok" for event in history.events):
            self._pause = 0.0
        elif now >= self._paused_until:
            first, longest = _OUTAGE_PAUSES
            self._pause = min(max(2 * self._pause, first), longest if self._session.authenticated else first)
            self._paused_until = now + self._pause

    def _abandon(self, run: EpisodeRun, serial: int) -> None:
        """What it saw still counts, and a write that was in flight may have happened."""
        judgement = self._scorer.score(run, run.history(cut=True))
        self._finished(Finished(serial, run.leftover(cut=True), bool(judgement.violations), again=False))
