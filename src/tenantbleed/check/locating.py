"""Where a reply has a record's id and its text, as the expressions that a plan would use."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tenantbleed.model.documents import JsonPath, leaves, walk
from tenantbleed.plan.functions import LAST_SEGMENT, last_segment
from tenantbleed.plan.openapi.naming import IDS, is_reference, last_name
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.openapi.words import words

Holds = Callable[[Any], bool]  # whether a value has the record's text in it

FROM_LOCATION = {"from": "header:Location", "match": LAST_SEGMENT}

_MOST_GUESSES = 10
_LONGEST_ID = 200
_OWN_LINKS = ("url", "href", "self", "id")
_SYNONYMS = {"index": ("number", "iid"), "number": ("index", "iid")}
_GONE = {"deleted", "removed", "trashed", "archived", "discarded"}


class IdGuess(NamedTuple):
    value: Any
    source: Any  # the write's `id` key; None if the write itself sent the id
    path: JsonPath = ()
    is_likely: bool = True  # if not, only a read by this id can bear it out


def spelt(path: JsonPath, *, every: bool = False) -> str:
    """The path as JMESPath. With `every`, an index stands for all of its list."""
    text = ""
    for key in path:
        if isinstance(key, int):
            text += "[]" if every else f"[{key}]"
        else:
            name = key if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) else json.dumps(key)
            text += f".{name}" if text else name
    return text or "@"


def is_field_name(key: str | int) -> bool:
    """A key such as an address or an id is data, which must stay off the screen and out of plans."""
    return isinstance(key, int) or bool(re.fullmatch(r"[@$_]?[A-Za-z][A-Za-z_-]{0,39}\d{0,3}", key))


def may_be_id(value: Any) -> bool:
    if isinstance(value, str):
        return 0 < len(value) <= _LONGEST_ID and not re.search(r"\s", value)
    return type(value) is int


def id_names(noun: str, parameter: str = "") -> tuple[str, ...]:
    """The plain names that a record's id may have in a reply, given what a request calls it."""
    ending = "".join(words(parameter)[-1:])
    exact = (plain(parameter), ending, *_SYNONYMS.get(ending, ()))
    # In /repos/{repo} and /pages/{pageName}, a name is likelier than a number.
    by_name = ("slug", "name") if ending == "name" or (ending and plain(parameter) == plain(noun)) else ()
    return tuple(dict.fromkeys(filter(None, (*exact, *by_name, f"{plain(noun)}id", *IDS))))


def id_guesses(document: Any, names: Sequence[str], holds: Holds) -> list[IdGuess]:
    """Likeliest first, for the reply to a write. `names` are what the id may be called."""
    scalars = [(path, value) for path, value in leaves(document) if len(path) <= 4]
    usable = [(path, value) for path, value in scalars if may_be_id(value) and all(map(is_field_name, path))]
    depth = next((len(path) for path, value in scalars if holds(value)), None)
    depth = min((len(path) for path, _ in usable), default=0) if depth is None else depth

    def rank(path: JsonPath) -> tuple[int, ...]:
        name = plain(last_name(path))
        order = names.index(name) if name in names else len(names) + (not is_reference(last_name(path)))
        # What lies deeper than the text is something else's, such as the author's id.
        return order >= len(names), len(path) > depth, len(path), order

    guesses = []
    for path, value in sorted(usable, key=lambda leaf: rank(leaf[0]))[:_MOST_GUESSES]:
        is_likely = not any(rank(path)[:2]) or not path
        if "/" in str(value) and (last := last_segment(value)):
            guesses.append(IdGuess(last, {"from": spelt(path), "match": "([^/]+)$"}, path, is_likely))
        else:
            guesses.append(IdGuess(value, spelt(path), path, is_likely))
    return guesses


def rows_with(document: Any, names: Sequence[str], holds: Holds) -> Iterator[Any]:
    """The id of each object that has the text in a field of its own."""
    for _, row in walk(document):
        if isinstance(row, dict) and any(map(holds, row.values())):
            ids = {plain(name): value for name, value in row.items() if may_be_id(value)}
            yield from [ids[name] for name in names if name in ids][:1]


def records_at(
    document: Any, holds: Holds, record_id: Any, names: Sequence[str] = ()
) -> str | dict[str, str] | None:
    """The `records` that gives the row with the text. With `names`, only if the row has the id so named."""
    found = [(path, value) for path, value in leaves(document) if path and all(map(is_field_name, path))]
    same = [path for path, value in found if record_id is not None and str(value) == str(record_id)]
    # A field of the right name is the id, and not a number that happens to equal it.
    named = [path for name in names for path in same if plain(last_name(path)) == name]
    ids = dict.fromkeys(named if names else same, "{}")
    for path, value in found:
        if plain(last_name(path)) in _OWN_LINKS and last_segment(value) == str(record_id):
            ids.setdefault(path, "last_segment({})")
    for path, _ in sorted((leaf for leaf in found if holds(leaf[1])), key=lambda leaf: _wholeness(leaf[1])):
        column = next((at for at in ids if isinstance(path[-1], int) and at[-1] == path[-1]), None)
        if column:
            return {"id": _column(column), "content": _column(path)}
        if expression := _row(path, ids, found):
            return expression
        if not names:
            end = max((at + 1 for at, key in enumerate(path[:-1]) if isinstance(key, int)), default=0)
            is_column = isinstance(path[-1], int)
            return {"content": _column(path)} if is_column else _select(path[:end], content=spelt(path[end:]))
    return None


def active_flag(before: Any, after: Any) -> str | None:
    """The `active` of a row that a delete only flagged, from the row as it was and as it is."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None
    for name, value in after.items():
        if value == before.get(name) or not is_field_name(name):
            continue
        if value and not before.get(name) and _GONE.intersection(words(name)):
            return f"!{spelt((name,))}"
        if value is False and "active" in words(name):
            return spelt((name,))
        if isinstance(value, str) and value.lower() in _GONE:
            return f"{spelt((name,))} != '{value}'"
    return None


def _wholeness(value: Any) -> tuple[bool, bool, int]:
    """The longest sentence has the whole text. A longer single word is a link or a path around a name."""
    text = str(value)
    return " " not in text, "/" in text, -len(text) if " " in text else len(text)


def _row(path: JsonPath, ids: dict[JsonPath, str], found: list[tuple[JsonPath, Any]]) -> str | None:
    for at, form in ids.items():
        row, inside = at[:-1], path[len(at) - 1 :]
        is_fixed = all(key == 0 or isinstance(key, str) for key in inside)
        if path[: len(row)] == row and isinstance(at[-1], str) and is_fixed:
            sent = [each for each, value in found if each[:-2] == row and value == "tenantbleed"]
            metadata = {"metadata": spelt(sent[0][-2:-1])} if sent and len(sent[0]) > len(row) + 1 else {}
            return _select(row, id=form.format(spelt(at[-1:])), content=spelt(inside), **metadata)
    return None


def _select(row: JsonPath, **fields: str) -> str:
    chosen = "{" + ", ".join(f"{name}: {source}" for name, source in fields.items()) + "}"
    return f"{spelt(row, every=True)}.{chosen}" if row else chosen


def _column(path: JsonPath) -> str:
    while path and isinstance(path[-1], int):
        path = path[:-1]
    return spelt(path, every=True)
