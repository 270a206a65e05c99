"""The run's workers: leasing episodes to them, and replacing those that die or hang."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import trio
from msgspec.structs import replace

from tenantbleed.coordinator.allowances import Allowances
from tenantbleed.coordinator.backlog import is_standing
from tenantbleed.coordinator.handle import WorkerHandle, WorkerLost
from tenantbleed.coordinator.links import Launcher
from tenantbleed.coordinator.recorder import RunRecorder
from tenantbleed.coordinator.throttling import SharedPace
from tenantbleed.engine.access.broker import Broker
from tenantbleed.engine.ceiling import HANDOVER, worker_rate
from tenantbleed.model.episodes import RERUN
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.recovery import Leftover
from tenantbleed.worker import messages as say

MOST_RERUNS = 3  # of one episode
MOST_FAILED_STARTS = 3  # in a row, for one place

_SATURATED = 0.9  # of a worker's time
_MOST_IDLE_LOSSES = 4  # in a row at one place, of workers that finished no episode
_RERUNS_IN_FLIGHT = 16


def _take(reruns: deque[int], serials: Iterator[int], most: int | None, wanted: int) -> list[int]:
    wanted = min(wanted, most or wanted)
    taken = [reruns.popleft() for _ in range(min(wanted, len(reruns)))]
    return taken + list(islice(serials, wanted - len(taken)))


class WorkerPool:
    def __init__(
        self,
        nursery: trio.Nursery,
        launcher: Launcher,
        start: say.Start,
        recorder: RunRecorder,
        broker: Broker,
        allowances: Allowances | None = None,
    ):
        self._nursery, self._launcher, self._start = nursery, launcher, start
        self._recorder, self._broker = recorder, broker
        self.size = start.plan.load.workers or 1
        self._workers: dict[int, WorkerHandle] = {}
        self._starting = [trio.Lock() for _ in range(self.size)]
        self._sent = [0] * self.size
        self._allowances = allowances
        self._sharing = 1  # how many workers the ceiling and the pace are split between
        self._pace = SharedPace()
        self.on_pause: Callable[[float], object] = lambda _: None  # for the coordinator's own requests
        self.restraints: dict[WorkerHandle, say.Restraint] = {}  # of past workers too
        self._load_batches = self._saturated_batches = 0
        recorder.open_serials = lambda: [
            serial for worker in self._workers.values() for serial in worker.open
        ]
        recorder.on_stop = self.halt

    @property
    def alive(self) -> int:
        return sum(worker.is_ready for worker in self._workers.values())

    @property
    def stalled(self) -> Counter[str]:
        return sum((Counter(worker.stalled) for worker in self._workers.values()), Counter())

    @property
    def is_paused(self) -> bool:
        return any(self.restraints[w].is_paused for w in self._workers.values() if w in self.restraints)

    @property
    def width(self) -> int:
        """How many episodes the service has been seen to take together."""
        return max((each.width for each in self.restraints.values()), default=1)

    @property
    def stalled_at(self) -> int | None:
        return min((each.stalled_at for each in self.restraints.values() if each.stalled_at), default=None)

    @property
    def was_the_limit(self) -> bool:
        return 2 * self._saturated_batches > self._load_batches > 4 * self.size

    async def start_all(self) -> None:
        async with trio.open_nursery() as nursery:
            for place in range(self.size):
                nursery.start_soon(self._worker, place)

    def pause(self, seconds: float) -> None:
        """For when the coordinator's own request was throttled."""
        if self._pace.note_pause(self._recorder.now(), seconds):
            for worker in self._workers.values():
                worker.tell(say.Pause(seconds, slow_down=False))

    async def share_rates(self, workers: int) -> None:
        """Only the first `workers` will send from now on. What was sent before must stop counting first."""
        if workers == self._sharing:
            return
        for place, worker in self._workers.items():
            if (restraint := self.restraints.get(worker)) and restraint.pace:
                self._pace.note_pace(place, restraint.pace, self._sharing)
        is_rise, self._sharing = workers < self._sharing, workers
        self._share_pace()
        if rate := worker_rate(self._start.plan, workers):
            await trio.sleep(HANDOVER if is_rise else 0)
            for worker in self._workers.values():
                worker.tell(say.Share(rate))
            await trio.sleep(0 if is_rise else HANDOVER)

    async def work(self, begin: say.Begin, serials: Iterator[int], *, total: int | None = None) -> None:
        """Run these episodes on the first `begin.of` workers. `total` spreads a short list among them."""
        most = max(1, total // (4 * begin.of)) if total and begin.of > 1 else None
        began, begin = self._recorder.now(), replace(begin, stalled_at=self.stalled_at)
        async with trio.open_nursery() as nursery:
            for place in range(begin.of):
                nursery.start_soon(self._work_at, replace(begin, place=place), serials, most, began)

    async def look_last(self) -> None:
        """At the records that the first worker planted as the run began, unless it has been lost since."""
        if (worker := self._workers.get(0)) and worker.is_ready:
            with suppress(WorkerLost, UsageError):
                await worker.ask(say.LastLook(), say.Ended)

    async def clean_up(self, leftovers: list[Leftover], *, alone: bool, concurrency: int) -> None:
        for _ in range(2):
            if not (leftovers or alone) or (worker := await self._worker(0)) is None:
                return
            with suppress(WorkerLost, UsageError):
                done = await worker.ask(say.CleanUp(leftovers, alone, concurrency), say.CleanedUp)
                return self._recorder.backlog.cleaned(leftovers, done.remaining, self._recorder.now())

    async def confirm(self, least_width: int = 0) -> None:
        """On a fresh worker, so that nothing of the load's connections or timings is left."""
        recorder = self._recorder
        if (worker := await self._worker(0)) is None:
            return
        try:
            recorder.attempts_ended(
                (
                    await worker.ask(say.Confirm(recorder.state.tally.findings, least_width), say.CleanedUp)
                ).remaining
            )
        except (WorkerLost, UsageError) as error:  # the findings stand, and must reach the report
            recorder.warn(f"findings could not be confirmed ({error}): use `tenantbleed shrink`")
            recorder.attempts_ended(None)

    async def stop_all(self) -> None:
        for worker in self._workers.values():
            if self._allowances and worker.is_ready and worker in self.restraints:
                self._allowances.take_back(self.restraints[worker].unspent)
            worker.stop()
        for worker in self._workers.values():
            await worker.gone.wait()
        self._workers.clear()

    async def _worker(self, place: int) -> WorkerHandle | None:
        """The worker at this place, started anew if need be. If none will start, the run stops."""
        async with self._starting[place]:
            if (worker := self._workers.get(place)) and worker.is_ready:
                return worker
            if worker:
                await worker.gone.wait()
                self._write_off(worker)
            for _ in range(MOST_FAILED_STARTS):
                try:
                    worker = self._workers[place] = WorkerHandle(
                        await self._launcher.launch(place), partial(self._hear, place)
                    )
                    self._nursery.start_soon(worker.attend)
                    await worker.ask(self._start_now(place), say.Ready)
                except (OSError, WorkerLost, UsageError) as error:
                    # Exit code 2 promises that nothing was sent.
                    if isinstance(error, UsageError) and self._recorder.state.phase == "starting":
                        raise
                    cause = str(error)
                else:
                    return worker
            self._workers.pop(place, None)
            self._recorder.stop(f"a worker could not be started: {cause}")
            return None

    def _start_now(self, place: int) -> say.Start:
        slowed_to, pause = self._pace.share(self._sharing), self._pace.pause_left(self._recorder.now())
        max_rate = worker_rate(self._start.plan, self._sharing)
        allowance = self._allowances.give(place) if self._allowances else None
        return replace(
            self._start,
            stalled_at=self.stalled_at,
            max_rate=max_rate,
            allowance=allowance,
            slowed_to=slowed_to,
            pause=pause,
        )

    def _share_pace(self) -> None:
        if rate := self._pace.share(self._sharing):
            for worker in self._workers.values():
                worker.tell(say.Pace(rate))

    def _slow_down(self, place: int, slowed: say.Slowed) -> None:
        if self._pace.note_pause(self._recorder.now(), slowed.pause):
            self.on_pause(slowed.pause)
            for other, worker in self._workers.items():
                if other != place:
                    worker.tell(say.Pause(slowed.pause, slow_down=other < self._sharing))
        if slowed.pace and self._pace.note_pace(place, slowed.pace, self._sharing):
            self._share_pace()

    def _write_off(self, worker: WorkerHandle) -> None:
        recorder = self._recorder
        recorder.state.workers_lost += 1
        recorder.warn(f"a worker was lost and replaced: {worker.cause}")
        for serial in worker.open:
            recorder.write_off(serial)

    async def _work_at(
        self, begin: say.Begin, serials: Iterator[int], most: int | None, began: float
    ) -> None:
        recorder, losses, sent_before = self._recorder, 0, self._sent[begin.place]
        reruns: deque[int] = deque()  # they have fresh data, so need not wait for the first try's clean-up
        order, fruitless = begin, 0
        while recorder.state.stopped is None and (worker := await self._worker(begin.place)):
            spent = self._sent[begin.place] - sent_before
            left = None if begin.requests is None else max(0, begin.requests - spent)
            late = recorder.now() - began if losses and order.stages else 0.0
            worker.lease = partial(_take, reruns, serials, most)
            try:
                await worker.ask(
                    replace(order, elapsed=recorder.now(), into_stages=late, requests=left), say.Ended
                )
            except (WorkerLost, UsageError):
                losses, fruitless = losses + 1, 0 if worker.has_finished_any else fruitless + 1
                reruns += [serial + RERUN for serial in sorted([*worker.open, *worker.again])]
                if fruitless >= _MOST_IDLE_LOSSES or max(reruns, default=0) // RERUN > MOST_RERUNS:
                    recorder.stop(f"workers kept dying: {worker.cause}")
                continue
            # Whatever is not done by now was never started, a lease that crossed the ending included.
            reruns += [serial + RERUN for serial in worker.again] + [s for s in worker.open if s >= RERUN]
            worker.open.clear()
            worker.again, worker.lease = [], lambda _: []
            if not reruns or order is not begin:
                return
            concurrency = min(max(1, begin.concurrency // begin.of), _RERUNS_IN_FLIGHT)
            order, serials = replace(begin, stages=(), place=0, of=1, concurrency=concurrency), iter(())

    def write_off_the_lost(self) -> None:
        for place, worker in list(self._workers.items()):
            if worker.gone.is_set():
                self._write_off(self._workers.pop(place))

    def halt(self) -> None:
        for worker in self._workers.values():
            worker.tell(say.Halt())

    def _hear(self, place: int, worker: WorkerHandle, message: say.FromWorker) -> None:
        recorder = self._recorder
        if isinstance(message, say.Batch):
            worker.open.difference_update(message.done)
            worker.has_finished_any |= bool(message.done)
            worker.again += message.again
            worker.stalled = worker.stalled if message.stalled is None else message.stalled
            if message.restraint:
                self.restraints[worker] = message.restraint
            self._sent[place] += message.tally.requests
            if message.in_stages:
                recorder.state.load_requests += message.tally.requests
                self._load_batches += 1
                self._saturated_batches += message.busy > _SATURATED
            for source in {example.source for example in recorder.take(message)}:
                for other in self._workers.values() if source is not None and not is_standing(source) else ():
                    other.tell(say.WantTimings(source or 0))
        elif isinstance(message, say.Want):
            serials = [] if recorder.state.stopped else worker.lease(message.episodes)
            worker.open.update(serials)
            worker.tell(say.Lease(serials if not serials or recorder.record_lease(serials) else []))
        elif isinstance(message, say.Slowed):
            self._slow_down(place, message)
        elif isinstance(message, say.WantGrant):
            self._nursery.start_soon(self._grant, worker, message)
        elif isinstance(message, say.Reinstate):
            self._nursery.start_soon(self._reinstate, worker, message)
        elif isinstance(message, say.Timings):
            recorder.take_timings(message)
        elif isinstance(message, say.Confirmed):
            recorder.keep_replay(message.fingerprint, message.file)
        elif isinstance(message, say.Attempting):
            worker.tell(say.Saved(message.ticket, recorder.note_attempt(message.note)))

    async def _reinstate(self, worker: WorkerHandle, want: say.Reinstate) -> None:
        try:
            await self._broker.reinstate(want.tenant, want.user, want.anew)
        except AccessError as error:
            worker.tell(say.Reinstated(want.ticket, str(error)))
        else:
            worker.tell(say.Reinstated(want.ticket))

    async def _grant(self, worker: WorkerHandle, want: say.WantGrant) -> None:
        try:
            grant = await self._broker.grant(
                want.tenant, want.user, stale=want.stale, provision=want.provision
            )
        except AccessError as error:
            worker.tell(say.Granted(want.ticket, None, str(error), error.problem))
        else:
            worker.tell(say.Granted(want.ticket, grant))
