"""An MCP plan as HTTP: tool calls become JSON-RPC posts, and the handshake becomes each session's set-up."""

import re
from base64 import b64encode
from importlib.metadata import version
from typing import Any, TypeVar

from msgspec.structs import replace

from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.schema import Operation, Plan, Poll, RequestSpec, Statuses, TargetSpec
from tenantbleed.plan.variables import without_placeholders

STATELESS_VERSION = "2026-07-28"  # has no handshake and no sessions
HANDSHAKE_VERSION = "2025-11-25"
INITIALIZE, INITIALIZED, CALL_TOOL = "initialize", "notifications/initialized", "tools/call"
# These stand in `rpc` for the two requests that carry no JSON-RPC message.
END_SESSION, RESUME = "end", "resume"

# The placeholders that the tester fills itself. Which of them have a value depends on the server.
SESSION = "mcp_session"
VERSION = "mcp_version"
META = "mcp_meta"  # set only if the server has no handshake
REQUEST_ID = "mcp_id"
MCP_NAMES = frozenset((SESSION, VERSION, META, REQUEST_ID))

SESSION_HEADERS = {"Mcp-Session-Id": f"{{{SESSION}}}", "MCP-Protocol-Version": f"{{{VERSION}}}"}

_ACCEPT = {"Accept": "application/json, text/event-stream"}
_NAMED_BY = {CALL_TOOL: "name", "prompts/get": "name", "resources/read": "uri"}
# A server need not let its clients end sessions, and may have ended this one itself.
_ENDED = Statuses(ok=(200, 202, 204, 404, 405, 501))

_R = TypeVar("_R", bound=RequestSpec)


def stateless_meta() -> dict[str, Any]:
    """What each request says of its client, where no handshake has said it."""
    return {
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": _client(),
    }


def repeats_the_body(header: str) -> bool:
    """A server refuses a request in which such a header differs from the name or argument that it repeats."""
    return header.lower().startswith(("mcp-name", "mcp-param-"))


def header_value(text: str) -> str:
    """For such a header. What is not plain ASCII goes in Base64, as does text that looks so wrapped."""
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{b64encode(text.encode(errors='replace')).decode()}?="


def as_mcp_request(request: _R, target: TargetSpec, path: str) -> _R:
    """Afterwards `rpc` is set on every MCP message, and on nothing else."""
    method, params = request.rpc, dict(request.arguments or {})
    if request.tool is not None:
        method, params = CALL_TOOL, {"name": without_placeholders(request.tool), "arguments": params}
    if method is None:
        return request
    headers = _ACCEPT | {"Mcp-Method": method}
    if isinstance(name := params.get(_NAMED_BY.get(method, "")), str):
        headers["Mcp-Name"] = name
    if target.mcp_version == STATELESS_VERSION:
        headers["MCP-Protocol-Version"] = STATELESS_VERSION
        params["_meta"] = stateless_meta()
    else:
        headers |= SESSION_HEADERS
        params["_meta"] = f"{{{META}}}"
    # Only a session's operations share a counter, so its set-up takes ids that cannot collide with them.
    request_id = f"{{{REQUEST_ID}}}" if isinstance(request, Operation | Poll) else "{uuid}"
    written = {name.lower() for name in request.headers}
    return replace(
        request,
        request=f"POST{path}",
        rpc=method,
        arguments=None,
        headers={name: value for name, value in headers.items() if name.lower() not in written}
        | request.headers,
        json={"jsonrpc": "2.0", "id": request_id, "method": method, "params": params},
    )


def with_mcp_sessions(plan: Plan, path: str) -> Plan:
    target = plan.target
    if target.mcp_version == STATELESS_VERSION:
        return plan
    offer = {
        "protocolVersion": target.mcp_version or HANDSHAKE_VERSION,
        "capabilities": {},
        "clientInfo": _client(),
    }
    initialize = RequestSpec(
        request=f"POST{path}",
        rpc=INITIALIZE,
        headers=_ACCEPT,
        json={"jsonrpc": "2.0", "id": 0, "method": INITIALIZE, "params": offer},
        capture={SESSION: "header:Mcp-Session-Id"},
    )
    initialized = RequestSpec(
        request=f"POST{path}",
        rpc=INITIALIZED,
        headers=_ACCEPT | SESSION_HEADERS,
        json={"jsonrpc": "2.0", "method": INITIALIZED},
    )
    end = RequestSpec(request=f"DELETE{path}", rpc=END_SESSION, headers=SESSION_HEADERS, status=_ENDED)
    return replace(
        plan,
        target=replace(target, handles=(*target.handles, SESSION)) if _may_borrow_session(plan) else target,
        setup=plan.setup | {"session": (initialize, initialized, *plan.setup.get("session", ()))},
        teardown=plan.teardown | {"session": (*plan.teardown.get("session", ()), end)},
    )


def route_of(request: RequestSpec) -> str:
    """All MCP messages go to one URL, so each tool or method counts as a route of its own."""
    if request.tool is not None:
        return f"TOOL {request.tool}"
    # A GraphQL document that is named after its field, as `discover` names them, counts as one too.
    if named := re.match(r"(query|mutation) ((\w+?)(?:__\w+)?)\b[^{]*\{ \3\b", request.graphql or ""):
        return f"{named[1].upper()} {named[2].replace('__', '.')}"
    return f"MCP {request.rpc}" if request.rpc else request.request.strip()


def _may_borrow_session(plan: Plan) -> bool:
    """Where only a set-up call says who is calling, the session's id is the credential."""
    if SESSION in (*plan.target.credentials, *plan.target.handles):
        return False
    return bool(names_in(plan.target.headers) or plan.target.cookies or not plan.setup.get("session"))


def _client() -> dict[str, str]:
    return {"name": "tenantbleed", "version": version("tenantbleed")}
