"""Works out the id that goes in a step's slot, and keeps what one operation captures for the next."""

from typing import Any

from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.errors import AccessError
from tenantbleed.model.op_names import qualified
from tenantbleed.plan.placeholders import fill, names_in
from tenantbleed.records.ids import is_random_uuid
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.crossings import Placement, placements

SAME_ID = "both callers have the same id there"
NO_ID = "the owner has no id for that slot"
UNCHECKED_ID = (
    "an action gave the id, and it may name another record for the neighbour: set identities.disposable"
)


class Placing:
    def __init__(self, session: Session, binding: Binding, owned: Owned) -> None:
        self._session, self._binding, self._owned = session, binding, owned
        self._captured: dict[int | None, dict[str, Any]] = {}  # by the fixture that the operation named

    def learn(self, request: StepRequest) -> None:
        step = request.step
        is_own_call = step.expect in ("act", "nothing") and not step.slot
        if is_own_call and self._session.plan.ops[step.op].capture and not request.op.polls:
            captures = request.reply.captures()
            self._session.callers.learn_secrets(captures)
            self._captured[step.fixture] = captures | self._captured.get(step.fixture, {})

    async def place(self, request: StepRequest) -> str | None:
        """Sets the request's values for its slot. Gives the reason if it is not to be sent."""
        step, op, plan = request.step, request.op, self._session.plan
        earlier = (plan.ops[qualified(op.resource, kind)] for kind in plan.ops[op.name].after)
        wanted = {name for each in earlier for name in each.capture}
        request.values |= self._captured.get(step.fixture, {}) if wanted else {}
        if not wanted & op.names <= request.values.keys():
            return "an operation that it comes after gave no value"
        lent = [request.values[name] for name in wanted & op.names if not request.outline.is_own]
        for placement in placements(self._session.abilities, self._binding.episode, step):
            try:
                values = await self._values(placement)
                own = await self._caller_values(step.actor)
            except AccessError as error:
                return str(error)
            if (value := fill(placement.template, request.values | values)) is None:
                return NO_ID
            if (
                placement.lender != step.actor
                and not placement.records
                and value == fill(placement.template, own)
            ):
                return SAME_ID
            request.placed[placement.slot] = value
            request.placed_records = tuple({*request.placed_records, *placement.records.values()})
            lent += [
                values[name]
                for name in wanted & names_in(placement.template)
                if placement.lender != step.actor
            ]
        is_safe = op.surface or plan.identities.disposable or not plan.identities.accounts
        return None if is_safe or all(map(is_random_uuid, lent)) else UNCHECKED_ID

    async def _values(self, placement: Placement) -> dict[str, Any]:
        values = {"id": None, **await self._caller_values(placement.lender)}
        for prefix, fixture in placement.records.items():
            named = dict(self._captured.get(fixture, {}))
            if (record := self._owned.records.get(fixture)) and record.is_stored:
                named |= record.captures | {"id": record.id, "slug": self._binding.slug(fixture)}
            values |= {qualified(prefix, name): value for name, value in named.items()}
        return values

    async def _caller_values(self, actor: int) -> dict[str, Any]:
        return dict((await self._session.callers.obtain(self._binding.identities[actor])).values)
