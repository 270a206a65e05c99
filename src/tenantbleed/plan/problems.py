"""A plan's faults, gathered so that they can be reported together."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from tenantbleed.model.errors import UsageError

Key = tuple[str | int, ...]

MAX_SHOWN = 100
_MAX_NAME = 60


class Problems:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: list[tuple[Key, str]] = []
        self._unread: set[Key] = set()
        self._around_unread: set[Key] = set()

    def add(self, key: Key, message: str) -> None:
        """Note a fault, unless it only follows from a value that could not be read."""
        if not any(key[:length] in self._unread for length in range(1, len(key) + 1)):
            self._found.append((key, message))

    def unread(self, key: Key, message: str) -> None:
        """Note a value that could not be read. Later checks see a stand-in, and must not blame it."""
        self.add(key, message)
        self._unread.add(key)
        self._around_unread.update(key[:length] for length in range(len(key) + 1))

    def unknown(self, key: Key, choices: Iterable[str]) -> None:
        # A suggestion is slow to find, and past the limit nobody would see it.
        mend = suggest(str(key[-1]), choices) if len(self._found) < MAX_SHOWN else ""
        self.unread(key, f"unknown key. {mend}")

    def intact(self, *keys: Key) -> bool:
        """Whether everything at and under these keys was read."""
        return not any(
            key in self._around_unread or any(key[:length] in self._unread for length in range(len(key)))
            for key in keys
        )

    def raise_any(self) -> None:
        found = list(dict.fromkeys(self._found))
        lines = [f"{self._path}: {spell(key)}: {message}" for key, message in found[:MAX_SHOWN]]
        if len(found) > MAX_SHOWN:
            lines.append(f"{self._path}: and {len(found) - MAX_SHOWN} more problems.")
        if lines:
            raise UsageError("\n".join(map(printable, lines)))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spell(key: Key) -> str:
    """A key as a message names it. Lists count from 1."""
    parts = (f"[{part + 1}]" if isinstance(part, int) else f".{part[:_MAX_NAME]}" for part in key)
    return "".join(parts).removeprefix(".")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:_MAX_NAME].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    names = list(choices)
    if close := nearest(word, names):
        return f"Did you mean `{close}`?"
    return f"Use one of: {', '.join(names[:40])}." if names else "Remove it."
