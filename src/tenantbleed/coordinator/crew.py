"""The run's workers: leasing episodes to them, and replacing those that die or hang."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import trio
from msgspec.structs import replace

from tenantbleed.coordinator.backlog import is_standing
from tenantbleed.coordinator.books import Books
from tenantbleed.coordinator.hand import Hand, WorkerLost
from tenantbleed.coordinator.links import Launcher
from tenantbleed.model.episodes import RERUN
from tenantbleed.model.errors import AccessError
from tenantbleed.model.history import Leftover
from tenantbleed.targets.access.broker import Broker
from tenantbleed.worker import messages as say

MOST_RERUNS = 3  # of one episode
MOST_FAILED_STARTS = 3  # in a row, for one place

_SATURATED = 0.9  # of a core


def _take(serials: Iterator[int], most: int | None, wanted: int) -> list[int]:
    return list(islice(serials, min(wanted, most or wanted)))


class Crew:
    def __init__(
        self, nursery: trio.Nursery, launcher: Launcher, start: say.Start, books: Books, broker: Broker
    ):
        self._nursery, self._launcher, self._start = nursery, launcher, start
        self._books, self._broker = books, broker
        self.size = start.plan.load.workers or 1
        self._hands: dict[int, Hand] = {}
        self._tidying = [trio.Lock() for _ in range(self.size)]
        self._hiring = [trio.Lock() for _ in range(self.size)]
        self.load_batches = self.saturated_batches = 0
        books.open_serials = lambda: [serial for hand in self._hands.values() for serial in hand.open]
        books.on_stop = self._halt

    @property
    def alive(self) -> int:
        return sum(hand.is_ready for hand in self._hands.values())

    async def hire_all(self) -> None:
        async with trio.open_nursery() as nursery:
            for place in range(self.size):
                nursery.start_soon(self._hand, place)

    async def work(self, begin: say.Begin, serials: Iterator[int], *, total: int | None = None) -> None:
        """Run these episodes on the first `begin.of` workers. `total` keeps a short list from going to one."""
        most = max(1, total // (4 * begin.of)) if total and begin.of > 1 else None
        began = self._books.now()
        async with trio.open_nursery() as nursery:
            for place in range(begin.of):
                nursery.start_soon(self._work_at, replace(begin, place=place), serials, most, began)

    async def tidy(
        self, leftovers: list[Leftover], *, everything: bool, concurrency: int, place: int = 0
    ) -> None:
        async with self._tidying[place]:
            for _ in range(2):
                if not leftovers or (hand := await self._hand(place)) is None:
                    return
                try:
                    tidied = await hand.ask(say.Tidy(leftovers, everything, concurrency), say.Tidied)
                except WorkerLost:
                    continue
                self._books.backlog.tidied(leftovers, tidied.remaining, self._books.now())
                return

    async def dismiss_all(self) -> None:
        for hand in self._hands.values():
            hand.dismiss()
        for hand in self._hands.values():
            await hand.gone.wait()

    async def _hand(self, place: int) -> Hand | None:
        """The worker at this place, started anew if need be. If none will start, the run stops."""
        async with self._hiring[place]:
            if (hand := self._hands.get(place)) and hand.is_ready:
                return hand
            if hand:
                await hand.gone.wait()
                self._write_off(hand)
            for _ in range(MOST_FAILED_STARTS):
                try:
                    hand = self._hands[place] = Hand(await self._launcher.launch(place), self._hear)
                    self._nursery.start_soon(hand.attend)
                    await hand.ask(self._start, say.Ready)
                except (OSError, WorkerLost) as error:
                    cause = str(error)
                else:
                    return hand
            self._hands.pop(place, None)
            self._books.stop(f"a worker could not be started: {cause}")
            return None

    def _write_off(self, hand: Hand) -> None:
        books = self._books
        books.state.workers_lost += 1
        books.warn(f"a worker was lost and replaced: {hand.cause}")
        for serial in hand.open:
            books.backlog.add(Leftover(serial), books.now())

    async def _work_at(
        self, begin: say.Begin, serials: Iterator[int], most: int | None, began: float
    ) -> None:
        books, losses = self._books, 0
        orphans: list[int] = []
        while books.state.stopped is None and (hand := await self._hand(begin.place)):
            if orphans:
                # Their replacements have fresh data, so the two can be tidied and run in either order.
                order = replace(
                    begin, stages=(), place=0, of=1, concurrency=max(1, begin.concurrency // begin.of)
                )
                source = iter(orphans)
            else:
                order, source = replace(begin, into_stages=books.now() - began if losses else 0.0), serials
            hand.lease = partial(_take, source, most)
            try:
                await hand.ask(replace(order, elapsed=books.now()), say.Ended)
            except WorkerLost:
                losses += 1
                orphans = [serial + RERUN for serial in sorted(hand.open)] + (list(source) if orphans else [])
                if any(serial // RERUN > MOST_RERUNS for serial in orphans) or (not orphans and losses > 100):
                    books.stop(f"workers kept dying: {hand.cause}")
                continue
            # Whatever is not done by now was never started, a lease that crossed the ending included.
            hand.open.clear()
            hand.lease = lambda _: []
            if not orphans:
                return
            orphans = []

    def write_off_the_lost(self) -> None:
        for place, hand in list(self._hands.items()):
            if hand.gone.is_set():
                self._write_off(self._hands.pop(place))

    def _halt(self) -> None:
        for hand in self._hands.values():
            hand.tell(say.Halt())

    def _hear(self, hand: Hand, message: say.FromWorker) -> None:
        books = self._books
        if isinstance(message, say.Batch):
            hand.open.difference_update(message.done)
            if books.state.phase == "load":
                self.load_batches += 1
                self.saturated_batches += message.busy > _SATURATED
            for source in {example.source for example in books.take(message)}:
                for other in self._hands.values() if source is not None and not is_standing(source) else ():
                    other.tell(say.WantTimings(source or 0))
        elif isinstance(message, say.Want):
            serials = [] if books.state.stopped else hand.lease(message.episodes)
            hand.open.update(serials)
            hand.tell(say.Lease(serials if not serials or books.record_lease(serials) else []))
        elif isinstance(message, say.WantGrant):
            self._nursery.start_soon(self._grant, hand, message)
        elif isinstance(message, say.Timings):
            books.take_timings(message)

    async def _grant(self, hand: Hand, want: say.WantGrant) -> None:
        try:
            grant = await self._broker.grant(
                want.tenant, want.user, stale=want.stale, provision=want.provision
            )
        except AccessError as error:
            hand.tell(say.Granted(want.ticket, None, str(error), error.status))
        else:
            hand.tell(say.Granted(want.ticket, grant))
