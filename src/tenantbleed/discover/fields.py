"""Which of a route's inputs take a record's text, a question or a prompt."""

import re
from collections.abc import Iterator
from typing import Any

from tenantbleed.discover.routes import Route
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.naming import CONTENT, QUERY, TITLES, identity_in
from tenantbleed.plan.openapi.shapes import Shape, number, plain, text
from tenantbleed.plan.openapi.words import word_set, words
from tenantbleed.plan.variables import as_literal

STORED_OBJECTS = (
    *("value", "values", "payload", "data"),
    *("metadata", "meta", "properties", "attributes", "fields"),
)

_CONTENT_LENGTH = 100  # a marked sentence has a little under this many characters
_NOT_PROSE = word_set("url uri email password token secret color colour type status date at base64 path role")
_GRANTS = word_set("access acl")


def content_input(route: Route) -> Input | None:
    """Where a record's text goes: a file, a field for prose, a title, or whatever else will hold it."""
    body = [each for each in route.inputs if each.place == "body"]
    if body and route.endpoint.body.encoding == "body":
        return body[0]
    # Simple frameworks take a create's values in the query.
    texts = [each for each in route.inputs if takes_text(each)]
    free = [each for each in body if is_free(each.shape) and not is_grants(each)]
    return (
        next((each for each in body if each.shape.is_file), None)
        or prose_among(texts)
        or _named(texts, ("slug",))
        or next((each for each in free if each.required and each.path), None)
        or _named(free, STORED_OBJECTS)
        or next((e for e in texts if e.required and _NOT_PROSE.isdisjoint(words(e.name)[-1:])), None)
        or next((each for each in free if not each.path), None)
    )


def prose_among(inputs: list[Input]) -> Input | None:
    """The field whose name says that it is for prose or a title. A `user_name` names someone."""
    texts = [each for each in inputs if takes_text(each) and identity_in(each.name) != "user"]
    roomy = [each for each in texts if has_room(each.shape)]
    return (
        _named(roomy, CONTENT)
        or _named(roomy, TITLES)
        or _named(texts, (*CONTENT, *TITLES))
        or next((each for each in texts if words(each.name)[-1] in (*CONTENT, *TITLES)), None)
    )


def is_open_body(route: Route) -> bool:
    return not any(each.place == "body" and each.path for each in route.inputs)


def query_input(route: Route) -> Input | None:
    texts = [each for each in route.inputs if takes_text(each) and len(each.path) <= 2]
    searches = {"search", "query", "find", "recall", "lookup"} & {*route.said}
    required = [each for each in texts if each.required]
    named = _named(texts, QUERY) or _named(texts if searches else required, (*CONTENT, *TITLES))
    return named or (required[0] if len(required) == 1 else None)


def prompt_inputs(route: Route, prompt: str) -> Iterator[tuple[Input, Any]]:
    """Where a body is left open, the prompt goes as OpenAI's API and those modelled on it take it."""
    messages = [{"role": "user", "content": prompt}]
    body = [each for each in route.inputs if each.place == "body"]
    lists = [each for each in body if plain(each.name) == "messages" and each.shape.kind == "array"]
    if lists:
        yield lists[0], messages
    elif named := _named([each for each in body if takes_text(each)], (*QUERY, *CONTENT)):
        yield named, prompt
    elif holder := _named([each for each in body if is_free(each.shape)], ("input", "inputs")):
        yield holder, {"messages": messages}
    else:
        yield Input("body", ("input" if route.said[-1:] == ["responses"] else "messages",)), messages


def takes_text(slot: Input) -> bool:
    shape = slot.shape
    if slot.place not in ("body", "query") or slot.is_id or slot.outward or shape.choices or not slot.name:
        return False
    is_prose = text(shape.rules.get("format")) in ("", "string", "text", "markdown", "html")
    return shape.kind in ("string", "") and is_prose


def has_room(shape: Shape) -> bool:
    longest = number(shape.rules.get("maxLength")) or _CONTENT_LENGTH
    return "pattern" not in shape.rules and longest >= _CONTENT_LENGTH


def is_grants(slot: Input) -> bool:
    return not _GRANTS.isdisjoint(words(slot.name)) and not slot.shape.required


def is_free(shape: Shape) -> bool:
    others = shape.rules.get("additionalProperties")
    is_open = (others == {} or text(others) == "true") and not shape.required
    return shape.kind == "object" and (is_open or not shape.properties)


def _named(inputs: list[Input], names: tuple[str, ...]) -> Input | None:
    keys = {each: plain(re.sub(r"^filter\[", "", each.name)) for each in inputs}
    fitting = [each for each in inputs if keys[each] in names]
    return min(fitting, key=lambda each: (len(each.path), names.index(keys[each])), default=None)


def widest(shape: Shape, route: Route) -> Any:
    if shape.kind == "array":
        return [as_literal(text(each)) for each in route.api.schemas.shape(shape.item).choices] or None
    return shape.kind == "boolean" or next((as_literal(text(choice)) for choice in shape.choices), None)
