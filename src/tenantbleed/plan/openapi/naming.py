"""What the names in an API usually mean."""

import re
from functools import lru_cache

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.openapi.shapes import FieldPath, plain
from tenantbleed.plan.openapi.words import words

# In each list the most telling name comes first.
CONTENT = (
    *("content", "text", "body", "memory", "document", "documents", "note", "message", "comment"),
    *("description", "summary", "notes", "details", "value"),
)
TITLES = ("title", "subject", "name", "displayname", "label", "filename")
QUERY = (
    *("query", "q", "question", "prompt", "search", "searchterm", "term", "keyword", "keywords", "input"),
    "prefix",
)
IDS = ("id", "uuid", "uid", "key")
_NATURAL_KEYS = (
    *("slug", "key", "code", "sku", "handle", "alias", "path", "name", "username", "login", "identifier"),
    *("ref", "reference", "number", "serial", "serialnumber", "barcode", "isbn", "email", "url", "uri"),
)

_IDENTITY: dict[Boundary, re.Pattern[str]] = {
    "tenant": re.compile(r"(tenant|org|organi[sz]ation|workspace|team|company|account)(id|slug|name)?"),
    "user": re.compile(r"(user|owner)(id|name)?"),
    "session": re.compile(r"(session|thread|conversation)(id)?"),
}


def last_name(path: FieldPath) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "")


@lru_cache(maxsize=4096)
def identity_in(name: str) -> Boundary | None:
    return next((boundary for boundary, pattern in _IDENTITY.items() if pattern.fullmatch(plain(name))), None)


@lru_cache(maxsize=4096)
def is_reference(name: str) -> bool:
    """Whether a value under this name picks out a record, so that a made-up one might be a stranger's."""
    return words(name)[-1:] in (["id"], ["ids"], ["uuid"], ["uid"])


def is_natural_key(name: str, noun: str) -> bool:
    """Whether a service may keep one record for each value. A product's `currency_code` is no such key."""
    return plain(name).removeprefix(plain(noun)) in _NATURAL_KEYS


@lru_cache(maxsize=4096)
def variable_for(name: str) -> str:
    return "API_" + "_".join(words(name)).upper()
