"""Replaying and shrinking one file, from the first login to the last teardown."""

from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from math import ceil, log
from time import monotonic

import uvloop

from tenantbleed.engine.signals import catching_interrupts
from tenantbleed.engine.standalone import open_standalone
from tenantbleed.model.errors import UsageError
from tenantbleed.model.replay_file import ReplayFile, Reproduction
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.schema import Plan
from tenantbleed.replay.candidates import is_sequential, shortcuts
from tenantbleed.replay.checking import is_single_use, misfits
from tenantbleed.replay.editing import Candidate
from tenantbleed.replay.runner import AttemptRunner, Stopped
from tenantbleed.replay.shrinking import Damaged, Shrinker

_SINGLE_USE = "an attempt revokes an existing account"
_TOLERABLE_MISS = 0.05
_UNANSWERED_TO_GIVE_UP = 2
_TRIES_TO_START = range(10, 101)


@dataclass
class Replayed:
    stated: Reproduction | None = None  # the file's own rate
    attempts: int = 0
    reproduced: int = 0
    controlled: int = 0  # attempts in which it showed, or would have
    other_codes: set[str] = field(default_factory=set)
    reason: str = ""  # why the last uncontrolled attempt was so
    interrupted: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def doubt(self) -> str | None:
        """Why not seeing the finding does not show that it is gone."""
        if self.other_codes:
            return f"it showed {', '.join(sorted(self.other_codes))} instead"
        if self.interrupted:
            return "it was interrupted"
        if 2 * self.controlled <= self.attempts:
            return f"{self.controlled} of {self.attempts} attempts were controlled ({self.reason})"
        if not (self.stated and self.stated.reproduced):
            how = "never reproduced" if self.stated and self.stated.attempts else "was never replayed"
            return f"the file {how}, even before any fix. Run `shrink` on the unfixed service"
        if self.controlled < (needed := attempts_needed(self.stated)):
            rate = f"{self.stated.reproduced} times in {self.stated.attempts}"
            return f"the file reproduces {rate}, so it takes {needed} controlled attempts. Raise --times"
        return None

    @property
    def exit_code(self) -> int:
        return 1 if self.reproduced else 3 if self.doubt else 0


@dataclass
class Shrunk:
    file: ReplayFile | None = None  # None if it did not reproduce
    stopped: str = ""  # why the search ended early
    warnings: list[str] = field(default_factory=list)


def attempts_needed(stated: Reproduction) -> int:
    """How many attempts bring the chance that all of them miss down to 5%."""
    return ceil(log(_TOLERABLE_MISS) / log(1 - stated.rate)) if 0 < stated.rate < 1 else 1


def replay_file(plan: Plan, file: ReplayFile, times: int) -> Replayed:
    _check_fit(plan, file)
    if not is_single_use(file.scenario, plan):
        return uvloop.run(_replay(plan, file, times))
    result = uvloop.run(_replay(plan, file, 1))
    result.warnings.append(f"{_SINGLE_USE}, so there was only one. Restore it before the next replay")
    return result


def shrink_file(
    plan: Plan, file: ReplayFile, seconds: float, on_better: Callable[[ReplayFile], None] = lambda _: None
) -> Shrunk:
    _check_fit(plan, file)
    if is_single_use(file.scenario, plan):
        raise UsageError(f"{_SINGLE_USE}, and shrinking takes many. Restore it in [[setup.user]].")
    return uvloop.run(_shrink(plan, file, seconds, on_better))


def _check_fit(plan: Plan, file: ReplayFile) -> None:
    if misfit := next(misfits(file, Abilities(plan)), None):
        raise UsageError(f"the replay file does not fit this plan: {misfit}.")


async def _replay(plan: Plan, file: ReplayFile, times: int) -> Replayed:
    result, unanswered, showed = Replayed(file.reproduces), 0, False
    async with _own_runner(plan, file, result.warnings) as runner:
        try:
            while result.attempts < times and unanswered < _UNANSWERED_TO_GIVE_UP:
                attempt = await runner.attempt(file, short_window=showed, sequential=is_sequential(file))
                showed, unanswered = attempt.reproduced, unanswered + 1 if attempt.silent else 0
                result.attempts += 1
                result.reproduced += attempt.reproduced
                result.controlled += attempt.controlled
                result.other_codes |= attempt.other_codes
                result.reason = attempt.reason or result.reason
        except Stopped:
            result.interrupted = True
    return result


async def _shrink(
    plan: Plan, file: ReplayFile, seconds: float, on_better: Callable[[ReplayFile], None]
) -> Shrunk:
    result = Shrunk()
    async with _own_runner(plan, file, result.warnings) as runner:
        runner.deadline = monotonic() + seconds
        shrinker, case = Shrinker(runner, file, on_better), Candidate.guessed(file, runner.session.abilities)
        needed = 2 * attempts_needed(file.reproduces) if file.reproduces else 0
        tries = min(max(needed, _TRIES_TO_START.start), _TRIES_TO_START[-1])
        try:
            if await shrinker.start([case], tries) or await shrinker.start(shortcuts(case), 1):
                await shrinker.shrink()
                await shrinker.conclude()
        except Stopped:
            result.stopped = "it was interrupted" if runner.session.stopping else "the time ran out"
        except Damaged:
            result.stopped = "the service misbehaves even in a plain control. Restart it, or add [ops.reset]"
        result.file = shrinker.best
        if result.file is None and runner.why_uncontrolled:
            result.warnings.append(f"no attempt was controlled ({runner.why_uncontrolled})")
    return result


@asynccontextmanager
async def _own_runner(plan: Plan, file: ReplayFile, warnings: list[str]) -> AsyncIterator[AttemptRunner]:
    def stop() -> None:
        """The first Ctrl-C skips to the clean-up; a second goes to whatever handled it before."""
        session.stopping = True
        handlers.close()

    async with open_standalone(plan) as session:
        session.admission.width.least = file.background.concurrency if file.background else 0
        runner = AttemptRunner(session)
        runner.ops = [file.op] if file.op else []
        with ExitStack() as handlers:
            handlers.enter_context(catching_interrupts()).on_first = stop
            yield runner
        if count := sum(len(leftover.fixtures or ()) for leftover in runner.episodes.leftovers):
            warnings.append(f"up to {count} of its records could not be removed")
    warnings += [*session.meter.tally.warnings, *session.failed_teardowns]
