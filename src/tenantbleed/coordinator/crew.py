"""The run's workers: leasing episodes to them, and replacing those that die or hang."""

from collections import Counter, deque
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
from tenantbleed.model.errors import AccessError, UsageError
from tenantbleed.model.history import Leftover
from tenantbleed.targets.access.broker import Broker
from tenantbleed.worker import messages as say

MOST_RERUNS = 3  # of one episode
MOST_FAILED_STARTS = 3  # in a row, for one place

_SATURATED = 0.9  # of a worker's time
_MOST_FRUITLESS_LOSSES = 4  # in a row at one place, of workers that finished no episode
_RERUNS_IN_FLIGHT = 16


def _take(reruns: deque[int], serials: Iterator[int], most: int | None, wanted: int) -> list[int]:
    wanted = min(wanted, most or wanted)
    taken = [reruns.popleft() for _ in range(min(wanted, len(reruns)))]
    return taken + list(islice(serials, wanted - len(taken)))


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
        self._sent = [0] * self.size
        self._load_batches = self._saturated_batches = 0
        books.open_serials = lambda: [serial for hand in self._hands.values() for serial in hand.open]
        books.on_stop = self._halt

    @property
    def alive(self) -> int:
        return sum(hand.is_ready for hand in self._hands.values())

    @property
    def stalled(self) -> Counter[str]:
        return sum((Counter(hand.stalled) for hand in self._hands.values()), Counter())

    @property
    def was_the_limit(self) -> bool:
        return 2 * self._saturated_batches > self._load_batches > 4 * self.size

    async def hire_all(self) -> None:
        async with trio.open_nursery() as nursery:
            for place in range(self.size):
                nursery.start_soon(self._hand, place)

    async def work(self, begin: say.Begin, serials: Iterator[int], *, total: int | None = None) -> None:
        """Run these episodes on the first `begin.of` workers. `total` spreads a short list among them."""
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
                except (WorkerLost, UsageError):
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
                    hand = self._hands[place] = Hand(
                        await self._launcher.launch(place), partial(self._hear, place)
                    )
                    self._nursery.start_soon(hand.attend)
                    await hand.ask(self._start, say.Ready)
                except (OSError, WorkerLost, UsageError) as error:
                    # Exit code 2 promises that nothing was sent.
                    if isinstance(error, UsageError) and self._books.state.phase == "starting":
                        raise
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
        books, losses, sent_before = self._books, 0, self._sent[begin.place]
        reruns: deque[int] = deque()  # they have fresh data, so need not wait for the first try's clean-up
        order, fruitless = begin, 0
        while books.state.stopped is None and (hand := await self._hand(begin.place)):
            spent = self._sent[begin.place] - sent_before
            left = None if begin.requests is None else max(0, begin.requests - spent)
            late = books.now() - began if losses and order.stages else 0.0
            hand.lease = partial(_take, reruns, serials, most)
            try:
                await hand.ask(
                    replace(order, elapsed=books.now(), into_stages=late, requests=left), say.Ended
                )
            except (WorkerLost, UsageError):
                losses, fruitless = losses + 1, 0 if hand.has_finished_any else fruitless + 1
                reruns += [serial + RERUN for serial in sorted([*hand.open, *hand.again])]
                if fruitless >= _MOST_FRUITLESS_LOSSES or max(reruns, default=0) // RERUN > MOST_RERUNS:
                    books.stop(f"workers kept dying: {hand.cause}")
                continue
            # Whatever is not done by now was never started, a lease that crossed the ending included.
            reruns += [serial + RERUN for serial in hand.again] + [s for s in hand.open if s >= RERUN]
            hand.open.clear()
            hand.again, hand.lease = [], lambda _: []
            if not reruns or order is not begin:
                return
            concurrency = min(max(1, begin.concurrency // begin.of), _RERUNS_IN_FLIGHT)
            order, serials = replace(begin, stages=(), place=0, of=1, concurrency=concurrency), iter(())

    def write_off_the_lost(self) -> None:
        for place, hand in list(self._hands.items()):
            if hand.gone.is_set():
                self._write_off(self._hands.pop(place))

    def _halt(self) -> None:
        for hand in self._hands.values():
            hand.tell(say.Halt())

    def _hear(self, place: int, hand: Hand, message: say.FromWorker) -> None:
        books = self._books
        if isinstance(message, say.Batch):
            hand.open.difference_update(message.done)
            hand.has_finished_any |= bool(message.done)
            hand.again += message.again
            hand.stalled = hand.stalled if message.stalled is None else message.stalled
            self._sent[place] += message.tally.requests
            if message.in_stages:
                books.state.load_requests += message.tally.requests
                self._load_batches += 1
                self._saturated_batches += message.busy > _SATURATED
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
