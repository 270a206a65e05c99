"""An MCP server's tools as an API description, so that discovery reads them as it reads RPC-style routes."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.description import MAX_ENDPOINTS, MAX_SUMMARY, TOOL_KEY, Body, Endpoint
from tenantbleed.plan.openapi.naming import singular, words
from tenantbleed.plan.openapi.references import LIMITS
from tenantbleed.plan.openapi.shapes import Schemas, table, text

# Each usual word of a tool's name, as the word that a route would have.
_VERBS = {
    **dict.fromkeys(("create", "add", "new", "insert", "remember", "store", "save", "memorize"), "create"),
    **dict.fromkeys(("get", "read", "fetch", "retrieve", "show"), "get"),
    **dict.fromkeys(("search", "query", "find", "recall", "lookup"), "search"),
    **dict.fromkeys(("update", "edit", "modify"), "update"),
    **dict.fromkeys(("delete", "remove", "forget", "destroy"), "delete"),
    "list": "list",
    "ask": "ask",
    "chat": "ask",
}
_READS = ("get", "search", "list")
_ACTION = "call"  # no verb of a route, so such a tool is called only with --allow
_IN_BULK = ("all", "bulk", "batch", "many")
_JOINERS = ("by", "for", "from", "to", "in", "with", "of", "and", "or")
_DEFAULT_NOUN = "memory"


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
    return [
        Endpoint(
            "TOOL",
            name,
            name=name,
            tool=name,
            body=Body(schemas.adopt(table(tool.get("inputSchema")))),
            reply=schemas.adopt(tool.get("outputSchema")),
            summary=text(tool.get("description"))[:MAX_SUMMARY].strip(),
            hints=_hints(table(tool.get("annotations"))),
        )
        for name, tool in named.items()
    ]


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


def describe_tools(tools: Sequence[Any]) -> dict[str, Any]:
    """An OpenAPI document with a route such as `POST /note.create` for each tool."""
    named = {tool["name"]: tool for tool in tools if isinstance(tool, dict) and _is_name(tool.get("name"))}
    prefix = _common_prefix([words(name) for name in named])
    meanings = {name: _meaning(words(name)[prefix:], tool) for name, tool in named.items()}
    # `remember` and `forget` are about what the other tools name, if they name just one thing.
    nouns = {noun for noun, said in meanings.values() if noun and said[0] != _ACTION}
    stored = {noun for noun, said in meanings.values() if noun and said[0] in ("create", "get", "delete")}
    unnamed = next((min(each) for each in (nouns, stored) if len(each) == 1), _DEFAULT_NOUN)
    paths: dict[str, Any] = {}
    schemas: dict[str, Any] = {}
    for number, (name, (noun, said)) in enumerate(meanings.items()):
        path = f"/{noun or unnamed}.{'_'.join(said)}"
        while path in paths:  # one more word makes a second change an action, and leaves a read a read
            path += "_other"
        request, reply = f"in{number}", f"out{number}"
        schemas[request] = _moved(named[name].get("inputSchema"), request)
        schemas[reply] = _moved(named[name].get("outputSchema"), reply)
        operation = {"requestBody": _json_body(request), "responses": {"200": _json_body(reply)}}
        paths[path] = {"post": {TOOL_KEY: name, "operationId": name, **operation}}
    info = {"title": "an MCP server"}
    return {"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}}


def _is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(re.fullmatch("[ -~]{1,200}", name) and words(name))


def _common_prefix(names: list[list[str]]) -> int:
    """How many words every name starts with, such as a product's name. A noun before its verb stays."""
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))
    shared = len(list(takewhile(lambda column: column[0] not in _VERBS, columns)))
    return shared if len(names) > 1 and any(len(name) > shared + 1 for name in names) else 0


def _meaning(name: list[str], tool: dict[str, Any]) -> tuple[str, list[str]]:
    """The noun, and the verb with the words that qualify it."""
    hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
    bulk, rest = [w for w in name if w in _IN_BULK], [w for w in name if w not in _IN_BULK]
    if rest[:1] and rest[0] in _VERBS:
        verb, rest = _VERBS[rest[0]], rest[1:]
    elif rest[-1:] and rest[-1] in _VERBS and rest[-1] != "read":  # `mark_read` reads nothing
        verb, rest = _VERBS[rest[-1]], rest[:-1]
    else:
        verb = "get" if hints.get("readOnlyHint") is True else _ACTION
    subject = list(takewhile(lambda word: word not in _JOINERS, rest))
    qualifiers = rest[len(subject) :]
    if verb in _READS:
        is_doubtful = hints.get("readOnlyHint") is False or not {"and", "or"}.isdisjoint(qualifiers)
    else:
        is_doubtful = qualifiers not in ([], ["by", "id"]) or (verb == "create" and _reaches_out(hints))
    noun = singular("_".join(subject)) if subject else ""
    if is_doubtful:
        return noun, [_ACTION]
    # `get_all_notes` lists them, where `delete_all_notes` must stay recognisable as a bulk change.
    return noun, ["list"] if verb == "get" and bulk else [verb, *bulk]


def _reaches_out(hints: dict[str, Any]) -> bool:
    return hints.get("openWorldHint") is True or hints.get("destructiveHint") is True


def _json_body(schema: str) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}}


def _moved(node: Any, home: str) -> Any:
    """A schema whose references, such as #/$defs/Note, still work now that it is a part of a document."""
    if isinstance(node, list):
        return [_moved(item, home) for item in node]
    if not isinstance(node, dict):
        return node
    moved = {key: _moved(value, home) for key, value in node.items()}
    if isinstance(reference := node.get("$ref"), str) and reference.startswith("#"):
        moved["$ref"] = f"#/components/schemas/{home}{reference[1:]}"
    return moved
