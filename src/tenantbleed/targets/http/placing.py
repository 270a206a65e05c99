"""Values that go into given slots of a request, over what the plan wrote there."""

from collections.abc import Mapping, Sequence
from typing import Any

from tenantbleed.plan.slots import parse_slot

Path = Sequence[str | int]
Placed = Sequence[tuple[Path, Any]]


def by_place(placed: Mapping[str, Any]) -> dict[str, Placed]:
    """Groups values by the part of the request that their slots are in, such as "query" or "body"."""
    places: dict[str, Placed] = {}
    for slot, value in placed.items():
        place, path = parse_slot(slot)
        places[place] = (*places.get(place, ()), (path, value))
    return places


def by_name(placed: Placed) -> dict[str, Any]:
    """For a place with no depth, where a slot is a placeholder's or a header's name."""
    return {str(path[0]): value for path, value in placed}


def put_all(document: Any, placed: Placed) -> Any:
    for path, value in placed:
        document = put(document, path, value)
    return document


def put(document: Any, path: Path, value: Any) -> Any:
    """A copy of `document` with `value` at `path`. Objects and list items on the way are made if missing."""
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        fields = document if isinstance(document, dict) else {}
        return fields | {step: put(fields.get(step), rest, value)}
    items = document if isinstance(document, list | tuple) else ()
    return [*items[:step], put(items[step] if step < len(items) else None, rest, value), *items[step + 1 :]]
