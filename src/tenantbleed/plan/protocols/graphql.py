"""A GraphQL document and its variables, as an HTTP request or as `graphql-transport-ws` messages."""

from typing import Any, TypeVar

from msgspec.structs import replace

from tenantbleed.plan.protocols.websocket import is_websocket
from tenantbleed.plan.schema import Expression, Operation, RequestSpec
from tenantbleed.plan.variables import without_placeholders

# Errors under a 200 that mean what a status does. With any data, or an error below the top field, the request
# has done something and must not be sent again. The codes are those of well-known servers and gateways.
_ONLY_ERRORS = (
    "(!data || !(values(data)[?@ != `null`])) && errors[?!(path[1]) && contains({}, extensions.code || type)]"
)
STATUSES = {
    _ONLY_ERRORS.format(["THROTTLED", "RATE_LIMITED", "REQUEST_RATE_LIMITED", "TOO_MANY_REQUESTS"]): 429,
    _ONLY_ERRORS.format(["UNAUTHENTICATED", "invalid-jwt", "AUTH_NOT_AUTHENTICATED"]): 401,
}
# Errors that point into the document, and at no field of a result, came before anything was run.
NOT_RUN = "!data && errors && !(errors[?path || !locations])"
HEADERS = {
    # Plain JSON is preferred, since under it every server answers a resolver's error with a 200.
    "Accept": "application/json, application/graphql-response+json;q=0.9",
    "Content-Type": "application/json",  # Apollo takes a GET without this for a forged one
}

_R = TypeVar("_R", bound=RequestSpec)


def as_graphql_request(request: _R) -> _R:
    if request.graphql is None:
        return request
    # A selection such as {id} looks just like a placeholder.
    message: dict[str, Any] = {"query": without_placeholders(request.graphql)}
    if request.variables is not None:
        message["variables"] = request.variables
    request = replace(request, variables=None)
    if isinstance(request, Operation) and is_websocket(request):
        return _over_websocket(request, message)  # type: ignore[return-value]
    request = replace(request, error=_either("errors", request.error))
    if request.request.startswith("GET "):
        return replace(request, params=request.params | message)
    return replace(request, json=message)


def _over_websocket(op: Operation, message: dict[str, Any]) -> Operation:
    names_protocol = any(name.lower() == "sec-websocket-protocol" for name in op.headers)
    return replace(
        op,
        headers=op.headers | ({} if names_protocol else {"Sec-WebSocket-Protocol": "graphql-transport-ws"}),
        hello=op.hello or {"type": "connection_init"},
        ready=op.ready or "type == 'connection_ack'",
        json={"id": "{uuid}", "type": "subscribe", "payload": message},
        until=op.until or "type == 'complete'",
        error=_either("type == 'error' || payload.errors", op.error),
    )


def _either(standard: str, own: Expression | None) -> Expression:
    """The plan's own `error` adds to the standard one, where the two can be one expression."""
    if isinstance(own, str) and not own.startswith(("header:", "cookie:")):
        return f"{standard} || ({own})"
    return own or standard
