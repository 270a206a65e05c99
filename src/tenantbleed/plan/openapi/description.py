"""An API's routes, and reading them from an OpenAPI file, whichever version it is written in."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.shapes import MAX_NAME, Schemas, both, items, schema_like, table, text
from tenantbleed.plan.openapi.words import singular

MAX_ENDPOINTS = 5000
MAX_SUMMARY = 400

_METHODS = ("get", "post", "put", "patch", "delete", "head", "query")
_MAX_PARAMETERS = 100
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
_NOT_PARAMETERS = ("accept", "content-type", "authorization")  # OpenAPI has other keys for these headers

Place = Literal["path", "query", "header", "cookie", "body"]
Encoding = Literal["json", "form", "multipart", "body"]  # the plan's key for each kind of body

_ENCODINGS: dict[str, Encoding] = {
    "json": "json",
    "multipart": "multipart",
    "urlencoded": "form",
    "text/": "body",
    "octet-stream": "body",
    "*/*": "json",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    place: Place
    required: bool
    schema: Any
    style: str = "form"  # as OpenAPI 3 names it, or "json"
    explode: bool = True


@dataclass(frozen=True)
class Body:
    schema: Any = None
    encoding: Encoding = "json"
    media: str = ""
    styles: dict[str, Parameter] = field(default_factory=dict)  # of a form's fields


class GraphQL(NamedTuple):
    path: str  # the endpoint's
    full: str  # a document that selects all that might show a record
    lean: str  # one that selects little, for a service that refuses some field of the other


@dataclass(frozen=True, eq=False)
class Endpoint:
    """One HTTP route, GraphQL field or MCP tool."""

    method: str  # also QUERY or MUTATION for a field, and TOOL
    path: str  # a field's or a tool's is its name
    name: str = ""  # its operationId
    tags: list[str] = field(default_factory=list)
    parameters: list[Parameter] = field(default_factory=list)
    body: Body = field(default_factory=Body)  # also a field's variables, or a tool's arguments
    reply: Any = None  # a schema
    streams: bool = False
    location: str | None = None  # the Location header as the reply spells it, if it has one
    security: list[Any] = field(default_factory=list)
    graphql: GraphQL | None = None
    noun: str = ""  # what it is about, where its name does not say
    summary: str = ""  # and on later lines, the start of its description
    hints: frozenset[str] = frozenset()  # of "reads", "changes", "creates", "empty", "outward" and "links"
    base: str | None = None  # the base path of a server of its own
    unread: str = ""  # why no request can be made of it

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def tool(self) -> str:
        return self.path if self.method == "TOOL" else ""


class Description:
    def __init__(self, path: Path | None = None) -> None:
        """Without a file it has no routes yet."""
        self.schemas = Schemas()
        self.endpoints: list[Endpoint] = []
        self.cookie = ""  # the Cookie header of every request, to which a route's own cookies are added
        self._document = document = table(path and self.schemas.read(path))
        self.title = text(table(document.get("info")).get("title"))
        self._version = text(document.get("openapi") or document.get("swagger"))
        if path is None:
            return
        if self._version.partition(".")[0] not in ("2", "3"):
            raise UsageError(f"{path}: has no `openapi: 3.x` or `swagger: 2.0`. Give an API description.")
        for location, node in self.schemas.resolve(document.get("paths")).items():
            if location.startswith("/") and len(location) <= 10 * MAX_NAME:
                self.endpoints += self._path_item(location, node)
            if len(self.endpoints) > MAX_ENDPOINTS:
                raise UsageError(f"{path}: has more than {MAX_ENDPOINTS:,} operations. Keep those to test.")
        if not self.endpoints:
            raise UsageError(f"{path}: `paths` lists no operation. Export the whole description again.")

    @cached_property
    def nouns(self) -> frozenset[str]:
        """The kinds of record that some route addresses, as `/projects/{id}` does a project."""
        paths = " ".join(each.path for each in self.endpoints)
        return frozenset(map(singular, re.findall(r"(?<![\w-])([\w-]++)(?:/id)?[/(]\{", paths)))

    def base_path(self) -> str:
        path = text(self._document.get("basePath")) or _server(self._document)[1]
        return f"/{path.strip('/')}".rstrip("/")

    def mount(self, prefix: str) -> None:
        """Makes each path start where a plan's address ends, whose own path is `prefix`."""
        shared = self.base_path()
        for index, each in enumerate(self.endpoints):
            if each.base is None:
                self.endpoints[index] = each if prefix else replace(each, path=shared + each.path)
            elif (each.base + each.path).startswith(f"{prefix}/"):
                self.endpoints[index] = replace(each, path=(each.base + each.path).removeprefix(prefix))
            else:
                unread = f"it is served under {each.base or '/'}, so give target.url without {prefix}"
                self.endpoints[index] = replace(each, unread=unread)

    def scheme(self, endpoint: Endpoint) -> list[dict[str, Any]]:
        """The security schemes of the endpoint's first alternative, all of which must be sent."""
        components = table(self._document.get("components"))
        defined = table(components.get("securitySchemes") or self._document.get("securityDefinitions"))
        names = next((list(each) for each in map(table, endpoint.security) if each), list(defined)[:1])
        return [self.schemas.resolve(defined.get(name)) for name in names[:5]]

    def _path_item(self, path: str, node: Any) -> list[Endpoint]:
        shared = self.schemas.resolve(node) | {
            key: item for key, item in table(node).items() if key != "$ref"
        }
        operations = {method.upper(): shared[method] for method in _METHODS if method in shared}
        others = table(shared.get("additionalOperations"))
        operations |= {method: each for method, each in others.items() if re.fullmatch("[A-Z]{1,20}", method)}
        if unread := self._unread([node]):
            operations = operations or {"ANY": {}}  # it still counts as a route
        made = [self._endpoint(method, path, shared, each) for method, each in operations.items()]
        return [replace(each, unread=unread) for each in made] if unread else made

    def _unread(self, nodes: list[Any]) -> str:
        lost = (
            node for node in map(table, nodes) if text(node.get("$ref")) and not self.schemas.resolve(node)
        )
        names = (text(node["$ref"])[: 2 * MAX_NAME] for node in lost)
        name = next((name for name in names if not name.startswith("#")), "")
        return name and f"it is described in {name}, which is no file beside the description"

    def _endpoint(self, method: str, path: str, shared: dict[str, Any], node: Any) -> Endpoint:
        resolve = self.schemas.resolve
        operation = resolve(node)
        listed = (items(shared.get("parameters")) + items(operation.get("parameters")))[:_MAX_PARAMETERS]
        named = {(name, "path"): {"required": "true"} for name in re.findall(r"\{([^{}]*)\}", path)}
        named |= {(text(each.get("name")), _place_of(each)): each for each in map(resolve, listed)}
        parameters = [
            self._parameter(name, place, each)
            for (name, place), each in named.items()
            if 0 < len(name) <= MAX_NAME and name != "..."
            if (place != "path" or f"{{{name}}}" in path)
            and (place != "header" or name.lower() not in _NOT_PARAMETERS)
        ]
        responses = resolve(operation.get("responses"))
        code = next((code for code in sorted(responses) if code[:1] == "2"), "")
        success = resolve(responses.get(code))
        content = table(success.get("content"))
        kinds = [*content, *map(text, items(operation.get("produces")))]
        body = self._body(operation, parameters)
        unread = self._unread([node, *listed, operation.get("requestBody"), body.schema])
        own = next((each for each in (operation, shared) if items(each.get("servers"))), None)
        host, base = _server(own) if own else ("", None)
        if host and _server(self._document)[0] not in ("", host):
            unread = f"it is served by another host, {host}"
        headers = {name.lower(): name for name in table(success.get("headers"))}
        hints = {"creates": code == "201", "empty": code in ("202", "204"), "links": "link" in headers}
        described = (text(operation.get(key))[:MAX_SUMMARY] for key in ("summary", "description"))
        return Endpoint(
            method=method,
            path=path,
            name=text(operation.get("operationId"))[:MAX_SUMMARY],
            tags=[text(tag) for tag in items(operation.get("tags"))],
            parameters=[each for each in parameters if each.place in ("path", "query", "header", "cookie")],
            body=body,
            reply=self._chosen(content).schema or success.get("schema"),
            location=headers.get("location"),
            streams=kinds == ["text/event-stream"],
            summary="\n".join(filter(None, described)),
            hints=frozenset(hint for hint, holds in hints.items() if holds),
            security=items(operation.get("security", self._document.get("security"))),
            base=None if base == self.base_path() else base,
            unread=unread,
        )

    def _parameter(self, name: str, place: str, node: dict[str, Any]) -> Parameter:
        required = place == "path" or text(node.get("required")).lower() == "true"
        schema = node.get("schema", node)
        style = text(node.get("style")) or ("simple" if place in ("path", "header") else "form")
        explode = text(node.get("explode")) == "true" if "explode" in node else style == "form"
        if self._version.startswith("2"):
            listing = text(node.get("collectionFormat"))
            style, explode = _SWAGGER_STYLES.get(listing, style), listing == "multi"
        elif content := table(node.get("content")):
            schema, style = self._chosen(content).schema, "json"
        if "example" in node and "schema" in node:
            schema = both(schema, {"example": node["example"]})
        return Parameter(name, cast(Place, place), required, schema, style, explode)

    def _body(self, operation: dict[str, Any], parameters: list[Parameter]) -> Body:
        consumes = [text(each) for each in items(operation.get("consumes", self._document.get("consumes")))]
        if whole := next((each.schema for each in parameters if each.place == "body"), None):
            stated = self._chosen({media: {"schema": whole} for media in consumes})
            return stated if stated.schema else Body(whole)
        if fields := {each.name: each for each in parameters if str(each.place) == "formdata"}:
            required = [name for name, each in fields.items() if each.required]
            schema = {
                "properties": {name: each.schema for name, each in fields.items()},
                "required": required,
            }
            has_file = any(self.schemas.shape(each.schema).is_file for each in fields.values())
            is_multipart = has_file or [each for each in consumes if "form" in each][:1] == [
                "multipart/form-data"
            ]
            styles = {name: replace(each, place="query") for name, each in fields.items()}
            return Body(schema, "multipart" if is_multipart else "form", styles=styles)
        return self._chosen(table(self.schemas.resolve(operation.get("requestBody")).get("content")))

    def _chosen(self, content: dict[str, Any]) -> Body:
        """The media type that is easiest to work with."""
        for sign, encoding in _ENCODINGS.items():
            for media in (media for media in content if sign in media):
                node = table(content[media])
                named = self.schemas.resolve(next(iter(table(node.get("examples")).values()), None))
                example, schema = node.get("example", named.get("value")), node.get("schema")
                shape = self.schemas.shape(schema)
                if isinstance(example, dict | list) and not (shape.properties or shape.item):
                    schema = schema_like(example)
                if encoding == "multipart":  # where a property of no type is a file
                    parts = {name: self.schemas.shape(each) for name, each in shape.properties.items()}
                    untyped = [name for name, part in parts.items() if not (part.kind or part.choices)]
                    files = {name: {"format": "binary"} for name in untyped}
                    schema = both(schema, {"properties": files} if files else None)
                encodings = table(node.get("encoding")).items()
                styles = {name: self._parameter(name, "query", table(each)) for name, each in encodings}
                return Body(
                    schema or ({"type": "string"} if encoding == "body" else {}), encoding, media, styles
                )
        return Body()


def _server(holder: dict[str, Any]) -> tuple[str, str]:
    """The host and the base path of the first server."""
    server = table(next(iter(items(holder.get("servers"))), None))
    variables = table(server.get("variables"))
    url = re.sub(
        r"\{([^{}]*)\}",
        lambda match: text(table(variables.get(match[1])).get("default"))[:MAX_NAME],
        text(server.get("url"))[: 10 * MAX_NAME],
    )
    # A host may come with no scheme before it, as `api.example.com/v1` does.
    start = re.match(r"[^/]*//([^/]*)|((?!v[0-9])\w[^/]*[.:][^/]*|localhost\b)|\.?", url)
    host, path = (start[1] or start[2] or "", url[start.end() :]) if start else ("", url)
    return host, f"/{path.strip('/')}".rstrip("/")


def _place_of(parameter: dict[str, Any]) -> str:
    """A generator that prints an enum's name writes `Query`."""
    return text(parameter.get("in")).strip().lower()
