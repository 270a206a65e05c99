"""How many requests a service has shown that it can take at once. It has no clock."""

from dataclasses import dataclass

from tenantbleed.schedule.interleavings import WIDEST_BURST

# A service that makes requests queue gains nothing from more of them, and may deadlock: a common stack
# does once its 40 threads all wait for its 15 database connections.
WIDEST_WHERE_QUEUED = 48
FIRST_WIDTH = 8
STEPS = (1, 2, 4, FIRST_WIDTH, 16, 32, WIDEST_WHERE_QUEUED, WIDEST_BURST)

_NARROWEST = 2  # or nothing could overlap
_QUEUED = 0.4  # of the rise in latency that there would be if requests were served one at a time
_JITTER = 0.003  # seconds
_WIDER = 1.5  # times, for two widths to be worth comparing
_LEAST_COMPARED, _COMPARED_FOR_THE_WIDEST = 24, 500  # replies
_DOUBLED = (2.0, _JITTER)
_CROWDED = (2.5, 0.5)  # times the usual latency, plus seconds
_STRAINED = (2.5, 1.5)  # for the slowest reply of a burst
_FEW, _REMEMBERED = 4, 16  # replies in an average
_COLD = 3  # times slower than a later call, as an operation's first ones may be
_MOST_DOUBT = 64


@dataclass(slots=True)
class _Average:
    """An operation's latency at about one width."""

    seconds: float
    width: float
    count: int = 1

    def add(self, seconds: float, width: int) -> None:
        was_cold = self.count < _FEW and _COLD * seconds < self.seconds
        self.count = 1 if was_cold else min(self.count + 1, _REMEMBERED)
        self.seconds += (seconds - self.seconds) / self.count
        self.width += (width - self.width) / self.count


@dataclass(slots=True)
class _Sample:
    """Sums over the replies since the width was last decided."""

    count: int = 0
    took: float = 0.0
    at_narrowest: float = 0.0
    compared: int = 0
    rise: float = 0.0  # since a narrower width
    rise_if_queued: float = 0.0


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
        self._averages: dict[str, dict[int, _Average]] = {}  # by operation, and by doublings of the width
        # Each step back doubles the evidence that a step up takes, until the doubted width has been borne.
        self._doubt, self._doubted = 1, 0
        self._sample = _Sample()

    @property
    def widest_burst(self) -> int:
        """What bursts may work up to."""
        is_level = self.steady > WIDEST_WHERE_QUEUED
        return min(self.most, self._bearable_burst, WIDEST_BURST if is_level else WIDEST_WHERE_QUEUED)

    def room(self, count: int) -> int:
        """The most requests in flight once `count` more have left together."""
        learnt = max(self.steady, self.burst if count > 1 else FIRST_WIDTH)
        return max(min(learnt, self.most), self.least)

    def note(self, op: str, took: float, width: int) -> None:
        """For a lone request that worked or timed out. `width` were in flight as it left."""
        if width > self._widest_answered:
            self._widest_answered = width
        if self.least:
            return
        averages, doublings = self._averages.setdefault(op, {}), (width - 1).bit_length()
        if doublings in averages:
            averages[doublings].add(took, width)
        else:
            averages[doublings] = _Average(took, width)
        if not self.steady / 2 <= width <= max(self.steady, FIRST_WIDTH):
            return
        sample = self._sample
        sample.count += 1
        sample.took += took
        sample.at_narrowest += averages[min(averages)].seconds
        for below in (averages.get(doublings - 1), averages.get(doublings - 2)):
            if below and width >= _WIDER * below.width:
                sample.compared += 1
                sample.rise += took - below.seconds - _JITTER
                sample.rise_if_queued += below.seconds * (width / below.width - 1)
                break
        if sample.count % self.steady == 0:
            self._decide(sample)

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
        self._sample = _Sample()

    def _decide(self, sample: _Sample) -> None:
        is_known = sample.compared >= max(_LEAST_COMPARED, self.steady)
        took, usual = sample.took / sample.count, sample.at_narrowest / sample.count
        needed = _COMPARED_FOR_THE_WIDEST if self.steady >= WIDEST_WHERE_QUEUED else self.steady * self._doubt
        # Requests that leave in clumps are all slow, whatever the width as each left, and so hide a rise.
        has_doubled = self.steady > FIRST_WIDTH and _is_over(took, usual, _DOUBLED)
        if _is_over(took, usual, _CROWDED):
            self.was_crowded = True
            self._step_back(1)
        elif self.steady < FIRST_WIDTH:
            if sample.count >= self.steady * self._doubt:
                self._step_up()
        elif is_known and (has_doubled or sample.rise > _QUEUED * sample.rise_if_queued):
            self._step_back(FIRST_WIDTH)
        elif is_known and sample.compared >= needed:
            self._step_up()

    def _step_up(self) -> None:
        self._doubt = 1 if self.steady >= self._doubted else self._doubt
        self.steady, self._sample = min(_step_above(self.steady), self.most), _Sample()

    def _step_back(self, least: int) -> None:
        self._doubted, self.steady = self.steady, max(least, _step_below(self.steady))
        self._doubt, self._sample = min(2 * self._doubt, _MOST_DOUBT), _Sample()


def _step_above(width: int) -> int:
    return next((step for step in STEPS if step > width), WIDEST_BURST)


def _step_below(width: int) -> int:
    return max((step for step in STEPS if step < width), default=1)


def _is_over(took: float, usual: float, bound: tuple[float, float]) -> bool:
    return took > bound[0] * usual + bound[1]
