"""Where the keys of MCP, GraphQL and WebSocket fit."""

import re

from tenantbleed.plan.checks.requests import requests_of
from tenantbleed.plan.placeholders import BODY_KEYS
from tenantbleed.plan.problems import Key, Problems
from tenantbleed.plan.protocols.mcp import CALL_TOOL, INITIALIZE, INITIALIZED, STATELESS_VERSION
from tenantbleed.plan.protocols.websocket import is_websocket
from tenantbleed.plan.schema import Operation, Plan, RequestSpec, TargetSpec

_MCP_METHOD = re.compile(r"[!-~]{1,256}")  # it is repeated in a header, as it is
_MCP_TOOL = re.compile(r"\S(.{0,254}\S)?")


def check_protocols(plan: Plan, problems: Problems) -> None:
    target = plan.target
    if target.protocol == "mcp" and target.adapter:
        problems.add(("target", "protocol"), "does not fit an adapter, which has no wire. Remove one.")
    if target.mcp_version and target.protocol != "mcp" and problems.intact(("target", "protocol")):
        problems.add(("target", "mcp_version"), 'is about MCP. Add protocol = "mcp", or remove it.')
    for key, request in requests_of(plan):
        _check_mcp(request, key, target, problems)
        _check_graphql(request, key, target, problems)
        _check_websocket(request, key, target, problems)


def _refuse(request: RequestSpec, fields: tuple[str, ...], key: Key, why: str, problems: Problems) -> None:
    for field in fields:
        if getattr(request, field, None) not in (None, ""):
            problems.add((*key, field), f"{why} Remove it.")


def _check_mcp(request: RequestSpec, key: Key, target: TargetSpec, problems: Problems) -> None:
    field = "rpc" if request.tool is None else "tool"
    name, here = getattr(request, field), (*key, field)
    if name is None:
        if problems.intact((*key, "tool"), (*key, "rpc")):
            _refuse(request, ("arguments",), key, "fits only a request with `tool` or `rpc`.", problems)
        return
    others = ("request", "graphql", *BODY_KEYS, *(("rpc",) if field == "tool" else ()))
    _refuse(request, others, key, f"stands beside `{field}`, which says what to send.", problems)
    in_session = key[0] in ("ops", "resources") or key[1:2] == ("session",)
    if target.protocol != "mcp" and problems.intact(("target", "protocol")):
        problems.add(here, 'is about MCP. Add protocol = "mcp" to [target].')
    elif not (_MCP_METHOD if field == "rpc" else _MCP_TOOL).fullmatch(name):
        problems.add(here, "is not a name. Write it as the server lists it.")
    elif request.rpc in (INITIALIZE, INITIALIZED):
        problems.add(here, "is a part of the handshake, which the tester does itself. Remove this request.")
    elif request.rpc == CALL_TOOL:
        problems.add(here, 'calls a tool. Write tool = "NAME" in its place.')
    elif not in_session and target.mcp_version != STATELESS_VERSION:
        problems.add(here, "would be called before there is an MCP session. Move it to [[setup.session]].")


def _check_graphql(request: RequestSpec, key: Key, target: TargetSpec, problems: Problems) -> None:
    if request.graphql is None:
        if problems.intact((*key, "graphql")):
            _refuse(request, ("variables",), key, "fits only a request with `graphql`.", problems)
        return
    _refuse(request, BODY_KEYS, key, "stands beside `graphql`, which is the body.", problems)
    if target.adapter and key[0] == "ops":
        problems.add((*key, "graphql"), "does not fit an adapter. Remove it.")
    elif "{" not in request.graphql:
        problems.add((*key, "graphql"), 'is not a GraphQL document. Write it like "{ notes { id text } }".')
    elif re.search(r'"\{\w+\}"', request.graphql):
        message = "has a placeholder, but a document is never filled in. Pass the value in `variables`."
        problems.add((*key, "graphql"), message)


def _check_websocket(request: RequestSpec, key: Key, target: TargetSpec, problems: Problems) -> None:
    here = (*key, "request")
    if not is_websocket(request):
        if isinstance(request, Operation) and problems.intact(here):
            _refuse(request, ("hello", "ready", "until"), key, "fits only a `WS` request.", problems)
    elif not isinstance(request, Operation):
        problems.add(here, "is a WebSocket, which only an operation can be. Use an HTTP request.")
    elif target.asgi or target.proxy:
        cause = "target.asgi" if target.asgi else "target.proxy"
        problems.add(here, f"is a WebSocket, which needs a socket to the service itself. Remove {cause}.")
    else:
        _refuse(request, ("form", "multipart"), key, "cannot be a WebSocket message.", problems)
        _refuse(request, ("event",), key, "names an SSE event, but frames have no names.", problems)
        if request.until is not None and request.listen:
            problems.add((*key, "until"), "would end a subscription, which only the tester ends. Remove it.")
