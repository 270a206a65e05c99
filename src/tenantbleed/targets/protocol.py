"""What the engine needs of a service, whatever carries the calls. Everything here runs on asyncio."""

from asyncio import Future
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from msgspec import Struct

from tenantbleed.model.episodes import Malformation as Malformation
from tenantbleed.model.history import StoredRecord as StoredRecord
from tenantbleed.model.reply import Reply as Reply

Values = Mapping[str, Any]


class Caller:
    """One principal's placeholder values. They never change: new credentials make a new Caller."""

    __slots__ = ("cookies", "memo", "own", "values")

    def __init__(
        self, values: Values, cookies: dict[str, str] | None = None, own: Values | None = None
    ) -> None:
        self.values = values  # tenant, user, session (None for no session), run, account columns, captures
        self.cookies = cookies  # the user's live jar, which the target keeps up; None if the plan has no jars
        self.own = own or {}  # its real tenant, user and session, if `values` has borrowed ones
        self.memo: dict[Any, Any] = {}  # the target's own, for what it has rendered from `values`


class Alteration(Struct, frozen=True):
    """A deliberate departure from the request as the plan writes it."""

    anonymous: bool = False  # leave out the cookies and every header made from the caller's values
    malformed: Malformation | None = None
    resumes: Caller | None = None  # in its place, ask for the rest of this caller's last stream
    pad_to: int = 0  # grow the body to this many bytes without changing its meaning
    placed: dict[str, Any] = {}  # final values by slot name, over what the plan wrote in those slots


class Call(Protocol):
    """One request in flight."""

    request: object  # str() shows what was sent, with credentials' headers masked
    done: Future[Reply]  # always gets a result, within the operation's timeout

    def release(self) -> None:
        """Send the last byte of a held request."""

    def abort(self) -> None:
        """Hang up now. Unless the reply was whole, `done` gives "unknown" and what had arrived."""

    def so_far(self) -> Reply:
        """For a `listen` operation: what has arrived, as if the reply ended here. Silence is an empty one."""

    def responding(self) -> Future[None]:
        """Done at the first byte of the response's body, or when the call ends.

        For a `listen` operation, it is done as soon as the subscription is established.
        """


class Channel(Protocol):
    """One connection, for one call at a time."""

    @property
    def usable(self) -> bool:
        """Open and idle. Once False for an idle channel, it stays so."""

    def start(
        self,
        op: str,
        caller: Caller,
        values: Values,
        request_id: str | None = None,
        held: bool = False,
        alteration: Alteration | None = None,
    ) -> Call | None:
        """Send `op` ("NAME", "NAME.poll" or "NAME.subscribe"), all but the last byte if `held`.

        `values` has the placeholders that are not the caller's, `owner.NAME` ones under that key; the
        caller's own names win. A missing or None value is unset. Gives None, and sends nothing, if the path
        needs an unset value.
        """

    def close(self) -> None: ...


class Target(Protocol):
    async def connect(self) -> Channel:
        """Raises OSError (TimeoutError and ssl.SSLError are kinds of it) within the target's timeout."""

    def align(self, callers: Iterable[Caller]) -> None:
        """Their next requests will overlap. Where a protocol numbers requests, give those one number."""

    async def aclose(self) -> None: ...
