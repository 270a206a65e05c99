"""Records that are planted as a run begins, and probed from then on: an indexer may drop a tenant late."""

import asyncio
from time import perf_counter

from msgspec.structs import replace

from tenantbleed.engine.episode import EpisodeRun
from tenantbleed.engine.gate import Passage, SweepGates
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.schedule.quiet import resource_under_test

_LONGEST_PAUSE = 30.0


def split_watched(episode: Episode) -> tuple[Episode, list[Step]]:
    """The steps that plant the record, and the probes."""
    planting = tuple(step for step in episode.steps if not step.age)
    return replace(episode, steps=planting), [step for step in episode.steps if step.age]


class Watch:
    def __init__(self) -> None:
        self.gates: SweepGates | None = None  # the sweep's, whose races a round must not disturb
        self._watched: list[tuple[EpisodeRun, list[Step], float]] = []
        self._turn = asyncio.Lock()
        self._probing: asyncio.Task[None] | None = None
        self._is_halted = False

    def add(self, run: EpisodeRun, probes: list[Step]) -> None:
        run.exchange.is_unplanned = True
        probes = [step for step in probes if run.session.plan.ops[step.op].budget is None]
        self._watched.append((run, probes, perf_counter()))

    async def keep(self) -> None:
        """Rounds come further and further apart. It runs until it is cancelled."""
        pause = 1.0
        while True:
            await asyncio.sleep(pause)
            if self._watched:
                pause = min(2 * pause, _LONGEST_PAUSE)
                await self._round()

    async def finish(self) -> None:
        await self._round()
        watched, self._watched = self._watched, []
        for run, _, _ in watched:
            await run.end_sessions()

    def halt(self) -> None:
        """A run that is stopping does not wait for a probe, which a stalled target may never answer."""
        self._is_halted = True
        if self._probing:
            self._probing.cancel()

    async def _round(self) -> None:
        async with self._turn, asyncio.TaskGroup() as tasks:
            if not self._is_halted:
                self._probing = tasks.create_task(self._probe())

    async def _probe(self) -> None:
        watched = iter(list(self._watched))

        async def take_turns() -> None:
            for run, probes, planted_at in watched:
                await self._probe_one(run, probes, planted_at)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._watched[0][0].session.admission.width.steady if self._watched else 0):
                tasks.create_task(take_turns())

    async def _probe_one(self, run: EpisodeRun, probes: list[Step], planted_at: float) -> None:
        if gate := self.gates and Passage(self.gates, resource_under_test(run.episode)):
            await gate.enter()
        try:
            run.exchange.unanswered = 0
            for step in probes:
                if not (run.exchange.unanswered or run.session.stopping):
                    # A replay must wait as long before it makes the same probe.
                    await run.aside(replace(step, age=round(perf_counter() - planted_at + 0.1, 1)))
        finally:
            run.exchange.close()
            if gate:
                gate.leave()
