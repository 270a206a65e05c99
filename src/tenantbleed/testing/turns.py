"""Runs one task a tenant, one turn at a time. A turn lasts until the tenant calls `step()` or returns."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Generic, TypeVar

import anyio
import anyio.lowlevel

from tenantbleed.testing.context import tenant_scope
from tenantbleed.testing.scenario import IsolationScenario
from tenantbleed.testing.waits import Wait

T = TypeVar("T")
Run = Callable[[str, "Step"], Awaitable[T]]
Policy = Callable[[Sequence[str], Sequence[str]], str]
"""Picks the next tenant, given the turns so far and the tenants that are ready."""

PATIENCE_S: Final = 5.0
TIMEOUT_S: Final = 60.0
_MOST_TURNS: Final = 20_000
_FIRST_POLL_S: Final = 0.001
_HANDOVER_SHARE: Final = 0.2


class DeadlockError(AssertionError):
    """Every unfinished tenant waits for something that nothing is working towards."""


class Step:
    """`await step()` ends the tenant's turn, and returns at the start of its next."""

    def __init__(self, state: Any, hand_over: Callable[[], Awaitable[None]]) -> None:
        self.state = state
        """What `setup` made for this order, or else an empty dict. All tenants share it."""
        self._hand_over = hand_over

    async def __call__(self) -> None:
        await self._hand_over()


@dataclass
class _Seat:
    gate: anyio.Event | None = field(default_factory=anyio.Event)
    """Present while the tenant waits for its turn."""
    done: bool = False
    coroutine: object = None
    blocked_in: Wait | None = None


class Turns(Generic[T]):
    """One run of all tenants under one policy, and the record of it."""

    def __init__(self, scenario: IsolationScenario, run: Run[T], patience: float, timeout: float) -> None:
        if not (patience > 0 and timeout > 0):
            raise ValueError(f"patience and timeout must be above 0 seconds, not {patience} and {timeout}")
        self.order: list[str] = []
        self.offered: list[list[str]] = []
        self._run = run
        self._patience = patience
        self._timeout = timeout
        self._seats = {tenant: _Seat() for tenant in scenario.tenants}
        self._results: dict[str, T] = {}
        self._error: BaseException | None = None
        self._changed = anyio.Event()
        self._bystanders = {task.id for task in anyio.get_running_tasks()}

    async def play(self, policy: Policy, state: object) -> dict[str, T]:
        """Each tenant's result. The first exception cancels the others, and is raised as it is."""
        async with anyio.create_task_group() as group:
            for tenant in self._seats:
                group.start_soon(self._sit, tenant, state, name=f"tenant {tenant}")
            try:
                await self._direct(policy)
            except (DeadlockError, TimeoutError) as error:
                self._error = error
            finally:
                group.cancel_scope.cancel()
                for seat in self._seats.values():
                    self._finish(seat)
        if self._error is not None:
            raise self._error
        if lost := [tenant for tenant in self._seats if tenant not in self._results]:
            raise RuntimeError(f"a cancellation from the code under test left {lost} without a result")
        return {tenant: self._results[tenant] for tenant in self._seats}

    async def _sit(self, tenant: str, state: object) -> None:
        seat = self._seats[tenant]
        try:
            if seat.gate is not None:
                await seat.gate.wait()
            if seat.done:
                return
            with tenant_scope(tenant):
                seat.coroutine = running = self._run(tenant, Step(state, lambda: self._hand_over(seat)))
                if not inspect.isawaitable(running):
                    raise TypeError("run(tenant, step) must be an async function")
                self._results[tenant] = await running
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:  # pytest's fail and skip are no Exceptions.
            if self._error is None:
                error.add_note(f"raised by tenant {tenant!r} in turn {len(self.order)}")
                self._error = error
        finally:
            self._finish(seat)

    async def _hand_over(self, seat: _Seat) -> None:
        if seat.done:
            await anyio.lowlevel.checkpoint()
            return
        gate = seat.gate = seat.gate or anyio.Event()
        self._changed.set()
        try:
            await gate.wait()
        finally:
            if seat.gate is gate:  # A deadline of the tenant's own cut the wait short.
                _open_gate(seat)

    def _finish(self, seat: _Seat) -> None:
        seat.done = True
        _open_gate(seat)
        self._changed.set()

    async def _direct(self, policy: Policy) -> None:
        while self._error is None and (ready := self._ready()):
            if len(self.order) >= _MOST_TURNS:
                raise TimeoutError(f"{ready} had not finished after {_MOST_TURNS:,} turns")
            tenant = policy(self.order, ready)
            self.order.append(tenant)
            self.offered.append(ready)
            _open_gate(self._seats[tenant])
            await self._settle()

    def _ready(self) -> list[str]:
        return [tenant for tenant, seat in self._seats.items() if seat.gate is not None]

    def _running(self) -> dict[str, _Seat]:
        return {tenant: seat for tenant, seat in self._seats.items() if seat.gate is None and not seat.done}

    async def _settle(self) -> None:
        """Waits until each tenant is at a step, finished, or blocked while another could go on."""
        deadline = anyio.current_time() + self._timeout
        poll = _FIRST_POLL_S
        # Counted in polls and not by the clock, so that a stalled machine is not taken for a stalled task.
        still_for = 0.0
        own: dict[str, Wait] = {}
        others: dict[int, Wait] = {}
        while self._running() and self._error is None:
            self._changed = anyio.Event()
            with anyio.move_on_after(poll):
                await self._changed.wait()
            if not (running := self._running()):
                return
            own_before, own = own, {tenant: Wait.of(seat.coroutine) for tenant, seat in running.items()}
            others_before, others = others, self._waits_of_new_tasks()
            moving = others != others_before or any(wait.ends_by_itself for wait in others.values())
            still_for = 0.0 if moving else still_for + poll
            blocked = own == own_before and all(
                wait.is_for_a_lock or wait == running[tenant].blocked_in for tenant, wait in own.items()
            )
            if self._ready() and (blocked or still_for >= self._patience * _HANDOVER_SHARE):
                for tenant, seat in running.items():
                    seat.blocked_in = own[tenant]
                return
            if still_for >= self._patience:
                raise DeadlockError(self._stuck(f"deadlock: nothing moved for {self._patience:g} s", own))
            if anyio.current_time() >= deadline:
                raise TimeoutError(self._stuck(f"a turn was still going after {self._timeout:g} s", own))
            poll = min(poll * 2, self._patience / 50, 0.1)

    def _waits_of_new_tasks(self) -> dict[int, Wait]:
        """The tenants' tasks, and whatever tasks they may have started."""
        tasks = anyio.get_running_tasks()
        return {task.id: Wait.of(task.coro) for task in tasks if task.id not in self._bystanders}

    def _stuck(self, headline: str, waits: dict[str, Wait]) -> str:
        places = [f"{tenant!r} waits at {wait.place}" for tenant, wait in waits.items()]
        return "\n  ".join([headline, *places, f"after order={self.order!r}"])


