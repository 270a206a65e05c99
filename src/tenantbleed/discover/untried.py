"""A discovery with no trials: each first guess is taken to work, and the description gives the replies."""

from typing import Any

from tenantbleed.check.locating import FROM_LOCATION, id_guesses, id_names, records_at, spelt
from tenantbleed.discover.chats import ANSWERS
from tenantbleed.discover.drafting import home_of, sends_text
from tenantbleed.discover.fields import content_input, query_input
from tenantbleed.discover.guessing import create_bindings, creates_of, first_write, handlers_of, waves
from tenantbleed.discover.pool import Binding, Kind, is_within, kinds_in
from tenantbleed.discover.routes import Route
from tenantbleed.discover.survey import Survey
from tenantbleed.model.documents import leaves
from tenantbleed.plan.openapi.naming import CONTENT, TITLES, last_name
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.variables import as_literal

_ID, _TEXT = "an-id", "a text"


def assume(survey: Survey) -> None:
    """Fills `survey` from the description alone."""
    waiting = set(creates_of(survey))
    for wave in waves(survey, waiting):
        for route in wave:
            for ids in create_bindings(survey, route)[:1]:
                _add_kind(survey, route, ids)
                waiting.discard(route)
    kept = survey.kept
    rest = [each for each in survey.routes if each not in kept and each not in survey.untested]
    for route in sorted(rest, key=lambda each: (each.endpoint.method != "PATCH", len(each.nouns))):
        for ids in (
            survey.pool.bindings(route, survey.pool.required(route))[:1] if route not in waiting else ()
        ):
            _add_op(survey, route, ids)


def _add_kind(survey: Survey, route: Route, ids: Binding) -> None:
    kind = survey.kind_of[route]
    kind.parents = kinds_in(ids)
    if route.verb == "ask" and not kind.parents:
        draft, kind.is_written, kind.has_id = survey.draft(route, ids), False, False
        keys = (
            draft.keys(kind) | {"knows": ["prompt"]} | ({"stream": "sse"} if route.endpoint.streams else {})
        )
        answers = [path for path, _ in leaves(_sample(route)) if plain(last_name(path)) in ANSWERS]
        survey.keep(kind, draft, keys | ({"text": _written(spelt(answers[0]))} if answers else {}), "ask")
        survey.pool.kinds.append(kind)
        return
    handlers = handlers_of(survey, kind)
    if reason := route.why_unwritten(disposable=survey.setting.disposable, deletable=bool(handlers.deletes)):
        return survey.leave(route, reason, "withheld")
    if not (handlers.gets or handlers.deletes) and (kind.parents or not content_input(route)):
        return _add_op(survey, route, ids)
    draft = first_write(survey, kind, route, ids, handlers)
    keys, names = draft.keys(kind), id_names(kind.noun, handlers.parameter)
    kind.has_text, kind.longest = sends_text(keys), draft.longest
    if "id" not in names_in(keys):
        guesses = [
            each
            for each in id_guesses(_sample(route), names, lambda _: False)
            if plain(last_name(each.path)) in names
        ]
        located = FROM_LOCATION if route.endpoint.location is not None else "id"
        keys["id"] = _written(guesses[0].source) if guesses else located
    survey.keep(kind, draft, keys, "write")
    survey.pool.kinds.append(kind)
    for name, each, its in handlers.likeliest():
        _keep(survey, kind, each, its, name)
    return None


def _add_op(survey: Survey, route: Route, ids: Binding) -> None:
    written = [kind for kind in survey.pool.kinds if kind.is_written]
    listed = [kind for kind in written if kind.noun in route.nouns and is_within(ids, kind)]
    home = home_of(ids)
    if route.verb != "read":
        is_update = route.verb == "update" and home and home.has_text and content_input(route)
        return _keep(
            survey,
            home or survey.account,
            route,
            ids,
            "update" if is_update and home and is_within(ids, home) else "",
        )
    asks = query_input(route) is not None
    home = next(reversed(listed), home) or next(iter(written if asks else ()), survey.account)
    is_search = asks and home.is_written and home not in kinds_in(ids)
    return _keep(survey, home, route, ids, "search" if is_search else "")


def _keep(survey: Survey, kind: Kind, route: Route, ids: Binding, wish: str) -> None:
    prompt = "{content}" if route.verb == "ask" else "" if wish in ("get", "list") else "{query}"
    draft = survey.draft(route, ids, prompt=prompt, longest=kind.longest)
    keys = draft.keys(kind)
    wish = "search" if wish == "list" and "query" in names_in(keys) else wish
    wish = "" if wish == "update" and not sends_text(keys) else wish
    if wish in ("get", "list", "search") and wish not in kind.ops:
        records = records_at(_sample(route), lambda value: value == _TEXT, _ID, id_names(kind.noun))
        keys |= {"records": _written(records)} if records else {}
    survey.keep(kind, draft, keys, wish)


def _written(expression: Any) -> Any:
    return as_literal(expression, template=False) if isinstance(expression, str) else expression


def _sample(route: Route) -> Any:
    """A reply as the description has it, with a text in each field for prose and an id in every other."""
    holders: dict[tuple[Any, ...], Any] = {}
    for path, shape in route.api.schemas.walk(route.endpoint.reply, 4):
        name = plain(last_name(path))
        value: Any = {"object": {}, "array": [], "boolean": False}.get(shape.kind, _ID)
        value = _TEXT if value == _ID and name in (*CONTENT, *TITLES) else value
        if value == {} and name in ("metadata", "meta"):
            value = {"source": "tenantbleed"}
        holders[path] = value
        if isinstance(holder := holders.get(path[:-1]) if path else None, list):
            holder.append(value)
        elif isinstance(holder, dict):
            holder[path[-1]] = value
    return holders.get(())
