"""The pacing of a phase, with its real pacer and queue, on a fake clock and with episodes that only wait."""

import asyncio
import selectors
from itertools import count, islice, pairwise
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tenantbleed.engine.session import RunKeys, Session
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.model.history import History
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.loading import load_plan
from tenantbleed.plan.schema import Stage
from tenantbleed.worker import phase
from tenantbleed.worker.messages import Begin
from tests.support.service import write_plan

STEPS = 10  # of every episode


class SkippingSelector(selectors.DefaultSelector):
    """Moves the clock on where a real selector would wait."""

    now = 0.0

    def select(self, timeout):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        assert self.now < 3600, "the phase does not end"
        return []


def episode(number):
    steps = (Step(0, "search", "nothing"),) * STEPS
    return Episode(
        number=number, scenario="", phase="load", interleaving="turns", cast=(), fixtures=(), steps=steps
    )


@pytest.fixture
def run_phase(tmp_path, monkeypatch):
    """Runs a phase whose episodes each take `seconds`, send `sends` requests and end with `verdict`."""
    plan = load_plan(write_plan(tmp_path, "http://127.0.0.1:1"))

    def run(*stages, seconds=0.1, sends=STEPS, verdict="PASS", episodes=None, halt_at=None, **begin):
        selector, serials = SkippingSelector(), islice(count(), episodes)
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        session = Session(plan, RunKeys("ns", "00"), None, None, ())
        seen = SimpleNamespace(starts=[], in_flight=[], finished=[], meter=session.meter)
        scorer = Mock(running={}, score=lambda *_: SimpleNamespace(verdict=verdict, violations=[]))

        class WaitingEpisode:
            def __init__(self, _, episode, serial, mode, gate):
                self.episode, self._serial = episode, serial
                self.exchange = SimpleNamespace(sent=sends)

            async def run(self):
                seen.starts.append(loop.time())
                seen.in_flight.append(len(scorer.running))
                session.meter.sent += sends
                await asyncio.sleep(seconds)
                return self.history()

            def history(self, cut=False):
                return History(self.episode, self._serial, [], [], set())

            async def end_sessions(self):
                pass

            def dispose(self):
                pass

            def leftover(self, cut=False):
                return Leftover(self._serial) if cut else None

        monkeypatch.setattr(phase, "EpisodeRun", WaitingEpisode)
        running = phase.PhaseRun(
            session,
            SimpleNamespace(seed=1, episode=episode),
            scorer,
            Begin(elapsed=0, stages=stages, **{"concurrency": 100, "is_set": True, **begin}),
            lambda wanted: loop.call_soon(running.lease, list(islice(serials, wanted))),
            seen.finished.append,
            clock=loop.time,
        )
        if halt_at is not None:
            loop.call_at(halt_at, running.halt)
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(running.run())
        seen.ended, seen.dropped = selector.now, session.meter.tally.dropped
        return seen

    return run


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


@pytest.mark.parametrize("seconds", [0.01, 3])
def test_an_open_load_keeps_its_rate_however_slow_the_target(run_phase, seconds):
    seen = run_phase(Stage(duration=10, rate=100), seconds=seconds)
    assert gaps(seen.starts) == pytest.approx([0.1] * 99, abs=0.002)
    assert (len(seen.finished), seen.dropped) == (100, 0)


def test_a_worker_sends_its_share_of_poisson_arrivals(run_phase):
    seen = run_phase(Stage(duration=20, rate=200), arrivals="poisson", place=1, of=4)
    assert (seen.meter.sent, seen.dropped) == (1000, 0)
    assert max(gaps(seen.starts)) > 10 * min(gaps(seen.starts))


def test_retries_count_against_the_rate(run_phase):
    seen = run_phase(Stage(duration=10, rate=100), sends=2 * STEPS, seconds=0.01)
    assert seen.meter.sent == pytest.approx(1000, abs=2 * STEPS)


def test_requests_that_failed_episodes_never_sent_are_not_made_up(run_phase):
    assert len(run_phase(Stage(duration=10, rate=100), sends=1, verdict="ERROR").starts) == 100


def test_starts_with_no_room_are_dropped_and_no_episode_is_skipped(run_phase):
    seen = run_phase(Stage(duration=10, rate=100), concurrency=2, seconds=1)
    assert (len(seen.starts), max(seen.in_flight)) == (20, 2)
    assert seen.dropped == pytest.approx(80, abs=3)  # the last quarter of a second is not counted
    assert [finished.serial for finished in seen.finished] == list(range(20))


def test_a_closed_load_keeps_each_stages_number_in_flight(run_phase):
    seen = run_phase(Stage(duration=5, concurrency=4), Stage(duration=5, concurrency=40), seconds=0.6)
    early = [number for at, number in zip(seen.starts, seen.in_flight, strict=True) if at < 4.99]
    assert (max(early), len(early), max(seen.in_flight)) == (4, 36, 40)
    assert (len(seen.starts), seen.dropped) == (36 + 9 * 36 + 8 * 4, 0)


def test_a_load_that_the_user_did_not_set_keeps_to_the_width_that_the_service_has_shown(run_phase):
    assert max(run_phase(Stage(duration=5, concurrency=8), is_set=False).in_flight) == 1


def test_without_stages_it_ends_when_the_episodes_run_out(run_phase):
    seen = run_phase(episodes=30, concurrency=3, seconds=1)
    assert (len(seen.finished), seen.ended) == (30, pytest.approx(10, abs=0.1))


def test_no_episode_starts_that_would_overspend_the_request_budget(run_phase):
    assert run_phase(Stage(duration=60, concurrency=4), requests=95).meter.sent == 90


def test_a_target_that_is_down_gets_one_episode_at_a_time(run_phase):
    seen = run_phase(Stage(duration=5, concurrency=8), verdict="ERROR", seconds=0.01)
    assert set(seen.in_flight[8:]) == {1}
    assert min(gaps(seen.starts[8:])) >= 0.25


def test_a_halt_starts_nothing_more_and_lets_episodes_finish(run_phase):
    seen = run_phase(Stage(duration=60, rate=100), seconds=1, halt_at=2)
    assert (len(seen.starts), seen.dropped, seen.ended) == (20, 0, pytest.approx(3, abs=0.1))
    assert [finished.leftover for finished in seen.finished] == [None] * 20


def test_a_halt_gives_up_on_a_silent_target_and_leaves_its_episodes_to_clean_up(run_phase):
    seen = run_phase(Stage(duration=60, concurrency=3), seconds=600, halt_at=2)
    assert seen.ended == pytest.approx(5, abs=0.1)
    assert sorted(finished.leftover.serial for finished in seen.finished) == [0, 1, 2]
