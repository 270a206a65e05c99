"""How many requests a service has shown that it can take at once. It has no clock."""

from dataclasses import dataclass

from tenantbleed.schedule.interleavings import WIDEST_BURST

# A service that makes requests queue gains nothing from more of them, and may deadlock: a common stack
# does once its 40 threads all wait for its 15 database connections.
WIDEST_WHERE_QUEUED = 48
FIRST_WIDTH = 8
STEPS = (1, 2, 4, FIRST_WIDTH, 16, 32, WIDEST_WHERE_QUEUED, WIDEST_BURST)

_NARROWEST = 2  # or nothing could overlap
_QUEUED = (1.5, 0.003)  # times the usual latency, plus seconds
_CROWDED = (2.5, 0.5)
_STRAINED = (2.5, 1.5)  # for the slowest reply of a burst
_MOST_DOUBT = 64


@dataclass(slots=True)
class _Usual:
    """An operation's latency at the narrowest width at which it has been seen."""

    seconds: float
    width: int


class Width:
    """Steady traffic widens while latency stays level, and bursts while each is answered in good time."""

    def __init__(self) -> None:
        self.steady = 1  # episodes that may send together
        self.burst = FIRST_WIDTH
        self.most = WIDEST_BURST  # which a stall lowers for good
        self.least = 0  # the level of a load that the user set, which is kept whatever happens
        self.stalled_at: int | None = None  # the narrowest width that has stalled the service
        self.was_crowded = False
        self._bearable_burst = WIDEST_BURST
        self._widest_answered = 0
        self._usual: dict[str, _Usual] = {}
        self._doubt = 1  # each step back doubles the evidence that the next step up takes
        self._begin_sample()

    @property
    def widest_burst(self) -> int:
        """What bursts may work up to."""
        is_level = self.steady >= WIDEST_WHERE_QUEUED
        return min(self.most, self._bearable_burst, WIDEST_BURST if is_level else WIDEST_WHERE_QUEUED)

    def room(self, count: int) -> int:
        """The most requests in flight once `count` more have left together."""
        learnt = max(self.steady, self.burst if count > 1 else FIRST_WIDTH)
        return max(min(learnt, self.most), self.least)

    def note(self, op: str, took: float, width: int) -> None:
        """For a lone request that worked or timed out. `width` were in flight as it left."""
        self._widest_answered = max(self._widest_answered, width)
        usual = self._usual.get(op)
        if usual is None or 2 * width <= usual.width:
            usual = self._usual[op] = _Usual(took, width)
        elif width < 2 * usual.width:
            usual.seconds += (took - usual.seconds) / 4
        if not self.steady / 2 <= width <= max(self.steady, FIRST_WIDTH):
            return
        if width >= 2 * usual.width:
            self._compared += 1
            self._took += took
            self._expected += usual.seconds
        self._seen += 1
        if self._seen >= self.steady * self._doubt:
            self._decide()

    def note_burst(self, count: int, slowest: float, usual: float, failures: int) -> None:
        if 4 * failures > count:
            self._bearable_burst = max(FIRST_WIDTH // 2, count // 2)
        elif _is_over(slowest, usual, _STRAINED):
            self._bearable_burst, self.was_crowded = count, True
        else:
            self._widest_answered = max(self._widest_answered, count)
            self.burst = max(self.burst, _step_above(count) if count >= self.burst else 0)
        self.burst = min(self.burst, self.widest_burst)

    def note_stall(self, width: int) -> None:
        """A stall far below a width that the service has borne has some other cause, such as a restart."""
        if 2 * width > self._widest_answered:
            self.stay_below(width)

    def stay_below(self, width: int) -> None:
        self.stalled_at = min(width, self.stalled_at or width)
        self.most = self._widest_answered = max(_NARROWEST, _step_below(self.stalled_at // 2 + 1))
        self.steady, self.burst = min(self.steady, self.most), min(self.burst, self.most)
        self._begin_sample()

    def _decide(self) -> None:
        compared = self._compared or 1
        took, usual = self._took / compared, self._expected / compared
        if _is_over(took, usual, _CROWDED):
            self.was_crowded = True
            self._step_back(1)
        elif self.steady < FIRST_WIDTH:
            self.steady = min(_step_above(self.steady), self.most)
        elif 4 * self._compared < self.steady:
            return  # too few of the operations have been seen at a narrower width
        elif _is_over(took, usual, _QUEUED):
            self._step_back(FIRST_WIDTH)
        else:
            self._doubt = max(1, self._doubt // 2) if self.steady > FIRST_WIDTH else self._doubt
            self.steady = min(_step_above(self.steady), self.most)
        self._begin_sample()

    def _step_back(self, least: int) -> None:
        self.steady = max(least, _step_below(self.steady))
        self._doubt = min(2 * self._doubt, _MOST_DOUBT)

    def _begin_sample(self) -> None:
        self._seen = self._compared = 0
        self._took = self._expected = 0.0


def _step_above(width: int) -> int:
    return next((step for step in STEPS if step > width), WIDEST_BURST)


def _step_below(width: int) -> int:
    return max((step for step in STEPS if step < width), default=1)


def _is_over(took: float, usual: float, bound: tuple[float, float]) -> bool:
    return took > bound[0] * usual + bound[1]
