"""Flattens any Python object to the text it holds, for the scanner."""

import inspect
import io
from collections import UserString, defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import suppress
from types import MemberDescriptorType, ModuleType
from typing import Final

_MOST_OBJECTS: Final = 2_000_000
_TEXTLESS: Final = (type(None), int, float, range, type, ModuleType)


def flatten(content: object) -> bytes:
    """All the text reachable from `content` through containers and attributes.

    Values under the same key or attribute name end up side by side, which rejoins a sentinel that a
    stream split over several chunks.
    """
    texts: defaultdict[str, list[bytes]] = defaultdict(list)
    # Holding each object keeps its id from being reused by a later one.
    seen: dict[int, object] = {}
    pending: list[tuple[str, object, bool]] = [("", content, False)]
    while pending:
        label, value, behind_attribute = pending.pop()
        if (text := _text(value)) is not None:
            texts[label].append(text)
            continue
        if isinstance(value, _TEXTLESS) or inspect.isroutine(value) or id(value) in seen:
            continue
        if not behind_attribute:
            _refuse_unread(value)
        seen[id(value)] = value
        if len(seen) > _MOST_OBJECTS:
            raise ValueError(f"the content holds over {_MOST_OBJECTS:,} objects: observe a smaller part")
        children = [(name, item, behind_attribute) for name, item in _items(label, value)]
        children += [(name, item, True) for name, item in _attributes(value)]
        pending += reversed(children or [(label, repr(value), True)])
    return b" ".join(b" ".join(pieces) for pieces in texts.values())


def _text(value: object) -> bytes | None:
    if isinstance(value, io.StringIO | io.BytesIO) and not value.closed:
        value = value.getvalue()
    if isinstance(value, str | UserString):
        return value.encode("utf-8", "replace")
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None


def _refuse_unread(value: object) -> None:
    """Passing over these would call a surface clean that nobody had read."""
    if inspect.isawaitable(value) or isinstance(value, Iterator | AsyncIterator):
        raise TypeError(f"cannot inspect a {type(value).__name__}: await it or read it into a list first")


def _items(label: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield "<key>", key
            yield key if isinstance(key, str) else label, item
    elif isinstance(value, BaseException):
        for item in (str(value), value.args, value.__cause__, value.__context__):
            yield label, item
    elif isinstance(value, Collection):
        # An array of no dimensions claims to be a collection, and then refuses to be iterated.
        with suppress(TypeError):
            yield from ((label, item) for item in value)


def _attributes(value: object) -> Iterator[tuple[str, object]]:
    yield from getattr(value, "__dict__", {}).items()
    for base in type(value).__mro__:
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, MemberDescriptorType):
                    yield name, getattr(value, name, None)
