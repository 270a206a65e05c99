"""Chosen values, as the table that a plan has for the request."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from tenantbleed.plan.checks.syntax import header_name_fault, header_value_fault
from tenantbleed.plan.openapi.description import Body, Description, Endpoint, Parameter
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.shapes import FieldPath, Schemas, Shape, number, text
from tenantbleed.plan.placeholders import as_text
from tenantbleed.plan.variables import as_literal

_SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_MOST_ADDED = 25  # objects and lists, which is less than a plan may nest
_MOST_ITEMS = 20


def request_table(
    api: Description, endpoint: Endpoint, values: Mapping[Input, Any], *, lean: bool = False
) -> dict[str, Any]:
    """`values` are a plan's templates. With `lean`, a GraphQL request selects as little as will do."""
    trees: dict[str, Any] = {}
    for given, value in sorted(values.items(), key=lambda pair: len(pair[0].path)):
        trees = _put(trees, (given.place, *given.path), value)
    body, complete = endpoint.body, _Completer(api.schemas).complete
    sent = complete(body.schema, trees.get("body"), required=True)
    if sent is None and body.schema is not None:
        sent = {}
    if endpoint.graphql:
        document = as_literal(endpoint.graphql.lean if lean else endpoint.graphql.full, template=False)
        table: dict[str, Any] = {"request": f"POST {endpoint.graphql.path}".strip(), "graphql": document}
        return table | ({"variables": sent} if sent else {})
    if endpoint.tool:
        table = {"tool": as_literal(endpoint.tool, template=False), "arguments": sent or {}}
        mirrored = dict(_mirrored(api.schemas, body.schema, sent))
        return table | ({"headers": mirrored} if mirrored else {})
    for each in endpoint.parameters:
        place = trees.setdefault(each.place, {})
        value = complete(each.schema, place.pop(each.name, None), required=each.required)
        place |= {} if value is None else _styled(each, value)
    headers = {name: as_text(value) for name, value in trees.get("header", {}).items()}
    if cookies := [f"{name}={as_text(value)}" for name, value in trees.get("cookie", {}).items()]:
        headers["Cookie"] = "; ".join(filter(None, (api.cookie, *cookies)))
    bodies = {} if sent is None else _body(api.schemas, body, sent)
    if media := _media_type(body, bodies):
        headers["Content-Type"] = media
    tables = {
        "headers": {k: v for k, v in headers.items() if not (header_name_fault(k) or header_value_fault(v))},
        "params": {as_literal(name): value for name, value in trees.get("query", {}).items()},
    }
    request = f"{endpoint.method} {_path(endpoint.path, trees.get('path', {}))}"
    return {"request": request} | {key: table for key, table in tables.items() if table} | bodies


def path_text(written: str) -> str:
    return quote(written, safe="/:@!'()*+,;=%")


