"""Subscriptions: opened at their steps, kept open through the later ones, and hung up at the end."""

import asyncio
from dataclasses import dataclass
from time import perf_counter

from msgspec.structs import replace

from tenantbleed.engine.accounting import count_last_error
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.send import send
from tenantbleed.engine.steps import StepSender
from tenantbleed.judge.scanner import find_words
from tenantbleed.model.episodes import Step
from tenantbleed.model.reply import Reply
from tenantbleed.records.ids import is_unguessable

_FIRST_CONNECTION, _FIRST_SUBSCRIBING_CONNECTION = 20_000, 30_000
_LEAST_PATIENCE = 0.3  # for a head, which some servers send only with their first event
_LEAST_WINDOW = 1.0
_GRACE, _LONGEST_LAST_WAIT = 0.05, 3.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.005, 0.1
_SHARE_OF_TIMEOUT = 0.8  # so that the tester hangs up before a request's own time runs out


@dataclass(slots=True)
class _Subscription:
    sender: StepSender
    request: StepRequest
    is_open: bool = False
    was_greeted: bool = False  # the service sent a head before there was any news
    ends_by: float = 0.0
    timer: asyncio.TimerHandle | None = None
    cut_reply: Reply | None = None  # what had arrived when its time ran out before the episode did

    async def once(self) -> Reply | None:
        """Gives a reply only if the subscription was turned down."""
        exchange, request = self.sender.exchange, self.request
        if not await self.sender.launch(request):
            return None
        plan, call = exchange.session.plan, request.call
        op = plan.ops[request.op.name]
        self.ends_by = request.started + _SHARE_OF_TIMEOUT * (op.timeout or plan.target.timeout)
        latencies = [e.ended - e.started for e in exchange.events if e.outcome == "ok"]
        patience = max(_LEAST_PATIENCE, 3 * min(latencies, default=0.0))
        await asyncio.wait([call.responding()], timeout=patience)
        self.was_greeted = call.responding().done()
        if call.so_far().outcome != "ok":
            exchange.note(request, await call.done)
            return request.reply
        if op.subscribe and not await self._subscribe(set(op.capture)):
            call.abort()
            return request.reply
        self.is_open = True
        self.timer = asyncio.get_running_loop().call_later(self.ends_by - perf_counter(), self._cut)
        return None

    def so_far(self) -> Reply:
        return self.cut_reply or self.request.call.so_far()

    def _cut(self) -> None:
        """Under load the later steps may outlast the stream's timeout, which is no fault of the feed's."""
        if not self.request.call.done.done():
            self.cut_reply = self.request.call.so_far()
            self.request.call.abort()

    async def renew(self) -> bool:
        return await self.sender.exchange.renew(self.request)

    async def _subscribe(self, needed: set[str]) -> bool:
        """Send the request that says what the stream is to carry. If it fails, its reply is the step's."""
        exchange, request = self.sender.exchange, self.request
        deadline = min(self.ends_by, perf_counter() + _LEAST_WINDOW + exchange.session.abilities.window)
        while needed - (given := request.call.so_far().captures()).keys():
            if request.call.done.done() or perf_counter() > deadline:
                return False
            await asyncio.sleep(_FIRST_PAUSE)
        connection = _FIRST_SUBSCRIBING_CONNECTION + request.index
        second = replace(request, values=request.values | given, events=[], connection=connection)
        if await self.sender.launch(second, f"{request.op.name}.subscribe"):
            exchange.note(second, await second.call.done)
        for event in second.events:
            if event.outcome != "ok" or event.texts is not None:
                event.found, event.whole = False, event.whole and event.outcome != "ok"
                request.reply, request.event = second.reply, event
                request.events.append(event)
        return bool(second.events) and second.events[-1].outcome == "ok"


