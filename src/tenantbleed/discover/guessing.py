"""What the routes' words suggest: which make records, which find and delete those, and which come first."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from tenantbleed.check.locating import id_names
from tenantbleed.discover.drafting import TEXTS, Draft, home_of
from tenantbleed.discover.fields import content_input, query_input
from tenantbleed.discover.pool import Binding, Id, Kind, is_address_of
from tenantbleed.discover.routes import Route
from tenantbleed.discover.survey import Survey
from tenantbleed.plan.openapi.fillers import takes_uuid
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.naming import identity_in
from tenantbleed.plan.openapi.shapes import plain
from tenantbleed.plan.openapi.words import word_set, words

_WHOLE_RECORD = word_set("download content raw file text")


@dataclass
class Handlers:
    """The routes that may find and delete a kind's records, each with its ids, likeliest first."""

    gets: list[tuple[Route, Binding]] = field(default_factory=list)
    lists: list[tuple[Route, Binding]] = field(default_factory=list)
    deletes: list[tuple[Route, Binding]] = field(default_factory=list)
    parameter: str = ""  # what they call the id

    def likeliest(self) -> Iterator[tuple[str, Route, Binding]]:
        for name, found in (("get", self.gets), ("list", self.lists), ("delete", self.deletes)):
            yield from ((name, *each) for each in found[:1])


def creates_of(survey: Survey) -> list[Route]:
    """The routes that may make a record. Where nothing else does, a PUT to a new id may."""
    made = {each.effect.noun for each in survey.kind_of}
    for route in survey.routes:
        if route.endpoint.method == "PUT" and route.effect.noun not in made and _picked_id(survey, route):
            survey.kind_of[route] = survey.new_kind(route)
    return [each for each in survey.routes if each in survey.kind_of and not _only_attaches(survey, each)]


def create_bindings(survey: Survey, route: Route) -> list[Binding]:
    """A record's parents come with its write, so none of its ids may need another operation first."""
    picked = _picked_id(survey, route)
    bindings = survey.pool.bindings(route, [each for each in survey.pool.required(route) if each != picked])
    return [ids for ids in bindings if not any(each.after for each in ids.values())]


def waves(survey: Survey, creates: Collection[Route]) -> Iterator[list[Route]]:
    """The creates that can be tried together. The pool grows between one wave and the next."""
    pending = [each for each in survey.routes if each in creates]

    def must_wait(route: Route) -> bool:
        coming = {each.effect.noun for each in pending if each is not route and each.verb != "ask"}
        if route.verb == "ask" and coming:
            return True  # its answers may draw on any record
        coming -= {route.effect.noun, *(kind.noun for kind in survey.pool.kinds)}
        slots = [each for each in route.inputs if each.is_id and (each.required or each.source)]
        sources = {each.source.route for each in slots if each.source} - {route.name}
        return any(each.name in sources for each in pending if each.verb != "ask") or any(
            coming.intersection(route.nouns_of(slot)[:2]) for slot in slots
        )

    while possible := [each for each in pending if create_bindings(survey, each)]:
        wave = [each for each in possible if not must_wait(each)] or possible
        pending = [each for each in pending if each not in wave]
        yield wave


def first_write(survey: Survey, kind: Kind, route: Route, ids: Binding, handlers: Handlers) -> Draft:
    if slot := _picked_id(survey, route):
        ids = ids | {slot: Id(kind.id.template)}
    content = content_input(route)
    # A name that goes in paths cannot be a sentence.
    names = {plain(content.name), *words(content.name)[-1:]} if content else set()
    is_address = not names.isdisjoint(id_names(kind.noun, handlers.parameter))
    return survey.draft(route, ids, prompt="{content}", longest=len(TEXTS) - 1 if is_address else 0)


