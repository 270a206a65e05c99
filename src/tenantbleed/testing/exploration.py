"""Searches the orders of tenants' turns for one that fails, simplest first.

An order is simpler if it interrupts a tenant fewer times. Going by that count (Musuvathi and Qadeer's
iterative context bounding) makes the first failure a simplest one, and needs no step counts in advance.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Final, Generic, TypeVar

from tenantbleed.schedule.orders import round_robin, shuffled
from tenantbleed.testing import seeds
from tenantbleed.testing.leaks import LeakReport, Observed, Surface
from tenantbleed.testing.scenario import IsolationScenario
from tenantbleed.testing.turns import PATIENCE_S, TIMEOUT_S, DeadlockError, Run, Turns, called, following

T = TypeVar("T")

_LONGEST_STREAK: Final = 100
_MOST_SHRINK_ATTEMPTS: Final = 200


@dataclass(frozen=True)
class Exploration:
    """How much a search that found nothing had covered."""

    orders: int
    exhaustive: bool
    seed: int


class FailingOrderError(AssertionError):
    """An order of turns fails. Its cause is the failure itself."""

    def __init__(self, message: str, order: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.order = list(order)


@dataclass(frozen=True)
class _Trial:
    order: list[str]
    offered: list[list[str]]
    error: BaseException | None

    def interrupts(self, turn: int, tenant: str) -> bool:
        """Whether giving `turn` to `tenant` stops another that could have gone on."""
        return turn > 0 and self.order[turn - 1] != tenant and self.order[turn - 1] in self.offered[turn]

    @property
    def interruptions(self) -> int:
        return sum(self.interrupts(turn, tenant) for turn, tenant in enumerate(self.order))


@dataclass
class _Search(Generic[T]):
    scenario: IsolationScenario
    run: Run[T]
    setup: Callable[[], object]
    check: Callable[[dict[str, T], Any], object]
    patience: float
    timeout: float
    tried: int = 0
    exhaustive: bool = False

    async def attempt(self, order: Sequence[str]) -> _Trial:
        self.tried += 1
        state = await called(self.setup)
        turns = Turns(self.scenario, self.run, self.patience, self.timeout)
        try:
            results = await turns.play(following(order, _uninterrupted), state)
            if await called(self.check, results, state) is False:
                raise AssertionError("check returned False")
        except BaseException as error:
            # pytest.fail raises no Exception, and the kit must work where pytest is not installed.
            if not isinstance(error, Exception) and type(error).__name__ != "Failed":
                raise
            return _Trial(turns.order, turns.offered, error)
        return _Trial(turns.order, turns.offered, None)

    async def systematically(self, bound: int) -> _Trial:
        """The first trial that fails, or else the last."""
        trial = await self.attempt([])
        forks: list[tuple[int, _Trial, int, str]] = []
        fixed = cost = 0
        while trial.error is None:
            forks += [
                (cost + trial.interrupts(turn, tenant), trial, turn, tenant)
                for turn in range(fixed, len(trial.order))
                for tenant in trial.offered[turn]
                if tenant != trial.order[turn]
            ]
            self.exhaustive = not forks
            if not forks or self.tried >= bound:
                break
            forks.sort(key=lambda fork: fork[0])
            del forks[bound + 1 :]
            cost, parent, turn, tenant = forks.pop(0)
            fixed = turn + 1
            trial = await self.attempt([*parent.order[:turn], tenant])
        return trial

    async def by_sampling(self, turns: Sequence[str], samples: int, rng: random.Random) -> _Trial | None:
        """A failing trial, simplified, among round robin and seeded shuffles of `turns`."""
        actors = sorted(map(self.scenario.tenants.index, turns))
        free = [()] * len(actors)
        for sample in range(samples):
            items = shuffled(actors, free, rng) if sample else round_robin(actors, free)
            trial = await self.attempt([self.scenario.tenants[actors[item]] for item in items])
            if trial.error is not None:
                return trial if _was_stuck(trial) else await self._shrink(trial)
        return None

    async def _shrink(self, best: _Trial) -> _Trial:
        candidates = _joinings(best.order)
        for _ in range(_MOST_SHRINK_ATTEMPTS):
            if (order := next(candidates, None)) is None:
                break
            trial = await self.attempt(order)
            if type(trial.error) is type(best.error) and trial.interruptions < best.interruptions:
                best, candidates = trial, _joinings(trial.order)
        return best


def _uninterrupted(taken: Sequence[str], ready: Sequence[str]) -> str:
    """Lets a tenant go on, unless it has had so many turns that it may be polling for another's work."""
    if not taken or taken[-1] not in ready:
        return ready[0]
    last = taken[-1]
    if taken[-_LONGEST_STREAK:].count(last) == _LONGEST_STREAK:
        return ready[(ready.index(last) + 1) % len(ready)]
    return last


