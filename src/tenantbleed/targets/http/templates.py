"""Escaping values for where they land in a request: its path, its query, a header or a JSON body."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from tenantbleed.plan.placeholders import (
    RenderText,
    as_text,
    compile_data,
    compile_text,
    names_in,
)
from tenantbleed.plan.protocols import mcp
from tenantbleed.targets.http.placing import Placed, put_all
from tenantbleed.targets.protocol import Values

encode_strictly = msgspec.json.Encoder(enc_hook=str).encode
_is_unreserved = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
# A server trims spaces around a header's value, which would make "ann " and "ann" one user.
_UNSAFE_IN_HEADER = re.compile(rf"{_CONTROL.pattern}|\A | \Z")
_UNSAFE_IN_COOKIE = re.compile(rf'{_CONTROL.pattern}|[ ;,"]')


def encode_json(document: Any) -> bytes:
    try:
        return encode_strictly(document)
    except UnicodeEncodeError:  # half of a surrogate pair, which JSON can still carry as an escape
        return json.dumps(document, default=str, separators=(",", ":")).encode()


def escape_component(text: str) -> str:
    return text if _is_unreserved(text) else quote(text, safe="", errors="surrogatepass")


def escape_header(text: str) -> str:
    if text.isascii() and text.encode().isalnum():
        return text
    return _UNSAFE_IN_HEADER.sub(_percent_encode, text)


def _escape_cookie(text: str) -> str:
    return _UNSAFE_IN_COOKIE.sub(_percent_encode, text)


def escape_controls(text: str) -> str:
    return _CONTROL.sub(_percent_encode, text)


def _percent_encode(match: re.Match[str]) -> str:
    return escape_component(match[0])


def _escape_url_literal(text: str) -> str:
    """What the plan wrote keeps its delimiters and its own escapes."""
    return quote(text, safe="%/?:@!$&'()*+,;=[]", errors="surrogatepass")


def compile_header_value(name: str, value: str) -> RenderText:
    if mcp.repeats_the_body(name):
        render = compile_text(value)
        return lambda values: None if (text := render(values)) is None else mcp.header_value(text)
    escape = _escape_cookie if name.lower() == "cookie" else escape_header
    return compile_text(value.strip(), escape, escape_controls)


def header_line(name: str, value: str) -> str:
    """For a header's whole value, which has no placeholders."""
    escape = mcp.header_value if mcp.repeats_the_body(name) else escape_header
    return f"{escape_component(name)}: {escape(value)}\r\n"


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


def compile_query(written: str, params: Mapping[str, Any]) -> Callable[[Values, Values, Placed], str]:
    """The pairs written after a "?", then those of a table. Each of the two has its own values."""
    pairs = [
        (unquote(pair.partition("=")[0]), compile_text(pair, escape_component, _escape_url_literal))
        for pair in written.split("&")
        if pair
    ]
    render_table = compile_data(params)

    def render(in_path: Values, values: Values, placed: Placed) -> str:
        replaced = {path[0] for path, _ in placed}
        rendered = [text for key, pair in pairs if key not in replaced and (text := pair(in_path))]
        rendered += encode_pairs(put_all(render_table(values), placed))
        return "&".join(rendered)

    return render


def encode_pairs(table: Mapping[str, Any]) -> list[str]:
    return [
        f"{escape_component(key)}={escape_component(as_text(item))}"
        for key, value in table.items()
        for item in as_list(value)
    ]


def as_list(value: Any) -> Sequence[Any]:
    """In a query, a form or a multipart body, a list repeats its key."""
    return value if isinstance(value, list | tuple) else (value,)
