"""A worker's view of its principals: a Caller for each, at the cost of one lookup."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tenantbleed.model.errors import AccessError
from tenantbleed.plan.schema import Plan
from tenantbleed.targets.access.messages import Exchange, Grant
from tenantbleed.targets.protocol import Caller


class Identity(NamedTuple):
    tenant: str
    user: str
    session: str | None
    provision: bool = True


class Callers:
    def __init__(
        self,
        plan: Plan,
        run: str,
        ask: Callable[[str, str, int | None, bool], Awaitable[Grant]],
        on_request: Callable[[Exchange], None] | None = None,
    ) -> None:
        self._plan, self._run = plan, run
        self._accounts = {(each.tenant, each.user): each.secrets for each in plan.identities.accounts}
        self._callers: dict[Identity, Caller] = {}
        self._jars: dict[tuple[str, str], dict[str, str]] = {}
        self.needs_ending = bool(plan.teardown.get("session"))
        self.requests = 0
        self.secrets: set[str] = set(plan.secrets)

    def current(self, identity: Identity) -> Caller | None:
        caller = self._callers.get(identity)
        if caller is None and not (self._plan.auth or self._plan.setup or self._plan.teardown):
            tenant, user, session, _ = identity
            own = {"tenant": tenant, "user": user, "session": session, "run": self._run}
            jar = self._jars.setdefault((tenant, user), {}) if self._plan.target.cookies else None
            caller = self._callers[identity] = Caller(self._accounts.get((tenant, user), {}) | own, jar)
        return caller

    async def obtain(self, identity: Identity) -> Caller:
        caller = self.current(identity)
        if caller is None:
            raise AccessError("auth, setup and teardown are not supported yet")
        return caller

    async def renew(self, identity: Identity, caller: Caller) -> Caller | None:
        return None

    def forget(self, identity: Identity) -> None:
        self._callers.pop(identity, None)

    async def end(self, identity: Identity) -> bool:
        self.forget(identity)
        return True

    async def aclose(self) -> None:
        pass
