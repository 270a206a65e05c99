"""Which tenant the running task acts for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TENANT: ContextVar[str] = ContextVar("tenantbleed.tenant")


class MissingTenantContextError(LookupError):
    """Code asked for the current tenant where there is none."""


@contextmanager
def tenant_scope(tenant: str) -> Iterator[str]:
    """Makes `tenant` current inside the block, and in tasks started from it."""
    token = _TENANT.set(tenant)
    try:
        yield tenant
    finally:
        _TENANT.reset(token)


def current_tenant() -> str:
    """The name of the innermost scope's tenant."""
    try:
        return _TENANT.get()
    except LookupError:
        raise MissingTenantContextError(
            "no tenant is current: this code runs outside tenant_scope(), or in a task or thread "
            "that did not inherit its context"
        ) from None
