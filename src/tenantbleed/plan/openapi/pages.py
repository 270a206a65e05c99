"""How a read asks for its later pages."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.shapes import FieldPath, number, plain
from tenantbleed.plan.variables import as_literal

_CURSORS = ("cursor", "pagetoken", "nexttoken", "after", "startingafter", "maxid", "marker")
_OFFSETS = ("offset", "skip")
_PAGES = ("page", "pagenumber", "pageindex")
_NEXT_CURSOR = ("nextcursor", "nextpagetoken", "nexttoken", "endcursor", "cursor")
_NEXT_PAGE = ("next", "nextpage", "nextoffset", "nextlink", "nexturl", "nextpageurl", "odatanextlink")


class Paging(NamedTuple):
    input: Input | None = None  # the one that says which page
    value: str = "{cursor}"
    next: str | None = None


def paging_of(
    api: Description,
    endpoint: Endpoint,
    inputs: list[Input],
    headers: Mapping[str, str] | None = None,
    *,
    from_zero: bool = False,
) -> Paging:
    """`headers` are those of a first reply, which may have a Link that the description does not mention."""
    has_link = "links" in endpoint.hints or "link" in map(str.lower, headers or ())
    plain_inputs = [each for each in inputs if each.is_leaf and each.shape.kind != "boolean"]
    for names in (_CURSORS, _OFFSETS, _PAGES):
        pager = next((each for each in plain_inputs if plain(each.name) in names), None)
        if pager is None:
            continue
        # A link serves only for a parameter of the URL, and a page that must be named has no cursor yet.
        in_url = pager.place == "query" and not pager.required
        source = _in_reply(api, endpoint, (*_NEXT_CURSOR, *_NEXT_PAGE) if names is _CURSORS else _NEXT_PAGE)
        if source and (names is _CURSORS or in_url):
            return Paging(pager, next=as_literal(source, template=False))
        if has_link and in_url:
            return Paging(pager, next="header:Link")
        if names is _OFFSETS:
            return Paging(pager, "{offset}")
        if names is _PAGES:
            first = pager.shape.example or pager.shape.rules.get("minimum")
            # A page that does not say where it starts may start at either number.
            starts_at_0 = number(first) == 0 or (first is None and from_zero)
            return Paging(pager, "{page_index}" if starts_at_0 else "{page_number}")
    return Paging()


def _in_reply(api: Description, endpoint: Endpoint, names: tuple[str, ...]) -> str | None:
    """An expression for the shallowest value of one of these names that is not inside a row."""
    walked = api.schemas.walk(endpoint.reply, 4 if endpoint.graphql else 1)
    scalars = [path for path, shape in walked if shape.kind not in ("object", "array", "boolean")]
    fitting = [path for path in scalars if path and 0 not in path and plain(str(path[-1])) in names]
    best = min(fitting, key=lambda path: (len(path), names.index(plain(str(path[-1])))), default=None)
    return None if best is None else _expression(best)


def _expression(path: FieldPath) -> str:
    names = map(str, path)
    return ".".join(n if re.fullmatch(r"[A-Za-z_]\w*", n, re.ASCII) else json.dumps(n) for n in names)
