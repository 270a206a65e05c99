"""Slots: the places in a request where an id can go, named like `path.id` or `body.files[0].id`."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tenantbleed.plan.placeholders import MERGE_KEY, headers_of, names_in
from tenantbleed.plan.schema import Operation, TargetSpec

SlotPath = tuple[str | int, ...]

ROW_TEXTS = frozenset(("content", "title"))

_PLAIN_KEY = r'[^.\[\]"]+'
_PIECE = re.compile(
    rf'\.({_PLAIN_KEY})|\[(\d{{1,2}})\]|\[("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{{4}})*")\]'
)
# In the path and in a raw body, a slot goes by its placeholder's name.
_FLAT_PLACES = ("path", "text", "query", "header")


class Slot(NamedTuple):
    name: str
    template: str  # what goes there, such as "{file.id}" or "file-{id}"
    is_optional: bool = False  # the plain request leaves it out


def slot_name(place: str, path: SlotPath) -> str:
    if place in _FLAT_PLACES:
        return f"{place}.{path[0]}"
    return place + "".join(
        f".{key}" if isinstance(key, str) and re.fullmatch(_PLAIN_KEY, key) else f"[{json.dumps(key)}]"
        for key in path
    )


def parse_slot(name: str) -> tuple[str, SlotPath]:
    """The place and the path within it. Raises ValueError if the name is no slot's."""
    place, _, key = name.partition(".")
    if place in _FLAT_PLACES and key:
        return place, (key,)
    pieces = list(_PIECE.finditer(name, len("body")))
    if not pieces or "body" + "".join(piece[0] for piece in pieces) != name:
        raise ValueError(name)
    return "body", tuple(
        piece[1] or (int(piece[2]) if piece[2] else json.loads(piece[3])) for piece in pieces
    )


def places_of(op: Operation, target: TargetSpec) -> list[Slot]:
    """Every place that holds a placeholder, then the optional ones. The slots are those that hold an id."""
    found = [
        Slot(slot_name(place, (name,)), f"{{{name}}}")
        for place, text in (("path", [target.url, op.request]), ("text", op.body))
        for name in sorted(names_in(text))
    ]
    for place, table in (("query", op.params), ("header", headers_of(op, target))):
        found += [Slot(slot_name(place, path), text) for path, text in _templates(table, ())]
    for body in (op.json, op.form, op.multipart):
        found += [Slot(slot_name("body", path), text) for path, text in _templates(body, ()) if path]
    found += [Slot(name, value, is_optional=True) for name, value in op.slots.items() if holds_id(value)]
    return list({slot.name: slot for slot in found}.values())


def holds_id(value: Any) -> bool:
    return isinstance(value, str) and bool(names_in(value) - ROW_TEXTS)


def row_of(slot: str) -> str:
    """The nested object that a slot is a field of, such as `body.files[0]`, or nothing."""
    place, path = parse_slot(slot)
    return slot_name(place, path[:-1]) if len(path) > 1 and isinstance(path[-1], str) else ""


def rest_of_row(op: Operation, slot: str) -> dict[str, Any]:
    """The fields that go with an optional id, since a nested row that has only its id changes nothing."""
    if slot not in op.slots or not (row := row_of(slot)):
        return {}
    return {name: value for name, value in op.slots.items() if row_of(name) == row and not holds_id(value)}


def _templates(value: Any, path: SlotPath) -> Iterator[tuple[SlotPath, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key != MERGE_KEY and not names_in(key):
                yield from _templates(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _templates(item, (*path, index))
    elif names_in(value):
        yield path, value
