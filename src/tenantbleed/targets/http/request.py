"""One request of a plan, compiled once and rendered to bytes for each call."""

import re
import sys
from base64 import b64encode
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import unquote_to_bytes, urlsplit
from uuid import uuid4

from msgspec import Struct
from msgspec.structs import replace

from tenantbleed.model.hosts import ascii_host
from tenantbleed.plan import schema
from tenantbleed.plan.placeholders import (
    RenderText,
    as_text,
    body_key,
    compile_text,
    headers_of,
    names_in,
    names_of,
)
from tenantbleed.plan.protocols import graphql
from tenantbleed.plan.protocols.websocket import is_websocket
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.targets.http import alterations, bodies, templates
from tenantbleed.targets.http.cookies import cookie_line
from tenantbleed.targets.http.placing import Placed, by_name, by_place
from tenantbleed.targets.protocol import Alteration, Caller, Malformation, Values

_ABSOLUTE_URL = re.compile(r"(https?://[^/?#]*)(.*)", re.IGNORECASE | re.DOTALL)
_FRAMING_HEADERS = ("content-length", "transfer-encoding")  # only the transport knows these
_MOST_RECENT = 3  # renderings that a caller keeps of one request
_BUILT_INS: dict[str, Callable[[], str]] = {
    "uuid": lambda: str(uuid4()),
    "now": lambda: datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
}

# The method, the path with its query, header lines that each end in CRLF, and the body.
Rendered = tuple[bytes, bytes, bytes, bytes | None]


class _Header(Struct, frozen=True):
    names: frozenset[str]
    render: RenderText  # the whole line
    is_credential: bool


# The headers that one caller's values fill, rendered once, and those that need each call's values.
_CallerPart = tuple[bytes, list[_Header]]


class RequestTemplate:
    def __init__(
        self, request: schema.RequestSpec, target: schema.TargetSpec, *, wire_headers: bool = True
    ) -> None:
        """Without `wire_headers`, Host and Accept-Encoding are left to the client that will send it."""
        self._request, self._target = request, target
        method, _, location = request.request.strip().partition(" ")
        self._method = method.upper().encode()
        self.origin, path, query = _locate(location.strip(), target.url)
        self._path, self._query = templates.compile_path(path), templates.compile_query(query, request.params)
        self._has_query = bool(query or request.params)
        used = names_of(request, target)
        self._built_ins = [(name, make) for name, make in _BUILT_INS.items() if name in used]

        written = headers_of(request, target)
        named = {name.lower() for name in written}
        defaults = _default_headers(request, self.origin, wire_headers)
        headers = {name: value for name, value in defaults.items() if name.lower() not in named} | written
        type_header = next((name for name in headers if name.lower() == "content-type"), "")
        self._body = bodies.compile_body(request, headers.get(type_header, ""))
        # A multipart body's type holds its boundary, so that header is written for each call.
        self._multipart_type = (
            None if request.multipart is None else templates.escape_controls(headers.pop(type_header, ""))
        )
        compiled = [
            _compile_header(name, value)
            for name, value in headers.items()
            if name.lower() not in _FRAMING_HEADERS
        ]
        self._fixed_block = _lines([header for header in compiled if not header.names], {}).encode()
        self._headers = [header for header in compiled if header.names]
        # Operations with the same headers get the same key, so a caller's headers are rendered once for all.
        self._memo_key = sys.intern(repr([header for header in headers.items() if names_in(list(header))]))
        self._writes_cookie = "cookie" in named
        id_header = target.request_id_header
        has_id = id_header and id_header.lower() not in named
        self._id_line = f"{id_header}: ".replace("%", "%%").encode() + b"%b\r\n" if has_id else b""
        self._spoiled: dict[Malformation, RequestTemplate | None] = {}

    def render(
        self,
        caller: Caller,
        values: Values,
        request_id: str | None = None,
        places: Mapping[str, Placed] = {},
    ) -> Rendered | None:
        """None if the path or a raw `body` needs an unset value."""
        # A caller often sends values that it has sent before, and then only the id and the cookies differ.
        recent = () if self._built_ins or places else caller.memo.get(self, ())
        for earlier, rendered in recent:  # noqa: B007
            if earlier == values:
                break
        else:
            rendered = self._fill(caller, values, places)
            caller.memo[self] = () if places else (({**values}, rendered), *recent[: _MOST_RECENT - 1])
        if rendered is None:
            return None
        method, location, header_block, body = rendered
        if request_id and self._id_line:
            escaped = request_id if request_id.isalnum() else templates.escape_header(request_id)
            header_block += self._id_line % escaped.encode()
        if caller.cookies:
            header_block = self._add_cookies(header_block, caller.cookies)
        return method, location, header_block, body

    def _fill(self, caller: Caller, values: Values, places: Mapping[str, Placed]) -> Rendered | None:
        scope = {**values, **caller.values}
        if self._built_ins:
            scope |= {name: make() for name, make in self._built_ins if scope.get(name) is None}
        in_path = scope | by_name(places["path"]) if "path" in places else scope
        if (location := self._path(in_path)) is None:
            return None
        if (self._has_query or "query" in places) and (
            query := self._query(in_path, scope, places.get("query", ()))
        ):
            location += f"?{query}"

        if (part := caller.memo.get(self._memo_key)) is None:
            part = caller.memo[self._memo_key] = self._render_caller_part(caller)
        header_block, remaining = part
        header_block = self._fixed_block + header_block
        if remaining:
            header_block += _lines(remaining, scope).encode()
        if "header" in places:
            header_block = _with_headers(header_block, by_name(places["header"]))
        if self._body is None:
            return self._method, location.encode(), header_block, None

        if "text" in places:
            scope |= by_name(places["text"])
        body = self._body(scope, places.get("body", ()))
        if body is None and self._request.body is not None:
            return None
        if self._multipart_type is not None and body:
            header_block += f"Content-Type: {bodies.multipart_type(self._multipart_type, body)}\r\n".encode()
        return self._method, location.encode(), header_block, body

    def render_altered(
        self, caller: Caller, values: Values, request_id: str | None, alteration: Alteration
    ) -> Rendered | None:
        spoiled = self._spoil(alteration.malformed) if alteration.malformed else None
        template, places = spoiled or self, by_place(alteration.placed)
        if "body" in places and template._body is None:
            template = template._with_json_body
        if alteration.anonymous:
            caller = template._anonymous(caller)
        rendered = template.render(caller, values, request_id, places)
        if rendered is None:
            return None
        method, path, header_block, body = rendered
        if body and self._request.json is not None:
            body = alterations.pad(body, alteration.pad_to)
            if alteration.malformed and not spoiled:
                body = body[:-1]
        return method, path, header_block, body

    @cached_property
    def _with_json_body(self) -> "RequestTemplate":
        """For a request whose whole body is optional, and left out by the plan."""
        return RequestTemplate(replace(self._request, json={}), self._target)

    def _spoil(self, malformed: Malformation) -> "RequestTemplate | None":
        if malformed not in self._spoiled:
            # A delete that lost a field might remove more than it was meant to.
            request = None if self._method == b"DELETE" else alterations.spoil(self._request, malformed)
            self._spoiled[malformed] = RequestTemplate(request, self._target) if request else None
        return self._spoiled[malformed]

    def _anonymous(self, caller: Caller) -> Caller:
        stranger = Caller(caller.values)
        kept = [header for header in self._headers if header.names.isdisjoint(caller.values)]
        stranger.memo[self._memo_key] = (b"", kept)
        return stranger

    def _render_caller_part(self, caller: Caller) -> _CallerPart:
        lines, remaining, known = "", [], caller.values.keys()
        for header in self._headers:
            if known >= header.names:
                # An id inside a credential is the caller's identity, and is never borrowed.
                values = {**caller.values, **caller.own} if header.is_credential else caller.values
                lines += header.render(values) or ""
            else:
                remaining.append(header)
        return lines.encode(), remaining

    def _add_cookies(self, header_block: bytes, jar: dict[str, str]) -> bytes:
        cookies = cookie_line(jar).encode()
        written = re.search(rb"(?im)^cookie: [^\r]*", header_block) if self._writes_cookie else None
        if written is None:
            return b"%bCookie: %b\r\n" % (header_block, cookies)
        # Many servers read only one Cookie header.
        return b"%b; %b%b" % (header_block[: written.end()], cookies, header_block[written.end() :])


