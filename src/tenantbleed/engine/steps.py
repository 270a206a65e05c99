"""Sends a step to its end: with the ownership check before each try, then its polls and later pages."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from tenantbleed.engine.accounting import count_last_error
from tenantbleed.engine.admission import is_lost_to_a_stall
from tenantbleed.engine.exchange import Exchange
from tenantbleed.engine.request import Mode, StepRequest
from tenantbleed.engine.send import is_worth_repeating, resend
from tenantbleed.judge.advice import advice_on
from tenantbleed.model.problems import Problem
from tenantbleed.model.tally import count
from tenantbleed.targets.protocol import Reply

TRIES_AT_A_TURN = (False, False, True)  # whether each is the last

_VAGUE_REPEATS = 3
_NO_CURSOR = (None, "", False)
_ENDLESS_TO_GIVE_UP = 3  # after which only first pages are read, until a control finds its record in one


class StepSender:
    """`is_cleared` says whether a request may leave, and is asked again before every try."""

    def __init__(
        self,
        exchange: Exchange,
        is_cleared: Callable[[StepRequest], Awaitable[bool]],
        rest: Callable[[float], Awaitable[None]],
    ) -> None:
        self.exchange, self.is_cleared, self.rest = exchange, is_cleared, rest
        self._plan = exchange.session.plan

    async def send(self, request: StepRequest) -> None:
        op = request.op
        # A borrowed job is asked for by its poll alone.
        if op.polls and not set(request.step.borrows).isdisjoint(self._plan.ops[op.name].capture):
            if await self.is_cleared(request):
                await self._send(request, f"{op.name}.poll")
            return
        await self._send(request)
        # Taken for "no such record", one fault would leave a record behind, or clear an id unread.
        if op.is_vague and (request.checks or self.exchange.mode is Mode.DIRECT):
            for _ in range(_VAGUE_REPEATS):
                if request.event and request.event.outcome == "refused":
                    await self._send(request)
        if op.polls or op.pages:
            await self.follow_up(request)

    async def once(self, request: StepRequest, poll: str | None) -> Reply | None:
        """None if it was not sent, or is not to be sent again whatever came back."""
        exchange, aborts = self.exchange, request.step.disturbance == "abort"
        while await self.launch(request, poll):
            if aborts:
                await exchange.abort(request)
            exchange.note(request, await request.call.done)
            if aborts or (exchange.session.stopping and request.step.expect != "remove"):
                break
            if not (request.turn.met_stall and is_lost_to_a_stall(request)):
                return request.reply
        return None

    async def launch(self, request: StepRequest, name: str | None = None) -> bool:
        """Clear it, prepare it, wait for its turn and send it. A poll has a `name`, and needs no check."""
        exchange = self.exchange
        for is_last_try in TRIES_AT_A_TURN:
            if not (name or request.is_steady or await self.is_cleared(request)):
                return False
            if not await exchange.prepare(request):
                return False
            if await exchange.take_turn([request], is_last_try=is_last_try):
                is_sent = exchange.launch(request, name=name)
                if not is_sent or request.op.listens:  # a subscription stays open, and asks for no work
                    exchange.session.admission.release(request.turn, is_unused=not is_sent)
                return is_sent
        return False

    async def follow_up(self, request: StepRequest) -> None:
        """Earlier polls and pages stay in the history for their markers, marked as partial."""
        if request.op.polls and _is_ok(request):
            await self._await_result(request)
        if request.op.pages and _is_ok(request):
            await self._turn_pages(request)

    async def _send(self, request: StepRequest, poll: str | None = None) -> None:
        reply = await self.once(request, poll)
        if reply and reply.problem and is_worth_repeating(reply):
            longest = self._plan.target.max_retry_after
            await resend(_Single(self, request, poll), reply, self.rest, longest_wait=longest)
        if request.reply and request.reply.problem:
            count_last_error(self.exchange, request)

    async def _continue(self, request: StepRequest, poll: str | None = None) -> bool:
        """Send the next poll or page, as a part of the same try. False if nothing was sent."""
        before, listed = request.event, len(request.events)
        before.whole = False
        await self._send(request, poll)
        for event in request.events[listed:]:
            event.started = before.started
        return request.event is not before

    async def _await_result(self, request: StepRequest) -> None:
        poll = self._plan.ops[request.op.name].poll
        assert poll
        request.values.update(request.reply.captures())
        for attempt in range(poll.attempts):
            await self.rest(poll.interval if attempt else 0.0)
            request.event.found = False
            if not await self._continue(request, f"{request.op.name}.poll") or not _is_ok(request):
                break
            if not request.reply.pending():
                return
            if self.exchange.session.stopping:
                break
        event = request.event
        event.outcome, event.problem, event.label = (
            "unknown",
            Problem.UNFINISHED_JOB,
            Problem.UNFINISHED_JOB.value,
        )
        event.whole = False

    async def _turn_pages(self, request: StepRequest) -> None:
        by_cursor, cursors = self._plan.ops[request.op.name].next is not None, list[object]()
        meter, is_control = request.meter, request.step.expect == "find" and not request.checks
        most = 1 if meter.endless >= _ENDLESS_TO_GIVE_UP else self._plan.target.max_pages
        for page in range(1, most + 1):
            event, whole = request.event, request.event.whole
            if event.found and request.step.expect != "inspect":
                meter.endless = 0
                return
            if request.cursor in (*_NO_CURSOR, *cursors) if by_cursor else not request.page_size:
                return
            if page == most:
                # A ranked search has shown its best by now; a list may hold anything on its other pages.
                event.whole = whole and (event.found or request.op.by_query)
                event.capped = not event.whole and whole
                if event.capped and is_control:
                    meter.endless += 1
                    advice = advice_on(event, request.op.name, self._plan)
                    warning = f"the pages of {request.op.name} did not end: {advice}"
                    count(self.exchange.session.meter.tally.warnings, warning)
                return
            cursors.append(request.cursor)
            request.values |= {
                "cursor": request.cursor,
                "offset": request.values["offset"] + request.page_size,
                "page_number": page + 1,
                "page_index": page,
            }
            if not await self._continue(request):
                return
            latest = request.event
            if latest.problem is Problem.ABSENT and not by_cursor and latest.texts is None:
                request.events.remove(latest)  # some services say so of the page after the last
                request.event, event.whole = event, whole
                return
            latest.is_later_page = True
            latest.whole = latest.whole and whole and latest.outcome == "ok"
            latest.size += event.size
            latest.found |= event.found
            latest.overwritten |= event.overwritten
            if event.records is not None:
                latest.records = event.records + (latest.records or [])
            if latest.outcome != "ok":
                return


class _Single(Struct):
    sender: StepSender
    request: StepRequest
    poll: str | None

    async def once(self) -> Reply | None:
        return await self.sender.once(self.request, self.poll)

    async def renew(self) -> bool:
        return await self.sender.exchange.renew(self.request)


def _is_ok(request: StepRequest) -> bool:
    return request.event is not None and request.event.outcome == "ok"
