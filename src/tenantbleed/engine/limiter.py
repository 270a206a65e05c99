"""Where one process's requests wait for their turn. Runs on trio or asyncio."""

import sys
from collections.abc import Awaitable, Callable
from math import inf
from time import perf_counter

import anyio

from tenantbleed.engine.backoff import SAME_PAUSE, Backoff
from tenantbleed.engine.ceiling import IN_TRANSIT, WINDOW, Ceiling, Tokens
from tenantbleed.model.problems import BUSY, Problem
from tenantbleed.model.reply import Reply

STILL_THROTTLED = "not sent, as waiting did not end the throttling"

_LONGEST_SLEEP = 0.05  # a reply may make room sooner than was reckoned
_TIMER_SLACK = 0.005  # requests may catch up this much, since timers are coarser than a high rate
_FIRST_BURST = 16
_USUAL_QUOTA = 128  # most limits over several seconds allow fewer, and narrow trials find those cheaply
_FIRST_TRIAL = 8
_NARROWEST = 4  # a burst, where only throttling narrows it


def trial_requests(answered: int, wanted: int) -> int:
    """About how many requests are spent on trials before a run's first burst of this width."""
    return max(0, _USUAL_QUOTA - answered) + wanted // 2 if wanted > _FIRST_BURST else 0


class Limiter:
    """Until `is_on`, a sender need not call `take`."""

    def __init__(
        self,
        max_rate: float | None,
        longest_wait: float,
        clock: Callable[[], float] = perf_counter,
        sleep: Callable[[float], Awaitable[object]] = anyio.sleep,
    ) -> None:
        self.ceiling = None if max_rate is None else Ceiling(max_rate)
        self.backoff = Backoff(longest_wait)
        self.is_on = max_rate is not None
        self.waiting = 0
        self.on_pause: Callable[[float], None] = lambda _: None  # is given its seconds, for other processes
        self._widest_borne = 0  # the most requests that the service has been sent within a second
        self._tried = 0  # requests in trial bursts
        self._clock, self._sleep = clock, sleep
        self._next_at = self._not_before = -inf
        self._queues = {False: anyio.Lock(fast_acquire=True), True: anyio.Lock(fast_acquire=True)}

    @property
    def rate(self) -> float:
        return min(self.backoff.rate, self.ceiling.rate / WINDOW if self.ceiling else inf)

    @property
    def pace(self) -> float | None:
        """The rate that throttling has led to, if it has."""
        return None if self.backoff.rate == inf else self.backoff.rate

    @property
    def most_at_once(self) -> int:
        return self.ceiling.most if self.ceiling else sys.maxsize

    @property
    def widest_burst(self) -> int:
        """Half a second's worth, which leaves room for the requests just before it."""
        if self.rate == inf:
            return sys.maxsize
        narrowest = min(_NARROWEST, max(2, int(self.rate)))
        width = min(max(int(self.rate / 2), narrowest), self.most_at_once)
        return width if self.backoff.rate == inf else min(width, self.backoff.proven_burst(narrowest))

    @property
    def is_paused(self) -> bool:
        return self.backoff.paused_until > self._clock() and not self.backoff.is_hopeless

    def safe_burst(self, wanted: int) -> int:
        """Narrow until the usual quotas are ruled out, then twice what the service took within a second."""
        if wanted > _FIRST_BURST and (taken := self._taken()) < _USUAL_QUOTA:
            # All of a trial may be refused, so it stays a small part of what has been sent.
            return _NARROWEST if self.backoff.has_met_throttling else max(_FIRST_TRIAL, taken // _FIRST_TRIAL)
        if wanted > max(_FIRST_BURST, 2 * self._widest_borne):
            since = self._clock() - 1
            # Fewer prove little, since those very requests may have used up what a limit allows.
            if sum(at > since for at in self.backoff.answers) > 1.5 * wanted:
                self._widest_borne = wanted
        return max(_FIRST_BURST, 2 * self._widest_borne)

    def note_trial(self, width: int) -> float:
        """Gives how long to wait, so that a limit by the second does not count two wide bursts together."""
        self._tried, self._widest_borne = self._tried + width, max(self._widest_borne, width)
        return 1.0 if width > _FIRST_BURST else 0.0

    def set_ceiling(self, rate: float | None) -> None:
        if self.ceiling and rate:
            self.ceiling.rate = rate

    def wait_first(self, seconds: float) -> None:
        self._not_before = self._clock() + seconds

    def slow_to(self, rate: float) -> None:
        self.backoff.rate = self.backoff.slowed_to = rate
        self.is_on = True

    def pause(self, seconds: float, *, slow_down: bool = False) -> bool:
        """For when another process of the run was throttled. True if this one has slowed down for it."""
        now, self.is_on = self._clock(), True
        if slows := slow_down and not self.backoff.is_slowed_at(now):
            self.backoff.slow_down(now, seconds)
        self.backoff.extend_pause(now, seconds)
        return slows

    async def take(self, count: int = 1, *, urgent: bool = False) -> Tokens | None:
        """Waits until `count` requests may leave together. None if the service just keeps throttling.

        An `urgent` request goes before the others, and those after it make up for its haste.
        """
        self.waiting += 1
        try:
            async with self._queues[urgent]:
                while (wait := self._wait(count, urgent=urgent)) > 0:
                    if self.backoff.is_hopeless and self.backoff.paused_until > self._clock():
                        return None
                    await self._sleep(min(wait, _LONGEST_SLEEP))
                return self._grant(count)
        finally:
            self.waiting -= 1

    def give_back(self, tokens: Tokens) -> None:
        tokens.give_back()
        self._next_at -= tokens.count / self.rate

    def note(self, reply: Reply, sent_at: float) -> None:
        """A 503 counts as throttling only if it says how long to wait."""
        if reply.problem not in BUSY or not (reply.problem is Problem.THROTTLED or reply.retry_after()):
            self.backoff.answers.append(self._clock())
        elif reply.retry_after() or not self.backoff.is_sporadic(self._clock()):
            now, until, self.is_on = self._clock(), self.backoff.paused_until, True
            self.backoff.note_throttled(sent_at, now, reply.retry_after())
            # One that has given up must not keep the others waiting for ever.
            if self.is_paused and self.backoff.paused_until > until + SAME_PAUSE:
                self.on_pause(self.backoff.paused_until - now)

    def _taken(self) -> int:
        """Trials count even if they were not answered, so that they come to an end."""
        return max(len(self.backoff.answers), self._tried)

    def _wait(self, count: int, *, urgent: bool) -> float:
        now = self._clock()
        if not urgent and self._queues[True].locked():
            return _TIMER_SLACK
        paced = self._next_at - (1 / self.rate if urgent else 0.0)
        at = max(self._not_before, self.backoff.paused_until, paced)
        if at <= now and self.ceiling:
            at = self.ceiling.free_at(count, now)
        return at - now

    def _grant(self, count: int) -> Tokens:
        now, rate = self._clock(), self.rate
        if rate == self.backoff.rate < inf and now < self._next_at + 1 / rate + _LONGEST_SLEEP:
            self.backoff.note_paced(count)
        self._next_at = max(self._next_at, now - _TIMER_SLACK) + count / rate
        tokens = Tokens(count, now + IN_TRANSIT + WINDOW)
        if self.ceiling:
            self.ceiling.add(tokens)
        return tokens
