"""The first reads, before anything is written: who the callers are, and what their accounts hold."""

from functools import partial
from operator import eq
from typing import Any

from tenantbleed.check.locating import is_field_name, may_be_id, records_at, spelt
from tenantbleed.discover.drafting import Draft
from tenantbleed.discover.existing import View, rows_in
from tenantbleed.discover.fields import query_input
from tenantbleed.discover.pool import Found, Id, free_name
from tenantbleed.discover.records import OWNER
from tenantbleed.discover.routes import Route
from tenantbleed.discover.trial import Answer
from tenantbleed.discover.workbench import Failed, Workbench
from tenantbleed.model.documents import JsonPath, leaves
from tenantbleed.plan.openapi.naming import CONTENT, TITLES, identity_in, last_name
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.openapi.words import word_set, words
from tenantbleed.plan.variables import as_literal

_OF_ONESELF = word_set("me self whoami user auth profile session account viewer current userinfo")
_CONSUMES = "its rows were gone when it was sent again, so it may remove them; --allow would send it"
_NAMES = ("login", "username")


async def learn_accounts(bench: Workbench) -> None:
    survey = bench.survey
    plain_reads = []
    for route in (each for each in survey.routes if each.verb == "read"):
        query = query_input(route)
        bindings = bench.pool.bindings(route, bench.pool.required(route))
        if bindings and not (query and query.required):
            plain_reads.append(survey.draft(route, bindings[0], prompt=""))
    await bench.together(partial(_view, bench, draft) for draft in plain_reads)
    order = {route: number for number, route in enumerate(survey.routes)}
    bench.existing.views.sort(
        key=lambda view: (view.principal != OWNER, len(view.route.said), order[view.route])
    )
    bench.existing.watch({each.effect.noun for each in survey.all_routes if each.verb != "read"})
    for mine, theirs in _pairs(bench):
        _learn_identity(bench, mine, theirs)
        _learn_catalogue(bench, mine, theirs)
    # Where each user is a tenant of its own, the other users are all that it has for colleagues.
    tenant, user, *_ = bench.trial.identity(OWNER)
    has_tenants = tenant != user and "tenant" in survey.setting.isolates
    if bench.neighbour and not (has_tenants and bench.neighbour.tenant):
        lists = (theirs for _, theirs in _pairs(bench) if identity_in(theirs.route.effect.noun) == "user")
        bench.directories = [each for each in lists if bench.owner_id in each.ids]


def add_existing_kinds(bench: Workbench) -> None:
    """A kind that no route here can write may still be read by the ids in its list."""
    pool = bench.pool
    for view, theirs in _pairs(bench):
        route, noun = view.route, view.route.effect.noun
        row = next(rows_in(view.answer, route), None)
        # Lists with one noun, as in /tables/notes/rows, are kinds apart if each has its own read by id.
        is_apart = any(each.name.startswith(route.name + "/{") for each in bench.survey.routes)
        is_known = any(kind.noun == noun and (kind.is_written or not is_apart) for kind in pool.kinds)
        if row is None or is_known or noun not in route.api.nouns:
            continue
        path, fields, name = row
        if theirs in bench.directories or any(
            fields == other for _, other, _ in rows_in(theirs.answer, route)
        ):
            continue  # it is nobody's own
        texts = {plain(key): value for key, value in fields.items() if isinstance(value, str) and value}
        prose = next((texts[each] for each in (*CONTENT, *TITLES) if each in texts), fields[name])
        records = records_at(view.answer.document, partial(eq, prose), fields[name], [plain(name)])
        if not isinstance(records, str):
            continue
        kind = pool.new_kind(route, noun, name=f"existing_{noun}")
        kind.has_text, kind.id_path, kind.id_type = False, (*path, name), type(fields[name])
        keys = view.keys | {"records": as_literal(records, template=False)}
        bench.survey.keep(kind, bench.survey.draft(route, {}), keys, "list")
        pool.kinds.append(kind)
        record = bench.standing[kind] = bench.records.new(kind, is_standing=True)
        record.stored.id = fields[name]


