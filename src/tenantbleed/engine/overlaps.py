"""Puts several requests in flight together, in the way that their timings say."""

import asyncio
from math import inf
from time import perf_counter

from tenantbleed.engine.admission import is_lost_to_a_stall
from tenantbleed.engine.request import Mode, StepRequest
from tenantbleed.engine.send import is_worth_repeating
from tenantbleed.engine.steps import TRIES_AT_A_TURN, StepSender
from tenantbleed.model.episodes import Interleaving
from tenantbleed.model.history import Overlap
from tenantbleed.model.problems import Problem
from tenantbleed.model.reply import Reply
from tenantbleed.schedule.interleavings import narrowed

BURST_FROM = 4

_MOST_TRIALS = 24
_FIRST_SPARE_CONNECTION = 10_000
_SETTLE_RANGE = (0.004, 0.1)
_REPLAYED_HOLD_SETTLE = 0.025  # a replay must hold even while the server waits for a core
_BETWEEN_CONNECTIONS = 0.001
_ONE_RETRY_OF_A_CONNECTION = 1.5
_LEAST_PATIENCE = 0.5
_PATIENCE_WITH_LOST = 0.1  # where replies get lost, most overlaps wait this out
_OVER_THE_CEILING = "max_rate does not let that many requests leave together"
_ONE_AT_A_TIME = "the service would not answer another request meanwhile"


