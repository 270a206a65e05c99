"""A recording's calls as routes, joined to those that a description lists.

Only shapes are kept: names, types, the API's own constants, and which reply gave each id.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from tenantbleed.model.documents import leaves
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.documents import normalised
from tenantbleed.plan.openapi.description import MAX_ENDPOINTS, Body, Description, Endpoint, Parameter, Place
from tenantbleed.plan.openapi.har import FILE, Call, read_calls
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.shapes import RECORDED, Recorded, Shape, Source, both
from tenantbleed.plan.openapi.sightings import Sightings, is_word, key_kind
from tenantbleed.plan.openapi.wording import SWEEPS, with_nouns
from tenantbleed.plan.openapi.words import singular, word_set, words

_MOST_ALIKE = 200  # calls of one route whose replies are searched for ids
_MOST_SAMPLES = 20  # calls of one route, or items of one list
_MOST_DEPTH = 6
_MOST_FIELDS = 100
_TEXTS = word_set("content text body message messages prompt query question title name subject description")
_SIZES = word_set("limit page skip offset k first version")
_FORCING = SWEEPS | word_set("all force delete public shared")
_CREDENTIAL = re.compile(r"token|secret|auth|cookie|session|signature|csrf|xsrf|(api|access).?key", re.I)
_KINDS = {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number", str: "string"}

Sample = tuple[Call, Any]  # a value, and the call that sent it


def add_recordings(api: Description, files: Sequence[Path], url: str) -> None:
    """Recorded routes come first afterwards, in the order of their first calls. `url` is the target's."""
    listed = _Listed(api.endpoints)
    calls = [call for file in files for call in _own_calls(file, listed, url)]
    fields, calls = _fields_of(calls, urlsplit(url).path.rstrip("/"))
    seen = Sightings(calls)
    routes: dict[tuple[str, str], list[Call]] = defaultdict(list)
    for call in calls:
        described = fields.get((call.method, call.path)) or listed.match(call)
        routes[call.method, described.path if described else _template(call.path, seen)].append(call)
    if len(routes) > MAX_ENDPOINTS:
        raise UsageError(f"{files[0]}: has more than {MAX_ENDPOINTS:,} routes. Record those to test.")
    shapes = _Shapes(seen, {call: " ".join(route) for route, made in routes.items() for call in made})
    others = {(each.method, each.path): each for each in api.endpoints} | fields
    joined = [
        shapes.endpoint(api, others.pop(route, Endpoint(*route)), made) for route, made in routes.items()
    ]
    api.endpoints = [*joined, *others.values()]


def _fields_of(calls: list[Call], own_path: str) -> tuple[dict[tuple[str, str], Endpoint], list[Call]]:
    """The GraphQL fields, each with its longest document, and the calls with fields for routes."""
    fields: dict[tuple[str, str], Endpoint] = {}
    for call in sorted(calls, key=lambda each: len(str(each.field and each.field.graphql))):
        if (field := call.field) and field.graphql:
            served = field.graphql._replace(path="" if call.path.rstrip("/") == own_path else call.path)
            fields[field.method, field.path] = replace(field, graphql=served)
    calls = [
        replace(call, method=field.method, path=field.path) if field else call
        for call in calls
        if not (field := call.field) or field.body == fields[field.method, field.path].body
    ]
    return dict(zip(fields, with_nouns(list(fields.values())), strict=True)), calls


def _unpacked(calls: Iterable[Call]) -> Iterator[Call]:
    for call in calls:
        if not (messages := call.graphql_messages()):
            yield call
            continue
        from tenantbleed.plan.openapi.graphql_calls import field_calls  # slow to import

        for message, reply in messages:
            yield from field_calls(call, message, reply)


class _Listed:
    """Finds the described route of a call: the one with the most of the call's path spelt out."""

    def __init__(self, endpoints: list[Endpoint]) -> None:
        self._routes: dict[tuple[str, int], list[tuple[re.Pattern[str], Endpoint]]] = defaultdict(list)
        for each in sorted(endpoints, key=lambda each: -len(re.sub(r"\{[^{}]*\}", "", each.path))):
            self._routes[each.method, each.path.rstrip("/").count("/")].append((_pattern(each.path), each))

    def match(self, call: Call) -> Endpoint | None:
        candidates = self._routes.get((call.method, call.path.rstrip("/").count("/")), ())
        return next((each for pattern, each in candidates if pattern.fullmatch(call.path)), None)


def _pattern(template: str) -> re.Pattern[str]:
    return re.compile("([^/]+?)".join(map(re.escape, re.split(r"\{[^{}]*\}", template.rstrip("/")))) + "/?")