def handlers_of(survey: Survey, kind: Kind) -> Handlers:
    found, pool = Handlers(), survey.pool
    for route in (
        each for each in survey.routes if each.verb in ("read", "delete") and each.mentions(kind.noun)
    ):
        slots = pool.required(route)
        optional = [each for each in pool.slots(route) if plain(each.name) == "id"]
        own = [each for each in slots or optional if kind.noun in route.nouns_of(each)]
        slot = max(own, key=route.position, default=None)
        bindings = pool.bindings(route, slots, {slot: kind.id} if slot else None, within=kind)
        if slot is None:
            is_list = route.verb == "read" and route.effect.noun == kind.noun
            found.lists += [(route, ids) for ids in bindings[:1] if is_list]
        elif slot.place != "path" or route.position(slot) == max(map(route.position, slots)):
            rest = set(route.nouns_after(slot, kind.noun))
            if rest <= (_WHOLE_RECORD if route.verb == "read" else {kind.noun}):
                (found.gets if route.verb == "read" else found.deletes).extend(
                    (route, ids) for ids in bindings
                )
    if not (found.gets or found.lists):
        searches = (e for e in survey.routes if e.verb == "read" and not pool.required(e) and query_input(e))
        found.lists = [(each, {}) for each in searches if each.api.nouns.isdisjoint(each.nouns)]
    written_at = set(kind.route.nouns if kind.route else ())
    for each in (found.gets, found.lists, found.deletes):
        each.sort(
            key=lambda pair: (len(set(pair[0].nouns) - written_at), len(written_at - set(pair[0].nouns)))
        )
    read_at = [set(route.nouns) for route, _ in found.gets]
    found.deletes = [
        (route, ids)
        for route, ids in found.deletes
        if set(route.nouns) in read_at or is_address_of(route, own_slot(ids, kind), kind)
    ]
    found.parameter = next((own_slot(ids, kind).name for _, ids in found.gets + found.deletes), "")
    return found


def own_slot(ids: Binding, kind: Kind) -> Input:
    return next(slot for slot, each in reversed(ids.items()) if each.template == kind.id.template)


def earlier_changes(survey: Survey, route: Route, ids: Binding) -> list[tuple[Kind, str]]:
    """The changes whose words suggest that the route needs them first, as `pinned` needs `pin`."""
    home, ranks = home_of(ids), dict[tuple[Kind, str], tuple[int, bool]]()
    named = [each for each in survey.pool.kinds if each.noun in route.nouns]
    # A read such as /user/starred does not say what it lists.
    for kind in [home] if home else named or (survey.pool.kinds if route.verb == "read" else []):
        outer = {noun for each in kind.lineage() if each.route for noun in (each.noun, *each.route.nouns)}
        for name, op in kind.ops.items():
            theirs = set(op.route.nouns) - outer
            shared = sum(any(_are_akin(word, other) for other in theirs) for word in set(route.nouns) - outer)
            if shared and op.keys.get("changes") and op.route.verb != "delete" and op.route is not route:
                ranks[kind, name] = len(theirs) - 2 * shared, op.route.verb != "create"
            elif home and op.keys.get("changes") and op.route.verb == "ask" and route.verb != "delete":
                ranks[kind, name] = (
                    9,
                    "stream" in op.keys,
                )  # a thread has no state until something is said in it
    return sorted(ranks, key=lambda each: (*ranks[each], each[1]))[:2]


def _picked_id(survey: Survey, route: Route) -> Input | None:
    """Where a create lets the caller choose the new record's id, which is then a new UUID."""
    noun = route.effect.noun
    for slot in reversed(survey.pool.required(route)) if route.verb != "ask" else ():
        if slot.place == "path":
            is_own = route.name.rstrip("/").endswith(f"{{{slot.name}}}") and noun in route.nouns_of(slot)
            is_own &= route.nouns_of(slot)[0] not in route.api.nouns - {noun}
        else:
            is_field = any(
                f"/{slot.name}/{{{slot.name}}}" in each.name and noun in each.nouns for each in survey.routes
            )
            is_named = plain(slot.name) == f"{noun}id" and not _has_plainer(survey, route)
            is_bare = plain(slot.name) in ("id", "uuid", "uid", "key") and noun in route.nouns_of(slot)
            is_own = (is_field or is_named or is_bare) and len(slot.path) <= 2
        if is_own and takes_uuid(slot.shape) and identity_in(slot.name) in (None, "session"):
            return slot
    return None


def _only_attaches(survey: Survey, route: Route) -> bool:
    """Whether a create takes a record of the kind that it seems to make, as `/albums/{id}/photos` may."""
    if route.verb != "create" or not _has_plainer(survey, route):
        return False
    if _picked_id(survey, route):
        return not any(each.place == "body" for each in route.inputs)  # a new record would need a body
    slots = [each for each in survey.pool.required(route) if each.place != "path" and not each.source]
    return any(route.nouns_of(each)[:1] == [route.effect.noun] for each in slots)


def _has_plainer(survey: Survey, route: Route) -> bool:
    return (
        next((each for each in survey.kind_of if each.effect.noun == route.effect.noun), route) is not route
    )


def _are_akin(word: str, other: str) -> bool:
    return min(len(word), len(other)) >= 3 and (word.startswith(other) or other.startswith(word))
