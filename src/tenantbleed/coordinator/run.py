"""One run from start to finish: sweep, standing records, load, clean-up, confirmation."""

import sys
from collections.abc import Sequence
from itertools import count
from math import inf
from typing import Protocol

import trio

from tenantbleed.coordinator.allowances import Allowances
from tenantbleed.coordinator.directory import RunDirectory
from tenantbleed.coordinator.health import TargetHealth
from tenantbleed.coordinator.links import Launcher
from tenantbleed.coordinator.pool import WorkerPool
from tenantbleed.coordinator.progress import Progress, slowness
from tenantbleed.coordinator.recorder import RunRecorder
from tenantbleed.coordinator.settings import stages_of
from tenantbleed.coordinator.slowing import slowing_warnings
from tenantbleed.engine.anchor import Anchor
from tenantbleed.engine.ceiling import HANDOVER, logins_rate, worker_rate
from tenantbleed.engine.session import Context, RunKeys
from tenantbleed.engine.signals import Interrupts
from tenantbleed.engine.width import FIRST_WIDTH
from tenantbleed.model.episodes import FIRST_STANDING
from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.markers import PREFIX
from tenantbleed.model.run_state import RunPhase, RunState
from tenantbleed.model.vocabulary import BETWEEN_EPISODES
from tenantbleed.plan.schema import Plan, Stage
from tenantbleed.report.forecast import Workload
from tenantbleed.report.outlet import Outlet
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import budgets_of, can_afford_lasting_records, plan_spending
from tenantbleed.schedule.interleavings import WIDEST_BURST
from tenantbleed.worker import messages as say
from tenantbleed.worker.pacer import Profile

_TICK = 0.5
_FEW_EPISODES = 2000  # for so few, only the users that they cast get a standing record
_WATCHED_IN_TURN = 4
_MANY_USERS = 512  # for more, every worker writes standing records
_CLEANUP_REQUESTS_PER_RECORD = 4
_RATE_HELD, _ONE_EPISODE = 0.9, 30  # a share of the requests asked for, less this many
_LAST_CLEANUP = 2.0  # before the load's end; any later, and the pace could not make up for its requests


class Watcher(Protocol):
    def update(self, state: RunState) -> None: ...

    def close(self, state: RunState) -> None: ...


