"""Puts an owner's ids into a neighbour's write, under the names that the service's replies give them."""

from tenantbleed.engine.owned import Owned
from tenantbleed.engine.permits import Permits
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.judge.owner_fields import OwnerFields, beside_the_text, flat, in_a_body, owner_fields
from tenantbleed.judge.parts import Parts
from tenantbleed.model.episodes import parent_of
from tenantbleed.plan.slots import slot_name
from tenantbleed.schedule.binding import Binding


class Claims:
    def __init__(
        self, session: Session, binding: Binding, owned: Owned, parts: Parts, permits: Permits
    ) -> None:
        self._session, self._binding, self._owned, self._parts = session, binding, owned, parts
        self._permits = permits
        self._fixture = next(step.fixture for step in binding.episode.steps if step.claims)
        self._fields: dict[int, OwnerFields] = {}  # by actor, from the replies about its own records

    def learn(self, request: StepRequest) -> None:
        """From a reply that worked."""
        step = request.step
        if step.fixture is None or not request.outline.is_own or request.checks:
            return
        fixture, claimed = (
            self._binding.episode.fixtures[each or 0] for each in (step.fixture, self._fixture)
        )
        if fixture.resource == request.op.resource == claimed.resource and fixture.target is None:
            handles, values = self._session.abilities.handles, request.caller.values
            ids = [values.get(name) for name in handles.handles - {"session"}]
            credentials = [values.get(name) for name in handles.credentials - {"tenant", "user"}]
            ids += [request.values.get(f"{parent}.id") for parent in request.op.parents]
            words = [self._binding.word(step.fixture, part) for part in ("text", "title")]
            record_id = self._owned.id_of(step.fixture)
            found = owner_fields(request.reply.documents(), record_id, words, ids, request.op.parents)
            self._fields.setdefault(step.actor, {}).update(
                {p: v for p, v in found.items() if v not in credentials}
            )

    async def add_to(self, request: StepRequest) -> str | None:
        """Gives the reason if it had to leave a parent's id out."""
        binding, step, objection = self._binding, request.step, None
        target = binding.episode.fixtures[step.fixture or 0].lender
        theirs, own = binding.identities[target], binding.identities[step.actor]
        usual: OwnerFields = {(name,): theirs.tenant for name in ("tenant_id", "org_id")}
        usual |= {(name,): theirs.user for name in ("user_id", "owner_id")}
        # A strict service refuses the whole body for one field that it does not know, so send few.
        fields = {
            path: value
            for path, value in (self._fields.get(target) or usual).items()
            if value not in (own.tenant, own.user)
        }
        for resource in self._session.abilities.of(request.op.resource).parents:
            slot = parent_of(binding.episode, target, resource)
            parent_id = str(None if slot is None else self._owned.id_of(slot))
            others = {path: value for path, value in fields.items() if str(value) != parent_id}
            if slot is not None and others != fields and (why := await self._permits.may_name(request, slot)):
                fields, objection = others, why
        self._parts.note_sent(step.actor, fields.values())
        if step.claims == "metadata":
            request.values["metadata"] = request.values["metadata"] | flat(fields)
        else:
            beside = beside_the_text(self._session.plan.ops[request.op.name].json)
            request.placed |= {
                slot_name("body", (*beside, *path)): each for path, each in in_a_body(fields).items()
            }
        return objection
