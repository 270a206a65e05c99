"""The search for the simplest file that shows a finding as reliably as any tried."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from time import monotonic

import msgspec
from msgspec.structs import replace

from tenantbleed.model.findings import Violation
from tenantbleed.model.replay_file import ReplayFile, Reproduction
from tenantbleed.replay import candidates
from tenantbleed.replay.candidates import complexity, is_racy, is_sequential
from tenantbleed.replay.editing import Candidate, is_leak
from tenantbleed.replay.runner import AttemptRunner

RELIABLE = 0.95

_MOST_MISSES = 24
_MEASURED = {True: 20, False: 10}  # attempts behind a file's stated rate, by whether it is racy
_SHARE_FOR_SEARCH = 0.8  # of the time; the rest is for measuring


class Damaged(Exception):
    """The service fails even a plain control, so a reproduction may be due to an earlier attempt."""


@dataclass
class _Score:
    attempts: int = 0
    hits: int = 0
    violation: Violation | None = None

    @property
    def rate(self) -> float:
        return self.hits / self.attempts if self.attempts else 0.0

    @property
    def misses(self) -> int:
        return self.attempts - self.hits


class Shrinker:
    """Its methods raise Stopped or Damaged, after which `best` still stands."""

    def __init__(
        self,
        runner: AttemptRunner,
        origin: ReplayFile,
        on_better: Callable[[ReplayFile], None],
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self._clock = clock
        self._runner, self._on_better, self._sequential = runner, on_better, is_sequential(origin)
        self._scores: dict[bytes, _Score] = {}
        self._adopted: list[Candidate] = []  # every file that has been the best, oldest first
        self._rate_needed = 0.0  # the rate that a simpler file must match
        self._shrunk = False
        self._primed: bool | None = None

    @property
    def best(self) -> ReplayFile | None:
        if not self._adopted:
            return None
        return replace(self.rated(self._adopted[-1].file), shrunk=self._shrunk, primed=self._primed)

    @property
    def case(self) -> Candidate | None:
        return self._adopted[-1] if self._adopted else None

    def rated(self, file: ReplayFile) -> ReplayFile:
        score = self._score(file)
        return replace(file, reproduces=Reproduction(score.attempts, score.hits) if score.attempts else None)

    async def start(self, cases: Iterable[Candidate], tries: int) -> bool:
        """Start from the first of `cases` that reproduces within `tries` attempts."""
        for case in cases:
            score = self._score(case.file)
            while score.attempts < tries and not score.hits:
                await self._try(case.file)
            if score.hits:
                self._rate_needed = score.rate  # the time may run out before the next lines end
                self._adopt(case)
                await self._reaches(case.file, min(self._hits_needed(case.file), 3), misses=4)
                self._rate_needed = score.rate
                self._adopt(case)
                return True
        return False

    async def shrink(self) -> None:
        until = self._clock() + _SHARE_FOR_SEARCH * (self._runner.deadline - self._clock())
        await self._improve_timing()
        while self._clock() < until:
            case = self._adopted[-1]
            mended = case.mended()
            if len(mended.file.steps) > len(case.file.steps) and await self._adopt_if_reliable(mended):
                continue
            for candidate in candidates.simpler(case):
                if self._clock() >= until:
                    return
                if complexity(candidate.file) < complexity(case.file) and await self._adopt_if_reliable(
                    candidate
                ):
                    break
            else:
                if not await self._improve_timing():
                    self._shrunk = True
                    return

    async def conclude(self) -> None:
        """Find out whether the leak needs the owner to read first, and measure the best file's rate."""
        await self._test_priming()
        flaky, earlier = self._adopted[-1], self._adopted[-2::-1]
        await self.measure(flaky.file)
        if self._score(flaky.file).rate >= min(self._rate_needed, RELIABLE):
            return
        # A flaky file was adopted by luck. Try it with other timings, and then the files before it.
        self._rate_needed = self._score(flaky.file).rate
        for case in (*candidates.steadier(flaky), *earlier[:3]):
            if await self._reaches(case.file, _MEASURED[True], misses=1):
                self._shrunk = self._shrunk and complexity(case.file) <= complexity(flaky.file)
                self._adopt(case)
                return
        # Simpler files were held to a rate that this one does not have, so search again.
        self._shrunk = False
        await self.shrink()
        await self.measure(self._adopted[-1].file)

    async def measure(self, file: ReplayFile) -> None:
        """Count attempts as `replay` does, even if the service is damaged."""
        score = self._score(file)
        while score.attempts < _MEASURED[is_racy(file)]:
            attempt = await self._runner.attempt(file, short_window=True, sequential=self._sequential)
            score.attempts += 1
            score.hits += attempt.reproduced

    async def _test_priming(self) -> None:
        file = candidates.unprimed(self._adopted[-1], lags=self._runner.session.most_polls > 1)
        if file is not None and self._shrunk:
            await self._reaches(file, 1, misses=self._misses_allowed(2) + 1)
            score = self._score(file)
            # If the leaked record is not one of the file's, the control's read is what primed the leak.
            self._primed = not score.hits or (
                self._sequential and (not score.violation or score.violation.fixture is None)
            )

    async def _improve_timing(self) -> bool:
        """Trade a flaky file for one with other timings that never misses."""
        if self._rate_needed >= RELIABLE:
            return False
        for case in candidates.steadier(self._adopted[-1]):
            if await self._reaches(case.file, 6, misses=0):
                self._rate_needed = 1.0
                self._adopt(case)
                return True
        return False

    async def _adopt_if_reliable(self, case: Candidate) -> bool:
        hits = self._hits_needed(case.file)
        if any(_key(case.file) == _key(earlier.file) for earlier in self._adopted):
            return False
        # Most candidates never reproduce, so give up on one sooner if it has not yet done so once.
        if not await self._reaches(case.file, 1, misses=self._misses_allowed(2)):
            return False
        if not await self._reaches(case.file, hits, misses=self._misses_allowed(hits)):
            return False
        # The control's write and delete can stand in for steps that a reader of the file needs to see.
        if self._leaks_its_own(self._adopted[-1].file) and not self._leaks_its_own(case.file):
            return False
        self._rate_needed = max(self._rate_needed, self._score(case.file).rate)
        self._adopt(case)
        return True

    def _leaks_its_own(self, file: ReplayFile) -> bool:
        violation = self._score(file).violation
        return is_leak(file.code) and violation is not None and violation.fixture is not None

    def _hits_needed(self, file: ReplayFile) -> int:
        if file.background or not is_leak(file.code):
            return 2 if is_racy(file) else 1
        return 5 if is_racy(file) else 2

    def _misses_allowed(self, hits: int) -> int:
        if self._rate_needed >= RELIABLE:
            return 0
        return min(ceil(1.25 * hits * (1 - self._rate_needed) / max(self._rate_needed, 0.01)), _MOST_MISSES)

    async def _reaches(self, file: ReplayFile, hits: int, *, misses: int) -> bool:
        score = self._score(file)
        while score.hits < hits and score.misses <= misses:
            await self._try(file)
        return score.misses <= misses

    async def _try(self, file: ReplayFile) -> None:
        attempt = await self._runner.attempt(file, short_window=True, sequential=self._sequential)
        if attempt.damaged and not self._sequential:
            raise Damaged
        score = self._score(file)
        score.attempts += 1
        # A cache with one entry for everyone keeps serving an earlier attempt's record.
        score.hits += attempt.reproduced if attempt.damaged else attempt.fresh
        score.violation = score.violation or attempt.violation

    def _adopt(self, case: Candidate) -> None:
        if violation := self._score(case.file).violation:
            subject = case.subject if violation.fixture is None else violation.fixture
            case = Candidate(replace(case.file, shows_at=violation.event.step), subject, case.abilities)
        else:
            case = case.having(replace(case.file, shows_at=None))
        if self._adopted and _key(self._adopted[-1].file) == _key(case.file):
            self._adopted.pop()
        self._adopted.append(case)
        self._on_better(self.best or case.file)

    def _score(self, file: ReplayFile) -> _Score:
        return self._scores.setdefault(_key(file), _Score())


def _key(file: ReplayFile) -> bytes:
    return msgspec.msgpack.encode((file.cast, file.fixtures, file.steps, file.background))
