"""What a parent's own view says of records inside it that no list shows."""

import re
from collections.abc import Callable, Collection
from typing import Any

from tenantbleed.model.documents import leaves, walk
from tenantbleed.records.record import Record

_WORD = re.compile(r"[A-Z]?[a-z]+")
_COUNTING = frozenset(("count", "total", "num", "size"))


def counts_in(documents: list[Any], is_its_text: Callable[[str], bool]) -> dict[str, int]:
    """The whole numbers and lengths of lists, by path, in the first object that has a record's text."""
    for _, value in walk(documents):
        texts = (each for each in value.values() if isinstance(each, str)) if isinstance(value, dict) else ()
        if any(map(is_its_text, texts)):
            return _counts(value)
    return {}


def _counts(record: dict[str, Any]) -> dict[str, int]:
    sized = [(path, len(value)) for path, value in walk(record) if isinstance(value, list)]
    numbers = [(path, value) for path, value in leaves(record) if type(value) is int]
    return {
        ".".join(map(str, path)): number
        for path, number in sized + numbers
        if all(isinstance(key, str) for key in path)
    }


class Counts:
    """Which numbers of one resource's parents count what is inside them."""

    def __init__(self, children: Collection[str]) -> None:
        self._nouns = {name.lower().split("_")[-1].removesuffix("s") for name in children}
        self._reach_zero: set[str] = set()  # in a parent that was about to be deleted
        self._fall: set[str] = set()  # likewise, after the run had deleted records of its own from it

    def unexplained(self, parent: Record, *, inside: int, ever: int) -> list[str]:
        """The counts that are above the run's own records in a parent: those `inside` now, or `ever`.

        A number counts records if it is named after them, or is a total that was 0 in another parent.
        In a parent that has been left before, any total does.
        """
        totals = {path: number for path, number in parent.counts.items() if self._is_total(path)}
        zeros = {path for path, number in totals.items() if number == 0}
        self._reach_zero |= zeros
        self._fall |= zeros if ever else set()
        may_not_fall = {path for path, number in parent.first_counts.items() if number == 0} - self._fall
        return [
            path
            for path, number in totals.items()
            if number > parent.actions + (ever if path in may_not_fall else inside)
            if parent.holds_others or path in self._reach_zero or self._names_children(path)
        ]

    def _names_children(self, path: str) -> bool:
        """Such as `notes` or `note_count`, but not `max_notes` or `last_note_id`."""
        words = {word.removesuffix("s") for word in _words(path)}
        return bool(words & self._nouns) and (words <= self._nouns or not words.isdisjoint(_COUNTING))

    def _is_total(self, path: str) -> bool:
        return self._names_children(path) or not _COUNTING.isdisjoint(_words(path))


def _words(path: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(path)]
