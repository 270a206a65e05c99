"""The one place that logs users in and sets up what they need, however many workers ask."""

from collections.abc import Callable, Iterable

from tenantbleed.model.errors import AccessError
from tenantbleed.plan.schema import Plan
from tenantbleed.targets.access.messages import Exchange, Grant, Made

__all__ = ["Broker", "Exchange", "Grant", "Made"]


class Broker:
    def __init__(
        self,
        plan: Plan,
        run: str,
        *,
        on_made: Callable[[Made], None] | None = None,
        on_request: Callable[[Exchange], None] | None = None,
        restored: Iterable[Made] = (),
    ) -> None:
        self._plan = plan
        self._accounts = {(each.tenant, each.user): each.secrets for each in plan.identities.accounts}
        self.requests = 0
        self.secrets: set[str] = set(plan.secrets)

    async def grant(
        self, tenant: str, user: str, *, stale: int | None = None, provision: bool = True
    ) -> Grant:
        if self._plan.auth or self._plan.setup or self._plan.teardown:
            raise AccessError("auth, setup and teardown are not supported yet")
        cookies: dict[str, str] | None = {} if self._plan.target.cookies else None
        return Grant(dict(self._accounts.get((tenant, user), {})), cookies)

    async def teardown(self) -> list[str]:
        return []

    async def aclose(self) -> None:
        pass
