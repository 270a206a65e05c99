"""A plan's strings and documents, compiled once into functions that escape values for where they land."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import UNSET

from tenantbleed.plan.placeholders import MERGE_KEY, NULL, Placeholder, as_text, fill, names_in, split
from tenantbleed.targets.protocol import Values

Escape = Callable[[str], str]
RenderText = Callable[[Values], str | None]  # None if a value is unset
RenderData = Callable[[Values], Any]  # UNSET if a value is unset, since None is JSON's null

_encode = msgspec.json.Encoder(enc_hook=str).encode
_is_unreserved = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
# A server trims spaces around a header's value, which would make "ann " and "ann" one user.
_UNSAFE_IN_HEADER = re.compile(rf"{_CONTROL.pattern}|\A | \Z")
_UNSAFE_IN_COOKIE = re.compile(rf'{_CONTROL.pattern}|[ ;,"]')


def encode_json(document: Any) -> bytes:
    try:
        return _encode(document)
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can still carry as an escape
        return json.dumps(document, default=str, separators=(",", ":")).encode()


def escape_component(text: str) -> str:
    return text if _is_unreserved(text) else quote(text, safe="", errors="surrogatepass")


def escape_header(text: str) -> str:
    if text.isascii() and text.encode().isalnum():
        return text
    return _UNSAFE_IN_HEADER.sub(_percent_encode, text)


def escape_cookie(text: str) -> str:
    return _UNSAFE_IN_COOKIE.sub(_percent_encode, text)


def escape_controls(text: str) -> str:
    return _CONTROL.sub(_percent_encode, text)


def _percent_encode(match: re.Match[str]) -> str:
    return escape_component(match[0])


def _escape_url_literal(text: str) -> str:
    """What the plan wrote keeps its delimiters and its own escapes."""
    return quote(text, safe="%/?:@!$&'()*+,;=[]", errors="surrogatepass")


def compile_text(text: str, escape: Escape = str, escape_literal: Escape = str) -> RenderText:
    parts = [escape_literal(part) if isinstance(part, str) else part for part in split(text)]

    def render(values: Values) -> str | None:
        rendered = ""
        for part in parts:
            if isinstance(part, str):
                rendered += part
            elif (value := values.get(part.name)) is not None or part.name == NULL:
                rendered += escape(value if type(value) is str else as_text(value))
            else:
                return None
        return rendered

    match parts:
        case [Placeholder(name)]:  # as most headers and path segments are
            return lambda values: escape(value) if type(value := values.get(name)) is str else render(values)
    return render


def compile_path(path: str) -> RenderText:
    pieces: list[str | RenderText] = []
    for segment in path.removeprefix("/").split("/"):
        render_segment = compile_text(segment, escape_component, _escape_url_literal)
        if names_in(segment):
            pieces.append(render_segment)
        elif pieces and isinstance(pieces[-1], str):
            pieces[-1] += f"/{render_segment({})}"
        else:
            pieces.append(f"/{render_segment({})}")
    match pieces:
        case [str(constant)]:
            return lambda values: constant

    def render(values: Values) -> str | None:
        rendered = ""
        for piece in pieces:
            if isinstance(piece, str):
                rendered += piece
                continue
            segment = piece(values)
            if not segment:  # an empty id would turn a request for one record into one for the collection
                return None
            rendered += "/" + (segment.replace(".", "%2E") if segment in (".", "..") else segment)
        return rendered

    return render


def compile_query(written: str, params: Mapping[str, Any]) -> Callable[[Values], str]:
    """The pairs written after a "?", then those of a table, in which a list repeats its key."""
    pairs = [compile_text(pair, escape_component, _escape_url_literal) for pair in written.split("&") if pair]
    render_table = compile_data(params)

    def render(values: Values) -> str:
        rendered = [text for pair in pairs if (text := pair(values)) is not None]
        for key, value in render_table(values).items():
            name = escape_component(as_text(key))
            for item in value if isinstance(value, list | tuple) else (value,):
                rendered.append(f"{name}={escape_component(as_text(item))}")
        return "&".join(rendered)

    return render


def compile_data(template: Any) -> RenderData:
    """Does what `fill` does, with the parsing done beforehand."""
    if not names_in(template):
        constant = fill(template, {})
        return lambda values: constant
    if isinstance(template, str):
        return _compile_string(template)
    if isinstance(template, Mapping):
        if MERGE_KEY in template or names_in(list(template)):
            return _compile_open_object(template)
        return _compile_object(template)
    items = [compile_data(item) for item in template]
    return lambda values: [value for item in items if (value := item(values)) is not UNSET]


def _compile_string(text: str) -> RenderData:
    match split(text):
        case [Placeholder(name)]:
            unset = None if name == NULL else UNSET
            return lambda values: unset if (value := values.get(name)) is None else value
    render = compile_text(text)
    return lambda values: UNSET if (value := render(values)) is None else value


def _compile_object(template: Mapping[Any, Any]) -> RenderData:
    constants = {as_text(fill(key, {})): fill(item, {}) for key, item in template.items()}
    fields = [
        (as_text(fill(key, {})), compile_data(item)) for key, item in template.items() if names_in(item)
    ]

    def render(values: Values) -> dict[str, Any]:
        document = constants.copy()
        for key, field in fields:
            if (value := field(values)) is UNSET:
                del document[key]
            else:
                document[key] = value
        return document

    return render


def _compile_open_object(template: Mapping[Any, Any]) -> RenderData:
    """An object whose keys are known only once there are values."""
    render_merged = compile_data(template.get(MERGE_KEY))
    fields = [(compile_data(key), compile_data(item)) for key, item in template.items() if key != MERGE_KEY]

    def render(values: Values) -> dict[str, Any]:
        merged = render_merged(values)
        document = dict(merged) if isinstance(merged, Mapping) else {}
        for render_key, field in fields:
            if (key := render_key(values)) is not UNSET and (value := field(values)) is not UNSET:
                document[as_text(key)] = value
        return document

    return render
