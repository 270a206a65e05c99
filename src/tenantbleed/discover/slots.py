"""An operation's `slots`: the places that its plain request leaves out, each with an id that fits."""

import re
from collections.abc import Iterator

from tenantbleed.discover.drafting import local
from tenantbleed.discover.fields import STORED_OBJECTS, content_input, is_free, is_grants
from tenantbleed.discover.pool import Id, Kind, Op
from tenantbleed.discover.survey import Survey
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.naming import identity_in
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.plan.slots import slot_name

# Another caller's id in such a slot shares the record on purpose.
_SHARING = word_set("assignee member recipient participant reviewer collaborator watcher share shared")
_MOST_SLOTS = 12


def slots_of(survey: Survey, home: Kind, op: Op) -> dict[str, str]:
    route, pool, found = op.route, survey.pool, dict[str, str]()
    for slot in (each for each in pool.slots(route) if each not in op.ids and _may_be_crossed(op, each)):
        # A write has no id of its own yet.
        fitting = (
            e
            for e in pool.fitting(route, slot, op.ids)
            if e.kind is not home or op is not home.ops.get("write")
        )
        if id := next((each for each in fitting if _is_borrowable(survey, each)), None):
            found[slot_name(slot.place, slot.path)] = id.template
    if isinstance(op.keys.get("json", op.keys.get("arguments")), dict):
        found |= {name: id for name, id in _undescribed(survey, home, op) if name not in found}
    body = (
        "body.params.arguments" if "tool" in op.keys else "body.variables" if "graphql" in op.keys else "body"
    )
    return {re.sub("^body", body, name): local(id, home) for name, id in list(found.items())[:_MOST_SLOTS]}


def _may_be_crossed(op: Op, slot: Input) -> bool:
    if slot.place in ("path", "cookie") or is_secret_name(slot.name) or slot.outward or "body" in op.keys:
        return False
    names_people = slot.path[-1] == 0 or op.route.effect.grants
    shares = names_people and op.route.verb != "read" and identity_in(singular(slot.name))
    return not shares and _SHARING.isdisjoint(map(singular, words(slot.name)))


def _is_borrowable(survey: Survey, id: Id) -> bool:
    is_callers = (
        any(id in ids for ids in survey.pool.callers.values()) or id.template in survey.pool.given.values()
    )
    return (id.is_own and id.kind is not None and not id.after) or is_callers


def _undescribed(survey: Survey, home: Kind, op: Op) -> Iterator[tuple[str, str]]:
    """Where a service may heed an id though its description has no field for it."""
    route = op.route
    if route.verb in ("create", "update") and (content := content_input(route)):
        for beside in dict.fromkeys(((), content.path[:-1] if content.place == "body" else ())):
            yield from ((slot_name("body", (*beside, name)), id) for name, id in home.owner_fields.items())
    free = (
        each for each in route.inputs if each.place == "body" and len(each.path) == 1 and is_free(each.shape)
    )
    # What is only stored, such as `metadata`, steers nothing.
    holders = [e for e in free if not (is_grants(e) or e.name in STORED_OBJECTS or e == content_input(route))]
    for slot, id in op.ids.items():
        if slot.place == "path" and id.is_own and id.kind:
            name = f"{id.kind.noun}_id" if slot.name == "id" else slot.name
            for holder in holders:
                nested = [nest for nest in sorted(survey.nests) if nest[0] == holder.name][:1]
                for at in (holder.path, *nested):
                    yield slot_name("body", (*at, name)), id.template
