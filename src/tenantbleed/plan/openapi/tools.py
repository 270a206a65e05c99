"""An MCP server's tools as routes, whose bodies are their arguments."""

import re
from collections.abc import Sequence
from typing import Any

from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.description import MAX_ENDPOINTS, MAX_SUMMARY, Body, Endpoint
from tenantbleed.plan.openapi.references import LIMITS
from tenantbleed.plan.openapi.shapes import Schemas, table, text
from tenantbleed.plan.openapi.wording import with_nouns
from tenantbleed.plan.openapi.words import words

# What MCP assumes of a tool that gives no hint.
_DEFAULT_HINTS = {
    "readOnlyHint": "false",
    "destructiveHint": "true",
    "idempotentHint": "false",
    "openWorldHint": "true",
}


def tool_endpoints(tools: Sequence[Any], schemas: Schemas) -> list[Endpoint]:
    usable = [tool for tool in tools if isinstance(tool, dict) and _is_name(tool.get("name"))]
    named = {tool["name"]: tool for tool in normalised(usable[:MAX_ENDPOINTS], LIMITS)}
    endpoints = [
        Endpoint(
            "TOOL",
            name,
            name=name,
            body=_arguments(schemas, tool.get("inputSchema")),
            reply=schemas.adopt(tool.get("outputSchema")),
            summary=text(tool.get("description"))[:MAX_SUMMARY].strip(),
            hints=_hints(table(tool.get("annotations"))),
        )
        for name, tool in named.items()
    ]
    return with_nouns(endpoints)


def _hints(annotations: dict[str, Any]) -> frozenset[str]:
    """Some libraries send every hint at its default, which then says nothing of the tool."""
    given = {name: text(annotations[name]) for name in _DEFAULT_HINTS if name in annotations}
    defaults = given.items() & _DEFAULT_HINTS.items()
    chosen = (
        given.items() - defaults if len(given) == len(_DEFAULT_HINTS) and len(defaults) > 1 else given.items()
    )
    signs = {
        ("readOnlyHint", "true"): "reads",
        ("readOnlyHint", "false"): "changes",
        ("destructiveHint", "true"): "changes",
        ("openWorldHint", "true"): "outward",
    }
    return frozenset(signs[each] for each in chosen if each in signs)


def _arguments(schemas: Schemas, schema: Any) -> Body:
    """A tool that lists no argument takes none, where an HTTP body that lists no field may take any."""
    return Body(schema) if schemas.shape(schemas.adopt(schema)).properties else Body()


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(re.fullmatch("[ -~]{1,200}", name) and words(name))