class Overlapping:
    """One overlap of one episode, which the send loop repeats whole if a part of it is turned away."""

    def __init__(self, sender: StepSender, requests: list[StepRequest], overlaps: list[Overlap]) -> None:
        self._sender, self._exchange = sender, sender.exchange
        self._requests, self._overlaps = requests, overlaps
        self._admission = sender.exchange.session.admission
        self._gentle = self._exchange.mode in (Mode.SWEEP, Mode.REPLAY)
        self._again: list[StepRequest] = []
        self._miss = ""

    async def once(self) -> Reply | None:
        """Gives the reply that asks for the longest wait, if the overlap is worth repeating."""
        self._miss = ""
        if len(self._requests) > 2:
            if self._gentle and self._exchange.session.plan.load.max_requests is None:
                await self._work_up()
            self._requests = _narrowed(self._requests, min(self._widest(), self._admission.width.burst))
        if len(self._requests) > self._admission.limiter.most_at_once:
            await self._send_in_turn()
            return None
        sent = await self._run_in_its_turn(self._requests)
        for request in sent:
            await self._sender.follow_up(request)
        self._again = [
            r for r in sent if r.reply and r.step.disturbance != "abort" and is_worth_repeating(r.reply)
        ]
        self._again = [
            r for r in self._again if r.step.disturbance != "anonymous" or r.event.outcome == "throttled"
        ]
        # A burst that lost a few reads was still a burst, and repeating it would only press harder.
        # An expired login is another matter: it takes one caller out of the race altogether.
        is_burst = len(self._requests) >= BURST_FROM and not self._expired()
        if self._exchange.session.stopping or (is_burst and 2 * len(self._again) <= len(self._requests)):
            return None
        self._requests = [r for r in self._requests if r.op.surface or r in self._again]
        replies = (request.reply for request in self._again)
        return max(replies, key=lambda reply: reply.retry_after() or 0, default=None)

    async def renew(self) -> bool:
        return any([await self._exchange.renew(request) for request in self._expired()])

    def _expired(self) -> list[StepRequest]:
        return [r for r in self._again if r.event.problem is Problem.UNAUTHENTICATED]

    def _widest(self) -> int:
        return self._admission.widest_burst({request.op.name for request in self._requests})

    async def _work_up(self) -> None:
        """Narrower bursts go first, since a wide one may stall the service or meet an unknown rate limit."""
        limiter, reads = self._admission.limiter, [r for r in self._requests if r.op.surface]
        if not self._next_trial(len(reads)):
            return
        async with self._admission.trying:  # episodes that run together would each pay for the same trials
            for _ in range(_MOST_TRIALS):
                width = self._next_trial(len(reads))
                if not width or len(await self._run_in_its_turn(_narrowed(reads, width))) != width:
                    return
                if self._exchange.mode is Mode.SWEEP:
                    await asyncio.sleep(limiter.note_trial(width))

    def _next_trial(self, reads: int) -> int | None:
        limiter, wanted = self._admission.limiter, min(reads, self._widest())
        width = self._admission.width.burst
        if self._exchange.mode is Mode.SWEEP:
            width = min(width, limiter.safe_burst(wanted))
        return width if width < wanted and not (limiter.is_on or self._exchange.session.stopping) else None

    async def _send_in_turn(self) -> None:
        for request in self._requests:
            await self._sender.send(request)
        timing = self._requests[0].step.timing
        name: Interleaving = "hold" if timing == "held" else "midstream" if timing == "leading" else "volley"
        self._overlaps.append(Overlap(name, _OVER_THE_CEILING))

    async def _run_in_its_turn(self, requests: list[StepRequest]) -> list[StepRequest]:
        """All wait for one turn, so that no wait falls inside the race."""
        for is_last_try in TRIES_AT_A_TURN:
            ready = await self._prepare([r for r in requests if await self._sender.is_cleared(r)])
            if not ready:
                break
            if turn := await self._exchange.take_turn(ready, is_last_try=is_last_try):
                usual = max(map(self._exchange.calm_latency, ready[:2]))
                if turn.tokens:
                    turn.tokens.arrive_by(inf)  # a held request's last byte may leave much later
                try:
                    sent = await self._run(ready)
                finally:
                    self._admission.release(turn)
                    if turn.tokens:
                        turn.tokens.arrive_by(perf_counter())
                return await self._after(sent, usual)
        return []

    async def _after(self, sent: list[StepRequest], usual: float) -> list[StepRequest]:
        for request in sent:
            request.in_overlap = False
        if len(sent) >= BURST_FROM:
            self._admission.note_burst(sent, usual)
        if lost := next(filter(is_lost_to_a_stall, sent), None):
            await self._sender.send(lost)  # until the service answers again
        return sent

    async def _run(self, requests: list[StepRequest]) -> list[StepRequest]:
        exchange = self._exchange
        exchange.session.target.align(request.caller for request in requests)
        early = [r for r in requests if r.step.timing != "whole" and self._launch(r, held=_is_withheld(r))]
        if self._gentle and any(map(_is_withheld, early)):
            # The server needs time to take in a part-sent request.
            low, high = _SETTLE_RANGE
            if exchange.mode is Mode.REPLAY and early[0].step.timing == "held":
                low = _REPLAYED_HOLD_SETTLE
            await asyncio.sleep(min(max(low, min(r.meter.latency for r in early) / 2), high))
        released = await self._release([r for r in early if r.step.timing == "released"])
        for request in early:
            if request.step.timing == "leading":
                await request.call.responding()
        inner = [r for r in requests if r.step.timing == "whole" and await self._run_inside(r, early)]
        for request in early:
            if request.step.timing == "held":
                if request.call.done.done():
                    self._miss = "the service answered before the last byte"
                request.call.release()
        for request in early:
            if request.step.disturbance == "abort":
                await exchange.abort(request)
        sent = early + inner
        await self._await_replies(sent)
        await asyncio.sleep(0)  # the last reply's callback may not have run yet
        if len(sent) > 1 and early:
            self._overlaps.append(self._achieved(early, released, inner))
        return sent

    async def _await_replies(self, sent: list[StepRequest]) -> None:
        """Once replies are known to go astray, a missing one is not given its whole timeout."""
        if self._gentle and sent:
            admission = self._admission
            least = _PATIENCE_WITH_LOST if admission.loses_replies else _LEAST_PATIENCE
            patience = max(least, (20 + len(sent)) * max(map(self._exchange.calm_latency, sent)))
            await asyncio.wait([request.call.done for request in sent], timeout=patience)
            is_astray = admission.loses_replies or any(r.event and r.event.texts is not None for r in sent)
            lost = [request for request in sent if is_astray and not request.call.done.done()]
            admission.note_lost(len(lost))
            for request in lost:
                request.is_lost = True
                request.call.abort()
        for request in sent:
            await request.call.done

    def _launch(self, request: StepRequest, *, held: bool = False) -> bool:
        """Each reply is judged as it comes, or a burst would hold all its bodies at once."""

        def note(done: asyncio.Future[Reply]) -> None:
            if not done.cancelled():
                self._exchange.note(request, done.result())

        request.in_overlap, request.is_lost = True, False
        if launched := self._exchange.launch(request, held=held):
            request.call.done.add_done_callback(note)
        return launched

    async def _prepare(self, requests: list[StepRequest]) -> list[StepRequest]:
        ready: list[StepRequest] = []
        taken: set[int] = set()
        for place, request in enumerate(requests):
            if request.connection in taken:
                request.connection = _FIRST_SPARE_CONNECTION + request.index - requests[0].index
            is_spare = request.connection >= _FIRST_SPARE_CONNECTION
            if is_spare and place >= BURST_FROM and not await self._widen(request):
                continue
            taken.add(request.connection)
            if self._exchange.unanswered > 1:
                break
            if await self._exchange.prepare(request):
                ready.append(request)
        return ready

    async def _widen(self, request: StepRequest) -> bool:
        """Open one more connection for a burst, unless the service has stopped taking them."""
        if self._gentle and not self._miss:
            # A small accept queue drops what overflows it, and the retry comes a whole second later.
            await asyncio.sleep(_BETWEEN_CONNECTIONS)
        least = _ONE_RETRY_OF_A_CONNECTION if self._gentle else _LEAST_PATIENCE
        patience = max(least, 10 * request.meter.latency)
        if not self._miss and not await self._exchange.open_spare(request.connection, patience):
            self._miss = "the service would not take that many connections at once"
        return not self._miss

    async def _release(self, requests: list[StepRequest]) -> list[StepRequest]:
        latency = requests[0].meter.latency if requests else 0.0
        timed = [(r.step.offset * latency + r.step.offset_ms / 1000, r) for r in requests]
        start = perf_counter()
        for offset, request in sorted(timed, key=lambda entry: entry[0]):
            if offset and (wait := start + offset - perf_counter()) > 0:
                await self._exchange.pause(wait)
            request.call.release()
        return requests

    async def _run_inside(self, request: StepRequest, early: list[StepRequest]) -> bool:
        if not self._launch(request):
            return False
        if request.step.disturbance == "abort":
            await self._exchange.abort(request)
        # A server that takes one request at a time is stuck on the held one, so do not wait for ever.
        patience = max(_LEAST_PATIENCE, 10 * request.meter.latency)
        if any(r.step.timing == "held" for r in early) and not self._miss:
            await asyncio.wait([request.call.done], timeout=patience)
            if not request.call.done.done():
                self._miss = _ONE_AT_A_TIME
        return True

    def _achieved(
        self, early: list[StepRequest], released: list[StepRequest], inner: list[StepRequest]
    ) -> Overlap:
        first = early[0]
        if first.step.timing == "held":
            can_hold = self._exchange.session.abilities.can_hold and first.op.has_body
            return Overlap("hold", self._miss or ("" if can_hold else "there is no body to hold back"))
        if first.step.timing == "leading":
            late = not inner or first.reply.ended_at <= inner[0].reply.started_at
            return Overlap("midstream", "the response was whole before the next request left" if late else "")
        name: Interleaving = "burst" if len(released) >= BURST_FROM else "volley"
        starts = sorted(request.reply.started_at for request in early + inner)
        apart = min(request.reply.ended_at for request in released) <= starts[1]
        return Overlap(name, "one was answered before the next was finished" if apart else self._miss)


def _narrowed(requests: list[StepRequest], width: int) -> list[StepRequest]:
    return [requests[place] for place in narrowed([request.step for request in requests], width)]


def _is_withheld(request: StepRequest) -> bool:
    return request.step.timing != "leading"
