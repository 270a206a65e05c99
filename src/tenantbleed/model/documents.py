"""Walking a decoded JSON document."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

JsonPath = tuple[str | int, ...]  # the keys and list indexes that lead to a value

# A target chooses what it sends, so a walk has an end whatever the document's size or depth.
_MOST_VALUES = 200_000
_DEEPEST = 64


def walk(document: Any, most: int = _MOST_VALUES) -> Iterator[tuple[JsonPath, Any]]:
    """Each value with its path, in the order written. An object or a list comes before what it holds."""
    return islice(_walk(document, ()), most)


def leaves(document: Any, most: int = _MOST_VALUES) -> Iterator[tuple[JsonPath, Any]]:
    """The same, without the objects and lists."""
    return (each for each in walk(document, most) if not isinstance(each[1], dict | list | tuple))


def _walk(value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, Any]]:
    yield path, value
    if isinstance(value, dict | list | tuple) and len(path) < _DEEPEST:
        items: Iterable[tuple[Any, Any]] = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            yield from _walk(item, (*path, key))
