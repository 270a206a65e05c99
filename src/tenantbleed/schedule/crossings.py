"""The crossings of an operation: a neighbour's own request with the owner's id in one slot, or in all."""

import re
from typing import Any, NamedTuple

from tenantbleed.model.episodes import Episode, Principal, Step, parent_of
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.plan.slots import Slot, places_of, rest_of_row
from tenantbleed.schedule.borrowing import Borrowing

OWN_RECORD = "id"  # stands for every placeholder that names the operation's own record
SAME_ID = "both callers have the same id there"
# To name a person in such a place is to share with them, as the service intends.
SHARING = re.compile(
    r"assign|shar|member|recipient|review|invit|collab|viewer|editor|reader|follow|\bto\b", re.IGNORECASE
)


class Crossing(NamedTuple):
    slot: str  # empty if several slots are crossed at once, or the operation has none
    resources: tuple[str, ...]  # those of which it names a record of the owner's
    names_record: bool = False  # the operation's own record is the owner's, wherever the request names it
    borrows: tuple[str, ...] = ()  # the parents and handles that are the owner's wherever they appear
    is_optional: bool = False  # the plain request leaves the slot out
    is_placed: bool = False  # the slot alone gets an id that the request also has elsewhere
    via_owner: bool = False

    @property
    def label(self) -> str:
        lent = " and ".join([OWN_RECORD] * self.names_record + [*self.borrows]) + " by name" * self.via_owner
        return f"{self.slot} with {lent}" if self.is_placed and lent else self.slot or lent

    @property
    def details(self) -> dict[str, Any]:
        """The fields of its step."""
        return {"slot": self.slot, "borrows": self.borrows, "via_owner": self.via_owner, "optional": True}


def sources_of(abilities: Abilities, op: Traits, slot: Slot) -> set[str]:
    """Whose ids the slot holds: OWN_RECORD, other resources by their names, and a caller's handles."""
    return _records_in(abilities, op, slot) | (names_in(slot.template) & abilities.handles.handles)


def _records_in(abilities: Abilities, op: Traits, slot: Slot) -> set[str]:
    """By the placeholders, since {session.id} names a record where {session} is a handle."""
    ops = abilities.plan.ops
    givers = [qualified(op.resource, kind) for kind in ("write", "ingest", *ops[op.name].after)]
    own = {"id", *(name for giver in givers if giver in ops for name in ops[giver].capture)}
    own |= {"slug"} if slot.name == "path.slug" else set()
    sources = set()
    for name in names_in(slot.template) - abilities.handles.handles:
        if resource_of(name) in abilities.plan.resources:
            sources.add(resource_of(name))
        elif name in own and op.kind != "write":
            sources.add(OWN_RECORD)
    return sources


def slots_of(abilities: Abilities, op: Traits) -> dict[Slot, set[str]]:
    """Each slot with its sources. A header that proves who is calling is no slot."""
    places = places_of(abilities.plan.ops[op.name], abilities.plan.target) if abilities.has_wire else []
    return {
        slot: sources
        for slot in places
        if not (slot.name.startswith("header.") and is_secret_name(slot.name.removeprefix("header.")))
        and (sources := sources_of(abilities, op, slot))
    }


def crossings_of(
    abilities: Abilities, borrowing: Borrowing, op: Traits, owner: Principal, neighbour: Principal
) -> list[Crossing]:
    """Each slot alone, then all the records together, then everything."""
    boundary: Boundary = "tenant" if owner.tenant != neighbour.tenant else "user"
    slots = slots_of(abilities, op)
    everywhere = [source for slot, sources in slots.items() if not slot.is_optional for source in sources]
    lent = set(borrowing.handles(op, owner, neighbour)) | {OWN_RECORD}

    def resources(sources: set[str]) -> tuple[str, ...]:
        named = {op.resource if each == OWN_RECORD else each for each in sources}
        return tuple(sorted(named & abilities.resources.keys()))

    def may_cross(slot: Slot, source: str) -> bool:
        named = resources({source})
        if (
            not named
            and source != "tenant"
            and not op.surface
            and SHARING.search(_words_of(abilities, op, slot))
        ):
            return False
        promise = abilities.of(named[0]).promise - op.waived if named else op.enforced
        if boundary not in (op.enforced if source == OWN_RECORD else promise):
            return False
        return source in lent if not slot.is_optional else borrowing.may_place(source, op, owner, neighbour)

    def together(sources: set[str], slot: str = "") -> Crossing:
        return Crossing(
            slot, resources(sources), OWN_RECORD in sources, tuple(sorted(sources - {OWN_RECORD}))
        )

    crossed = {slot: {each for each in sources if may_cross(slot, each)} for slot, sources in slots.items()}
    required = {source for slot, sources in crossed.items() if not slot.is_optional for source in sources}
    if not abilities.has_wire and op.by_id and boundary in op.enforced:
        required.add(OWN_RECORD)
    records = {each for each in required if resources({each})}
    found = []
    for slot, sources in crossed.items():
        if sources and (slot.is_optional or any(everywhere.count(each) > 1 for each in sources)):
            found.append(
                Crossing(slot.name, resources(sources), is_optional=slot.is_optional, is_placed=True)
            )
            # A service may check one copy of a tenant's id, and look the record up under the other.
            if records and not (slot.is_optional or resources(sources)):
                found.append(together(records, slot.name)._replace(is_placed=True))
        elif sources:
            found.append(together(sources, slot.name))
    for sources in (records, required):
        if sources and together(sources) not in (each._replace(slot="") for each in found):
            found.append(together(sources))
    if op.owner_names and boundary in op.enforced and boundary not in abilities.plan.target.filtered:
        found.append(together(required)._replace(via_owner=True))
    return found


