"""Runs an attempt's episodes under fresh serials and ids, and hands what they leave to clean-up."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from tenantbleed.engine.cleanup import clean_up, search_as
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.model.history import History
from tenantbleed.model.recovery import AttemptNote, Leftover
from tenantbleed.schedule.naming import Names, namespace_from

OnAttempt = Callable[[AttemptNote], Awaitable[None]]

_BLOCK = 1024  # serials for one attempt, its controls and its background
_CLEANUP_SECONDS = 20.0
_ATTEMPTS_REMEMBERED = 3
_MOST_LEFTOVERS = 5000


class FreshEpisodes:
    def __init__(self, session: Session, first_serial: int, on_attempt: OnAttempt | None) -> None:
        self._session, self._on_attempt = session, on_attempt
        self.first_serial = self._next = first_serial
        self._names = session.names
        self.serials = range(0)  # of the present attempt
        self._runs: list[EpisodeRun] = []
        self._left: list[Leftover] = []
        self._recent_callers: deque[Leftover] = deque(maxlen=_ATTEMPTS_REMEMBERED)
        self.leftovers: deque[Leftover] = deque(maxlen=_MOST_LEFTOVERS)

    @property
    def has_room(self) -> bool:
        return self._next < self.serials.stop - 8

    def begin(self) -> None:
        """The attempt gets new ids, where new ones cost nothing."""
        session, plan = self._session, self._session.plan
        start = self._next = -(-self._next // _BLOCK) * _BLOCK
        self.serials = range(start, start + _BLOCK)
        if not (
            plan.identities.accounts or plan.auth or any(plan.setup.values()) or any(plan.teardown.values())
        ):
            namespace = namespace_from(f"{session.names.namespace} {start // _BLOCK}".encode())
            self._names = Names(plan.identities, session.population, namespace)

    async def run(self, episode: Episode, mode: Mode) -> History:
        serial, self._next = self._next, self._next + 1
        if self._on_attempt and any(step.expect == "store" for step in episode.steps):
            await self._on_attempt(AttemptNote(episode, serial, self._names.namespace))
        self._runs.append(run := EpisodeRun(self._session, episode, serial, mode, names=self._names))
        history = None
        try:
            return (history := await run.run())
        finally:
            self._left += filter(None, [run.leftover(cut=history is None)])

    async def reset(self, like: Episode) -> None:
        """Send the plan's reset, if it has one, as one of this episode's callers."""
        cast = tuple(principal for principal in like.cast if not principal.is_wildcard)[:1]
        if cast and "reset" in self._session.abilities.ops:
            await self.run(
                replace(like, cast=cast, fixtures=(), steps=(Step(0, "reset", "nothing"),)), Mode.SWEEP
            )

    async def clean_up(self) -> None:
        runs, left, self._runs, self._left = self._runs, self._left, [], []
        callers = {(p.tenant, p.user): p for run in runs for p in run.episode.cast}
        suspect = search_as(self.serials.start, callers.values(), self._session.abilities)
        self._recent_callers.append(replace(suspect, namespace=self._names.namespace))
        # A write may have landed with any caller whose identity the service still held.
        suspects = list(self._recent_callers) if any(leftover.ids for leftover in left) else []
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLEANUP_SECONDS):
                left = (
                    await clean_up(self._session, left + suspects, alone=True, counts_all=False)
                    if left
                    else []
                )
                for run in runs:
                    await run.end_sessions()
        self._session.close_idle()  # a server that takes one connection at a time would wait on them
        self.leftovers += left