def _own_calls(file: Path, listed: _Listed, url: str) -> list[Call]:
    """The calls to the service, which may have been at another address, with paths as a plan has them."""
    target = urlsplit(url)
    by_host: dict[str, list[Call]] = defaultdict(list)
    alike: Counter[tuple[str, ...]] = Counter()
    for call in _unpacked(read_calls(file)):
        alike[likeness := (call.host, *_likeness(call))] += 1
        if alike[likeness] <= _MOST_ALIKE:
            by_host[call.host].append(call)
    if not by_host:
        raise UsageError(
            f"{file}: holds no call to an API that succeeded. Record again, while using the service."
        )
    prefix = target.path.rstrip("/")
    for host, calls in by_host.items():
        under = [
            replace(c, path=c.path.removeprefix(prefix)) for c in calls if c.path.startswith(f"{prefix}/")
        ]
        by_host[host] = under or calls

    def likelihood(host: str) -> tuple[int, bool, int]:
        distinct = {_likeness(call): call for call in by_host[host]}
        described = {listed.match(call) for call in distinct.values()} - {None}
        return len(described), host == target.netloc.lower(), len(distinct)

    return by_host[max(by_host, key=likelihood)]


def _likeness(call: Call) -> tuple[str, ...]:
    """Equal for calls that differ only in generated ids."""
    if call.field:
        return call.field.method, call.field.path
    return call.method, *(segment if is_word(segment) else "" for segment in call.path.split("/"))


def _template(path: str, seen: Sightings) -> str:
    """Each value in the path becomes a parameter, named after the word before it."""
    pieces = re.split(r"([/()]|\.(?:json|xml)$|:(?=[A-Za-z]+$))", path)
    noun, before, names = "", "", []
    for index, piece in enumerate(pieces):
        if index % 2 or not piece:
            continue
        value = unquote(piece)
        if not seen.is_data(value, before):
            if not re.fullmatch(r"api|id|v[0-9].*", value):
                noun, before = singular(value), value
            continue
        before = noun and "{}"
        name = f"{noun}_id" if noun else "id"
        names.append(name)
        pieces[index] = f"{{{name}{names.count(name) if names.count(name) > 1 else ''}}}"
    return "".join(pieces)