def _open_gate(seat: _Seat) -> None:
    if seat.gate is not None:
        seat.gate.set()
        seat.gate = None


def following(order: Iterable[str], then: Policy) -> Policy:
    """Gives turns as `order` says, passing over tenants that are finished or blocked; after it, as `then`."""
    wanted = iter(order)
    return lambda taken, ready: next((each for each in wanted if each in ready), None) or then(taken, ready)


def rotating(tenants: Sequence[str]) -> Policy:
    """Round robin, for turns whose number is not known beforehand."""

    def choose(taken: Sequence[str], ready: Sequence[str]) -> str:
        last = tenants.index(taken[-1]) if taken else -1
        return next((tenant for tenant in tenants[last + 1 :] if tenant in ready), ready[0])

    return choose


async def called(function: Callable[..., object], *arguments: object) -> object:
    """The result of a function that may or may not be async."""
    result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


async def interleaved(
    scenario: IsolationScenario,
    run: Run[T],
    *,
    order: Iterable[str] = (),
    setup: Callable[[], object] = dict,
    patience: float = PATIENCE_S,
    timeout: float = TIMEOUT_S,
) -> dict[str, T]:
    """Calls `run(tenant, step)` for each tenant inside its scope, and returns the results by tenant.

    `order` names the tenant of each turn; where it ends, they go round robin. What `setup` returns is
    `step.state`. Raises DeadlockError if nothing moves for `patience` seconds, and TimeoutError if one
    turn keeps moving for `timeout` seconds.
    """
    order = list(order)
    for tenant in order:
        scenario.require(tenant)
    state = await called(setup)
    turns = Turns(scenario, run, patience, timeout)
    return await turns.play(following(order, rotating(scenario.tenants)), state)
