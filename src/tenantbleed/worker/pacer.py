"""When each episode is due: paced from the start of the load, never from the last reply. It has no clock."""

import random
from collections.abc import Sequence
from math import inf, log, sqrt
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

    def in_flight(self, at: float) -> int | None:
        """How many episodes a closed stage wants in flight; None in an open one."""
        span = next((span for span in self._spans if at < span.end), self._spans[-1])
        return None if span.is_open else round(span.first + span.slope * (at - span.start))

    def requests_by(self, at: float) -> float:
        span = next((span for span in self._spans if at < span.end), self._spans[-1])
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
        self._gaps: list[float] = []

    def due(self, cost: float) -> float:
        return self._profile.time_of((self._spent + cost * self._lead) * self._of)

    def spend(self, cost: float) -> None:
        self._spent += cost * self._gap()

    def correct(self, extra: float) -> None:
        """An episode sent this many more requests than it had steps."""
        self._spent += extra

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
