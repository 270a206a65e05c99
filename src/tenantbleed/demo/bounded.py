"""Containers that cannot grow for ever."""

import time
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class Expiring(Generic[T]):
    """A map whose entries go when they are old, or when newer ones need the room."""

    def __init__(self, size: int, seconds: float) -> None:
        self._size = size
        self._seconds = seconds
        self._entries: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] > time.monotonic() else None

    def put(self, key: Hashable, value: T) -> None:
        self._entries[key] = (time.monotonic() + self._seconds, value)
        self._entries.move_to_end(key)
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)

    def values(self) -> list[T]:
        now = time.monotonic()
        return [value for expiry, value in self._entries.values() if expiry > now]


class Pool(Generic[T]):
    """Lends the item that came back last, or a new one if all are out. A few are kept idle."""

    def __init__(self, make: Callable[[], T], idle: int = 4) -> None:
        self._make = make
        self._idle: deque[T] = deque(maxlen=idle)

    @contextmanager
    def borrow(self) -> Iterator[T]:
        item = self._idle.pop() if self._idle else self._make()
        try:
            yield item
        finally:
            self._idle.append(item)
