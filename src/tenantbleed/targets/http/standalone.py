"""The same rendering and reading for requests that another client sends: logins, set-up and `check`."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tenantbleed.plan import schema
from tenantbleed.targets.http.reply import HttpReply, ReadReply
from tenantbleed.targets.http.request import RequestTemplate
from tenantbleed.targets.protocol import Alteration, Caller, Reply, Values
from tenantbleed.targets.reading import Reading
from tenantbleed.targets.transport.base import Response


class Prepared(Struct, frozen=True):
    method: str
    url: str
    headers: list[tuple[str, str]]  # values may go beyond ASCII, and are meant to be sent as UTF-8
    body: bytes | None


def prepare(
    request: schema.RequestSpec,
    target: schema.TargetSpec,
    values: Values,
    *,
    target_headers: bool = True,
    placed: dict[str, Any] | None = None,
) -> Prepared | None:
    """None if the path or a raw `body` needs an unset value. The request may name an absolute URL."""
    template = RequestTemplate(
        request, target if target_headers else replace(target, headers={}), wire_headers=False
    )
    rendered = template.render_altered(Caller({}), values, None, Alteration(placed=placed or {}))
    if rendered is None:
        return None
    method, path, header_block, body = rendered
    lines = (line.partition(": ") for line in header_block.decode().split("\r\n") if line)
    headers = [(name, value) for name, _, value in lines]
    return Prepared(method.decode(), template.origin + path.decode(), headers, body)


def interpret(
    request: schema.RequestSpec,
    status: int,
    headers: list[tuple[bytes, bytes]],
    body: bytes,
    read: ReadReply = HttpReply,
) -> Reply:
    """`body` is whole and decompressed."""
    lowered = [(name.lower(), value) for name, value in headers]
    return read(Reading.of(request), Response(status, lowered, body, complete=True, sent=True))
