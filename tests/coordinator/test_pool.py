"""The worker pool against scripted workers, on a fake clock."""

from collections import Counter
from contextlib import asynccontextmanager
from functools import wraps
from math import inf

import msgspec
import pytest
import trio
from trio.testing import MockClock

from tenantbleed.coordinator.directory import RunDirectory
from tenantbleed.coordinator.handle import HUNG_SECONDS, START_SECONDS
from tenantbleed.coordinator.pool import MOST_FAILED_STARTS, MOST_RERUNS, WorkerPool
from tenantbleed.coordinator.recorder import RunRecorder
from tenantbleed.engine.session import Context, RunKeys
from tenantbleed.model.brief import Brief
from tenantbleed.model.episodes import RERUN, number_of
from tenantbleed.model.errors import UsageError
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.run_state import STATE_FORMAT, RunState
from tenantbleed.model.tally import OpTally, Tally
from tenantbleed.plan.loading import load_plan
from tenantbleed.plan.schema import Stage
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.worker import messages as say
from tests.support.service import write_plan

BEGIN = say.Begin(elapsed=0, concurrency=1)


class FakeWorker:
    """A link to a worker that leases two episodes at a time, and spends a second and a request on each.

    `fate(serial)` is "done", "again", "dies" or "hangs". `start` is "ready", "hangs" or a Failed message.
    """

    def __init__(self, launcher, start):
        self._launcher, self._start = launcher, start
        self._say, self._said = trio.open_memory_channel(inf)
        self.closed, self.heard = None, []

    def told(self, *kinds):
        return [message for message in self.heard if isinstance(message, kinds)]

    async def send(self, message):
        self.heard.append(msgspec.msgpack.decode(message, type=say.ToWorker))
        match msgspec.msgpack.decode(message, type=dict)["type"]:
            case "Start" if self._start != "hangs":
                self._tell(say.Ready() if self._start == "ready" else self._start)
            case "Begin":
                self._launcher.begins.append(msgspec.msgpack.decode(message, type=say.Begin))
                self._tell(say.Want(2))
            case "Lease":
                await self._work(msgspec.msgpack.decode(message, type=say.Lease).serials)
            case "Quit":
                self._say.close()

    async def _work(self, serials):
        for serial in serials:
            await trio.sleep(1)
            fate = self._launcher.fate(serial)
            if fate == "dies":
                self._say.close()
            if fate in ("dies", "hangs"):
                await trio.sleep_forever()
            again = [serial] if fate == "again" else []
            self._launcher.counted += [] if again else [serial]
            self._tell(say.Batch(Tally(ops={"get": OpTally(1)}), [serial], [], 0.0, again=again))
        self._tell(say.Want(2) if serials else say.Ended())

    def _tell(self, message):
        self._say.send_nowait(msgspec.msgpack.encode(message))

    async def receive(self):
        return await anext(self._said, None)

    async def close(self, *, gently):
        self.closed = "gently" if gently else "killed"


class FakeLauncher:
    def __init__(self, fate=lambda _: "done", starts=()):
        self.fate, self._starts = fate, list(starts)
        self.workers, self.begins, self.counted, self.at = [], [], [], {}

    async def launch(self, place):
        start = self._starts.pop(0) if self._starts else "ready"
        if isinstance(start, OSError):
            raise start
        self.workers.append(FakeWorker(self, start))
        self.at[place] = self.workers[-1]
        return self.workers[-1]


@asynccontextmanager
async def started(tmp_path, launcher, workers=1, max_rate=None):
    plan = load_plan(write_plan(tmp_path, "http://127.0.0.1:1"))
    plan = msgspec.structs.replace(
        plan, load=msgspec.structs.replace(plan.load, workers=workers, max_rate=max_rate)
    )
    state = RunState(
        format=STATE_FORMAT,
        seed=1,
        started_at="",
        brief=Brief(tool_version="", target=""),
        recovery=Recovery(namespace="ns", key="00"),
    )
    with RunDirectory(tmp_path / "run", new=True) as directory:
        recorder = RunRecorder(state, directory, Context(plan, RunKeys("ns", "00")), Schedule(plan, 1))
        recorder.now = trio.current_time
        async with trio.open_nursery() as nursery:
            pool = WorkerPool(nursery, launcher, say.Start(plan, "ns", "00", 1), recorder, None)
            await pool.start_all()
            state.phase = "load"
            yield pool, recorder
            await pool.stop_all()


def on_fake_clock(test):
    @wraps(test)
    def run(**arguments):
        async def bounded():
            with trio.fail_after(3600):
                await test(**arguments)

        trio.run(bounded, clock=MockClock(autojump_threshold=0))

    return run


def fate_of(fates):
    return lambda serial: fates.get(serial, "done")


@on_fake_clock
async def test_workers_share_the_episodes_and_are_dismissed_gently(tmp_path):
    launcher = FakeLauncher()
    async with started(tmp_path, launcher, workers=3) as (pool, recorder):
        await pool.work(msgspec.structs.replace(BEGIN, of=3), iter(range(60)))
        assert (sorted(launcher.counted), trio.current_time(), pool.alive) == (list(range(60)), 20, 3)
    assert (recorder.state.workers_lost, recorder.state.tally.requests) == (0, 60)
    assert [worker.closed for worker in launcher.workers] == ["gently"] * 3


