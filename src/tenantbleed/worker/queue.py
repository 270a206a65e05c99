"""The episodes that a worker has leased and not yet started, and which of them goes next."""

from collections import deque
from itertools import combinations, islice

from tenantbleed.model.episodes import Episode, number_of, size_of
from tenantbleed.scenarios.schedule import Schedule

CHOICE = 12  # how many episodes are looked at, where order may give way

_ROOM_FOR_OTHERS = 40  # requests


class EpisodeQueue:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._serials: deque[int] = deque()
        self._built: dict[int, Episode] = {}

    def __len__(self) -> int:
        return len(self._serials)

    def add(self, serials: list[int]) -> None:
        self._serials += serials

    def first(self) -> int:
        return self._serials[0]

    def episode(self, serial: int) -> Episode:
        if serial not in self._built:
            self._built[serial] = self._schedule.episode(number_of(serial))
        return self._built[serial]

    def take(self, serial: int) -> None:
        self._serials.remove(serial)
        del self._built[serial]

    def fitting(self, requests: float, *, brisk: bool) -> int | None:
        """The next episode of an open load that has this many requests to go; None if all would overshoot.

        One episode can be a tenth of a short load, so the last few are chosen to add up. Where they must be
        `brisk`, those that would wait out the consistency window go to the back.
        """
        for _ in range(min(len(self), CHOICE) if brisk else 0):
            if not self._waits(self.first()):
                break
            self._serials.rotate(-1)
        if requests > self._cost(self.first()) + _ROOM_FOR_OTHERS:
            return self.first()
        front = list(islice(self._serials, CHOICE))
        front = [serial for serial in front if not (brisk and self._waits(serial))] or front
        costs = {serial: self._cost(serial) for serial in front}
        groups = (group for size in range(5) for group in combinations(front, size))
        best = min(groups, key=lambda group: abs(requests - sum(map(costs.__getitem__, group))))
        return max(best, key=costs.__getitem__, default=None)

    def _cost(self, serial: int) -> int:
        return size_of(self.episode(serial))

    def _waits(self, serial: int) -> bool:
        return any(step.settle for step in self.episode(serial).steps)
