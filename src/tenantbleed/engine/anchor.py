"""Shows that the database is still the one that was set up, before teardown sends the ids that set-up gave.

After a reset, workspace 7 may be a customer's. So one record, the anchor, is written as the first caller is
set up, and is kept to the end. No reset can have come between if it still shows.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio.to_thread
import uvloop
from msgspec.structs import replace

from tenantbleed.engine.access.broker import Broker
from tenantbleed.engine.access.messages import Grant
from tenantbleed.engine.cleanup import clean_up, still_shows
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import Context, RunKeys, Session, open_session
from tenantbleed.model.episodes import Episode, Fixture, Principal, Step
from tenantbleed.model.errors import AccessError
from tenantbleed.model.recovery import Leftover
from tenantbleed.plan.abilities import ResourceOps

T = TypeVar("T")

_OWNER = Principal(0, 0)


class Anchor:
    """Runs on trio or asyncio. `save` is given what it takes to find the record, or None once it has gone."""

    def __init__(
        self,
        context: Context,
        broker: Broker,
        save: Callable[[Leftover | None], object],
        saved: Leftover | None = None,
    ) -> None:
        self._context, self._broker, self._save, self._saved = context, broker, save, saved
        tenant, user, _ = context.names.ids(_OWNER, 0)
        self._user = (tenant, user)
        self.stop: str | None = None  # why nothing more may be written, if this record has shown that

    async def plant(self) -> None:
        """Does nothing if no id in the teardown could pass to another, or if no record would last."""
        ops = next(filter(self._can_hold_it, self._context.abilities.resources.values()), None)
        if ops is None or not self._broker.tears_down_by_ids:
            return
        write, read = ops.kinds["write"].name, ops.witnesses[0].name
        steps = Step(0, write, "store", 0, carries=0), Step(0, read, "find", 0)
        episode = Episode.of_one(_OWNER, "replay", [Fixture(0, resource=ops.name, distinct=True)], steps)

        async def plant(session: Session) -> Leftover | None:
            """If a first record does not show and a second does, the first was lost, and stays the anchor."""
            lost = None
            for serial in range(2):
                run = EpisodeRun(session, episode, serial, Mode.SWEEP)
                await run.run()
                await run.end_sessions()
                leftover, self.stop = run.leftover(), session.safety.stop
                shows = leftover is not None and await still_shows(session, leftover)
                if shows and lost is None:
                    return leftover
                await clean_up(session, [leftover] if leftover else [], alone=True)
                if shows:
                    return lost
                lost = leftover if run.owned.records else None
            return None

        with suppress(AccessError):
            await self._broker.grant(*self._user)
            if self._broker.has_guessable_ids and self._save(Leftover.of(episode, 0)) is not False:
                self._keep(await self._in_session(plant))
                self._broker.is_same_database = self._saved is None

    async def check(self) -> None:
        """Call it just before the broker's teardown. The anchor stays if a later one may need it."""
        if (saved := self._saved) is None:
            return
        broker = self._broker
        with suppress(AccessError):
            broker.is_same_database = await self._in_session(lambda session: still_shows(session, saved))
            # Its owner goes last, since the record can be neither read nor deleted after that.
            if broker.is_same_database:
                broker.spared = self._user
                if not await broker.teardown():
                    await self._in_session(lambda session: clean_up(session, [saved], alone=True))
                    broker.spared = None
                    self._keep(None)

    def _keep(self, leftover: Leftover | None) -> None:
        self._saved = leftover and replace(leftover, unheard=False)
        self._save(self._saved)

    def _can_hold_it(self, ops: ResourceOps) -> bool:
        """A service inside the process starts anew with each session."""
        abilities, target = self._context.abilities, self._context.plan.target
        if target.asgi or target.adapter or ops.parents or ops.forgets or not ops.witnesses:
            return False
        is_per_session = abilities.captures("session") & ops.written
        return "delete" in ops.kinds and not is_per_session and bool(ops.written & {"content", "title"})

    async def _in_session(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Its markers have a key of their own, so that no episode or clean-up takes it for the run's."""
        namespace, key = self._context.keys
        keys, grantor = RunKeys(namespace, f"anchor {key}"), _Granted(await self._broker.grant(*self._user))

        async def main() -> T:
            async with open_session(self._context.plan, keys, grantor=grantor) as session:
                return await work(session)

        return await anyio.to_thread.run_sync(lambda: uvloop.run(main()))


class _Granted:
    def __init__(self, grant: Grant) -> None:
        self._grant = grant

    async def grant(self, tenant: str, user: str, stale: int | None, provision: bool) -> Grant:
        return self._grant

    async def reinstate(self, tenant: str, user: str, anew: bool = False) -> None:
        raise AccessError("the anchor's owner is never revoked")