@pytest.mark.parametrize(
    ("fate", "cause"), [("dies", "its link closed"), ("hangs", "it was silent for 10 s")]
)
@on_fake_clock
async def test_a_lost_workers_episodes_run_again_and_are_left_to_clean_up(tmp_path, fate, cause):
    launcher = FakeLauncher(fate_of({2: fate}))
    async with started(tmp_path, launcher) as (pool, recorder):
        await pool.work(BEGIN, iter(range(6)))
        assert trio.current_time() == pytest.approx(6 + (HUNG_SECONDS if fate == "hangs" else 1), abs=1)
    assert launcher.counted == [0, 1, 2 + RERUN, 3 + RERUN, 4, 5]
    assert sorted(leftover.serial for leftover in recorder.backlog.everything()) == [2, 3]
    assert recorder.state.warnings == [f"a worker was lost and replaced: {cause}"]
    assert (recorder.state.workers_lost, recorder.state.stopped) == (1, None)
    assert [worker.closed for worker in launcher.workers] == ["killed", "gently"]


@on_fake_clock
async def test_a_replacement_gets_only_the_time_and_requests_that_are_left(tmp_path):
    launcher = FakeLauncher(fate_of({4: "dies"}))
    begin = msgspec.structs.replace(BEGIN, stages=(Stage(duration=60, concurrency=1),), requests=100)
    async with started(tmp_path, launcher) as (pool, _):
        await pool.work(begin, iter(range(6)))
    assert [(each.into_stages, each.requests) for each in launcher.begins] == [(0, 100), (5, 96)]


@on_fake_clock
async def test_a_spoilt_episode_is_run_again_only_once(tmp_path):
    launcher = FakeLauncher(fate_of({1: "again", 2: "again", 2 + RERUN: "again"}))
    async with started(tmp_path, launcher) as (pool, recorder):
        await pool.work(BEGIN, iter(range(4)))
    assert (launcher.counted, recorder.state.workers_lost) == ([0, 3, 1 + RERUN], 0)


@on_fake_clock
async def test_an_episode_that_kills_every_worker_stops_the_run(tmp_path):
    tries = Counter()

    def fate(serial):
        tries[number_of(serial)] += 1
        return "dies" if number_of(serial) == 1 else "done"

    async with started(tmp_path, FakeLauncher(fate)) as (pool, recorder):
        await pool.work(BEGIN, iter(range(100)))
    assert recorder.state.stopped == "workers kept dying: its link closed"
    assert (tries[0], tries[1], tries[99]) == (1, 1 + MOST_RERUNS, 0)


async def says(worker, message):
    worker._tell(message)
    await trio.sleep(0.01)


@on_fake_clock
async def test_one_workers_pause_reaches_the_others_and_their_paces_are_evened_out(tmp_path):
    launcher, own = FakeLauncher(), []
    async with started(tmp_path, launcher, workers=3) as (pool, _):
        first, second, idle = (launcher.at[place] for place in range(3))
        pool.on_pause = own.append
        await pool.share_rates(2)
        await says(second, say.Slowed(9.0, pause=5.0))
        await says(second, say.Slowed(9.0, pause=5.0))  # the same pause again
        await says(first, say.Slowed(1.0))
        assert first.told(say.Pause, say.Pace) == [say.Pause(5.0, slow_down=True), say.Pace(5.0)]
        assert second.told(say.Pause, say.Pace) == [say.Pace(5.0)]
        assert (idle.told(say.Pause), own) == ([say.Pause(5.0, slow_down=False)], [5.0])
        pool.pause(8.0)
        await trio.sleep(0.01)
        assert second.told(say.Pause) == [say.Pause(8.0, slow_down=False)]


@on_fake_clock
async def test_the_sweeps_pace_is_split_for_the_load_and_a_new_worker_waits_out_the_pause(tmp_path):
    launcher = FakeLauncher()
    async with started(tmp_path, launcher, workers=2, max_rate=40.0) as (pool, _):
        await says(launcher.at[0], say.Slowed(6.0, pause=30.0))
        await says(launcher.at[0], say.Batch(Tally(), [], [], 0.0, restraint=say.Restraint(pace=8.0)))
        await pool.share_rates(2)
        assert launcher.at[1].told(say.Pace, say.Share)[-2:] == [say.Pace(4.0), say.Share(20.0)]
        await pool.stop_all()
        await pool.start_all()
        [start] = launcher.at[1].told(say.Start)
        left = pytest.approx(30 - trio.current_time())
        assert (start.max_rate, start.slowed_to, start.pause) == (20.0, 4.0, left)


@on_fake_clock
async def test_a_stopped_run_leases_no_more(tmp_path):
    launcher = FakeLauncher(lambda serial: recorder.stop("enough") if serial == 2 else "done")
    async with started(tmp_path, launcher) as (pool, recorder):
        await pool.work(BEGIN, iter(range(100)))
    assert launcher.counted == [0, 1, 2, 3]


@on_fake_clock
async def test_a_start_that_fails_or_hangs_is_tried_again(tmp_path):
    async with started(tmp_path, FakeLauncher(starts=[OSError("no memory"), "hangs"])) as (pool, recorder):
        assert (pool.alive, trio.current_time(), recorder.state.stopped) == (1, START_SECONDS, None)


@on_fake_clock
async def test_starts_that_keep_failing_stop_the_run(tmp_path):
    launcher = FakeLauncher(starts=[say.Failed("it broke")] * MOST_FAILED_STARTS)
    async with started(tmp_path, launcher) as (pool, recorder):
        await pool.work(BEGIN, iter(range(4)))
    assert recorder.state.stopped == "a worker could not be started: it broke"
    assert [worker.closed for worker in launcher.workers] == ["killed"] * MOST_FAILED_STARTS


@on_fake_clock
async def test_a_users_mistake_at_the_first_start_is_a_usage_error(tmp_path):
    launcher = FakeLauncher(starts=[say.Failed("no such adapter", is_usage=True)])
    with pytest.RaisesGroup(pytest.RaisesExc(UsageError, match="no such adapter"), flatten_subgroups=True):
        async with started(tmp_path, launcher):
            pass
    assert len(launcher.workers) == 1