def crossed_slots(abilities: Abilities, episode: Episode, step: Step) -> str:
    """In words, where a step sends another's ids."""
    if step.claims or step.fixture is None or step.op not in abilities.ops:
        return step.claims or ""
    lent = {*step.borrows, *[OWN_RECORD] * (episode.fixtures[step.fixture].owner != step.actor)}
    return ", ".join(
        slot.name
        for slot, sources in slots_of(abilities, abilities.ops[step.op]).items()
        if slot.name == step.slot or (sources & lent and not slot.is_optional)
    )


def _words_of(abilities: Abilities, op: Traits, slot: Slot) -> str:
    """What says why the request names someone: the slot's name, or the segment before it in the path."""
    before = abilities.plan.ops[op.name].request.partition(slot.template)[0].rstrip("/").rpartition("/")[2]
    return before if slot.name.startswith("path.") else slot.name.replace("_", " ")


class Placement(NamedTuple):
    """What goes in one slot of a step's request, over what the plain request has there."""

    slot: str
    template: Any
    lender: int  # the actor whose ids fill the template
    records: dict[str, int]  # that actor's fixtures, by the prefix of their placeholders; "" is for {id}


def placements(abilities: Abilities, episode: Episode, step: Step) -> list[Placement]:
    """None are needed for an id that is the lender's throughout the request."""
    if step.fixture is None or not (step.slot or step.borrows_in != "both"):
        return []
    op, fixture = abilities.ops[step.op], episode.fixtures[step.fixture]
    lender = step.actor if step.expect in ("nothing", "act") and step.slot else fixture.lender
    covered = {*step.borrows, *[OWN_RECORD] * (fixture.owner != step.actor)}
    found = []
    for slot, sources in slots_of(abilities, op).items():
        is_here = slot.name == step.slot and (slot.is_optional or not sources & covered)
        # Stored replay files may borrow a handle in all the headers, or in all but those.
        is_header = slot.name.startswith("header.")
        if step.borrows_in != "both" and not slot.is_optional and sources & {*step.borrows}:
            is_here = is_header == (step.borrows_in == "headers")
        if is_here:
            found.append(_placement(abilities, episode, op, slot, lender))
            rest = rest_of_row(abilities.plan.ops[op.name], slot.name)
            found += [Placement(name, template, step.actor, {}) for name, template in rest.items()]
    return found


def both_placements(abilities: Abilities, episode: Episode, step: Step) -> list[Placement]:
    """For a crossing of one slot: what the lender would send there, and what the sender would."""
    op, fixture = abilities.ops[step.op], episode.fixtures[step.fixture or 0]
    lent = {*step.borrows, *[OWN_RECORD] * (fixture.owner != step.actor)}
    for slot, sources in slots_of(abilities, op).items():
        is_alone = lent <= sources or not lent & sources
        if slot.name == step.slot and is_alone and fixture.lender != step.actor:
            return [_placement(abilities, episode, op, slot, each) for each in (fixture.lender, step.actor)]
    return []


def _placement(abilities: Abilities, episode: Episode, op: Traits, slot: Slot, lender: int) -> Placement:
    records = {}
    for source in _records_in(abilities, op, slot):
        prefix = "" if source == OWN_RECORD else source
        if (fixture := parent_of(episode, lender, prefix or op.resource)) is not None:
            records[prefix] = fixture
    return Placement(slot.name, slot.template, lender, records)
