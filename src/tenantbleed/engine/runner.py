"""What a running episode offers to the code that it calls back: waits, second looks and experiments."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from tenantbleed.engine.exchange import Exchange
from tenantbleed.engine.owned import Owned
from tenantbleed.engine.request import Mode, StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.model.history import Event, History
from tenantbleed.schedule.binding import Binding
from tenantbleed.schedule.outline import StepOutline


class Runner(Protocol):
    session: Session
    mode: Mode
    episode: Episode
    binding: Binding
    exchange: Exchange
    owned: Owned
    is_cut: bool  # the run is stopping, so steps are being left out
    polls: dict[int | None, int]  # by fixture: the waits since it last changed
    explained: dict[int, str]

    @property
    def left_out(self) -> dict[int, str]: ...

    def history(self) -> History: ...

    async def rest(self, seconds: float) -> None:
        """Wait, and let the sweep's other episodes send meanwhile."""

    def alone(self) -> AbstractAsyncContextManager[None]:
        """Keeps the sweep's other episodes from sending for the whole block, waits included."""

    async def try_step(self, outline: StepOutline) -> Event | None:
        """Send one of the episode's own steps again. None if nothing was sent."""

    async def send_extra(self, step: Step, values: dict[str, Any] | None = None) -> StepRequest:
        """Send a request that the episode's steps do not list. Only a leak in its reply is reported."""

    async def again(self, steps: Sequence[Step]) -> History:
        """Run these steps, which name the episode's actors and fixtures, on fresh records.

        The history has copies of the actors and fixtures after the episode's own, and these steps alone.
        """
