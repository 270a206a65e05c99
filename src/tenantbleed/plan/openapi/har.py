"""HAR files as Chromium, Firefox and mitmproxy save them: the calls that reached an API, and no more."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Raw, Struct

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.description import Encoding, Endpoint
from tenantbleed.plan.problems import printable
from tenantbleed.plan.textfile import read_bytes

MAX_BYTES = 256 * 1024 * 1024
FILE = object()  # stands for the content of an upload

_LARGEST_BODY = 4 * 1024 * 1024
_STATIC_MEDIA = re.compile(r"text/(html|css)|(image|font|audio|video)/|.*(script|wasm|font|manifest)")
_STATIC_PATH = re.compile(
    r"\.(m?js|css|map|html?|ico|png|jpe?g|gif|svg|webp|avif|woff2?|[ot]tf|wasm)$"
    r"|^/(static|_app|_next|_nuxt|locales?)/|^/assets/.*\.|/manifest\.json$|/socket\.io/"
)
_PART = re.compile(
    r'(?im)^content-disposition: *form-data; *name="([^"\r\n]{1,100})"(; *filename)?.*\n'
    r"(?:.+\n){0,5}?\r?\n(.*)"
)
_DOCUMENT = re.compile(r"(?:\s|#.*+)*+(?:(?:query|mutation|subscription|fragment)\b[^{]*+)?\{\s*+[\w.#]")
_HALF_A_PAIR = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


class _Pair(Struct, gc=False):
    name: str
    value: Any = ""
    fileName: str | None = None


class _Content(Struct, rename="camel", gc=False):
    mime_type: str | None = None
    text: Raw = Raw(b"null")  # stays a view of the file until it is wanted
    encoding: str | None = None
    params: list[_Pair] | None = None


class _Request(Struct, rename="camel", gc=False):
    method: str
    url: str
    headers: Raw = Raw(b"[]")
    post_data: _Content | None = None


class _Response(Struct, gc=False):
    status: int = 0
    content: _Content | None = None


class _Entry(Struct, rename="camel", gc=False):
    request: _Request
    response: _Response | None = None
    started_date_time: str = ""


class _Log(Struct):
    entries: list[_Entry]


class _Har(Struct):
    log: _Log


@dataclass(frozen=True, eq=False)
class Call:
    """One request that succeeded. Its bodies are parsed only when asked for."""

    method: str
    host: str
    path: str
    query: str
    status: int
    _request: _Request
    _reply: _Content
    field: Endpoint | None = None  # the GraphQL field that it asks for

    @property
    def streams(self) -> bool:
        return "event-stream" in (self._reply.mime_type or "")

    def headers(self) -> dict[str, str]:
        with suppress(msgspec.DecodeError):
            pairs = msgspec.json.decode(self._request.headers, type=list[_Pair])
            return {pair.name.lower(): str(pair.value) for pair in pairs}
        return {}

    def body(self) -> tuple[Encoding, str, Any]:
        """The encoding, the media type and the value, which is None if there was none or it was dropped."""
        sent = self._request.post_data or _Content()
        media = (sent.mime_type or self.headers().get("content-type", "")).partition(";")[0].strip().lower()
        text = _text(sent)
        listed = {pair.name: FILE if pair.fileName else pair.value for pair in sent.params or ()}
        if "multipart" in media:
            parts = {name: FILE if file else value.strip() for name, file, value in _PART.findall(text)}
            return "multipart", media, (listed | parts) or None
        if (document := _json(text)) is not None:
            return "json", media, document
        if "urlencoded" in media:
            return "form", media, dict(parse_qsl(text)) or listed or None
        return ("json", media, None) if "json" in media or not media else ("body", media, text or None)

    def graphql_messages(self) -> list[tuple[dict[str, Any], Any]]:
        """The GraphQL requests that it carries, each with its reply. A client may send several at once."""
        sent: Any = dict(parse_qsl(self.query)) if self.method == "GET" else self.body()[2]
        messages = sent if isinstance(sent, list) else [sent]
        if not (messages and all(map(_is_graphql, messages))):
            return []
        if self.method == "GET":
            sent["variables"] = _json(sent.get("variables", ""))
        reply = next(self.replies(), None)
        pairs = zip(messages, reply if isinstance(reply, list) else [reply], strict=False)
        return [
            (each, got) for each, got in pairs if isinstance(got, dict) and got.keys() & {"data", "errors"}
        ]

    def carrying(self, field: Endpoint, variables: dict[str, Any], reply: Any) -> "Call":
        """As though the field were a route, with its variables for a body."""
        sent, got = (_Content(text=Raw(json.dumps(json.dumps(each)))) for each in (variables or None, reply))
        request = _Request(field.method, "", post_data=sent)
        return replace(self, query="", _request=request, _reply=got, field=field)

    def replies(self) -> Iterator[Any]:
        """The reply's document, or each one of a stream."""
        text = _text(self._reply)
        if (document := _json(text)) is not None:
            yield document
        elif self.streams or "ndjson" in (self._reply.mime_type or ""):
            lines = text.split("\n", 200)[:200]
            yield from filter(None, (_json(line.removeprefix("data:")) for line in lines))


def read_calls(path: Path) -> Iterator[Call]:
    """In the order in which they were sent, to whichever host."""
    data = read_bytes(path, MAX_BYTES)
    if data.startswith((b"PK", b"\x1f\x8b")):
        raise UsageError(f"{path}: is an archive. Unpack it, and name the .har file inside.")
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        # A browser writes binary bodies as text, with halves of surrogate pairs that are not valid JSON.
        data = _HALF_A_PAIR.sub(rb"\\ufffd", data)
        entries = msgspec.json.decode(data, type=_Har, strict=False).log.entries
    except msgspec.ValidationError as error:
        raise UsageError(printable(f"{path}: is not a HAR file: {error}. Export it again.")) from None
    except (ValueError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "it is not JSON in UTF-8"
        raise UsageError(printable(f"{path}: is damaged or cut short: {cause}. Export it again.")) from None
    entries.sort(key=lambda entry: entry.started_date_time)
    return filter(None, map(_call, entries))


def _call(entry: _Entry) -> Call | None:
    request, response = entry.request, entry.response or _Response()
    reply, method = response.content or _Content(), request.method.upper()
    try:
        url = urlsplit(request.url)
    except ValueError:
        return None
    if url.scheme not in ("http", "https") or method not in (
        "GET",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
        "QUERY",
    ):
        return None
    is_page = method == "GET" and _STATIC_MEDIA.match(reply.mime_type or "")
    succeeded = 200 <= response.status < 300 or response.status == 304
    if not succeeded or is_page or _STATIC_PATH.search(url.path) or len(url.path) > 1000:
        return None
    return Call(method, url.netloc.lower(), url.path or "/", url.query, response.status, request, reply)


def _is_graphql(message: Any) -> bool:
    if not isinstance(message, dict) or message.keys() - {
        "query",
        "variables",
        "operationName",
        "extensions",
    }:
        return False
    return bool(_DOCUMENT.match(str(message.get("query")))) or "persistedQuery" in str(
        message.get("extensions")
    )


def _text(content: _Content) -> str:
    if len(content.text) <= _LARGEST_BODY:
        with suppress(ValueError):
            text = msgspec.json.decode(content.text, type=str)
            return base64.b64decode(text).decode() if content.encoding == "base64" else text
    return ""


def _json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(document := msgspec.json.decode(text), dict | list):
            return document
    return None