def _put(tree: Any, path: FieldPath, value: Any) -> Any:
    """A copy of `tree` with `value` at `path`. A list has one item, which stands for them all."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        listed = tree if isinstance(tree, list) and tree else [None]
        return [_put(listed[0], rest, value), *listed[1:]]
    table = tree if isinstance(tree, dict) else {}
    return table | {key: _put(table.get(key), rest, value)}


class _Completer:
    """Adds the objects and lists that must be there, even when empty. A schema may ask for endlessly many."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas, self._left = schemas, _MOST_ADDED

    def complete(self, schema: Any, value: Any, *, required: bool) -> Any:
        shape = self._schemas.shape(schema)
        if value is None and required and self._left and shape.kind in ("object", "array"):
            value, self._left = {} if shape.kind == "object" else [], self._left - 1
        if isinstance(value, list):
            return self._list(shape, value)
        return self._object(shape, value) if isinstance(value, dict) else value

    def _list(self, shape: Shape, given: list[Any]) -> list[Any]:
        items = [self.complete(shape.item, item, required=False) for item in given]
        least = min(int(number(shape.rules.get("minItems")) or 0), _MOST_ITEMS) if items else 0
        is_unique = text(shape.rules.get("uniqueItems")) == "true"
        choices = self._schemas.shape(shape.item).choices
        missing = range(len(items), least)
        return items + [_another(items[0], count, choices) if is_unique else items[0] for count in missing]

    def _object(self, shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
        done: dict[str, Any] = {}
        for name in dict.fromkeys([*given, *shape.properties]):
            node = shape.properties.get(name)
            inner = self._schemas.shape(node)
            # A recording's empty object may be just what makes a record private.
            was_empty = inner.recorded is not None and inner.recorded.is_empty
            is_due = (name in shape.required or was_empty) and not inner.is_read_only
            filled = self.complete(node, given.get(name), required=is_due)
            done |= {} if filled is None else {as_literal(name): filled}
        return done


def _another(item: Any, count: int, choices: list[Any]) -> Any:
    if count < len(choices):
        return as_literal(text(choices[count]))
    return f"{item}{count}" if item == "{slug}" else item + count if type(item) is int else item


def _styled(parameter: Parameter, value: Any) -> dict[str, Any]:
    """The names and values that a parameter becomes. A list that is left as it is repeats its name."""
    name, style = parameter.name, parameter.style
    if isinstance(value, dict) and style == "deepObject":
        return dict(_bracketed(name, value))
    if isinstance(value, dict) and style in _SEPARATORS:
        if parameter.explode and parameter.place == "query":
            return value
        joint = "=" if parameter.explode else _SEPARATORS[style]
        value = [f"{key}{joint}{as_text(item)}" for key, item in value.items()]
    if isinstance(value, list) and style == "json":
        value = [value]
    elif isinstance(value, list) and not (parameter.explode and parameter.place == "query"):
        value = _SEPARATORS.get(style, ",").join(map(as_text, value))
    prefix = {"label": ".", "matrix": f";{name}="}.get(style)
    return {name: prefix + as_text(value) if prefix else value}


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield name, value
        return
    for key, item in value.items():
        yield from _bracketed(f"{name}[{key}]", item)


def _path(template: str, values: Mapping[str, Any]) -> str:
    pieces = re.split(r"\{([^{}]*)\}", re.sub("^/+", "/", template))
    pieces[::2] = map(path_text, pieces[::2])
    pieces[1::2] = [as_text(values.get(name, f"{{{name}}}")).replace(" ", "%20") for name in pieces[1::2]]
    return "".join(pieces)


def _body(schemas: Schemas, body: Body, sent: Any) -> dict[str, Any]:
    if body.encoding == "body" and isinstance(sent, str):
        return {"body": sent}
    if body.encoding == "body" or not isinstance(sent, dict):
        return {"json": sent}
    if body.encoding == "form":
        for name in [name for name in sent if name in body.styles]:
            sent |= _styled(body.styles[name], sent.pop(name))
    elif body.encoding == "multipart":
        shape = schemas.shape(body.schema)
        other = shape.rules.get("additionalProperties")
        sent = {
            name: _part(schemas, shape.properties.get(name, other), value) for name, value in sent.items()
        }
    return {body.encoding: sent} if sent or body.encoding == "json" else {}


def _part(schemas: Schemas, schema: Any, value: Any) -> Any:
    shape = schemas.shape(schema)
    if isinstance(value, list):
        return [_part(schemas, shape.item, item) for item in value]
    if shape.is_file and not isinstance(value, dict):
        return {"filename": "{slug}.txt", "content": value, "type": "text/plain"}
    if isinstance(value, dict) and not shape.is_file:
        return {"content": value, "type": "application/json"}
    return value


def _media_type(body: Body, bodies: Mapping[str, Any]) -> str:
    """The Content-Type, unless the plan's key for the body implies it."""
    is_exact = re.fullmatch(r"[\w.+-]+/[\w.+-]+", body.media, re.ASCII)
    if "body" in bodies:
        return body.media if is_exact else "text/plain"
    return body.media if "json" in bodies and is_exact and body.media.endswith("+json") else ""


def _mirrored(schemas: Schemas, schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    """MCP has a client repeat some arguments as headers, for a gateway to route by."""
    shape = schemas.shape(schema)
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _mirrored(schemas, shape.properties.get(name), item)
    elif (name := text(shape.rules.get("x-mcp-header"))) and not header_name_fault(name):
        yield f"Mcp-Param-{name}", as_text(value)
