"""Views: what a read returned, kept as hashes so that replies can be compared and never shown."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from tenantbleed.model.documents import JsonPath, leaves, walk
from tenantbleed.model.history import Leaf, LeafKind, StoredRecord, View
from tenantbleed.records.ids import SHORTEST_UNGUESSABLE, is_unguessable
from tenantbleed.schedule.wording import has_made_up_words

_MOST_VALUES = 20_000
_ENVELOPE = 4  # the most values around an empty list
_LONGEST_ID = 200
_TELLING_START = 500  # characters of a long text that say what kind it is
_LINK = ("/", "http:", "https:")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*|\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT")
_EPOCH = re.compile(r"[12]\d{9}(\d{3}){0,3}(\.\d+)?")  # in seconds, or down to nanoseconds
_CHOICE = re.compile(r"[a-z_./-]{1,24}|[A-Z_]{1,24}")  # as the values of an enumeration look
_NAME_KEY = re.compile(r"name|login|avatar|image|picture", re.IGNORECASE)
_CREATED = re.compile(r"(date_?)?created(_?(at|on))?", re.IGNORECASE)
_SHOWN = Leaf(hash("shown"), hash("shown"), None, "ours")


def view_of(documents: list[Any], sent: Collection[str]) -> View:
    """A reply's values that are not blank. `sent` has the ids in the request, which a reply may repeat."""
    ids = sorted({each.lower() for each in sent if each}, key=len, reverse=True)
    return frozenset(
        _leaf(path, value, ids) for path, value in leaves(documents, _MOST_VALUES) if value not in (None, "")
    )


def is_empty(documents: list[Any]) -> bool:
    """An empty list in its envelope is still nothing, though the envelope may say so in words."""
    values = [(path, value) for path, value in walk(documents, _MOST_VALUES) if path]
    lists = [value for path, value in values if isinstance(value, list) and len(path) <= 3]
    told = sum(bool(value) and not isinstance(value, dict | list) for _, value in values)
    return bool(lists) and not any(lists) and told <= _ENVELOPE


def entries_for(documents: list[Any], record_id: Any) -> list[Any]:
    """The objects in a list that describe one record. The rest of the list changes with other traffic."""
    wanted, is_long = str(record_id), is_unguessable(record_id)
    return [
        entry
        for _, entry in walk(documents)
        if isinstance(entry, dict)
        and (record_id in entry.values() if is_long else str(entry.get("id", "")) == wanted)
    ]


def with_record(view: View) -> View:
    """The view of a read that showed the owner's record, even if it has no entry for it."""
    return view | {_SHOWN}


def rows_of(records: Iterable[StoredRecord], documents: list[Any]) -> View:
    """One value for each record, which is equal only for the same id, text and origin.

    Two accounts may each have a record of one name and text. Those differ in another id, or in their age.
    """
    entries: dict[str, list[dict[str, Any]]] = {}  # by each text in them
    for _, entry in walk(documents):
        for value in entry.values() if isinstance(entry, dict) else ():
            if isinstance(value, str):
                entries.setdefault(value, []).append(entry)
    rows = []
    for each in (each for each in records if each.content):
        own = [entry for entry in entries.get(str(each.id), ()) if each.content in entry.values()]
        rows += [(str(each.id), each.content, origin) for origin in map(_origin, own or [{}])]
    return frozenset(Leaf(0, each, each, "text") for each in map(hash, rows))


def _origin(entry: dict[str, Any]) -> frozenset[Any]:
    """What never changes in a record. Its other fields may depend on who asks, as may a time's zone."""
    found = {value for name in ("id", "uuid") if type(value := entry.get(name)) in (str, int)}
    for value in (value for name, value in entry.items() if _CREATED.fullmatch(name)):
        with suppress(ValueError):
            moment = value if type(value) is int else datetime.fromisoformat(str(value))
            found |= {moment} if getattr(moment, "tzinfo", True) else set()
    return frozenset(found)


def moved(before: View, after: View) -> set[int]:
    """The places where a value came, went or changed."""
    return {leaf.path for leaf in before ^ after if leaf.kind != "fraction"}


def differing(owners: list[View], neighbours: list[View]) -> View:
    """What the owner got every time, and the neighbour did not get with its own ids."""
    if len(owners) < 2 or not neighbours:
        return frozenset()
    common = {leaf.exact for view in neighbours for leaf in view}
    return frozenset(leaf for leaf in frozenset.intersection(*owners) if leaf.exact not in common)


def owners_alone(owners: list[View], neighbours: list[View]) -> View:
    """Of that, what differs by more than the two callers' own ids."""
    common = {None, *(each for view in neighbours for leaf in view for each in (leaf.exact, leaf.masked))}
    return frozenset(leaf for leaf in differing(owners, neighbours) if leaf.masked not in common)


def _leaf(path: JsonPath, value: Any, sent: list[str]) -> Leaf:
    place, text = ".".join(_keys(path)), str(value)
    if _DATE.fullmatch(text) or _EPOCH.fullmatch(text):
        # Any request may touch a time, so only its being set at all counts, as in `deleted_at`.
        return Leaf(hash(place), hash((place, "time")), None, "plain")
    rest, lowered = text, text.lower()
    for each in sent:
        if each in lowered:
            rest = "" if each == lowered else re.sub(rf"(?i)(?<![^\W_]){re.escape(each)}(?![^\W_])", "", rest)
    is_echo = not rest or (rest != text and text.startswith(_LINK))
    return Leaf(
        hash(place), hash((place, text)), None if is_echo else hash((place, rest)), _kind(place, value)
    )


def _keys(path: JsonPath) -> Iterator[str]:
    """Without list positions and keys that are ids, so that a place is the same in every record."""
    for key in path:
        if isinstance(key, str):
            yield "*" if key.isdecimal() or _is_long_id(key) or has_made_up_words(key) else key


def _is_long_id(text: str) -> bool:
    is_one_word = len(text) >= SHORTEST_UNGUESSABLE and " " not in text and not text.startswith(_LINK)
    return is_one_word and is_unguessable(text[:_LONGEST_ID])


def _kind(place: str, value: Any) -> LeafKind:
    if not isinstance(value, str):
        return (
            "fraction" if isinstance(value, float) else "count" if value and type(value) is int else "plain"
        )
    if has_made_up_words(value[:_TELLING_START]):
        return "ours"
    if _is_long_id(value):
        return "id"
    if _NAME_KEY.search(place.rpartition(".")[2]):
        return "name"
    return "choice" if _CHOICE.fullmatch(value) else "text"
