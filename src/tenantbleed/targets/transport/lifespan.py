"""An ASGI app's start-up and shutdown, if it has any."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from tenantbleed.targets.transport.tasks import Tasks

Message = MutableMapping[str, Any]
App = Callable[
    [Message, Callable[[], Awaitable[Message]], Callable[[Message], Awaitable[None]]], Awaitable[None]
]


class Lifespan:
    def __init__(self, app: App, timeout: float) -> None:
        self.state: dict[str, Any] = {}
        self._app = app
        self._timeout = timeout
        self._tasks = Tasks()
        self._task: asyncio.Task[None] | None = None
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        self._answered = asyncio.Event()
        self._failed = False

    async def start(self) -> None:
        """Starts the app on the first call. Raises OSError if it is not up within the timeout."""
        if self._task is None:
            self._events.put_nowait({"type": "lifespan.startup"})
            self._task = self._tasks.spawn(self._run())
        try:
            async with asyncio.timeout(self._timeout):
                await self._answered.wait()
        except TimeoutError as error:
            raise TimeoutError(f"the ASGI app did not start within {self._timeout:g} s") from error
        if self._failed:  # its own message may hold a secret
            raise ConnectionRefusedError("the ASGI app failed to start; run it under a server to see why")

    async def stop(self) -> None:
        if self._task is not None and self._answered.is_set() and not self._task.done():
            self._answered.clear()
            self._events.put_nowait({"type": "lifespan.shutdown"})
            with suppress(TimeoutError):
                async with asyncio.timeout(self._timeout):
                    await self._answered.wait()
        await self._tasks.finish(patience=0.1)

    async def _run(self) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": self.state}
        try:
            with suppress(Exception, SystemExit):  # raising is how an app says that it has no lifespan
                await self._app(scope, self._events.get, self._send)
        finally:
            self._answered.set()

    async def _send(self, message: Message) -> None:
        self._failed |= message["type"] == "lifespan.startup.failed"
        self._answered.set()
