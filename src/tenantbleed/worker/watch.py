"""Records that are planted as a run begins, and probed from then on: an indexer may drop a tenant late."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import NamedTuple

from msgspec.structs import replace

from tenantbleed.engine.episode import EpisodeRun
from tenantbleed.engine.gate import Passage, SweepGates
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.model.history import History
from tenantbleed.scenarios.verdict import judge
from tenantbleed.schedule.quiet import resource_under_test

_LONGEST_PAUSE = 30.0


def split_watched(episode: Episode) -> tuple[Episode, list[Step]]:
    """The steps that plant the record, and those that are sent once it has aged."""
    planting = tuple(step for step in episode.steps if not step.age)
    return replace(episode, steps=planting), [step for step in episode.steps if step.age]


class _Watched(NamedTuple):
    run: EpisodeRun
    steps: list[Step]
    planted_at: float

    def aged(self, expect: str) -> list[Step]:
        """A replay must wait as long before it sends the same step."""
        age = round(perf_counter() - self.planted_at + 0.1, 1)
        return [replace(step, age=age) for step in self.steps if step.expect == expect]


class Watch:
    def __init__(self) -> None:
        self.gates: SweepGates | None = None  # the sweep's, whose races a round must not disturb
        self._watched: list[_Watched] = []
        self._turn = asyncio.Lock()
        self._probing: asyncio.Task[None] | None = None
        self._is_halted = False

    def add(self, run: EpisodeRun, steps: list[Step]) -> None:
        run.exchange.is_unplanned = True
        steps = [step for step in steps if run.session.plan.ops[step.op].budget is None]
        self._watched.append(_Watched(run, steps, perf_counter()))

    async def keep(self) -> None:
        """Rounds come further and further apart. It runs until it is cancelled."""
        pause = 1.0
        while True:
            await asyncio.sleep(pause)
            if self._watched:
                pause = min(2 * pause, _LONGEST_PAUSE)
                await self._round(self._probe)

    async def finish(self, score: Callable[[EpisodeRun, History], object]) -> None:
        await self._round(self._probe)
        await self._round(partial(_read_back, score))
        watched, self._watched = self._watched, []
        for run, _, _ in watched:
            await run.end_sessions()

    def halt(self) -> None:
        """A run that is stopping does not wait for a probe, which a stalled target may never answer."""
        self._is_halted = True
        if self._probing:
            self._probing.cancel()

    async def _round(self, visit: Callable[[_Watched], Awaitable[None]]) -> None:
        async with self._turn, asyncio.TaskGroup() as tasks:
            if self._watched and not self._is_halted:
                self._probing = tasks.create_task(self._visit_all(visit))

    async def _visit_all(self, visit: Callable[[_Watched], Awaitable[None]]) -> None:
        unvisited = iter(list(self._watched))

        async def take_turns() -> None:
            for watched in unvisited:
                await visit(watched)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._watched[0].run.session.admission.width.steady):
                tasks.create_task(take_turns())

    async def _probe(self, watched: _Watched) -> None:
        run, probes = watched.run, watched.aged("probe")
        if gate := probes and self.gates and Passage(self.gates, resource_under_test(run.episode)):
            await gate.enter()
        try:
            run.exchange.unanswered = 0
            for step in probes:
                if not (run.exchange.unanswered or run.session.stopping):
                    await run.send_extra(step)
        finally:
            run.exchange.close()
            if gate:
                gate.leave()


async def _read_back(score: Callable[[EpisodeRun, History], object], watched: _Watched) -> None:
    """A record that has gone is a loss only if older ones remain, which rules out expiry and eviction."""
    run = watched.run
    if watched.aged("keep") and not run.session.stopping:
        history = await run.resume(watched.aged("find"))
        if not judge(run.session.abilities, history).failed_controls:
            history = await run.resume(watched.aged("keep"))
        score(run, history)
