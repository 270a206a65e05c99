"""The one loop that sends a request again. Episodes, logins, set-up, clean-up and the embedder all use it."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from tenantbleed.model.problems import BUSY, Problem
from tenantbleed.model.reply import Reply

RETRIES = 4
_MOST_RENEWALS = 2
_PASSING = BUSY | {Problem.UNAUTHENTICATED}


class Sendable(Protocol):
    """A request, or several that must be in flight together."""

    async def once(self) -> Reply | None:
        """Send it. None if it was not sent, or is not to be sent again whatever came back."""

    async def renew(self) -> bool:
        """Get newer credentials than those of the last try. False if there are none."""


async def send(request: Sendable, rest: Callable[[float], Awaitable[object]], **waits: float) -> Reply | None:
    """Gives the last reply. It runs on trio or asyncio, as `rest` does."""
    return await resend(request, await request.once(), rest, **waits)


async def resend(
    request: Sendable,
    reply: Reply | None,
    rest: Callable[[float], Awaitable[object]],
    *,
    longest_wait: float,
    least_wait: float = 0.0,
    first_wait: float = 0.02,
) -> Reply | None:
    """For a request whose first try gave `reply`."""
    for retry in range(RETRIES):
        if reply is None or not await _mends(request, reply, retry):
            break
        if reply.problem in BUSY:
            asked = reply.retry_after()
            wait = first_wait * 3.0**retry if asked is None else asked
            await rest(max(least_wait, min(wait, longest_wait)))
        reply = await request.once()
    return reply


async def _mends(request: Sendable, reply: Reply, retry: int) -> bool:
    """Whether another try may go better."""
    if reply.outcome == "ok":
        return False
    if reply.problem is Problem.UNAUTHENTICATED:
        return retry < _MOST_RENEWALS and await request.renew()
    return reply.problem in BUSY or (reply.stale and not retry)


def is_worth_repeating(reply: Reply) -> bool:
    return reply.problem in _PASSING or reply.stale
