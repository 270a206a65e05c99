"""A request's body, of whichever kind: `json`, `form`, `multipart` or `body`."""

import html
import json
import re
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from msgspec import UNSET

from tenantbleed.plan import schema
from tenantbleed.plan.placeholders import MERGE_KEY, Escape, as_text, compile_data, compile_text, fill
from tenantbleed.targets.http.placing import Path, Placed, put_all
from tenantbleed.targets.http.templates import (
    as_list,
    encode_json,
    encode_pairs,
    escape_component,
    escape_controls,
)
from tenantbleed.targets.protocol import Values

CONTENT_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "body": "text/plain; charset=utf-8",
}

# Takes the values, and what is placed in the body's slots. Gives None if the whole body needs an unset value.
RenderBody = Callable[[Values, Placed], bytes | None]


def compile_body(request: schema.RequestSpec, content_type: str) -> RenderBody | None:
    if request.json is not None:
        return _compile_json(request.json)
    if request.form is not None:
        render = compile_data(request.form)
        return lambda values, placed: "&".join(encode_pairs(put_all(render(values), placed))).encode()
    if request.multipart is not None:
        return _compile_multipart(request.multipart)
    return None if request.body is None else _compile_raw(request.body, content_type)


def multipart_type(written: str, body: bytes) -> str:
    """The Content-Type of a multipart body. A plan may name a subtype, but the boundary is the body's own."""
    kept = written if written.lower().startswith("multipart/") else "multipart/form-data"
    kept = re.sub(r"(?i);\s*boundary=[^;]*", "", kept)
    return f"{kept}; boundary={body[2:34].decode()}"


def _compile_json(template: Any) -> RenderBody:
    render_document = compile_data(template)

    def render(values: Values, placed: Placed) -> bytes | None:
        document = put_all(render_document(values), placed)
        return None if document is UNSET else encode_json(document)

    return render


def _compile_raw(template: str, content_type: str) -> RenderBody:
    render_text = compile_text(template, _escape_for(content_type.partition(";")[0].strip().lower()))

    def render(values: Values, placed: Placed) -> bytes | None:
        # Text has no key to drop, and the first page has no cursor.
        text = render_text({**values, "cursor": ""} if values.get("cursor") is None else values)
        return None if text is None else text.encode(errors="replace")

    return render


def _escape_for(media_type: str) -> Escape:
    if media_type.endswith(("json", "jsonl", "/graphql")):
        return lambda text: json.dumps(text, ensure_ascii=False)[1:-1]
    if media_type.endswith(("xml", "/html")):
        return html.escape
    return escape_component if media_type == CONTENT_TYPES["form"] else str


def _compile_multipart(template: dict[str, Any]) -> RenderBody:
    render_table = compile_data(template)
    # Only a table that the plan wrote describes a part. One that a value brings is sent as JSON.
    described = {
        fill(name, {})
        for name, value in template.items()
        if name != MERGE_KEY and any(isinstance(item, dict) for item in as_list(value))
    }

    def render(values: Values, placed: Placed) -> bytes:
        placed = [(_to_content(path) if path[0] in described else path, value) for path, value in placed]
        parts = [
            (name, item if name in described and isinstance(item, dict) else {"content": item})
            for name, value in put_all(render_table(values), placed).items()
            for item in as_list(value)
        ]
        return _encode_multipart([(name, part) for name, part in parts if "content" in part])

    return render


def _to_content(path: Path) -> Path:
    """A slot that names a described part, or one of a list of them, means that part's content."""
    return path if any(isinstance(step, str) for step in path[1:]) else (*path, "content")


def _encode_multipart(parts: list[tuple[str, dict[str, Any]]]) -> bytes:
    import httpx  # slow to import, and few plans upload

    def header_text(value: Any) -> str | None:
        return None if value is None else escape_controls(as_text(value))

    files = [
        (
            escape_controls(name),
            (
                header_text(part.get("filename")),
                as_text(part["content"]).encode(errors="replace"),
                header_text(part.get("type")),
            ),
        )
        for name, part in parts
    ]
    # No part can hold its own hash, and equal requests stay equal byte for byte.
    boundary = blake2b(repr(files).encode(), digest_size=16).hexdigest()
    if not files:
        return f"--{boundary}--\r\n".encode()
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return httpx.Request("POST", "/", headers=headers, files=files).read()