class Listening:
    """One episode's subscriptions. Its waits keep the sweep's gate, since a stream's time is running."""

    def __init__(self, sender: StepSender, owned: Owned) -> None:
        self._sender, self._exchange, self._owned = sender, sender.exchange, owned
        self._open: list[_Subscription] = []
        self._changed_at = 0.0
        self._lag: float | None = None  # the longest that news has taken to reach the owner
        self._waited = 0.0  # for news that never came

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    async def open(self, request: StepRequest) -> None:
        request.connection = _FIRST_CONNECTION + request.index
        subscription = _Subscription(self._sender, request)
        longest = self._exchange.session.plan.target.max_retry_after
        await send(subscription, asyncio.sleep, longest_wait=longest)
        count_last_error(self._exchange, request)
        if subscription.is_open:
            self._open.append(subscription)
            await asyncio.sleep(_GRACE)  # a server may answer first, and only then register the subscriber

    async def await_news(self, step: Step) -> None:
        """After a change, wait for the owner to hear of it: a feed may skip what is soon undone."""
        self._changed_at = changed_at = perf_counter()
        controls = [each for each in self._open if each.request.step.expect == "find"]
        if step.expect not in ("store", "revise") or step.carries not in self._owned.records:
            return
        # Some feeds tell only of new records, so once one has spoken it is not given the whole window again.
        window = max(_LEAST_WINDOW, self._exchange.session.abilities.window)
        patience = max(_LEAST_PATIENCE, window - self._waited) if self._lag is None else self._grace()
        deadline, pause = self._in_time(changed_at + patience), _FIRST_PAUSE
        while not (controls and all(self._has_shown(control, [step.carries]) for control in controls)):
            has_ended = controls and all(control.request.call.done.done() for control in controls)
            if has_ended or perf_counter() > deadline or self._exchange.session.stopping:
                self._waited += perf_counter() - changed_at
                return
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        self._lag = max(self._lag or 0.0, perf_counter() - changed_at)

    async def hang_up(self) -> None:
        """What had arrived is the whole reply, and the hang-up is no error."""
        if not self._open:
            return
        for each in self._open:
            if each.timer:
                each.timer.cancel()
        await asyncio.sleep(max(0.0, self._in_time(self._changed_at + self._last_wait()) - perf_counter()))
        subscriptions, self._open = self._open, []
        greets = any(each.was_greeted for each in subscriptions if each.request.step.expect == "find")
        # The owner's first, so that the others' are seen to have been open for at least as long.
        for each in sorted(subscriptions, key=lambda each: each.request.step.expect != "find"):
            request, step = each.request, each.request.step
            is_control = step.expect == "find"
            owner = self._exchange.binding.episode.fixtures[step.fixture or 0].owner
            found = is_control and self._has_shown(each, self._records_of(owner))
            is_stuck = greets and not request.call.responding().done()
            reply = each.so_far()
            request.call.abort()
            self._exchange.note(request, reply)
            request.event.found = found
            request.event.whole &= not is_stuck and each.cut_reply is None

    def _grace(self) -> float:
        """How long after a change its news may still come, going by what the owner has seen."""
        return min(
            2 * _GRACE + 2 * (self._lag or 0.0), _LEAST_WINDOW + self._exchange.session.abilities.window
        )

    def _last_wait(self) -> float:
        """News may take a slower way to strangers than to the owner. The load cannot afford to wait."""
        episode, window = self._exchange.binding.episode, self._exchange.session.abilities.window
        is_patient = episode.phase != "load" and any(
            each.request.step.expect == "probe" for each in self._open
        )
        return max(self._grace(), min(window, _LONGEST_LAST_WAIT) if is_patient else 0.0)

    def _in_time(self, moment: float) -> float:
        return min([moment, *(each.ends_by for each in self._open)])

    def _records_of(self, actor: int) -> list[int]:
        fixtures = self._exchange.binding.episode.fixtures
        return [f for f in self._owned.records if fixtures[f].owner == actor and not fixtures[f].is_parent]

    def _has_shown(self, subscription: _Subscription, fixtures: list[int]) -> bool:
        """By whatever would give a record away to a neighbour: its marker, a word of its own, or its id."""
        binding, request, texts = self._exchange.binding, subscription.request, subscription.so_far().texts()
        marks = self._exchange.session.scanner.marks_in_all(texts)
        if any(binding.marks[fixture] in marks for fixture in fixtures):
            return True
        words = [word for (fixture, _), word in binding.sent_words.items() if fixture in fixtures]
        ids = [] if request.op.by_id else filter(is_unguessable, map(self._owned.id_of, fixtures))
        text = b"\n".join(texts)
        return bool(words and find_words(text, words)) or any(
            str(each).encode(errors="replace") in text for each in ids
        )
