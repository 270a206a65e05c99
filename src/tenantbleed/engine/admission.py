"""The one place where a session's requests wait: for the rate, for room in flight, and through a stall."""

import asyncio
from collections import deque
from collections.abc import Collection, Sequence
from math import inf
from time import perf_counter
from typing import NamedTuple

from tenantbleed.engine.budget import Budget
from tenantbleed.engine.ceiling import IN_TRANSIT
from tenantbleed.engine.limiter import Limiter
from tenantbleed.engine.request import StepRequest, Turn
from tenantbleed.engine.width import Width
from tenantbleed.model.problems import SERVER_FAULTS, UNANSWERED, Problem
from tenantbleed.model.reply import Reply
from tenantbleed.plan.abilities import Abilities
from tenantbleed.scenarios.spending import budgets_of, burst_width
from tenantbleed.schedule.quiet import REPEATED_BURST

_FEWEST_IN_A_STALL = 4  # requests in flight; fewer than this are only slow or lost
_SHORTEST_STALL = 2.0  # seconds
_STALL_IN_LATENCIES, _STALL_IN_TIMEOUTS = 10, 0.8
_LONGEST_STALL_IN_TIMEOUTS = 9  # a connection pool often takes 30 s or a minute to give up
_TICK = 0.25


class _Waiter(NamedTuple):
    turn: Turn
    is_read: bool
    admitted: asyncio.Future[None]


