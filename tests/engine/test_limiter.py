"""The limiter against simulated services, on trio's fake clock."""

import random
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from tenantbleed.engine.backoff import Backoff
from tenantbleed.engine.limiter import Limiter
from tenantbleed.model.problems import Problem
from tests.support.gateway import FixedWindow, SlidingWindow, TokenBucket, busiest_second


def simulated(main):
    return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))


def open_limiter(max_rate=None):
    return Limiter(max_rate, 60.0, trio.current_time, trio.sleep)


def reply(wait, *, says=True):
    problem = Problem.THROTTLED if wait else Problem.NONE
    return SimpleNamespace(problem=problem, retry_after=lambda: wait if wait and says else None)


@pytest.mark.parametrize("max_rate", [0.5, 1, 7, 40])
def test_the_ceiling_holds_at_arrival_however_requests_are_delayed(max_rate):
    rng, arrivals = random.Random(1), []

    async def sender(limiter):
        for _ in range(8):
            count = rng.choice([1, 1, limiter.widest_burst])
            tokens = await limiter.take(count, urgent=rng.random() < 0.3)
            await trio.sleep(rng.choice([0, 0.01, 0.2]))
            arrivals.extend([trio.current_time()] * count)
            tokens.have_arrived(trio.current_time())

    async def main():
        limiter = open_limiter(max_rate)
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(sender, limiter)

    simulated(main)
    assert busiest_second(arrivals) <= max(1, max_rate)
    assert 0.6 * max_rate < len(arrivals) / max(arrivals) < 1.15 * max_rate