def _joinings(order: Sequence[str]) -> Iterator[list[str]]:
    """`order` cut short, and with each two neighbouring streaks swapped, which joins them to their kin."""
    streaks = [list(streak) for _, streak in groupby(order)]
    for at in range(1, len(streaks)):
        yield [tenant for streak in streaks[:at] for tenant in streak]
    for at in range(1, len(streaks)):
        swapped = [*streaks[: at - 1], streaks[at], streaks[at - 1], *streaks[at + 1 :]]
        yield [tenant for streak in swapped for tenant in streak]


def _was_stuck(trial: _Trial) -> bool:
    """Such a failure takes seconds each time, so it is not run again."""
    return isinstance(trial.error, DeadlockError | TimeoutError)


def _check_for_leaks(scenario: IsolationScenario, results: dict[str, T]) -> None:
    leaks = [
        f"leak to {tenant!r}: {leak}"
        for tenant, result in results.items()
        for leak in LeakReport.over(
            scenario, tenant=tenant, observed=[Observed(Surface.OUTPUT, result)]
        ).leaks
    ]
    if leaks:
        raise AssertionError("\n".join(leaks))


async def explore(
    scenario: IsolationScenario,
    run: Run[T],
    *,
    setup: Callable[[], object] = dict,
    check: Callable[[dict[str, T], Any], object] | None = None,
    bound: int = 1000,
    samples: int = 200,
    seed: int | None = None,
    patience: float = PATIENCE_S,
    timeout: float = TIMEOUT_S,
) -> Exploration:
    """Runs `run(tenant, step)` in every order of turns, and raises FailingOrderError if one fails.

    `setup` makes a fresh `step.state` for each order. An order fails if `run` or `check(results, state)`
    raises; without a `check`, also if a tenant's result holds another's sentinel. Where there are more
    orders than `bound`, the simplest `bound` are followed by `samples` drawn from the seed.
    """
    __tracebackhide__ = True
    if bound < 1 or samples < 0:
        raise ValueError(f"bound must be at least 1 and samples at least 0, not {bound} and {samples}")
    seed = seeds.DEFAULT.take() if seed is None else seed
    check = check or (lambda results, _: _check_for_leaks(scenario, results))
    search = _Search(scenario, run, setup, check, patience, timeout)
    trial = await search.systematically(bound)
    if trial.error is None and not search.exhaustive:
        trial = await search.by_sampling(trial.order, samples, random.Random(seed)) or trial
    if trial.error is None:
        return Exploration(search.tried, search.exhaustive, seed)
    lines = [
        f"{type(trial.error).__name__}: {trial.error}",
        f"Simplest failing order found ({search.tried} tried, seed {seed}). To repeat it:",
        f"  interleaved(scenario, run, order={trial.order!r}{'' if setup is dict else ', setup=...'})",
    ]
    if not _was_stuck(trial) and (await search.attempt(trial.order)).error is None:
        lines.append("It passed when run again: state outlives an order, or timing or chance plays a part.")
    raise FailingOrderError("\n".join(lines), trial.order) from trial.error
