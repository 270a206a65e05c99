"""Reads what a suspended task is waiting for, to tell a slow step from a stuck one.

No event loop says whether a wait will ever end, but the chain of awaits under a task says what kind it is.
"""

import gc
import inspect
from dataclasses import dataclass
from types import FrameType
from typing import Final, Self

_RUNTIMES: Final = ("asyncio.", "trio.", "anyio.")
_ENDS_BY_ITSELF: Final = ("sleep", "thread", "wait_readable", "wait_writable", "_wait_for_data", "sock")


@dataclass(frozen=True)
class Wait:
    """A task's chain of awaits. Two are equal only if the task has not moved in between."""

    links: tuple[object, ...]
    runtime_calls: tuple[str, ...]
    place: str

    @classmethod
    def of(cls, coroutine: object) -> Self:
        links = []
        calls = []
        place = "an unknown place"
        link: object | None = coroutine
        while link is not None:
            links.append(link)
            frame, link = _open(link)
            if frame is None:
                continue
            if frame.f_globals.get("__name__", "").startswith(_RUNTIMES):
                calls.append(frame.f_code.co_qualname.lower())
            else:
                place = f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}"
        return cls(tuple(links), tuple(calls), place)

    @property
    def is_for_a_lock(self) -> bool:
        """A lock or semaphore, which another tenant may be holding across its step."""
        return any("acquire" in call for call in self.runtime_calls)

    @property
    def ends_by_itself(self) -> bool:
        """A timer, a thread or a socket, none of which needs another tenant to move."""
        for call in self.runtime_calls:
            if any(word in call for word in _ENDS_BY_ITSELF):
                return "forever" not in call
        return False


def _open(link: object) -> tuple[FrameType | None, object | None]:
    """The frame of one link, and the link that it awaits."""
    if inspect.iscoroutine(link):
        return link.cr_frame, link.cr_await
    if inspect.isasyncgen(link):
        return link.ag_frame, link.ag_await
    if inspect.isgenerator(link):
        return link.gi_frame, link.gi_yieldfrom
    # The awaitable that drives an async generator has no attribute that leads to it.
    return None, next(filter(inspect.isasyncgen, gc.get_referents(link)), None)