class Admission:
    """A service that stalls is sent one read at a time until it answers, and fewer at once from then on."""

    def __init__(self, abilities: Abilities, limiter: Limiter) -> None:
        self._plan, self.limiter, self.width = abilities.plan, limiter, Width()
        self.budget = Budget(limits, abilities) if (limits := budgets_of(self._plan)) else None
        self._longest_timeout = max(
            self._plan.target.timeout, *(op.timeout or 0 for op in self._plan.ops.values()), 0
        )
        self.in_flight = 0
        self.outages = self.timeouts = 0  # an outage is a failure to connect
        self.is_wide = False  # the sweep lets several episodes send at once
        self.shares_races = False  # it does even while they race
        self.loses_replies = False  # operations that work alone have gone unanswered beside others
        self.lost_while_wide = 0  # timeouts of operations that had worked
        self.trying = asyncio.Lock()  # held while trial bursts are sent
        self._fully_burst: set[str] = set()  # operations
        self._turns: set[Turn] = set()
        self._waiting: deque[_Waiter] = deque()
        self._answered_at = -inf  # infinite while a stall that was given up on goes on
        self._stalled_since: float | None = None
        self._stalled_width, self._is_unconfirmed = 0, False
        self._probes, self._timed_out_in_stall = 0, False
        self._is_watching = False
        self._next_probe: asyncio.TimerHandle | None = None

    @property
    def waiting(self) -> int:
        return self.limiter.waiting + len(self._waiting)

    @property
    def is_paused(self) -> bool:
        return self.limiter.is_paused or self._stalled_since is not None

    def widest_burst(self, ops: Collection[str]) -> int:
        """What a burst of these operations may work up to."""
        widest = min(self.limiter.widest_burst, self.width.widest_burst, burst_width(self._plan, ops))
        is_repeat = self.shares_races and self._fully_burst.issuperset(ops)
        return min(widest, REPEATED_BURST) if is_repeat else widest

    def note_burst(self, sent: Sequence[StepRequest], usual: float) -> None:
        slowest = max(request.reply.ended_at - request.reply.started_at for request in sent)
        self.width.note_burst(len(sent), slowest, usual, sum(map(is_failure, sent)))
        if len(sent) > REPEATED_BURST:
            self._fully_burst.update(request.op.name for request in sent)

    def note_lost(self, count: int) -> None:
        """An overlap is giving up on these replies. Only the next request can show that it was no stall."""
        if count >= _FEWEST_IN_A_STALL and not self._stalled_since:
            self._begin_stall(perf_counter(), is_unconfirmed=True)

    async def acquire(self, requests: Sequence[StepRequest]) -> Turn | None:
        """Waits until these may leave together. None if the service just keeps throttling.

        A turn ends with its last reply, or with `release`.
        """
        turn, now = Turn(len(requests), requests[0].meter.typical), perf_counter()
        began = now
        if self.limiter.is_on:
            turn.tokens = await self.limiter.take(turn.count, urgent=is_urgent(requests))
            if turn.tokens is None:
                return None
            now = perf_counter()
        if self._waiting or self._stalled_since or not self._fits(turn):
            is_read = turn.count == 1 and bool(requests[0].op.surface)
            await self._wait(turn, is_read=is_read, urgent=is_urgent(requests))
        else:
            self._begin(turn, now)
        turn.waited = turn.started - began
        return turn

    def release(self, turn: Turn, *, is_unused: bool = False) -> None:
        if is_unused and turn.tokens:
            self.limiter.give_back(turn.tokens)
        self._land(turn, turn.count)

    def note(self, request: StepRequest, reply: Reply) -> None:
        turn, now = request.turn, perf_counter()
        if turn.tokens and not request.in_overlap and reply.problem is not Problem.ABORTED:
            turn.tokens.have_arrived(now)
        # Callers who are not logged in often have a stricter limit of their own.
        if not request.outline.is_anonymous:
            self.limiter.note(reply, request.started)
        if reply.problem not in UNANSWERED:
            self._answered_at = now
            if self._stalled_since and turn.started > self._stalled_since and not is_failure(request):
                # A service that answers again at once, but never answered the others, has lost their replies.
                self.loses_replies |= self._probes == 1 and self._timed_out_in_stall
                self._stalled_since = None
        elif turn.met_stall:
            self._timed_out_in_stall = True
        self._land(turn, 1)

    def _fits(self, turn: Turn) -> bool:
        wanted = self.in_flight + turn.count
        return wanted <= self.width.least or not self.in_flight or wanted <= self.width.room(turn.count)

    def _begin(self, turn: Turn, now: float) -> None:
        if not self._is_watching:
            self._watch_again(now)
        self.in_flight += turn.count
        self._turns.add(turn)
        turn.started, turn.width, turn.left_wide = now, self.in_flight, self.is_wide
        if turn.tokens:
            turn.tokens.arrive_by(now + IN_TRANSIT)

    def _land(self, turn: Turn, count: int) -> None:
        if turn in self._turns:
            turn.count -= count
            self.in_flight -= count
            if not turn.count:
                self._turns.remove(turn)
        if self._waiting:
            self._admit()

    async def _wait(self, turn: Turn, *, is_read: bool, urgent: bool) -> None:
        if turn.tokens:
            turn.tokens.arrive_by(inf)
        waiter = _Waiter(turn, is_read, asyncio.get_running_loop().create_future())
        self._waiting.insert(0 if urgent else len(self._waiting), waiter)
        self._admit()
        try:
            await waiter.admitted
        except asyncio.CancelledError:
            if waiter in self._waiting:
                self._waiting.remove(waiter)
            self.release(turn, is_unused=True)
            raise

    def _admit(self) -> None:
        if not self._stalled_since:
            while self._waiting and self._fits(self._waiting[0].turn):
                self._let_go(self._waiting.popleft())
        elif not (self.in_flight or self._next_probe):
            self._next_probe = asyncio.get_running_loop().call_later(_TICK, self._probe)

    def _probe(self) -> None:
        """A read if one is waiting, since a change that gets no answer leaves a record in doubt."""
        self._next_probe = None
        if self._stalled_since and self._waiting:
            waiter = next((each for each in self._waiting if each.is_read), self._waiting[0])
            self._waiting.remove(waiter)
            waiter.turn.met_stall, self._probes = True, self._probes + 1
            self._let_go(waiter)
        if self._waiting:
            self._admit()

    def _let_go(self, waiter: _Waiter) -> None:
        if not waiter.admitted.cancelled():
            self._begin(waiter.turn, perf_counter())
            waiter.admitted.set_result(None)

    def _watch_again(self, now: float) -> None:
        pause = min(_TICK, self._plan.target.timeout * (1 - _STALL_IN_TIMEOUTS) / 2)
        self._is_watching = True
        asyncio.get_running_loop().call_later(pause, self._watch_for_stall, now + pause)

    def _watch_for_stall(self, due: float) -> None:
        now, timeout = perf_counter(), self._plan.target.timeout
        shortest = min(_SHORTEST_STALL, _STALL_IN_TIMEOUTS * timeout)
        if now - due > shortest / 2:  # this process was held up, so replies may be waiting for it
            self._answered_at = max(self._answered_at, now)
        elif self._stalled_since:
            if self._is_unconfirmed and now - self._stalled_since > shortest:
                self._is_unconfirmed = False
                self.width.note_stall(self._stalled_width)
            if now - self._stalled_since > _LONGEST_STALL_IN_TIMEOUTS * timeout:
                self._stalled_since, self._answered_at = None, inf
                self._admit()
        elif self.in_flight >= _FEWEST_IN_A_STALL and now - self._answered_at > shortest:
            silence = now - max(self._answered_at, min(turn.started for turn in self._turns))
            usual = max(turn.usual or inf for turn in self._turns)
            if silence > min(
                max(shortest, _STALL_IN_LATENCIES * usual), _STALL_IN_TIMEOUTS * self._longest_timeout
            ):
                self._begin_stall(now, is_unconfirmed=False)
                self.width.note_stall(self._stalled_width)
        self._is_watching = False
        if self.in_flight or self._stalled_since:
            self._watch_again(now)

    def _begin_stall(self, now: float, *, is_unconfirmed: bool) -> None:
        self._is_unconfirmed, self._probes, self._timed_out_in_stall = is_unconfirmed, 0, False
        self._stalled_since, self._stalled_width = now, max(turn.width for turn in self._turns)
        for turn in self._turns:
            turn.met_stall = True


def is_urgent(requests: Sequence[StepRequest]) -> bool:
    """An update or a delete goes first, since the check of whose record it names grows old."""
    return any(request.op.kind in ("update", "delete") for request in requests)


def is_failure(request: StepRequest) -> bool:
    """Whether the service may have been too busy to do what was asked."""
    event = request.event
    return event.outcome != "refused" and (event.problem is Problem.TIMEOUT or event.problem in SERVER_FAULTS)


def is_lost_to_a_stall(request: StepRequest) -> bool:
    """Such a read is sent again, and its answer shows that the service has recovered."""
    return request.turn.met_stall and bool(request.op.surface) and is_failure(request)
