"""A GraphQL schema's queries and mutations as routes, whose bodies are their variables."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphql as gql

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.description import MAX_ENDPOINTS, MAX_SUMMARY, Body, Endpoint, GraphQL
from tenantbleed.plan.openapi.references import LIMITS
from tenantbleed.plan.openapi.wording import CHANGES, SURE_CHANGES, with_nouns
from tenantbleed.plan.openapi.words import words
from tenantbleed.plan.problems import printable
from tenantbleed.plan.textfile import read_text

_MOST_NESTING = 3  # fields on the way to a route
_MOST_DEPTH = 3  # objects within a selection
_MOST_SELECTED = 80
_WRAPPERS = ("edges", "node", "nodes")
_SCALARS = {"Int": "integer", "Float": "number", "Boolean": "boolean"}
_FORMATS = {"id": "id", "uuid": "uuid", "datetime": "date-time", "date": "date", "url": "uri", "uri": "uri"}

Trail = tuple[tuple[str, gql.GraphQLField], ...]  # the fields from the root down to a route


def read_schema(file: Path) -> gql.GraphQLSchema:
    """From SDL, or from the JSON that an introspection query gave."""
    text = read_text(file, LIMITS.size)
    try:
        if text.lstrip().startswith("{"):
            return introspected(json.loads(text), str(file))
        # A federated schema uses directives that it does not declare.
        return gql.build_schema(text, assume_valid=True, no_location=True)
    except gql.GraphQLError as error:
        place = "".join(f" (at line {each.line}, column {each.column})" for each in error.locations or ())
        cause = error.message.rstrip(".") + place
    except (TypeError, ValueError, RecursionError) as error:
        cause = str(error).rstrip(".")
    raise UsageError(printable(f"{file}: is not a GraphQL schema: {cause[:300]}. Export it again as SDL."))


def introspected(reply: Any, source: str) -> gql.GraphQLSchema:
    try:
        return gql.build_client_schema(reply.get("data") or reply, assume_valid=True)
    except (TypeError, LookupError, AttributeError, ValueError, RecursionError, gql.GraphQLError):
        raise UsageError(
            f"{source}: gives no whole GraphQL schema. Give one in SDL, with --schema."
        ) from None


def field_endpoints(schema: gql.GraphQLSchema, path: str) -> list[Endpoint]:
    """`path` is where the schema is served."""
    types, found = _InputTypes(), []
    for method, root in (("MUTATION", schema.mutation_type), ("QUERY", schema.query_type)):
        for trail in _trails(root, (), method) if gql.is_object_type(root) else ():
            found.append(_endpoint(schema, types, method, trail, path))
            if len(found) > MAX_ENDPOINTS:
                raise UsageError(
                    f"the GraphQL schema has more than {MAX_ENDPOINTS:,} fields. Keep those to test."
                )
    if not found:
        raise UsageError("the GraphQL schema has no query or mutation. Give the whole schema.")
    return with_nouns(found)


def _trails(holder: Any, above: Trail, method: str) -> Iterator[Trail]:
    """A field inside another is a route too if it takes an id, or if what holds it only groups fields."""
    for name, field in holder.fields.items():
        trail, inner = (*above, (name, field)), gql.get_nullable_type(field.type)
        may_hold = gql.is_object_type(inner) and len(trail) < _MOST_NESTING and inner is not holder
        if may_hold and _is_group(name, field, method):
            yield from _trails(inner, trail, method)
            continue
        yield trail
        if may_hold and method == "QUERY":
            for inside, each in inner.fields.items():
                if any(_takes_id(key, argument) for key, argument in each.args.items()):
                    yield (*trail, (inside, each))


def _is_group(name: str, field: gql.GraphQLField, method: str) -> bool:
    inner = gql.get_named_type(field.type)
    if re.search("(Mutations?|Query|Queries|Operations|Ops)$", inner.name):
        return True
    members = getattr(inner, "fields", {})
    if field.args or not CHANGES.isdisjoint(words(name)) or not {"id", *_WRAPPERS}.isdisjoint(members):
        return False
    has_scalars = any(gql.is_leaf_type(gql.get_named_type(each.type)) for each in members.values())
    return any(each.args for each in members.values()) if method == "MUTATION" else not has_scalars


def _takes_id(name: str, argument: gql.GraphQLArgument) -> bool:
    said = words(name)[-1:] + words(gql.get_named_type(argument.type).name)
    return not {"id", "ids", "uuid"}.isdisjoint(said)


def _endpoint(
    schema: gql.GraphQLSchema, types: "_InputTypes", method: str, trail: Trail, path: str
) -> Endpoint:
    variables: dict[str, gql.GraphQLArgument] = {}
    calls = []
    for name, field in trail:
        own = {key: f"{name}_{key}" if key in variables else key for key in field.args}
        variables |= {variable: field.args[key] for key, variable in own.items()}
        calls.append(name + _bracketed([f"{key}: ${variable}" for key, variable in own.items()]))
    declared = [
        f"${name}: {each.type if gql.is_required_argument(each) else gql.get_nullable_type(each.type)}"
        for name, each in variables.items()
    ]
    names, last = [name for name, _ in trail], trail[-1][1]
    # A run tells the route by the operation's name.
    head = f"{method.lower()} {'__'.join(names)}{_bracketed(declared)}"
    (full, reply), (lean, _) = (_Selector(schema, lean).select(last.type) for lean in (False, True))
    for name in reversed(("data", *names)):
        reply = {"type": "object", "properties": {name: reply}}
    opening, closing = " { ".join([head, *calls]), " }" * len(calls)
    return Endpoint(
        method,
        ".".join(names),
        name=names[-1],
        body=Body(types.holding(variables) if variables else None),
        reply=reply,
        summary=(last.description or "")[:MAX_SUMMARY].strip(),
        graphql=GraphQL(path, opening + full + closing, opening + lean + closing),
    )


def _bracketed(parts: list[str]) -> str:
    return f"({', '.join(parts)})" if parts else ""


class _InputTypes:
    """Input types as JSON Schemas. Each is made once, so a type may hold itself."""

    def __init__(self) -> None:
        self._made: dict[str, dict[str, Any]] = {}
        self._unfilled: list[gql.GraphQLInputObjectType] = []

    def holding(self, fields: dict[str, Any]) -> dict[str, Any]:
        schema = self._object(fields)
        while self._unfilled:  # a loop, since a chain of types may be longer than the stack
            kind = self._unfilled.pop()
            self._made[kind.name] |= self._object(kind.fields)
            if kind.is_one_of:
                self._made[kind.name]["required"] = list(kind.fields)[:1]
        return schema

    def _object(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {name: self._schema(each.type) for name, each in fields.items()},
            "required": [name for name, each in fields.items() if gql.is_required_argument(each)],
        }

    def _schema(self, wrapped: Any) -> dict[str, Any]:
        kind = gql.get_nullable_type(wrapped)
        if isinstance(kind, gql.GraphQLList):
            return {"type": "array", "items": self._schema(kind.of_type)}
        if not isinstance(kind, gql.GraphQLInputObjectType):
            return _leaf_schema(kind)
        if kind.name not in self._made:
            self._made[kind.name] = {}
            self._unfilled.append(kind)
        return self._made[kind.name]


def _leaf_schema(kind: Any) -> dict[str, Any]:
    if isinstance(kind, gql.GraphQLEnumType):
        return {"type": "string", "enum": normalised(list(kind.values)[:200])}
    name, last = kind.name.lower(), "".join(words(kind.name)[-1:])
    if "json" in name:
        return {"type": "object"}
    form = _FORMATS.get(name) or _FORMATS.get(last) or ("email" if "email" in name else "")
    return {"type": _SCALARS.get(kind.name, "string"), "format": form}


class _Selector:
    """Selects what might show a record: its plain fields, and those of the objects in it."""

    def __init__(self, schema: gql.GraphQLSchema, lean: bool) -> None:
        self._schema, self._lean = schema, lean
        self._left = _MOST_SELECTED

    def select(self, wrapped: Any, above: tuple[Any, ...] = (), depth: int = 0) -> tuple[str, dict[str, Any]]:
        """The selection, which is empty for a plain value, and the schema of what it gives."""
        kind = gql.get_nullable_type(wrapped)
        if isinstance(kind, gql.GraphQLList):
            selection, item = self.select(kind.of_type, above, depth)
            return selection, {"type": "array", "items": item}
        if gql.is_leaf_type(kind):
            return "", _leaf_schema(kind)
        if not gql.is_composite_type(kind):
            raise UsageError(f"the input type {kind} is a field's result, so this is not a GraphQL schema.")
        properties: dict[str, Any] = {}
        types: dict[str, str] = {}
        parts = self._fields(kind, above, depth, properties, types)
        for option in self._schema.get_possible_types(kind)[:10] if gql.is_abstract_type(kind) else ():
            if inside := self._fields(option, above, depth, properties, types):
                parts.append(f"... on {option.name} {{ {' '.join(inside)} }}")
        return f" {{ {' '.join(parts) or '__typename'} }}", {"type": "object", "properties": properties}

    def _fields(
        self, kind: Any, above: tuple[Any, ...], depth: int, properties: dict[str, Any], types: dict[str, str]
    ) -> list[str]:
        """`types` has the fields that other fragments select, since one name may have only one type."""
        fields = getattr(kind, "fields", {})
        leaves = [name for name, each in fields.items() if gql.is_leaf_type(gql.get_named_type(each.type))]
        parts = []
        for name in dict.fromkeys([*leaves, *fields]):
            field, said = fields[name], words(name)
            inner, deeper = gql.get_named_type(field.type), depth + (name not in _WRAPPERS)
            if any(map(gql.is_required_argument, field.args.values())) or SURE_CHANGES.intersection(said[:1]):
                continue
            if types.setdefault(name, str(field.type)) != str(field.type):
                continue
            if name not in leaves:
                is_far = (
                    deeper > _MOST_DEPTH or len(above) > 2 * _MOST_DEPTH or (self._lean and "id" in fields)
                )
                if is_far or inner is kind or inner in above or name in properties or self._left <= 0:
                    continue
            elif self._left <= 0 and name != "id":
                continue
            self._left -= 1
            selection, properties[name] = self.select(field.type, (*above, kind), deeper)
            if selection != " { __typename }":
                parts.append(name + selection)
        return parts
