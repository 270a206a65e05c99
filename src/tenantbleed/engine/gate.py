"""Keeps other episodes from sending while one races, and lets them overlap otherwise."""

import asyncio
import sys
from collections import defaultdict, deque
from collections.abc import Callable

from tenantbleed.schedule.quiet import Quiet


class Gate:
    """First come, first served: one episode alone, or up to `width()` of them together."""

    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._inside = 0
        self._alone = False
        self._waiting: deque[tuple[bool, asyncio.Future[None]]] = deque()

    @property
    def is_overfull(self) -> bool:
        """Whether the width has shrunk since those inside came in."""
        return self._inside > self._width()

    async def enter(self, *, alone: bool, urgent: bool = False) -> None:
        """An episode that is under way is `urgent`: it goes before those that have not begun.

        One that is cancelled here, or in `switch`, is outside.
        """
        turn = asyncio.get_running_loop().create_future()
        if urgent:
            self._waiting.appendleft((alone, turn))
        else:
            self._waiting.append((alone, turn))
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            self._admit()
            raise

    async def switch(self, *, alone: bool) -> None:
        if self._inside == 1 and (alone or self._width() == 1):
            self._alone = alone
            return
        self._inside -= 1
        self._alone = False
        await self.enter(alone=alone, urgent=True)

    def widen(self) -> None:
        """Let in as many as the width now allows."""
        self._admit()

    def leave(self) -> None:
        self._inside -= 1
        self._alone = self._alone and self._inside > 0
        self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._alone:
            alone, turn = self._waiting[0]
            if not turn.cancelled():
                if self._inside >= (1 if alone else self._width()):
                    return
                self._inside += 1
                self._alone = alone
                turn.set_result(None)
            self._waiting.popleft()


class SweepGates:
    """One gate for the whole sweep, and one for each resource. Whoever runs the sweep sets their terms."""

    def __init__(self) -> None:
        self.width, self.quiet = 1, Quiet.ALL
        self.whole = Gate(lambda: self.width)
        self.by_resource = defaultdict[str, Gate](lambda: Gate(lambda: sys.maxsize))


class Passage:
    """One episode's way through the gates. Its races get at least the quiet that it `needs`."""

    def __init__(self, gates: SweepGates, resource: str, needs: Quiet = Quiet.NONE) -> None:
        self._gates, self._own, self._needs = gates, gates.by_resource[resource], needs
        self._quiet = Quiet.NONE
        self._inside: list[Gate] = []

    async def enter(self, *, urgent: bool = False) -> None:
        """The resource's gate always comes first, so that no two episodes wait for each other."""
        try:
            for gate, alone in ((self._own, Quiet.RESOURCE), (self._gates.whole, Quiet.ALL)):
                await gate.enter(alone=self._quiet is alone, urgent=urgent)
                self._inside.append(gate)
        except asyncio.CancelledError:
            self.leave()
            raise

    async def before(self, *, is_quiet: bool) -> None:
        """Waits until the next step has the quiet that it needs, and fits within the width."""
        if is_quiet != (self._quiet is not Quiet.NONE) or self._gates.whole.is_overfull:
            await self.take(max(self._needs, self._gates.quiet) if is_quiet else Quiet.NONE)

    async def take(self, quiet: Quiet) -> None:
        gates, held, self._quiet = self._gates, self._quiet, quiet
        if Quiet.RESOURCE in (held, self._quiet):
            self.leave()
            await self.enter(urgent=True)
        elif self._quiet is not held or gates.whole.is_overfull:
            self._inside.pop()
            await gates.whole.switch(alone=self._quiet is Quiet.ALL)
            self._inside.append(gates.whole)

    def leave(self) -> None:
        while self._inside:
            self._inside.pop().leave()
