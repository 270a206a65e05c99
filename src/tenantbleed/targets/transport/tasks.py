"""Owns the tasks of a transport that needs one for each request."""

import asyncio
from collections.abc import Coroutine
from contextvars import copy_context
from typing import Any


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._context = copy_context()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # Not the caller's context: a request sent as another ends would inherit that one's tenant.
        task = asyncio.get_running_loop().create_task(work, context=self._context.copy())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def finish(self, patience: float = 1.0) -> None:
        """Wait for the tasks, then cancel those that are left."""
        if self._running:
            await asyncio.wait(self._running, timeout=patience)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=patience)
