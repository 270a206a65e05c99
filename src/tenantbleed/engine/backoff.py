"""The pace that a service which throttles will bear, learnt from its replies. It has no clock."""

from collections import deque
from itertools import islice
from math import inf

SAME_PAUSE = 0.05  # seconds: a pause that ends no later than this after another is not worth passing on

_FIRST_GUESS = 1.0  # of the wait, where no Retry-After is given
_GUESS_STEP = 3  # a guess grows so much after a pause that was too short, and otherwise shrinks as much
_MARGIN = 0.9  # of the rate that got through
_LEAST_CUT, _DEEPEST_CUT = 0.85, 0.6
_GROWTH = 1.02  # for each second at full pace
_RARE = 7  # with this many answers for each throttled request, the pauses alone are polite enough
_HOPELESS_PAUSES, _HOPELESS_SECONDS = 20, 120.0  # with nothing let through
_IMPATIENT = 1.0  # a plan that will not wait this long gets the pauses, and no lower pace
_REMEMBERED = 8192
_ENOUGH_PROOF = 256  # answers, for the widest burst
_ANSWERS_FOR_EACH_IN_A_BURST = 4
# So many throttled among fewer than so many answers slow a run. Chance all but never gives that.
_FIRST_SIGNS = ((5, 4), (8, 48))


class Backoff:
    def __init__(self, longest_wait: float) -> None:
        self.rate = inf  # requests a second
        self.slowed_to: float | None = None  # the rate just after it was last lowered
        self.paused_until = -inf
        self.throttled = 0
        self.answers: deque[float] = deque(maxlen=_REMEMBERED)  # when each came, unless it was throttled
        self._longest_wait = longest_wait
        self._paused_at = self._slowed_until = self._fruitless_since = -inf
        self._fruitless = 0  # pauses after which nothing got through
        self._guess = _FIRST_GUESS
        self._usual_gap = 0.0  # answers between two pauses
        self._sporadic: deque[float] = deque(maxlen=max(_FIRST_SIGNS)[0])

    @property
    def is_hopeless(self) -> bool:
        """Waiting has not helped, as with a quota that is used up."""
        if self.answers and self.answers[-1] > self.paused_until:
            return False
        waited = self.paused_until - self._fruitless_since
        return self._fruitless >= _HOPELESS_PAUSES or (self._fruitless > 1 and waited > _HOPELESS_SECONDS)

    @property
    def has_met_throttling(self) -> bool:
        return bool(self.throttled or self._sporadic)

    def proven_burst(self, narrowest: int) -> int:
        """A new pace is a guess, so bursts widen only as it holds. While all is refused they are pairs."""
        since = sum(at > self.paused_until for at in islice(reversed(self.answers), _ENOUGH_PROOF))
        is_shut = self._fruitless > 1 and not since
        return 2 if is_shut else max(narrowest, since // _ANSWERS_FOR_EACH_IN_A_BURST)

    def is_sporadic(self, now: float) -> bool:
        """Some services throttle a request now and then at any pace. Only that request waits then."""
        if self.throttled or self._paused_at > -inf:
            return False
        self._sporadic.append(now)
        return not any(self._is_dense(throttles, answers) for throttles, answers in _FIRST_SIGNS)

    def _is_dense(self, throttles: int, answers: int) -> bool:
        if len(self._sporadic) < throttles:
            return False
        return len(self.answers) < answers or self.answers[-answers] <= self._sporadic[-throttles]

    def note_throttled(self, sent_at: float, now: float, retry_after: float | None) -> None:
        self.throttled += 1
        if sent_at <= self._paused_at:  # it was already on its way, so it says nothing of the new pace
            self.extend_pause(now, retry_after or 0.0)
        else:
            self.slow_down(now, retry_after)

    def is_slowed_at(self, now: float) -> bool:
        """Whether a pause is under way for which the pace has been lowered."""
        return now < self._slowed_until

    def extend_pause(self, now: float, seconds: float) -> None:
        self.paused_until = max(self.paused_until, now + min(seconds, self._longest_wait))

    def slow_down(self, now: float, retry_after: float | None) -> None:
        """Begins a pause, and lowers the pace that follows it."""
        gap = sum(at > self.paused_until for at in self.answers)
        is_first = self._paused_at == -inf
        # What came before the first pause may have been a saved-up allowance, and says little of the rate.
        sustained = inf if is_first or not gap else gap / (now - self._fruitless_since)
        if not is_first:
            self._usual_gap = (self._usual_gap + gap) / 2 if self._usual_gap else gap
        if gap or is_first:
            self._fruitless, self._fruitless_since = 0, now
        guess = self._guess * _GUESS_STEP if self._fruitless else self._guess / _GUESS_STEP
        self._guess = min(max(guess, _FIRST_GUESS), self._longest_wait)
        wait = min(retry_after or self._guess, self._longest_wait)
        self._fruitless += 1
        if self._longest_wait >= _IMPATIENT:
            self.rate = self.slowed_to = self._lowered(now, wait, sustained)
        self._paused_at, self._slowed_until = now, now + wait
        self.extend_pause(now, wait)

    def note_paced(self, count: int) -> None:
        """The pace held these requests back, so try a slightly higher one."""
        self.rate *= _GROWTH ** min(count / self.rate, 1.0)

    def _lowered(self, now: float, wait: float, sustained: float) -> float:
        # Most limits are counted over a second or more, whatever wait they ask for.
        recent = [at for at in self.answers if at > now - max(2.0, 10 * wait)]
        bearable = _MARGIN * len(recent) / max(now - min(recent, default=now) + wait, min(1.0, 2 * wait))
        if self.rate < inf:
            bearable = min(bearable, sustained)
            bearable = max(bearable, _DEEPEST_CUT * self.rate) if self._usual_gap >= _RARE else bearable
            bearable = min(max(bearable, self.rate / 8), _LEAST_CUT * self.rate)
        # Some services throttle now and then at any pace, and must not bring the run to a standstill.
        floor = max(0.5, self._usual_gap / 10 if self._usual_gap >= _RARE else 0.0) / wait
        return min(self.rate, max(bearable, floor))
