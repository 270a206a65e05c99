"""What the broker hands out: to workers, to the run directory and to `check`."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from tenantbleed.model.reply import Reply

if TYPE_CHECKING:
    from tenantbleed.targets.http import Prepared


class Grant(Struct):
    """What one user needs in order to act. It holds secrets, so it is never stored."""

    values: dict[str, Any]  # account columns, and captures of auth and of run, tenant and user set-up
    cookies: dict[str, str] | None = None
    generation: int = 0  # grows with each login
    renew_in: float | None = None  # seconds from now


class Grantor(Protocol):
    """The broker, or a worker's line to its coordinator's broker."""

    async def grant(self, tenant: str, user: str, stale: int | None, provision: bool) -> Grant: ...

    async def reinstate(self, tenant: str, user: str, anew: bool = False) -> None: ...


class Made(Struct):
    """A note that a level may have been set up, safe to store. A later note replaces an earlier one."""

    level: Literal["run", "tenant", "user"]
    tenant: str  # with `user`, who acted: a run or a tenant is torn down by the user that set it up
    user: str
    captures: dict[str, Any] = {}
    steps: int | None = None  # how many of the level's requests succeeded; None for all


class AccessCall(NamedTuple):
    """One request, for the judge and for `check` to show. `prepared` is not masked."""

    label: str  # such as "setup.tenant[0]"
    prepared: "Prepared | None"  # None for a command, a minted token or a request that could not be made
    captured: tuple[str, ...]
    problem: str  # "" if it worked
    reply: Reply | None = None  # not masked either
    actor: tuple[str, str] = ("", "")
