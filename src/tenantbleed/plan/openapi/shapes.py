"""JSON Schemas, reduced to what a guess needs. Anything malformed reads as empty."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from tenantbleed.plan.documents import Bare

MAX_NAME = 100

_MAX_HOPS = 20
_MAX_PROPERTIES = 200
_MAX_VISITS = 500


def table(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def text(node: Any) -> str:
    return node.text if isinstance(node, Bare) else node if isinstance(node, str) else ""


def plain(name: str) -> str:
    """`userId`, `user_id` and `X-User-Id` are all `userid`."""
    return re.sub(r"^x-|[^a-z0-9]", "", name.lower())


@dataclass
class Shape:
    kind: str = ""
    properties: dict[str, Any] = field(default_factory=dict)  # unresolved, since schemas may be cyclic
    required: set[str] = field(default_factory=set)
    item: Any = None
    example: Any = None


class Schemas:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._shapes: dict[int, tuple[Shape, Any]] = {}  # holding a schema keeps its id from reuse
        self.unresolved: set[str] = set()

    def resolve(self, node: Any) -> dict[str, Any]:
        """Follows references within the file. No other file or address is ever opened."""
        for _ in range(_MAX_HOPS):
            reference = text(table(node).get("$ref"))
            if not reference:
                return table(node)
            node = self._document if reference.startswith("#/") else None
            for part in reference.split("/")[1:]:
                name = unquote(part).replace("~1", "/").replace("~0", "~")
                if isinstance(node, list) and re.fullmatch("[0-9]{1,9}", name):
                    node = node[int(name)] if int(name) < len(node) else None
                else:
                    node = table(node).get(name)
            if node is None:
                self.unresolved.add(reference)
        return {}

    def shape(self, node: Any, depth: int = 0) -> Shape:
        schema = self.resolve(node)
        if not schema or depth > _MAX_HOPS:
            return Shape()
        if id(schema) not in self._shapes:
            # Stored before it is filled, which ends cycles.
            shape = self._own_shape(schema)
            self._shapes[id(schema)] = (shape, schema)
            choices = (
                self.shape(each, depth + 1) for each in items(schema.get("oneOf") or schema.get("anyOf"))
            )
            first = next((choice for choice in choices if choice.kind), Shape())
            for part in [*(self.shape(each, depth + 1) for each in items(schema.get("allOf"))), first]:
                shape.kind = shape.kind or part.kind
                shape.item = shape.item or part.item
                shape.example = shape.example or part.example
                if len(shape.properties) < _MAX_PROPERTIES:
                    shape.properties = shape.properties | part.properties
                    shape.required = shape.required | part.required
        return self._shapes[id(schema)][0]

    def walk(self, node: Any, depth: int = 3) -> Iterator[tuple[tuple[str | int, ...], Shape]]:
        """Each value inside, with its path, shallowest first. A 0 in a path stands for a list's items."""
        queue: list[tuple[tuple[str | int, ...], Shape]] = [((), self.shape(node))]
        for path, shape in queue:
            yield path, shape
            if len(path) > depth or len(queue) > _MAX_VISITS:
                continue
            if shape.kind == "array":
                queue.append(((*path, 0), self.shape(shape.item)))
            else:
                queue += [((*path, name), self.shape(inner)) for name, inner in shape.properties.items()]

    @staticmethod
    def _own_shape(schema: dict[str, Any]) -> Shape:
        named = list(table(schema.get("properties")).items())[:_MAX_PROPERTIES]
        properties = {name: inner for name, inner in named if 0 < len(name) <= MAX_NAME and name != "..."}
        kinds = [text(kind) for kind in items(schema.get("type")) or [schema.get("type")]]
        kind = next((kind for kind in kinds if kind != "null"), "")
        examples = [schema.get(name) for name in ("const", "default", "example")] + items(schema.get("enum"))
        return Shape(
            kind=kind or ("object" if properties else "array" if "items" in schema else ""),
            properties=properties,
            required={text(name) for name in items(schema.get("required"))[:_MAX_PROPERTIES]},
            item=schema.get("items"),
            example=next((example for example in examples if isinstance(example, str | Bare)), None),
        )
