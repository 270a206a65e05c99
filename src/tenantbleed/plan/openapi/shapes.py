"""JSON Schemas, reduced to what a guess needs. Anything malformed reads as empty."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from tenantbleed.plan.documents import Bare
from tenantbleed.plan.openapi.references import References

MAX_NAME = 100

_MAX_HOPS = 20
_MAX_PROPERTIES = 200
_MAX_VISITS = 500
_RULES = (
    *("format", "pattern", "minLength", "maxLength", "minItems", "contentMediaType"),
    *("minimum", "maximum", "exclusiveMinimum", "readOnly", "default", "additionalProperties"),
    *("exclusiveMaximum", "multipleOf", "uniqueItems", "contentEncoding", "discriminator", "x-mcp-header"),
)
# A recording's own key in a schema. Its value is a `Recorded`, which no file can hold.
RECORDED = "x-recorded"
_CONSTRAINTS = frozenset((*_RULES, "type", "properties", "required", "items", "const", "enum", "example"))

FieldPath = tuple[str | int, ...]


def table(node: Any) -> dict[str, Any]:
    return node if isinstance(node, dict) else {}


def items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else []


def text(node: Any) -> str:
    return node.text if isinstance(node, Bare) else node if isinstance(node, str) else ""


def number(node: Any) -> int | float | None:
    value = node.value if isinstance(node, Bare) else None
    return value if value is not None and abs(value) < 2**53 else None


def schema_like(example: Any) -> dict[str, Any]:
    """A schema for a body that a file shows only by example."""
    if isinstance(example, dict):
        return {"type": "object", "properties": {name: schema_like(item) for name, item in example.items()}}
    if isinstance(example, list):
        return {"type": "array", "items": schema_like(example[0]) if example else {}}
    kinds = {bool: "boolean", int: "integer", float: "number"}
    kind = kinds.get(type(example.value), "") if isinstance(example, Bare) else "string"
    return {"type": kind, "example": example}


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """`userId`, `user_id` and `X-User-Id` are all `userid`."""
    return re.sub(r"^x-|[^a-z0-9]", "", name.lower())


class Source(NamedTuple):
    """The reply in which a recording first saw a value that a later request sent."""

    route: str
    path: FieldPath
    template: str = "{}"  # how the request spelt it, such as "file-{}"


class Recorded(NamedTuple):
    source: Source | None = None
    is_empty: bool = False  # an object with nothing in it


@dataclass(eq=False)
class Shape:
    """One object for each schema of the file, so `is` tells whether two routes speak of the same thing."""

    kind: str = ""
    properties: dict[str, Any] = field(default_factory=dict)  # unresolved, since schemas may be cyclic
    required: set[str] = field(default_factory=set)
    item: Any = None
    example: Any = None
    choices: list[Any] = field(default_factory=list)
    rules: dict[str, Any] = field(default_factory=dict)  # such as `format` and `maxLength`
    recorded: Recorded | None = None  # set if a recording sent a value here

    @property
    def is_file(self) -> bool:
        binary = text(self.rules.get("format")) == "binary" or "contentMediaType" in self.rules
        return self.kind == "file" or (binary and "contentEncoding" not in self.rules)

    @property
    def is_read_only(self) -> bool:
        return text(self.rules.get("readOnly")) == "true"

    def narrow(self, part: "Shape") -> None:
        """Both schemas hold from now on. Where they differ, this one's word stands."""
        self.kind = self.kind or part.kind
        self.item = both(self.item, part.item)
        self.example = self.example or part.example
        shared = [each for each in self.choices if each in part.choices]
        self.choices = shared or self.choices or part.choices
        self.rules = part.rules | self.rules
        self.recorded = self.recorded or part.recorded
        self.required = self.required | part.required
        if len(self.properties) < _MAX_PROPERTIES:
            merged = {name: both(self.properties.get(name), node) for name, node in part.properties.items()}
            self.properties = self.properties | merged


def both(first: Any, second: Any) -> Any:
    """The schema of what fits both. Either may be None."""
    if first is None or second is None or first is second:
        return second if first is None else first
    return {"allOf": [first, second]}


