"""When each episode is due: paced from the start of the load, never from the last reply. It has no clock."""

import random
from collections.abc import Sequence
from math import ceil, inf, log, sqrt
from typing import NamedTuple

from tenantbleed.plan.schema import Stage

_BLOCK = 16


class _Span(NamedTuple):
    start: float
    end: float
    is_open: bool
    first: float  # the level at its start
    slope: float
    requests_before: float


class Profile:
    """The stages' level over time: requests a second where open, episodes in flight where closed."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._spans: list[_Span] = []
        start = requests = level = 0.0
        was_open = None
        for stage in stages:
            is_open = stage.rate is not None
            goal = stage.rate if stage.rate is not None else float(stage.concurrency or 0)
            first = goal if stage.shape != "ramp" else level if was_open == is_open else 0.0
            slope = (goal - first) / stage.duration if stage.duration else 0.0
            self._spans.append(_Span(start, start + stage.duration, is_open, first, slope, requests))
            requests += (first + goal) / 2 * stage.duration if is_open and goal + first else 0.0
            start, level, was_open = start + stage.duration, goal, is_open
        self.end = start if stages else inf
        self.requests = requests  # that the open stages ask for

    def in_flight(self, at: float) -> int | None:
        """How many episodes a closed stage wants in flight; None in an open one."""
        span = self._span_at(at)
        return None if span.is_open else round(span.first + span.slope * (at - span.start))

    def _span_at(self, at: float) -> _Span:
        for span in self._spans:
            if at < span.end:
                return span
        return self._spans[-1]

    def requests_by(self, at: float) -> float:
        span = self._span_at(at)
        into = min(at, span.end) - span.start
        return span.requests_before + ((span.first + span.slope * into / 2) * into if span.is_open else 0.0)

    def time_of(self, requests: float) -> float:
        """When that many requests will have been due; never, if the stages end first."""
        for span in self._spans:
            wanted = max(0.0, requests - span.requests_before)
            root = span.first**2 + 2 * span.slope * wanted
            if span.is_open and root >= 0 and (speed := span.first + sqrt(root)) > 0:
                at = span.start + 2 * wanted / speed
                if at <= span.end:
                    return at
        return inf


class Pacer:
    """One worker's share of an open load, kept in requests so that episodes of any size average out."""

    def __init__(
        self, profile: Profile, place: int, of: int, rng: random.Random | None, start: float
    ) -> None:
        self._profile, self._of, self._rng = profile, of, rng
        self._lead = (place + 0.5) / of  # staggers the workers, and centres each episode on its share
        self._spent = profile.requests_by(start) / of if start else 0.0
        self._drift = 0.0  # how far chance has moved Poisson arrivals from even ones, in requests
        self._gaps: list[float] = []
        self._last_due = self._not_before = 0.0

    @property
    def left(self) -> float:
        """Requests to go."""
        return self._profile.requests / self._of - self._spent

    def due(self, cost: float) -> float:
        # Drift dies away towards the end, so that the total comes out right.
        bound = max(self.left - cost, 0.0) / 2
        position = self._spent + min(max(self._drift, -bound), bound) + cost * self._lead
        self._last_due = max(self._profile.time_of(position * self._of), self._not_before)
        return self._last_due

    def spend(self, cost: float) -> None:
        self._spent += cost
        self._drift += cost * (self._gap() - 1)

    def correct(self, extra: float, now: float) -> None:
        """This many more requests were sent than were spent. Fewer must not make a punctual start late."""
        self._spent += extra
        if extra < 0:
            self._not_before = max(self._not_before, min(now, self._last_due))

    def drop(self, cost: float, before: float) -> int:
        """Give up the starts that were due before then, and say how many they were."""
        if self.due(cost) >= before:
            return 0
        behind = self._profile.requests_by(before) / self._of - self._spent - self._drift
        starts = max(1, ceil(behind / cost - self._lead))
        self._spent += starts * cost
        return starts

    def _gap(self) -> float:
        if self._rng is None:
            return 1.0
        if not self._gaps:
            # Poisson arrivals given their number in a block, so the average holds in a short run too.
            drawn = [-log(1.0 - self._rng.random()) for _ in range(_BLOCK)]
            self._gaps = [gap * _BLOCK / sum(drawn) for gap in drawn]
        return self._gaps.pop()


def share(total: int, place: int, of: int) -> int:
    return total // of + (place < total % of)
