"""The keys that say how an operation is crossed: `changes`, `slots` and `after`."""

from typing import Any

from tenantbleed.model.op_names import kind_of, qualified
from tenantbleed.plan.checks.operations import CHANGES
from tenantbleed.plan.checks.syntax import header_name_fault
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.problems import Problems, suggest
from tenantbleed.plan.resources import key_of, ops_by_resource
from tenantbleed.plan.schema import Operation, Plan
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.plan.slots import ROW_TEXTS, holds_id, parse_slot, row_of

_MOST_SLOTS = 64
_MOST_AFTER = 8
_MARKED = frozenset(("content", "title", "metadata", "query"))


def check_crossings(plan: Plan, problems: Problems) -> None:
    for name, op in plan.ops.items():
        for field in ("changes", "slots", "after") if plan.target.adapter else ():
            if getattr(op, field):
                problems.add((*key_of(name), field), "does not fit an adapter, which has no requests.")
        if len(op.slots) > _MOST_SLOTS:
            problems.add((*key_of(name), "slots"), f"has more than {_MOST_SLOTS}. Keep the likeliest.")
        for slot, template in op.slots.items():
            problems.add((*key_of(name), "slots", slot), _slot_fault(op, slot, template))
    for resource, ops in ops_by_resource(plan).items():
        for kind, op in ops.items():
            name = qualified(resource, kind)
            problems.add((*key_of(name), "after"), _after_fault(name, op, ops))


def _slot_fault(op: Operation, slot: str, template: Any) -> str | None:
    try:
        place, path = parse_slot(slot)
    except ValueError:
        place, path = "", ()
    if place not in ("query", "header", "body"):
        return 'is not a slot\'s name. Write it like "query.org", "header.X-Org" or "body.files[0].id".'
    if place == "header" and (header_name_fault(str(path[0])) or is_secret_name(str(path[0]))):
        return "is no header that holds an id. Name one such as X-Org."
    if place == "body" and op.body is not None:
        return "is in a raw `body`, which has no fields. Put the placeholder in its text."
    if holds_id(template):
        is_sound = not names_in(template) & _MARKED
    else:
        row = row_of(slot)
        has_id = any(name.startswith(f"{row}.") and holds_id(value) for name, value in op.slots.items())
        is_sound = bool(row) and has_id and names_in(template) <= (frozenset() if op.surface else ROW_TEXTS)
    if not is_sound:
        return 'must hold an id, like "{file.id}" or "{user}". Text may go only beside one, in a nested row.'
    return None


def _after_fault(name: str, op: Operation, ops: dict[str, Operation]) -> str | None:
    further = [kind for kind in ops if kind not in CHANGES and kind != kind_of(name)]
    if len(op.after) > _MOST_AFTER:
        return f"has more than {_MOST_AFTER} operations. Keep those that this one needs."
    for place, kind in enumerate(op.after):
        if kind not in further:
            return f"`{kind[:60]}` is no read or further change of this resource. {suggest(kind, further)}"
        if missing := [each for each in ops[kind].after if each not in op.after[:place]]:
            return f"has `{kind}`, which comes after `{missing[0][:60]}`. List that one before it."
    return None
