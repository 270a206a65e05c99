"""Sends one login, set-up or teardown request through the send loop, and gives what it captured."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import anyio

from tenantbleed.engine.access.messages import AccessCall
from tenantbleed.engine.access.needs import Needs, required_by
from tenantbleed.engine.limiter import STILL_THROTTLED, Limiter
from tenantbleed.engine.send import send
from tenantbleed.model.errors import AccessError
from tenantbleed.model.problems import Problem
from tenantbleed.plan.placeholders import fill
from tenantbleed.plan.schema import Plan, RequestSpec
from tenantbleed.targets.http import Prepared, interpret, prepare
from tenantbleed.targets.http.cookies import cookie_line, update_jar
from tenantbleed.targets.mcp import is_needless, next_offer, read_reply
from tenantbleed.targets.protocol import Reply, Values

if TYPE_CHECKING:
    from tenantbleed.engine.access.client import AccessClient

_FIRST_WAIT = 0.1

Origin = tuple[str, str | None, int]
# Gives the values and cookies of a newer login, if there is one.
Renew = Callable[[], Awaitable[tuple[Values, dict[str, str]] | None]]


class AccessSender:
    def __init__(
        self,
        plan: Plan,
        needs: Needs,
        learn: Callable[[Iterable[str]], None],
        on_request: Callable[[AccessCall], None] | None,
        limiter: Limiter | None = None,
    ) -> None:
        self._limiter = limiter or Limiter(None, plan.target.max_retry_after)
        self._target = plan.target
        self._needs = needs
        self._on_request = on_request
        self._client: AccessClient | None = None
        self.learn = learn
        self.requests = 0

    async def send(
        self,
        label: str,
        request: RequestSpec,
        values: Values,
        jar: dict[str, str],
        *,
        other_jars: dict[Origin, dict[str, str]] | None = None,
        target_headers: bool = True,
        pause: float = 0.0,
        renew: Renew | None = None,
    ) -> dict[str, Any]:
        """Raises AccessError unless it works. `jar` is the target's; `pause` is the least wait to retry."""
        if is_needless(request, values):
            return {}
        foreign = self._foreign_origin(request, values)
        if foreign:
            jar = {} if other_jars is None else other_jars.setdefault(foreign, {})
        one = _AccessRequest(
            self, label, request, values, jar, target_headers and not foreign, bool(foreign), renew
        )
        longest = self._target.max_retry_after
        reply = await send(one, anyio.sleep, longest_wait=longest, least_wait=pause, first_wait=_FIRST_WAIT)
        assert reply
        if not _has_worked(label, reply):
            raise AccessError(f"{label} {_problem(reply)}", reply.problem)
        if offer := next_offer(request, reply):  # an older MCP server has listed its versions
            return await self.send(label, offer, values, jar, renew=renew)
        return reply.captures() if reply.outcome == "ok" else {}

    async def once(self, one: "_AccessRequest") -> Reply:
        label, values = one.label, self._needs.following(one.values, one.jar)
        self.require(label, required_by(one.request), values)
        prepared = prepare(one.request, self._target, values, target_headers=one.target_headers)
        if prepared is None:
            raise self.failure(label, "has a path that cannot be made from this principal's values")
        reply = await self._exchange(one, prepared)
        captures = reply.captures() if reply.outcome == "ok" else {}
        self.learn(self._needs.secrets_among({**one.values, **captures}, one.jar))
        problem = "" if _has_worked(label, reply) else _problem(reply)
        actor = (values.get("tenant", ""), values.get("user", ""))
        self.report(AccessCall(label, prepared, tuple(captures), problem, reply, actor))
        return reply

    def report(self, exchange: AccessCall) -> None:
        if self._on_request:
            self._on_request(exchange)

    def failure(self, label: str, problem: str, prepared: Prepared | None = None) -> AccessError:
        """Reports a step that got no reply to judge it by, and gives the error to raise for it."""
        self.report(AccessCall(label, prepared, (), problem))
        return AccessError(f"{label} {problem}")

    def require(self, label: str, names: Iterable[str], values: Values) -> None:
        if unset := sorted(name for name in names if values.get(name) is None):
            raise self.failure(label, f"needs {_braced(unset)}, which nothing has given yet")

    def expect(self, label: str, names: Iterable[str], captures: Values) -> None:
        if missing := sorted(name for name in names if captures.get(name) in (None, "")):
            raise self.failure(label, f"captured nothing for {_braced(missing)}; check its `capture`")

    async def aclose(self) -> None:
        if self._client:
            client, self._client = self._client, None
            await client.aclose()

    def _foreign_origin(self, request: RequestSpec, values: Values) -> Origin | None:
        address = request.request.split(maxsplit=1)[-1]
        if not address.lower().startswith(("http://", "https://")):
            return None
        origin = _origin(fill(address, values))
        return None if origin == _origin(fill(self._target.url, values)) else origin

    async def _exchange(self, one: "_AccessRequest", prepared: Prepared) -> Reply:
        from tenantbleed.engine.access.client import AccessClient, NoAnswer  # httpx is slow to import

        try:
            self._client = self._client or AccessClient(self._target)
            async with self._client.slots:
                if (tokens := await self._limiter.take(urgent=True)) is None:
                    raise NoAnswer(f"was {STILL_THROTTLED}")
                self.requests += 1
                sent_at = perf_counter()
                tokens.arrive_by(inf)  # it may have a connection to open first
                # Wait for the reply even if cancelled: teardown needs what it captures.
                with anyio.CancelScope(shield=True):
                    timeout = one.request.timeout or self._target.timeout
                    try:
                        status, headers, body = await self._client.fetch(
                            prepared,
                            cookie_line(one.jar),
                            timeout,
                            foreign=one.foreign,
                            is_rpc=bool(one.request.rpc),
                        )
                    finally:
                        tokens.arrive_by(perf_counter())
        except NoAnswer as cause:
            raise self.failure(one.label, str(cause), prepared) from None
        update_jar(one.jar, headers)
        reply = interpret(one.request, status, headers, body, read_reply)
        # Logins often have a stricter limit of their own, which says nothing of the other requests' pace.
        if one.label.startswith(("setup", "teardown")) and not one.foreign:
            self._limiter.note(reply, sent_at)
        return reply


@dataclass(slots=True)
class _AccessRequest:
    sender: AccessSender
    label: str
    request: RequestSpec
    values: Values
    jar: dict[str, str]
    target_headers: bool
    foreign: bool
    renewal: Renew | None

    async def once(self) -> Reply:
        return await self.sender.once(self)

    async def renew(self) -> bool:
        renewal, self.renewal = self.renewal, None
        if renewed := await renewal() if renewal else None:
            self.values, self.jar = renewed
        return renewed is not None


def _has_worked(label: str, reply: Reply) -> bool:
    return reply.outcome == "ok" or (label.startswith("teardown") and reply.problem is Problem.ABSENT)


def _problem(reply: Reply) -> str:
    answered = f"answered {reply.code}"
    if reply.problem is Problem.REDIRECTED:
        return f"{answered}; redirects are not followed, so list it in `status.ok` if it is right"
    is_in_body = reply.problem in (Problem.ERROR_IN_BODY, Problem.ERROR_IN_STREAM)
    return f"{answered}, but did not work: {reply.label}" if is_in_body else answered


def _braced(names: Iterable[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in names)


def _origin(url: Any) -> Origin:
    try:
        parts = urlsplit(str(url))
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return "", str(url), 0
