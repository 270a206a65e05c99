"""Records that episodes left behind, and when each is worth another try."""

from dataclasses import dataclass

from tenantbleed.model.episodes import FIRST_STANDING, number_of
from tenantbleed.model.recovery import Leftover

MOST_LISTED = 5000  # episodes, not counting standing records, of which each user has one

_TRIES_DURING_LOAD = 3
_MOST_SUSPECTS = 200  # episodes with nothing of their own left, whose sessions may hold another's record


@dataclass
class _Pending:
    leftover: Leftover
    due: float
    tries: int = 0


def is_standing(serial: int) -> bool:
    return number_of(serial) >= FIRST_STANDING


class Backlog:
    def __init__(self, window: float) -> None:
        self._window = window  # a write that was never answered may take this long to show
        self._entries: dict[int, _Pending] = {}
        self._standing: dict[int, _Pending] = {}
        self.given_up = 0

    def add(self, leftover: Leftover, now: float) -> None:
        if is_standing(leftover.serial):
            self._standing[leftover.serial] = _Pending(leftover, now + (0 if leftover.ids else self._window))
        elif leftover.fixtures == []:
            if len(self._entries) < _MOST_SUSPECTS:
                self._entries[leftover.serial] = _Pending(leftover, now, _TRIES_DURING_LOAD)
        elif len(self._entries) < MOST_LISTED:
            self._entries[leftover.serial] = _Pending(leftover, now + self._window)
        else:
            self.given_up += len(leftover.fixtures or [0])

    def due(self, now: float) -> list[Leftover]:
        """What can be cleaned up beside the load, which needs its standing records."""
        return [e.leftover for e in self._entries.values() if e.due <= now and e.tries < _TRIES_DURING_LOAD]

    def everything(self) -> list[Leftover]:
        return [entry.leftover for entry in (*self._entries.values(), *self._standing.values())]

    def settled_at(self) -> float:
        entries = (*self._entries.values(), *self._standing.values())
        return max((entry.due for entry in entries if not entry.tries), default=0.0)

    def cleaned(self, asked: list[Leftover], remaining: list[Leftover], now: float) -> None:
        left = {leftover.serial: leftover for leftover in remaining}
        for serial in dict.fromkeys(leftover.serial for leftover in (*asked, *remaining)):
            entries = self._standing if is_standing(serial) else self._entries
            entry = entries.pop(serial, None)
            if serial in left:
                tries = entry.tries + 1 if entry else 1
                entries[serial] = _Pending(left[serial], now + 5.0**tries, tries)
