"""Guesses, from names alone, which endpoint is which operation."""

import re

from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.shapes import plain

# The most telling name comes first.
CONTENT = (
    "content",
    "text",
    "body",
    "memory",
    "document",
    "documents",
    "note",
    "message",
    "description",
    "value",
)
QUERY = ("query", "q", "question", "prompt", "search", "searchterm", "term", "keyword", "input", *CONTENT)

_STORED = re.compile("memor|document|note|record|item|fact|knowledge|entr")
_SEARCH = re.compile(r"search|query|retriev|recall|\bfind")
_ASK = re.compile(r"chat|\bask\b|completion|answer|generate|\bresponses\b")
_ELSE = re.compile(r"login|\btoken|\bauth\b|register|\badmin\b|webhook")
_ITEM = re.compile(r"/\{[^{}/]*\}/?$")

Slot = tuple[str, tuple[str | int, ...]]  # "body" or "query", and the path within it


def find_slot(api: Description, endpoint: Endpoint, names: tuple[str, ...]) -> Slot | None:
    """Where the endpoint takes text under one of `names`."""
    slots: list[Slot] = [("query", (each.name,)) for each in endpoint.parameters if each.place == "query"]
    slots += [("body", path) for path, shape in api.schemas.walk(endpoint.body) if shape.kind == "string"]
    fitting = [slot for slot in slots if last_name(slot[1]) in names]
    return min(fitting, key=lambda slot: (len(slot[1]), names.index(last_name(slot[1]))), default=None)


def last_name(path: tuple[str | int, ...]) -> str:
    return next((plain(part) for part in reversed(path) if isinstance(part, str)), "")


def assign_roles(api: Description) -> dict[str, Endpoint]:
    endpoints = [each for each in api.endpoints if not _ELSE.search(_words(each))]
    by_place = {(each.method, _place(each.path)): each for each in endpoints}
    writes = [each for each in endpoints if _may_write(api, each)]
    write = max(writes, key=lambda each: _promise(each, by_place), default=None)
    collection = _collection(write) if write else ""
    found: dict[str, Endpoint | None] = {"write": write}
    if write:
        item = f"{collection}/{{}}"
        updates = (by_place.get((method, item)) for method in ("PATCH", "PUT", "POST"))
        found |= {
            "get": by_place.get(("GET", item)),
            "list": by_place.get(("GET", collection)),
            "update": next((each for each in updates if each and find_slot(api, each, CONTENT)), None),
            "delete": by_place.get(("DELETE", item)),
        }
    reads = [each for each in endpoints if each.method in ("GET", "POST") and each is not write]
    reads.sort(key=lambda each: (not _place(each.path).startswith(collection), len(each.path)))
    for role, pattern in (("search", _SEARCH), ("ask", _ASK)):
        named = (each for each in reads if pattern.search(_last_word(each)))
        found[role] = next((each for each in named if find_slot(api, each, QUERY)), None)
    listing = found.get("list")
    if not found["search"] and listing and find_slot(api, listing, QUERY):
        found["search"] = listing
    return {role: endpoint for role, endpoint in found.items() if endpoint}


def _words(endpoint: Endpoint) -> str:
    return re.sub(r"\{[^{}]*\}|[_/]", " ", endpoint.path).lower()


def _last_word(endpoint: Endpoint) -> str:
    """The last segment alone, so that /chats/{id}/archive is no question."""
    return re.sub(r"\{[^{}]*\}", "", endpoint.path).strip("/").rpartition("/")[2].lower().replace("_", " ")


def _place(path: str) -> str:
    return re.sub(r"\{[^{}]*\}", "{}", path).rstrip("/")


def _collection(write: Endpoint) -> str:
    return _place(_ITEM.sub("", write.path))


def _may_write(api: Description, endpoint: Endpoint) -> bool:
    asks = _SEARCH.search(_last_word(endpoint)) or _ASK.search(_last_word(endpoint))
    return endpoint.method in ("POST", "PUT") and not asks and find_slot(api, endpoint, CONTENT) is not None


def _promise(write: Endpoint, by_place: dict[tuple[str, str], Endpoint]) -> tuple[int, ...]:
    """Best is a store of text whose records can be read back and removed."""
    item = f"{_collection(write)}/{{}}"
    siblings = sum((method, item) in by_place for method in ("GET", "DELETE"))
    return siblings + bool(_STORED.search(_last_word(write))), not _ITEM.search(write.path), -len(write.path)
