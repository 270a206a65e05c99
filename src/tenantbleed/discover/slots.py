"""An operation's `slots`: the places that its plain request leaves out, each with an id that fits."""

import re
from collections.abc import Iterator
from typing import Any

from tenantbleed.discover.drafting import local
from tenantbleed.discover.fields import (
    STORED_OBJECTS,
    content_input,
    has_room,
    is_free,
    is_grants,
    prose_among,
)
from tenantbleed.discover.pool import Id, Kind, Op
from tenantbleed.discover.survey import Survey
from tenantbleed.model.documents import walk
from tenantbleed.plan.openapi.fillers import filler
from tenantbleed.plan.openapi.inputs import Input, needed
from tenantbleed.plan.openapi.naming import identity_in
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.plan.slots import slot_name

# Another caller's id in such a slot shares the record on purpose.
_SHARING = word_set("assignee member recipient participant reviewer collaborator watcher share shared")
_MOST_SLOTS, _MOST_BESIDE = 12, 3


def slots_of(survey: Survey, home: Kind, op: Op) -> dict[str, Any]:
    route, pool, found = op.route, survey.pool, dict[str, Any]()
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
    found = dict(list(found.items())[:_MOST_SLOTS])
    for slot in [each for each in route.inputs if each.slot in found and route.verb != "read"]:
        found = found | {name: value for name, value in _rest_of_row(op, slot).items() if name not in found}
    body = (
        "body.params.arguments" if "tool" in op.keys else "body.variables" if "graphql" in op.keys else "body"
    )
    return {re.sub("^body", body, name): local(id, home) for name, id in found.items()}


def _rest_of_row(op: Op, slot: Input) -> dict[str, Any]:
    """For an id in a nested object that the plain request leaves out: a text, and what else is required."""
    holder, sent = slot.path[:-1], op.keys.get("json", op.keys.get("arguments", op.keys.get("variables")))
    is_sent = any(path == holder for path, _ in walk(sent))
    if slot.place != "body" or slot.path[-1] == 0 or not isinstance(sent, dict) or is_sent:
        return {}
    fields = [e for e in op.route.inputs if e.place == "body" and e.path[:-1] == holder]
    required = [e for e in needed(op.route.inputs, [slot]) if e in fields and not (e.is_id or e.outward)]
    rest = {each: filler(each.name, each.shape) for each in required[:_MOST_BESIDE]}
    rest = {each: "{title}" if names_in(value) else value for each, value in rest.items()}
    if prose := prose_among(fields):
        rest[prose] = "{content}" if has_room(prose.shape) else "{title}"
    return {each.slot: value for each, value in rest.items()}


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
