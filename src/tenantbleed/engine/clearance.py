"""Gets a step's request ready to leave: the ids that it names, its slot, and its permit if it is no read."""

from collections.abc import Awaitable, Callable

from tenantbleed.engine.claims import Claims
from tenantbleed.engine.exchange import Exchange
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.permits import Permits
from tenantbleed.engine.placing import Placing
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.engine.spares import Send
from tenantbleed.engine.views import Views
from tenantbleed.judge.parts import Parts
from tenantbleed.model.markers import PREFIX
from tenantbleed.model.problems import Problem
from tenantbleed.model.tally import count
from tenantbleed.records.permits import Refusal
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.outline import Outline

_UNREACHABLE = (
    "a write that named another owner was accepted, and then showed to neither of the two. It may have "
    f"entered the other's tenant, and may remain there: look for text with `{PREFIX}`"
)


class Clearance:
    """One episode's. `send` sends a request that its steps do not list, and `rest` waits."""

    def __init__(
        self,
        session: Session,
        binding: Binding,
        outline: Outline,
        owned: Owned,
        parts: Parts,
        send: Send,
        rest: Callable[[float], Awaitable[None]],
    ) -> None:
        self._session, self._episode, self._owned = session, binding.episode, owned
        self._permits = permits = Permits(session, binding, owned, send, rest)
        self._views = Views(session, binding, owned)
        self._placing = Placing(session, binding, owned) if outline.has_slots else None
        self._claims = Claims(session, binding, owned, parts, permits) if outline.has_claims else None

    def learn(self, request: StepRequest) -> None:
        """From every reply, as it comes."""
        self._owned.learn(request)
        if request.event.outcome != "ok":
            return
        if request.step.compares:
            request.event.leaves = self._views.take(request)
        if self._placing:
            self._placing.learn(request)
        if self._claims:
            self._claims.learn(request)

    async def clear(self, request: StepRequest, exchange: Exchange) -> bool:
        """False if the request is not to be sent. Where that leaves a gap, the exchange is told why."""
        step, op = request.step, request.op
        if step.fixture is not None and self._episode.fixtures[step.fixture].exists:
            return self._views.name_existing(request, exchange.events)
        is_named = self._owned.name(step, op, request.values)
        if self._placing and is_named and (why := await self._placing.place(request)):
            exchange.left_out[request.index] = f"{op.name} was not sent: {why}"
            return False
        if op.surface:
            return is_named
        if self._claims and step.claims and (why := await self._claims.add_to(request)):
            exchange.left_out[request.index] = f"{op.name} did not name the owner's parent: {why}"
        return await self._get_permit(request, exchange, is_named=is_named)

    def warn_of_lost_plantings(self) -> None:
        if self._claims and self._owned.has_unreachable():
            self._session.safety.lost_a_planting = True
            count(self._session.meter.tally.warnings, _UNREACHABLE)

    async def close(self) -> None:
        await self._permits.close()

    async def _get_permit(self, request: StepRequest, exchange: Exchange, *, is_named: bool) -> bool:
        step, was_removing = request.step, exchange.is_removing
        exchange.is_removing |= step.expect == "remove"
        answer = await self._permits.ask(request, is_named=is_named)
        exchange.is_removing = was_removing
        if not isinstance(answer, Refusal):
            request.permit = answer
            return True
        # A planted record is sought in each place where it may be, so a miss is no gap.
        is_sought = step.expect == "remove" and self._episode.fixtures[step.fixture or 0].target is not None
        if answer.is_error:
            exchange.fail(request, Problem.MERGES, answer.reason)
        elif request.event is None and not (request.checks or is_sought):
            exchange.left_out[request.index] = f"{request.op.name} was not sent: {answer.reason}"
        return False