class Schemas(References):
    def __init__(self) -> None:
        super().__init__()
        self._shapes: dict[int, tuple[Shape, Any]] = {}  # holding a schema keeps its id from reuse

    def resolve(self, node: Any) -> dict[str, Any]:
        for _ in range(_MAX_HOPS):
            if not _reference(node):
                return table(node)
            node = self.target(node)
        return {}

    def shape(self, node: Any, depth: int = 0, reference: str = "") -> Shape:
        """`reference` is the one that led here."""
        if not table(node) or depth > _MAX_HOPS:
            return Shape()
        if _reference(node) and _CONSTRAINTS.isdisjoint(node):
            return self.shape(self.target(node), depth + 1, _reference(node))
        if id(node) not in self._shapes:
            # Stored before it is filled, which ends cycles.
            shape = self._own_shape(node)
            self._shapes[id(node)] = (shape, node)
            parts = [self.target(node)] if _reference(node) else []
            options = items(node.get("oneOf") or node.get("anyOf"))
            telling = [each for each in options[:_MAX_HOPS] if _says_something(self.shape(each, depth + 1))]
            # Where a route takes one record or a list of them, one is the plainer.
            listed = [self.shape(self.shape(each, depth + 1).item, depth + 1) for each in telling[:1]]
            single = (each for each in telling if self.shape(each, depth + 1) in listed)
            chosen = next(single, next(iter(telling), None))
            for part in (*parts, *items(node.get("allOf")), chosen):
                shape.narrow(self.shape(part, depth + 1))
            if chosen or "allOf" in node:
                _tag(shape, _reference(chosen) or reference)
        return self._shapes[id(node)][0]

    def walk(self, node: Any, depth: int = 3) -> Iterator[tuple[FieldPath, Shape]]:
        """Each value inside, with its path, shallowest first. A 0 in a path stands for a list's items."""
        queue: list[tuple[FieldPath, Shape]] = [((), self.shape(node))]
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
        examples = [schema.get("default"), schema.get("example"), *items(schema.get("examples"))]
        shown = next((each for each in examples if isinstance(each, dict)), None)
        named = list(table(schema.get("properties") or schema_like(shown).get("properties")).items())
        properties = {
            name: inner
            for name, inner in named[:_MAX_PROPERTIES]
            if 0 < len(name) <= MAX_NAME and name != "..."
        }
        kinds = [text(kind) for kind in items(schema.get("type")) or [schema.get("type")]]
        kind = next((kind for kind in kinds if kind != "null"), "")
        choices = [each for each in (schema.get("const"), *items(schema.get("enum"))) if _is_scalar(each)]
        implied = "object" if properties else "array" if "items" in schema else ""
        encoded = {"format": "byte"} if "contentEncoding" in schema else {}
        recorded = schema.get(RECORDED)
        return Shape(
            kind=kind or implied,
            properties=properties,
            required={text(name) for name in items(schema.get("required"))[:_MAX_PROPERTIES]},
            item=schema.get("items"),
            example=next(filter(_is_scalar, examples), None),
            choices=choices,
            rules={name: schema[name] for name in _RULES if name in schema} | encoded,
            recorded=recorded if isinstance(recorded, Recorded) else None,
        )


def _reference(node: Any) -> str:
    reference = table(node).get("$ref")
    return reference if isinstance(reference, str) else ""


def _says_something(shape: Shape) -> bool:
    return bool(shape.kind or shape.required or shape.choices)


def _tag(shape: Shape, reference: str) -> None:
    """A discriminator's field must name the schema that was chosen."""
    discriminator = table(shape.rules.get("discriminator"))
    name, own = text(discriminator.get("propertyName")), reference.rpartition("/")[2]
    if name and own:
        mapped = (tag for tag, to in table(discriminator.get("mapping")).items() if to in (reference, own))
        declared = shape.properties.get(name)
        tag = next(mapped, None)
        # Without a mapping the tag is the schema's name, unless the field has a constant of its own.
        tagged = both({"const": tag}, declared) if tag else both(declared, {"const": own})
        shape.properties = shape.properties | {name: tagged}
        shape.required = shape.required | {name}
        shape.rules = {key: rule for key, rule in shape.rules.items() if key != "discriminator"}


def _is_scalar(node: Any) -> bool:
    return isinstance(node, str) or number(node) is not None
