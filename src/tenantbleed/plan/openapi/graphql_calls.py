"""A recorded GraphQL request, as one call for each query or mutation in it.

Each call gets a document of its own, in which every value is a variable, so none of the recording's is kept.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import graphql as gql

from tenantbleed.plan.openapi.description import Body, Endpoint, GraphQL
from tenantbleed.plan.openapi.har import Call
from tenantbleed.plan.openapi.naming import is_reference
from tenantbleed.plan.openapi.wording import SURE_CHANGES
from tenantbleed.plan.openapi.words import words

_MOST_TOKENS, _MOST_SELECTIONS = 20_000, 2000  # fragments that spread each other can grow without end
_LITERALS = {
    "string_value": "String!",
    "int_value": "Int!",
    "float_value": "Float!",
    "boolean_value": "Boolean!",
}

Trail = tuple[gql.FieldNode, ...]  # the fields from the root down to a route


def field_calls(call: Call, message: dict[str, Any], reply: Any) -> list[Call]:
    """None for a persisted query, which has no document, or for a field that failed."""
    document, given, found = _parsed(str(message.get("query"))), message.get("variables"), []
    operation = document and gql.get_operation_ast(document, message.get("operationName") or None)
    if not (document and operation) or operation.operation is gql.OperationType.SUBSCRIPTION:
        return []
    with suppress(RecursionError):
        for trail in _Writer(document, operation, {}).trails():
            value = reply
            for key in ("data", *((each.alias or each.name).value for each in trail)):
                value = value.get(key) if isinstance(value, dict) else None
            if value is None:
                continue
            for key in reversed(("data", *(each.name.value for each in trail))):
                value = {key: value}
            writer = _Writer(document, operation, given if isinstance(given, dict) else {})
            found.append(call.carrying(writer.endpoint(trail, call.path), writer.values, value))
    return found


@lru_cache(maxsize=1024)
def _parsed(text: str) -> gql.DocumentNode | None:
    with suppress(gql.GraphQLError, RecursionError):
        return gql.parse(text, no_location=True, max_tokens=_MOST_TOKENS)
    return None


class _Writer:
    """Writes one field's document, with no alias, directive or named fragment."""

    def __init__(
        self, document: gql.DocumentNode, operation: gql.OperationDefinitionNode, given: dict[str, Any]
    ) -> None:
        self.values: dict[str, Any] = {}
        self._operation, self._given, self._left = operation, given, _MOST_SELECTIONS
        self._declared = {each.variable.name.value: each for each in operation.variable_definitions or ()}
        self._types: dict[str, str] = {}
        self._fragments = {
            each.name.value: each
            for each in document.definitions
            if isinstance(each, gql.FragmentDefinitionNode)
        }

    def trails(self) -> Iterator[Trail]:
        """A mutation with no arguments may only group others, each of which must go by its own name."""
        is_mutation = self._operation.operation is gql.OperationType.MUTATION
        for _, root in list(self._fields(self._operation)):
            inside = [each for _, each in self._fields(root) if each.arguments]
            if is_mutation and inside and not root.arguments:
                yield from ((root, each) for each in inside)
            elif not root.name.value.startswith("__"):
                yield (root,)

    def endpoint(self, trail: Trail, path: str) -> Endpoint:
        names, method = [each.name.value for each in trail], self._operation.operation.value
        calls = " { ".join(map(self._call, trail)) + self._selection(trail[-1]) + " }" * len(trail)
        declared = ", ".join(f"${name}: {kind}" for name, kind in self._types.items())
        document = f"{method} {'__'.join(names)}{declared and f'({declared})'} {{ {calls}"
        schema = {
            "type": "object",
            "properties": {
                name: {"format": "id"} if re.fullmatch("ID!?", kind) else {}
                for name, kind in self._types.items()
            },
            "required": [name for name, kind in self._types.items() if kind.endswith("!")],
        }
        body, field = Body(schema if self._types else None), GraphQL(path, document, document)
        return Endpoint(method.upper(), ".".join(names), name=names[-1], body=body, graphql=field)

    def _fields(self, holder: Any, on: str = "") -> Iterator[tuple[str, gql.FieldNode]]:
        """Each with the type that a fragment asks of its holder, if any."""
        for each in holder.selection_set.selections if holder and holder.selection_set else ():
            self._left -= 1
            if isinstance(each, gql.FieldNode):
                yield on, each
            elif self._left > 0:
                part = self._fragments.get(each.name.value) if each.kind == "fragment_spread" else each
                yield from self._fields(
                    part, part.type_condition.name.value if part and part.type_condition else on
                )

    def _selection(self, holder: gql.FieldNode) -> str:
        by_type: dict[str, dict[str, None]] = {}
        for on, field in self._fields(holder):
            if not (field.alias or SURE_CHANGES.intersection(words(field.name.value)[:1])):
                by_type.setdefault(on, {})[self._call(field) + self._selection(field)] = None
        parts = [
            f"... on {on} {{ {' '.join(each)} }}" if on else " ".join(each) for on, each in by_type.items()
        ]
        return f" {{ {' '.join(parts) or '__typename'} }}" if holder.selection_set else ""

    def _call(self, field: gql.FieldNode) -> str:
        return field.name.value + (f"({self._pairs(field.arguments)})" if field.arguments else "")

    def _pairs(self, pairs: Any) -> str:
        return ", ".join(f"{each.name.value}: {self._value(each.value, each.name.value)}" for each in pairs)

    def _value(self, node: Any, key: str) -> str:
        """A variable is named for the argument that takes it, which says more than a page's name for it."""
        if isinstance(node, gql.ObjectValueNode):
            return f"{{ {self._pairs(node.fields)} }}"
        if isinstance(node, gql.ListValueNode):
            return f"[{''.join(self._value(each, key) for each in node.values[:1])}]"
        if isinstance(node, gql.VariableNode) and (declared := self._declared.get(node.name.value)):
            default = declared.default_value and gql.value_from_ast_untyped(declared.default_value)
            kind, value = gql.print_ast(declared.type), self._given.get(node.name.value, default)
        elif node.kind in _LITERALS:
            kind, value = _LITERALS[node.kind], gql.value_from_ast_untyped(node)
            kind = "ID!" if kind == "String!" and is_reference(key) else kind
        else:
            return str(node.value) if isinstance(node, gql.EnumValueNode) else "null"
        if key in self._types and (self._types[key], self.values[key]) != (kind, value):
            key = f"other{len(self._types)}_{key}"
        self._types[key], self.values[key] = kind, value
        return f"${key}"
