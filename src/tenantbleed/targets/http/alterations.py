"""Departures from a request as the plan writes it: a spoiled field, or padding."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from msgspec.structs import replace

from tenantbleed.plan import schema
from tenantbleed.plan.placeholders import MERGE_KEY, body_key, names_in
from tenantbleed.targets.protocol import Malformation

# Only fields made of these alone are spoiled. Any other name may say who is asking, and a service that
# ignores a spoiled filter rightly answers with everyone's records.
_PREFERRED = frozenset({"content", "query"})
_HARMLESS = _PREFERRED | {"title", "vector"}
_FILTER_KEY = re.compile(r"filter|where|selector|condition|namespace|^must|^should$|^\$", re.IGNORECASE)


def spoil(request: schema.RequestSpec, malformed: Malformation) -> schema.RequestSpec | None:
    """The request with one field missing or of the wrong type; None if no field can safely be so."""
    if malformed == "truncated" and request.json is not None:
        return None
    part = body_key(request) or "params"
    document = deepcopy(getattr(request, part))
    fields = list(_harmless_fields(document))
    if not fields:
        return None
    parent, key = min(fields, key=lambda field: not names_in(field[0][field[1]]) & _PREFERRED)
    if malformed == "wrong-type" and part == "json":
        parent[key] = {"malformed": True}
    else:
        del parent[key]
    return replace(request, **{part: document})


def _harmless_fields(document: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """The innermost keys that hold nothing but harmless placeholders."""
    if isinstance(document, list | tuple):
        for item in document:
            yield from _harmless_fields(item)
    elif isinstance(document, dict):
        for key, value in document.items():
            if key == MERGE_KEY or names_in(key) or _FILTER_KEY.search(str(key)):
                continue
            if _holds_object(value):
                yield from _harmless_fields(value)
            elif (names := names_in(value)) and names <= _HARMLESS:
                yield document, key


def _holds_object(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list | tuple) and any(map(_holds_object, value)))


def pad(document: bytes, size: int) -> bytes:
    """Whitespace goes before the closing bracket, so that no parser can finish early."""
    spaces = b" " * (size - len(document))
    return b"".join((document[:-1], spaces, document[-1:]) if document[-1:] in b"]}" else (spaces, document))
