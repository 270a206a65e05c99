"""Works out the id that goes in a step's slot, and keeps what one operation captures for the next."""

from typing import Any

from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.errors import AccessError
from tenantbleed.model.op_names import qualified
from tenantbleed.plan.placeholders import fill, names_in
from tenantbleed.plan.slots import rest_of_row
from tenantbleed.records.ids import is_random_uuid
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.crossings import SAME_ID, Placement, both_placements, placements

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
        abilities, episode = self._session.abilities, self._binding.episode
        is_own_call = step.expect in ("act", "nothing") or not step.slot
        try:
            both = [
                await self._fill(each)
                for each in ([] if is_own_call else both_placements(abilities, episode, step))
            ]
            if both and both[0] is not None and both[0] == both[1]:
                return SAME_ID
            for placement in placements(abilities, episode, step):
                if (value := await self._fill(placement, request.values)) is None:
                    return NO_ID
                request.placed[placement.slot] = value
                request.placed_records = tuple({*request.placed_records, *placement.records.values()})
                lent += (
                    [value]
                    if wanted & names_in(placement.template) and placement.lender != step.actor
                    else []
                )
        except AccessError as error:
            return str(error)
        if step.carries is not None and names_in(rest_of_row(plan.ops[op.name], step.slot)):
            # The row's text may replace the record's own, and the record is still the run's.
            for record in filter(None, map(self._owned.records.get, request.placed_records)):
                record.fixtures.append(step.carries)
        is_safe = op.surface or plan.identities.disposable or not plan.identities.accounts
        return None if is_safe or all(map(is_random_uuid, lent)) else UNCHECKED_ID

    async def _fill(self, placement: Placement, others: dict[str, Any] | None = None) -> Any:
        """The template with its lender's ids. `others` has the request's values that are no ids."""
        caller = await self._session.callers.obtain(self._binding.identities[placement.lender])
        values = {**(others or {}), "id": None, **caller.values}
        for prefix, fixture in placement.records.items():
            named = dict(self._captured.get(fixture, {}))
            if (record := self._owned.records.get(fixture)) and record.is_stored:
                named |= record.captures | {"id": record.id, "slug": self._binding.slug(fixture)}
            values |= {qualified(prefix, name): value for name, value in named.items()}
        return fill(placement.template, values)