def _locate(location: str, base_url: str) -> tuple[str, str, str]:
    """The origin, the path and the query."""
    absolute = _ABSOLUTE_URL.match(location)
    if absolute:
        origin, base, location = absolute[1], "", absolute[2]
    elif root := _ABSOLUTE_URL.match(base_url):
        origin, base = root[1], root[2]
    else:
        origin, base = "http://localhost", ""  # an application in this process
    base_path, _, base_query = base.partition("?")
    path, _, query = location.partition("?")
    path = f"{base_path.rstrip('/')}/{path.removeprefix('/')}" if path else base_path
    return origin, path, "&".join(filter(None, (base_query, query)))


def _default_headers(request: schema.RequestSpec, origin: str, wire_headers: bool) -> dict[str, str]:
    credentials, _, host = urlsplit(origin).netloc.rpartition("@")
    headers = {}
    if wire_headers:
        headers = {"Host": host if host.isascii() else _ascii_authority(host), "Accept-Encoding": "gzip"}
    headers["User-Agent"] = "tenantbleed"
    if credentials:
        headers["Authorization"] = f"Basic {b64encode(unquote_to_bytes(credentials)).decode()}"
    if content_type := bodies.CONTENT_TYPES.get(body_key(request) or ""):
        headers["Content-Type"] = content_type
    if request.graphql is not None and not is_websocket(request):
        headers |= graphql.HEADERS
    return headers


def _ascii_authority(host: str) -> str:
    name, colon, port = host.partition(":")
    return ascii_host(name) + colon + port


def _compile_header(name: str, value: str) -> _Header:
    render_name = compile_text(name, templates.escape_component, templates.escape_component)
    render_value = templates.compile_header_value(name, value)
    fixed_name = render_name({})

    def render(values: Values) -> str | None:
        key, text = fixed_name or render_name(values), render_value(values)
        return f"{key}: {text}\r\n" if key and text is not None else None

    return _Header(names_in([name, value]), render, is_secret_name(name))


def _with_headers(header_block: bytes, headers: Values) -> bytes:
    """Each of `headers` takes the place of any line of that name."""
    names = tuple(f"{name.lower()}: ".encode() for name in headers)
    kept = [line for line in header_block.splitlines(keepends=True) if not line.lower().startswith(names)]
    added = [templates.header_line(name, as_text(value)).encode() for name, value in headers.items()]
    return b"".join(kept + added)


def _lines(headers: list[_Header], values: Values) -> str:
    return "".join([header.render(values) or "" for header in headers])