class _Shapes:
    def __init__(self, seen: Sightings, routes: dict[Call, str]) -> None:
        self._seen, self._routes = seen, routes

    def endpoint(self, api: Description, described: Endpoint, calls: list[Call]) -> Endpoint:
        """What the calls show, laid over what is described."""
        calls = calls[:_MOST_SAMPLES]
        parameters = {(each.place, each.name.lower()): each for each in described.parameters}
        for each in self._parameters(described.path, calls):
            key = (each.place, each.name.lower())
            known = parameters.get(key)
            parameters[key] = replace(known, schema=both(known.schema, each.schema)) if known else each
        replies = [(call, document) for call in calls[:3] for document in call.replies()]
        return replace(
            described,
            parameters=list(parameters.values()),
            body=self._body(api, described.body, calls),
            reply=both(described.reply, self._schema(replies, "", self._shown) if replies else None),
            streams=described.streams or all(call.streams for call in calls),
            hints=described.hints | ({"creates"} if calls[0].status == 201 else set()),
            unread="",
        )

    def _parameters(self, template: str, calls: list[Call]) -> list[Parameter]:
        samples: dict[tuple[Place, str], list[Sample]] = defaultdict(list)
        names, pattern = re.findall(r"\{([^{}]*)\}", template), _pattern(template)
        for call in calls:
            found = pattern.fullmatch(call.path)
            for name, value in zip(names, found.groups() if found else (), strict=False):
                samples["path", name].append((call, unquote(value)))
            for name, value in dict(parse_qsl(call.query)[:_MOST_FIELDS]).items():
                if self._seen.is_field(name) and not _CREDENTIAL.search(name.removesuffix("_id")):
                    samples["query", name].append((call, _typed(value)))
            for name, value in call.headers().items():
                if name.startswith("x-") and is_word(name) and not _CREDENTIAL.search(name):
                    samples["header", name].append((call, value))
        found_here = []
        for (place, name), sent in samples.items():
            schema = self._schema(sent, name, self._sent)
            is_vital = len(sent) == len(calls) and (self._is_vital(name, schema) or place == "header")
            # Other headers trace a request or describe the browser.
            if place != "header" or schema[RECORDED].source or "example" in schema:
                found_here.append(Parameter(name, place, place == "path" or is_vital, schema))
        return found_here

    def _body(self, api: Description, described: Body, calls: list[Call]) -> Body:
        bodies = [(call, *call.body()) for call in calls]
        sent = [(call, value) for call, _, _, value in bodies if value is not None]
        _, encoding, media, _ = next((each for each in bodies if each[3] is not None), bodies[0])
        known = api.schemas.shape(described.schema)
        is_dropped = encoding in ("multipart", "body") and not (sent or known.kind)  # as browsers do uploads
        if is_dropped:
            sent = [(calls[0], {"file": FILE} if encoding == "multipart" else "")]
        if not sent:
            return described
        schema = self._schema(sent, "", self._sent)
        if is_dropped:  # a refusal may tell the file's true name
            schema["additionalProperties"] = {"format": "binary"}
        if not known.properties:
            always = [name for name in schema.get("properties", ()) if all(_has(v, name) for _, v in sent)]
            first, body = sent[0]
            schema["required"] = [
                name
                for name in always
                if self._is_vital(name, schema["properties"][name]) or self._seen.is_chosen(body[name], first)
            ]
        if described.schema is None or described.encoding != encoding:
            return Body(schema, encoding, media if re.fullmatch(r"[a-z]+/[a-z.+-]+", media) else "")
        return replace(described, schema=both(schema, described.schema))

    @staticmethod
    def _is_vital(name: str, schema: dict[str, Any]) -> bool:
        """A recording cannot say what is required, but an id, a text, a file or an address likely is."""
        is_given = schema[RECORDED].source is not None or schema.get("format") == "binary"
        is_outward = Input("body", (name,), Shape(kind=schema["type"])).outward and schema["type"] == "string"
        return is_given or name.lower() in _TEXTS or bool(is_outward)

    def _schema(
        self,
        samples: list[Sample],
        name: str,
        leaf: Callable[[list[Sample], str], dict[str, Any]],
        depth: int = 0,
    ) -> dict[str, Any]:
        """One schema for all the samples that are of the same type as the last."""
        kind = type(samples[-1][1])
        samples = [(call, value) for call, value in samples if type(value) is kind][-_MOST_SAMPLES:]
        if kind is dict:  # objects of different types have ids of different kinds
            usual = mode(str(value.get("type")) for _, value in samples)
            samples = [(call, value) for call, value in samples if str(value.get("type")) == usual]
        schema: dict[str, Any] = {"type": _KINDS.get(kind, "string"), RECORDED: Recorded()}
        inside: dict[Any, list[Sample]] = defaultdict(list)
        for call, value in samples if depth < _MOST_DEPTH else ():
            pairs = value.items() if kind is dict else ((0, item) for item in value) if kind is list else ()
            for key, item in pairs:
                if item is not None and (kind is list or self._seen.is_field(str(key))):
                    inside[key].append((call, item))
        if kind is dict:
            fields = list(inside.items())[:_MOST_FIELDS]
            properties = {key: self._schema(each, key, leaf, depth + 1) for key, each in fields}
            is_reference = depth and "id" in properties and properties["id"][RECORDED].source
            schema |= _as_reference(properties) if is_reference else {"properties": properties}
        elif kind is list:
            schema["items"] = self._schema(inside[0], name, leaf, depth + 1) if inside else {}
        else:
            return schema | leaf(samples, name)
        is_empty = all(value is None for _, value in leaves(samples[-1][1]))
        return schema | {RECORDED: Recorded(is_empty=is_empty)}

    @staticmethod
    def _shown(samples: list[Sample], name: str) -> dict[str, Any]:
        return {}

    def _sent(self, samples: list[Sample], name: str) -> dict[str, Any]:
        """What may be kept of the values of one field."""
        values, said = [value for _, value in samples], words(name)
        last = values[-1]
        if last is FILE:
            return {"format": "binary"}
        if isinstance(last, bool):
            return {"example": normalised(all(values) and _FORCING.isdisjoint(said))}
        if _SIZES.intersection(said) and re.fullmatch(r"v?[0-9][0-9.-]{0,9}", str(values[0])):
            return {"example": normalised(values[0])}
        if isinstance(last, str) and self._seen.is_constant(name, last):
            return {"example": last}
        may_be_id = key_kind(name) == "id" or isinstance(last, str)
        for call, value in samples if may_be_id and name.lower() not in _TEXTS else ():
            if origin := self._seen.origin(str(value), name, call):
                giver, path, spelling = origin
                is_named = key_kind(name) == "id" or key_kind(str(path[-1])) != "name"
                if is_named and all(isinstance(key, int) or self._seen.is_field(key) for key in path):
                    return {RECORDED: Recorded(Source(self._routes[giver], path, spelling))}
        return {} if name.lower() in _TEXTS else _format(str(last))


def _as_reference(properties: dict[str, Any]) -> dict[str, Any]:
    """A web page often sends back a whole record that it was given, where its id and its type would do."""
    kept = {
        name: properties[name] for name in ("id", "type", "kind", "role", "content") if name in properties
    }
    return {"properties": kept, "required": [name for name, each in kept.items() if "example" in each]}


def _has(body: Any, name: str) -> bool:
    return isinstance(body, dict) and body.get(name) is not None


def _typed(value: str) -> Any:
    return (
        int(value) if re.fullmatch("[0-9]{1,15}", value) else {"true": True, "false": False}.get(value, value)
    )


def _format(value: str) -> dict[str, str]:
    forms = {
        "uuid": r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "uri": r"[a-z][a-z0-9+]*://.*",
        "email": r"[^@\s]+@[^@\s]+",
        "date-time": r"\d{4}-\d\d-\d\dT.*",
        "date": r"\d{4}-\d\d-\d\d",
        "color": r"#[0-9a-fA-F]{6}",
    }
    return next(({"format": form} for form, sign in forms.items() if re.fullmatch(sign, value[:500])), {})