async def _view(bench: Workbench, draft: Draft) -> None:
    async def send(each: Draft, principal: Any = OWNER) -> Answer:
        return await bench.records.read(
            each.keys(None), bench.nobody, principal=principal, until=lambda _: False
        )

    try:
        draft, answer = await bench.first_working(draft, None, send)
    except Failed as failure:
        if failure.code in (401, 403):
            bench.fail(draft.route, failure)
        return
    view, survey = View(draft.route, OWNER, draft.keys(None), answer), bench.survey
    # Nothing in a description need say that a GET takes from a queue, but a second one shows it.
    is_risky = view.ids and not (survey.setting.disposable or draft.route.is_allowed)
    if is_risky and view.was_consumed(await send(draft)):
        survey.routes.remove(draft.route)
        survey.leave(draft.route, _CONSUMES, "withheld")
        return bench.tell(draft.route.name, "moved", _CONSUMES)
    bench.existing.views.append(view)
    if bench.neighbour and (answer := await send(draft, bench.neighbour)).worked:
        bench.existing.views.append(View(draft.route, bench.neighbour, draft.keys(None), answer))
    return None


def _pairs(bench: Workbench) -> list[tuple[View, View]]:
    """Each read as the two accounts were answered."""
    theirs: dict[Route, View] = {v.route: v for v in bench.existing.views if v.principal != OWNER}
    mine = (view for view in bench.existing.views if view.principal == OWNER)
    return [(view, theirs[view.route]) for view in mine if view.route in theirs]


def _fields(view: View, depth: int) -> dict[JsonPath, Any]:
    found = leaves(view.answer.document)
    return {p: v for p, v in found if 0 < len(p) <= depth and may_be_id(v) and all(map(is_field_name, p))}


def _learn_identity(bench: Workbench, mine: View, theirs: View) -> None:
    """The service may call a caller something other than the accounts do."""
    if _OF_ONESELF.isdisjoint(mine.route.nouns[-1:]):
        return
    others, identity = _fields(theirs, 2), bench.trial.identity(OWNER)
    for path, value in sorted(_fields(mine, 2).items(), key=lambda leaf: len(leaf[0])):
        name, holder = plain(last_name(path)), identity_in(last_name(path[:-1]))
        if path not in others or not all(isinstance(key, str) for key in path):
            continue
        is_envelope = len(mine.answer.document) == 1 or path[0] in ("data", "result", "me", "viewer")
        if len(path) == 2 and not (holder or is_envelope):
            continue
        is_reference = name.endswith("id") or type(value) is int
        related = identity_in(name) or identity_in(words(last_name(path))[-1])
        boundary = (holder or "user") if name in ("id", *_NAMES) else related if is_reference else None
        capture = f"{boundary}_{'name' if name in _NAMES else 'id'}"
        is_telling = others[path] != value or (boundary == "tenant" and not theirs.principal.tenant)
        if boundary not in ("user", "tenant") or not is_telling or str(value) == getattr(identity, boundary):
            continue
        if plain(capture) not in bench.pool.given and _capture(bench, mine, theirs, capture, path):
            bench.pool.callers[boundary].insert(0, Id(f"{{{capture}}}"))


def _learn_catalogue(bench: Workbench, mine: View, theirs: View) -> None:
    """What the first row of a list offers both callers alike, such as a model's name."""
    others, noun, pool = _fields(theirs, 3), mine.route.effect.noun, bench.pool
    for path, value in _fields(mine, 3).items():
        name = last_name(path)
        if (
            path[-2:-1] != (0,)
            or others.get(path) != value
            or not pool.is_wanted(noun, name)
            or identity_in(noun)
        ):
            continue
        wish = "_".join(words(name) if len(words(name)) > 1 else [noun, *words(name)])
        capture = free_name(bench.records.learnt.get(OWNER, ()), f"shared_{wish}")
        if not identity_in(name) and _capture(bench, mine, theirs, capture, path):
            rows = [row for _, row, _ in rows_in(mine.answer, mine.route) if row.get(name) == value]
            found = Found(
                Id(f"{{{capture}}}"), noun, path, type(value), capture, mine.route.name, len(rows) > 1
            )
            pool.catalogue.append(found)


def _capture(bench: Workbench, mine: View, theirs: View, name: str, path: JsonPath) -> bool:
    """False if the name has a value already."""
    learnt = bench.records.learnt
    if name in learnt.get(OWNER, ()):
        return False
    for view in (mine, theirs):
        learnt.setdefault(view.principal, {})[name] = _fields(view, 3)[path]
    request = bench.survey.setup.setdefault(mine.route, mine.keys | {"capture": {}})
    request["capture"][name] = as_literal(spelt(path), template=False)
    return True