class Run:
    def __init__(
        self,
        plan: Plan,
        schedule: Schedule,
        state: RunState,
        directory: RunDirectory,
        workload: Workload,
        watchers: Sequence[Watcher],
        *,
        load_is_set: bool = False,
    ) -> None:
        self._plan, self._schedule, self._state, self._watchers = plan, schedule, state, watchers
        context = Context(plan, RunKeys(state.recovery.namespace, state.recovery.key))
        self._recorder = RunRecorder(state, directory, context, schedule)
        self._limiter, self._load_is_set = context.limiter, load_is_set
        self._limiter.set_ceiling(logins_rate(plan))
        self._broker = context.open_broker(on_made=self._recorder.note_made)
        self._anchor = Anchor(context, self._broker, self._recorder.note_anchor)
        self._concurrency = plan.load.concurrency or 1
        self._widest = self._concurrency if load_is_set else WIDEST_BURST
        self._interrupted = trio.Event()
        self._workload, self._progress = workload, Progress(workload)
        self._health = TargetHealth(plan)
        self._load_began = 0.0
        self._load_length = sum(stage.duration for stage in stages_of(plan.load))

    async def execute(self, launcher: Launcher, interrupts: Interrupts) -> None:
        recorder, recovery = self._recorder, self._state.recovery
        start = say.Start(self._plan, recovery.namespace, recovery.key, self._schedule.seed)
        planned = plan_spending(self._schedule).planned
        allowances = Allowances(budgets_of(self._plan), planned, self._plan.load.workers or 1)
        async with trio.open_nursery() as nursery:
            pool = self._pool = WorkerPool(nursery, launcher, start, recorder, self._broker, allowances)
            pool.on_pause, self._limiter.on_pause = self._limiter.pause, pool.pause
            nursery.start_soon(self._stop_on_interrupt, interrupts)
            nursery.start_soon(self._tick)
            if self._schedule.sweep_size:
                await pool.start_all()
                self._enter("sweep")
                await self._anchor.plant()
                if self._anchor.stop:
                    self._recorder.stop(self._anchor.stop)
                await self._plant()
                await self._sweep()
                await self._load()
                await pool.share_rates(1)
                await pool.look_last()
                await self._clean_up()
                await pool.stop_all()
                await self._confirm()
            await self._tear_down()
            self._warn_of_slowing()
            self._enter("done")
            nursery.cancel_scope.cancel()

    def _enter(self, phase: RunPhase) -> None:
        self._update_state()
        self._state.phase = phase
        self._recorder.save()
        self._show()

    def _allowance(self, workers: int, kept_back: int = 0) -> int | None:
        budget = self._plan.load.max_requests
        return None if budget is None else max(0, budget - self._state.tally.requests - kept_back) // workers

    async def _plant(self) -> None:
        """Only in a run that lasts for a time: a count of episodes or requests is spent on those alone."""
        load = self._plan.load
        is_timed = self._load_length and load.episodes is None and load.max_requests is None
        if is_timed and can_afford_lasting_records(self._schedule.abilities):
            self._enter("sweep")
            watched = self._schedule.watched()
            # A few go one at a time, since a service that mixes callers up would misplace these writes.
            concurrency = max(1, min(len(watched) // _WATCHED_IN_TURN, self._widest))
            await self._pool.work(say.Begin(elapsed=0, concurrency=concurrency), iter(watched))

    async def _sweep(self) -> None:
        self._enter("sweep")
        size = min(self._schedule.sweep_size, self._plan.load.episodes or sys.maxsize)
        begin = say.Begin(
            elapsed=0,
            sweep=True,
            quiet_calls=dict(self._workload.quiet_calls),
            concurrency=self._concurrency,
            is_set=self._load_is_set,
            requests=self._allowance(1),
        )
        await self._pool.work(begin, iter(range(size)))

    async def _load(self) -> None:
        load, schedule, pool, state = self._plan.load, self._schedule, self._pool, self._state
        first, stages = schedule.sweep_size, stages_of(load)
        total = None if load.episodes is None else load.episodes - first
        if state.stopped or not schedule.has_load or (total is not None and total <= 0):
            return
        if state.tally.episodes < first or not state.tally.answered or not self._load_length:
            return
        seats = self._standing_seats()
        if seats:
            self._enter("standing")
            workers = pool.size if len(seats) > _MANY_USERS else 1
            begin = say.Begin(elapsed=0, concurrency=self._calm_concurrency(len(seats)), of=workers)
            await pool.share_rates(workers)
            await pool.work(begin, (FIRST_STANDING + seat for seat in seats))
        await pool.share_rates(pool.size)
        self._enter("load")
        self._load_began = self._recorder.now()
        begin = say.Begin(
            elapsed=0,
            concurrency=self._concurrency,
            stages=stages,
            arrivals=load.arrivals,
            of=pool.size,
            is_set=self._load_is_set,
            requests=self._allowance(pool.size, self._cleanup_requests(seats)),
        )
        async with trio.open_nursery() as nursery:
            ended = trio.Event()
            nursery.start_soon(self._clean_up_until, ended)
            await pool.work(
                begin, count(first) if total is None else iter(range(first, first + total)), total=total
            )
            ended.set()
            self._update_state()
            self._load_length = state.load_seconds
            if why := self._health.reason_to_doubt():
                self._recorder.stop(f"at the end of the load, {why}")
        self._warn_of_limits(stages)

    def _warn_of_limits(self, stages: tuple[Stage, ...]) -> None:
        recorder, state = self._recorder, self._state
        allowed = worker_rate(self._plan, 1)
        if allowed and any((stage.rate or 0) > allowed for stage in stages):
            recorder.warn(
                f"max_rate held the load to {allowed:g} requests a second, below the rate asked for"
            )
        if self._pool.was_the_limit:
            recorder.warn(
                "the workers, not the target, were the limit, which inflates latency: add --workers"
            )
        # Episodes that pile up within --concurrency are never dropped, so only the count tells of them.
        profile, sent = Profile(stages), state.load_requests
        ran_through = state.load_seconds >= profile.end and not (state.stopped or state.tally.dropped)
        if ran_through and sent < _RATE_HELD * profile.requests - _ONE_EPISODE:
            recorder.warn(
                f"the rate was not held: {sent:,} of {profile.requests:,.0f} requests were sent in time"
            )

    def _warn_of_slowing(self) -> None:
        self._update_state()
        heard = [*self._pool.restraints.values(), say.Restraint(throttled=self._limiter.backoff.throttled)]
        for warning in slowing_warnings(heard, self._state.tally.requests, load_was_set=self._load_is_set):
            self._recorder.warn(warning)

    def _standing_seats(self) -> list[int]:
        schedule, population = self._schedule, self._schedule.population
        if not (schedule.keeps_standing_records and can_afford_lasting_records(schedule.abilities)):
            return []
        load_episodes = self._workload.most_load_episodes(slowness(self._state.tally) or 1.0)
        if load_episodes > min(_FEW_EPISODES, population.users):
            seats = list(population.seats())
        else:
            numbers = range(schedule.sweep_size, schedule.sweep_size + load_episodes)
            cast = (principal for number in numbers for principal in schedule.episode(number).cast)
            seats = sorted({population.seat(principal) for principal in cast if population.holds(principal)})
        allowance = self._allowance(1)
        return seats if allowance is None or allowance > 2 * self._cleanup_requests(seats) else []

    def _cleanup_requests(self, seats: list[int]) -> int:
        records = len(self._schedule.episode(FIRST_STANDING).fixtures) if seats else 0
        return _CLEANUP_REQUESTS_PER_RECORD * records * len(seats)

    @property
    def _mixes_callers_up(self) -> bool:
        return any(
            split_fingerprint(each).scenario == BETWEEN_EPISODES for each in self._state.tally.findings
        )

    def _calm_concurrency(self, episodes: int) -> int:
        """One at a time where the service mixes callers up, or it would misplace these requests too."""
        racy = self._mixes_callers_up and episodes <= _FEW_EPISODES
        return 1 if racy else min(self._widest, max(FIRST_WIDTH, self._pool.width))

    async def _clean_up_until(self, ended: trio.Event) -> None:
        while not ended.is_set():
            with trio.move_on_after(1):
                await ended.wait()
            in_time = self._state.load_seconds < self._load_length - _LAST_CLEANUP
            if in_time and not ended.is_set() and self._schedule.abilities.can_delete:
                due = self._recorder.backlog.due(self._recorder.now())
                await self._pool.clean_up(due, alone=False, concurrency=self._calm_concurrency(len(due)))

    async def _clean_up(self) -> None:
        recorder = self._recorder
        self._pool.write_off_the_lost()
        self._enter("cleanup")
        await trio.sleep(max(0.0, recorder.backlog.settled_at() - recorder.now()))
        if self._mixes_callers_up and any(
            each.failed_controls for each in self._state.tally.scenarios.values()
        ):
            recorder.warn(
                "the service mixed callers up, so a write may remain with a user or session that clean-up "
                f"did not search: look for text with `{PREFIX}`"
            )
        leftovers = recorder.backlog.everything()
        await self._pool.clean_up(leftovers, alone=True, concurrency=self._calm_concurrency(len(leftovers)))

    async def _confirm(self) -> None:
        state, recorder = self._state, self._recorder
        for fingerprint in state.tally.findings:
            recorder.compose(fingerprint)
        if not state.replays or self._plan.load.confirm == 0 or self._interrupted.is_set():
            return
        if self._allowance(1) is not None:
            recorder.warn(
                "findings were not confirmed, so as to keep within max_requests: use `tenantbleed shrink`"
            )
            return
        self._enter("confirm")
        await self._pool.confirm(self._concurrency if self._load_is_set else 0)
        await self._pool.stop_all()

    async def _tear_down(self) -> None:
        self._enter("cleanup")
        if self._plan.teardown and logins_rate(self._plan):  # the workers have no more use for their part
            await trio.sleep(HANDOVER)
            self._limiter.set_ceiling(self._plan.load.max_rate)
        await self._anchor.check()
        failures = await self._broker.teardown()
        for failure in failures:
            self._recorder.warn(f"teardown failed: {failure}")
        if not failures:
            self._recorder.torn_down()
        await self._broker.aclose()

    async def _tick(self) -> None:
        recorder, state = self._recorder, self._state
        while True:
            await trio.sleep(_TICK)
            self._update_state()
            if state.phase in ("sweep", "standing", "load") and (why := self._reason_to_stop()):
                recorder.stop(why)
            recorder.save_if_due()
            self._show()

    def _update_state(self) -> None:
        recorder, state = self._recorder, self._state
        state.elapsed, state.workers_alive = recorder.now(), self._pool.alive
        recorder.count_access(self._broker.requests)
        recorder.timeline.close_slice(state.elapsed, state.phase)
        if state.phase == "load":
            state.load_seconds = min(state.elapsed - self._load_began, self._load_length)
        self._health.observe(state.elapsed, state.tally, self._pool.stalled)
        if self._pool.is_paused or self._limiter.is_paused:
            self._health.excuse_silence()

    def _reason_to_stop(self) -> str | None:
        state = self._state
        if state.stopped is None and (tripped := self._recorder.timeline.tripped(state.elapsed)):
            state.guard_tripped = tripped
            return tripped
        timed = state.phase == "load" and self._load_length < inf
        return self._health.reason_to_stop(timed=timed, sweeping=state.phase == "sweep")

    def _show(self) -> None:
        self._state.seconds_left = self._progress.seconds_left(self._state, self._pool.width)
        for watcher in self._watchers:
            watcher.update(self._state)

    async def _stop_on_interrupt(self, interrupts: Interrupts) -> None:
        token = trio.lowlevel.current_trio_token()
        interrupts.on_first = lambda: token.run_sync_soon(self._interrupted.set)
        try:
            if interrupts.first is None:
                await self._interrupted.wait()
        finally:
            interrupts.on_first = lambda: None
        self._interrupted.set()
        self._recorder.stop(f"interrupted by {interrupts.first}")
        self._pool.halt()  # a run that had already stopped may be confirming its findings
        Outlet(sys.stderr).line("Stopping and cleaning up. Press Ctrl-C again to quit at once.")