def press(limit, requests, *, says=True):
    """Gives the share that was throttled, and the answers a second."""

    async def main():
        limiter, answered = open_limiter(), 0
        for sent in range(requests):
            await limiter.take()
            now = trio.current_time()
            wait = limit(sent // 3 % 2, now)
            await trio.sleep(0.002)
            limiter.note(reply(wait, says=says), now)
            answered += not wait
        return 1 - answered / requests, answered / trio.current_time()

    return simulated(main)


@pytest.mark.parametrize("says", [True, False])
@pytest.mark.parametrize("per_key", [True, False])
@pytest.mark.parametrize("kind", [TokenBucket, FixedWindow])
@pytest.mark.parametrize("rate", [2, 5, 20])
def test_it_finds_the_pace_that_a_service_bears(rate, kind, per_key, says):
    limit = kind(rate)
    throttled, pace = press(lambda key, now: limit(per_key and key, now), 200, says=says)
    assert throttled < 0.15
    assert pace > 0.6 * rate


class SmallSweep:
    """A chat plan's sweep, the smallest there is: calls in turn, one burst with its trials, more calls."""

    def __init__(self, limit, says, now):
        self.limit, self.says, self.now, self.waits = limit, says, now, []
        self.limiter = Limiter(None, 60.0, lambda: self.now, self.sleep)

    async def sleep(self, seconds):
        self.now = max(self.now + seconds + 1e-6, self.limiter.backoff.paused_until)

    async def send(self, width):
        """False if most of it was throttled."""
        await self.limiter.take(width)
        sent_at, waits = self.now, [self.limit(None, self.now) for _ in range(width)]
        self.now, self.waits = self.now + 0.01, self.waits + waits
        for wait in waits:
            self.limiter.note(reply(wait, says=self.says), sent_at)
        return 2 * waits.count(0) >= width

    async def run(self):
        limiter = self.limiter
        for wanted in [1] * 35 + [64] + [1, 2] * 22:
            while not limiter.is_on and wanted > (width := limiter.safe_burst(wanted)):
                await self.send(width)
                self.now += limiter.note_trial(width)
            while not await self.send(min(wanted, limiter.widest_burst)):
                pass


@pytest.mark.parametrize("says", [True, False])
@pytest.mark.parametrize("kind", [TokenBucket, FixedWindow, SlidingWindow])
def test_even_a_small_sweep_has_few_requests_throttled_by_a_quota(kind, says):
    for most, seconds in [(20, 1), (30, 10), (60, 12), (60, 60), (100, 10), (100, 60), (120, 60)]:
        for start in (0.0, 7.3):
            sweep = SmallSweep(kind(most, seconds), says, start)
            trio.run(sweep.run)
            assert sweep.waits.count(0) > 0.85 * len(sweep.waits), (most, seconds, start)


@pytest.mark.parametrize("stray", [0, 0.01])
def test_a_service_with_no_limit_gets_the_whole_burst(stray):
    rng = random.Random(1)
    sweep = SmallSweep(lambda *_: rng.random() < stray, False, 0.0)
    trio.run(sweep.run)
    assert sweep.limiter.safe_burst(64) >= 64 <= sweep.limiter.widest_burst


def test_trials_that_get_no_answer_come_to_an_end():
    limiter = Limiter(None, 60.0)
    for _ in range(20):
        limiter.note_trial(limiter.safe_burst(64))
    assert limiter.safe_burst(64) >= 64


def test_a_long_retry_after_is_waited_out_by_every_request():
    limit = FixedWindow(150, 30)
    throttled, pace = press(lambda _, now: limit(None, now), 500)
    assert throttled < 0.01
    assert pace > 3.5


def test_throttling_at_any_pace_does_not_bring_the_run_to_a_standstill():
    rng = random.Random(1)
    assert press(lambda *_: rng.random() < 0.02, 400)[1] > 4


def test_it_gives_up_on_a_quota_that_is_used_up():
    async def main():
        limiter = open_limiter()
        while await limiter.take():
            await trio.sleep(0.002)
            limiter.note(reply(3600), trio.current_time())
        return limiter.backoff.throttled, limiter.is_paused

    assert simulated(main) == (2, False)


def test_a_pause_is_passed_on_and_holds_back_a_process_that_was_not_throttled():
    async def main():
        throttled, other, echoes = open_limiter(), open_limiter(), []
        throttled.on_pause, other.on_pause = (
            lambda seconds: other.pause(seconds, slow_down=True),
            echoes.append,
        )
        for _ in range(60):
            await trio.sleep(0.05)
            other.note(reply(0), trio.current_time())
        throttled.note(reply(7), sent_at := trio.current_time())
        other.note(reply(7), sent_at)  # it was already on its way
        pace = other.pace
        assert not other.pause(7, slow_down=True)
        await other.take()
        assert (trio.current_time() - sent_at, echoes) == (pytest.approx(7), [])
        assert pace == pytest.approx(0.9 * 60 / 10, rel=0.05)

    simulated(main)


def test_a_process_that_has_given_up_does_not_pause_the_others():
    async def main():
        limiter, pauses = open_limiter(), []
        limiter.on_pause = pauses.append
        for _ in range(5):
            await trio.sleep(61)
            limiter.note(reply(3600), trio.current_time())
        return pauses

    assert simulated(main) == [60]


def test_it_is_off_until_something_is_throttled():
    limiter = Limiter(None, 60.0)
    limiter.note(reply(0), 0.0)
    assert not limiter.is_on
    limiter.note(reply(1), 0.0)
    assert limiter.is_on and limiter.widest_burst < 5


def test_a_rare_429_with_no_retry_after_delays_only_its_own_request():
    limiter = Limiter(None, 60.0)
    for number in range(1, 2000):
        limiter.note(reply(number % 50 == 0, says=False), 0.0)
    assert not limiter.is_on
    for _ in range(5):
        limiter.note(reply(1, says=False), 0.0)
    assert limiter.is_on


@pytest.mark.parametrize(("share", "slows"), [(0.02, False), (0.3, True)])
def test_rare_throttling_never_passes_for_a_limit(share, slows):
    backoff, rng, is_slowed = Backoff(60), random.Random(1), False
    for now in range(50_000):
        if rng.random() >= share:
            backoff.answers.append(now)
        else:
            is_slowed |= not backoff.is_sporadic(now)
    assert is_slowed == slows
