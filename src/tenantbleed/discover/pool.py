"""The ids that discovery knows of, and which of them fit each slot of a route."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from tenantbleed.check.locating import id_names
from tenantbleed.discover.routes import ID_ENDINGS, Route, is_relative
from tenantbleed.model.documents import JsonPath
from tenantbleed.plan.openapi.inputs import Input, needed
from tenantbleed.plan.openapi.naming import identity_in, last_name, variable_for
from tenantbleed.plan.openapi.shapes import Source, plain, text
from tenantbleed.plan.openapi.words import singular, words

_MOST_BINDINGS, _MOST_SLOTS = 4, 16
_RESERVED = ("owner", "user", "tenant")  # {owner.id} and {user_id} already have meanings


@dataclass(eq=False)
class Kind:
    """One kind of record, which becomes a resource of the plan."""

    name: str
    noun: str
    route: Route | None = None  # the write, or else the list of existing records
    is_written: bool = False
    number: int = 0  # of several kinds with one noun, the lowest is the plainest
    parents: list["Kind"] = field(default_factory=list)  # those that its write names
    ops: dict[str, "Op"] = field(default_factory=dict)
    # The tables of the operations that find and delete a record. Until they have worked, they are guesses.
    handling: dict[str, dict[str, Any]] = field(default_factory=dict)
    inner_nouns: set[str] = field(default_factory=set)  # what routes can put inside one of its records
    longest: int = 0  # which of the texts its write takes
    has_text: bool = True  # if not, only its id shows a record
    owner_fields: dict[str, str] = field(default_factory=dict)  # where its replies name the caller
    has_id: bool = True
    id_path: JsonPath = ()
    id_type: type = str
    is_unique: bool = False  # its id cannot name another record, in any table or account
    is_single: bool = False  # a parent holds only one at a time
    is_twin: bool = False  # it has another kind's write, and is there for that kind's slots to name
    is_random: bool = False  # the service makes its ids as random UUIDs
    picks_words: bool = False  # its write lets the caller choose the id, but refuses a UUID
    parameter: str = ""  # what the routes that read it call its id
    # The nouns before each slot under which a read has shown one of its records.
    addresses: list[set[str]] = field(default_factory=list)
    companions: dict[str, "Id"] = field(default_factory=dict)  # such as `owner` in /repos/{owner}/{repo}

    @property
    def id(self) -> "Id":
        return Id(f"{{{self.name}.id}}", self, self.is_written, self.is_unique)

    @property
    def witness(self) -> str | None:
        """The surest read that can tell whose record an id names."""
        return next((name for name in ("get", "list", "search") if name in self.handling), None)

    def lineage(self) -> list["Kind"]:
        """Its ancestors, outermost first, and then itself."""
        return list(dict.fromkeys([*(each for parent in self.parents for each in parent.lineage()), self]))


@dataclass(frozen=True)
class Id:
    """What may go in a slot."""

    template: str
    kind: Kind | None = None
    is_own: bool = False  # it names a record that the run made
    is_unique: bool = False  # and it can name no other, in any table
    is_inner: bool = False  # it names something that came with such a record, such as a branch
    after: str = ""  # the kind's operation that gives it, if that is not the write


OWN_SPACE = Id("{run}", is_own=True, is_unique=True)  # the run's own word, under which nobody has records

Binding = dict[Input, Id]


@dataclass(eq=False)
class Op:
    """A request that has worked, as an operation of the plan."""

    route: Route
    ids: Binding
    keys: dict[str, Any]  # the plan's table

    @property
    def kinds(self) -> list[Kind]:
        return kinds_in(self.ids)


@dataclass(frozen=True)
class Found:
    """A further id that a reply gave."""

    id: Id
    noun: str  # what holds it
    path: JsonPath
    value_type: type = str
    capture: str = ""
    route: str = ""  # the list that offers it, for one in the catalogue
    is_common: bool = False  # several of that list's rows have it, so it is the key of none


def kinds_in(ids: Binding) -> list[Kind]:
    """Outermost first. Of two that are equally deep, the one in the path comes last."""
    ordered = sorted(ids, key=lambda slot: slot.place == "path")
    named = dict.fromkeys(kind for slot in ordered if (kind := ids[slot].kind))
    return sorted(named, key=lambda kind: len(kind.lineage()))


def is_within(ids: Binding, kind: Kind) -> bool:
    """Whether a request names nothing but this kind's record and its ancestors."""
    return set(kinds_in(ids)) <= set(kind.lineage()) and not any(each.after for each in ids.values())


def is_space(slot: Input) -> bool:
    """Whether it takes any word, under which records are then kept apart."""
    return not {"namespace", "partition"}.isdisjoint(words(slot.name))


def is_personal(name: str) -> bool:
    """A column or a variable with such a name belongs to the caller, and must never be stored in a record."""
    return bool(re.fullmatch(r".*(key|token|secret|password|cookie|url)|id|name|email|role", plain(name)))


def free_name(taken: Iterable[str], *wishes: str) -> str:
    """The first wish that is free, or else the last with a number."""
    used = set(taken)
    names = [re.sub(r"^[^a-z]+", "", wish)[:40] or "record" for wish in wishes]
    numbered = (f"{names[-1]}_{number}" for number in range(2, len(used) + 3))
    return next(name for name in (*names, *numbered) if name not in used)


class Pool:
    def __init__(self, given: Mapping[str, str], variables: Iterable[str]) -> None:
        """`given` has the plan's columns and captures by plain name, and `variables` are set."""
        self.kinds: list[Kind] = []  # only those that work
        self.found: list[Found] = []
        self.given, self.variables = dict(given), frozenset(variables)
        self.callers: dict[str, list[Id]] = {name: [Id(f"{{{name}}}")] for name in ("user", "tenant")}
        self.catalogue: list[Found] = []  # what every caller is offered alike, such as a model's name
        self.learnt: dict[str, list[Id]] = {}  # by the noun of a slot that matches nothing: what worked there
        self.meant: set[tuple[Route, Input]] = set()  # optional slots that the service would fill itself
        self.wanted: set[str] = set()  # the names and nouns of all the slots
        self._names = set(_RESERVED)

    def new_kind(self, route: Route | None, noun: str, *, is_written: bool = False, name: str = "") -> Kind:
        others = [word for word in (route.said if route else []) if singular(word) not in (noun, name)]
        name = free_name(self._names, name or noun, *(f"{name or noun}_{word}" for word in others[::-1]))
        self._names.add(name)
        return Kind(name, noun, route, is_written, len(self._names), has_id=route is not None)

    def slots(self, route: Route) -> list[Input]:
        """Every input that takes an id, optional ones too."""
        return [each for each in route.inputs if self.takes_id(each)]

    def takes_id(self, slot: Input) -> bool:
        is_number = slot.shape.kind == "integer"
        return slot.is_id or (is_number and any(singular(slot.name) == kind.noun for kind in self.kinds))

    def required(self, route: Route) -> list[Input]:
        """The slots without which the route is not sent. A change must always say which record it means."""
        slots = self.slots(route)
        recorded = [each for each in route.inputs if each.recorded and each.is_leaf and not each.is_id]
        chosen = [each for each in needed(route.inputs, recorded) if each in slots]
        chosen += [each for each in slots if each not in chosen and self._is_meant(route, each)]
        subjects = route.effect.subjects
        if subjects and not any(each in chosen for each in subjects):
            chosen.append(next((each for each in subjects if self.fitting(route, each, {})), subjects[0]))
        return chosen

    def bindings(
        self, route: Route, slots: list[Input], fixed: Binding | None = None, *, within: Kind | None = None
    ) -> list[Binding]:
        """Ways to fill the slots, likeliest first. The last slot is chosen first, as it tells the most.

        With `within`, they name no record but that kind's and its ancestors.
        """

        def extend(chosen: Binding, rest: list[Input]) -> Iterator[Binding]:
            if not rest:
                yield {slot: chosen[slot] for slot in route.inputs if slot in chosen}
                return
            fitting = self.fitting(route, rest[-1], chosen)
            if within:
                fitting = [e for e in fitting if e.kind in (None, *within.lineage()) and not e.after]
            # An operation comes after others only of its own resource.
            elif earlier := next((e.kind for e in chosen.values() if e.after), None):
                fitting = [e for e in fitting if not e.after or e.kind is earlier]
            for each in fitting[: 3 if chosen else _MOST_BINDINGS]:
                yield from extend(chosen | {rest[-1]: each}, rest[:-1])

        rest = [slot for slot in slots if slot not in (fixed or {})]
        if len(rest) > _MOST_SLOTS:
            return []
        rest.sort(key=route.position)
        return list(islice(extend(dict(fixed or {}), rest), _MOST_BINDINGS))

    def fitting(self, route: Route, slot: Input, chosen: Binding) -> list[Id]:
        """The ids that may go in a slot, beside those already `chosen` for the route's other slots."""
        nouns, name = route.nouns_of(slot), plain(slot.name)
        if slot.source and (recorded := self._recorded(slot.source)):
            return (
                [recorded]
                if self.is_safe(route, slot, recorded, [each.id for each in self.catalogue])
                else []
            )
        family = [each for kind in kinds_in(chosen) for each in kind.lineage()]
        if slot.place == "path" and (known := [k.companions[name] for k in family if name in k.companions]):
            return known[-1:]
        kinds = self._kinds_for(route, slot, nouns, family)
        if is_relative(slot):  # a folder that is made its own parent may never be found again
            kinds = [kind for kind in kinds if kind not in family]
        usable = {*self.kinds, *family}  # another kind may still be on trial
        found = [each for each in self.found if each.id.kind in usable and _fits(each, slot, nouns)]
        shared = [e.id for e in self.catalogue if _fits(e, slot, nouns) and not _may_be_key(e, route, slot)]
        fitting = [
            *(shared if route.verb == "ask" and name == "model" else ()),
            *(self._id_of(kind, slot) for kind in kinds if kind.is_written),
            *self.supplied(slot),
            *self._callers(slot, nouns),
            *(each.id for each in found if each.id.kind in family),
            *self.learnt.get(nouns[0] if nouns else "", ()),
            *(each.id for each in found if each.id.is_own or slot.place == "path"),
            *(kind.id for kind in kinds),
            *shared,
            *([OWN_SPACE] if is_space(slot) and not kinds else ()),
        ]
        return [each for each in dict.fromkeys(fitting) if self.is_safe(route, slot, each, shared)]

    def is_wanted(self, noun: str, name: str) -> bool:
        """Whether a slot of some route might take what a reply has in this field of this thing."""
        return plain(name) in self.wanted or plain(noun + name) in self.wanted or (
            noun in self.wanted and plain(name) in (*ID_ENDINGS, "login", "username")
        )  # fmt: skip

    def want(self, routes: Iterable[Route]) -> None:
        for route in routes:
            self.wanted |= {"model"} if route.verb == "ask" else set()
            for slot in (each for each in route.inputs if each.is_id):
                self.wanted |= {plain(singular(slot.name)), *route.nouns_of(slot)[:2]} - ID_ENDINGS

    def forget(self, kind: Kind, after: str = "") -> None:
        self.found = [each for each in self.found if (each.id.kind, each.id.after) != (kind, after)]

    def distrust(self, kind: Kind, is_shared: Callable[[str], bool]) -> None:
        """An id that two records both give names something that holds them, which the run did not make."""
        self.found = [
            replace(each, id=replace(each.id, is_own=False, is_unique=False))
            if each.id.kind is kind and is_shared(each.capture)
            else each
            for each in self.found
        ]

    def supplied(self, slot: Input) -> list[Id]:
        """What the user gave for this name, as a column, a capture or a variable."""
        column, variable = self.given.get(plain(slot.name)), variable_for(slot.name)
        return [Id(column)] if column else [Id(f"${{{variable}}}")] if variable in self.variables else []

    def is_open(self, route: Route, slot: Input) -> bool:
        """Whether the slot's name matches no kind, so that each is worth a try, as for `collection_name`."""
        nouns = route.nouns_of(slot)
        is_known = any(kind.noun in nouns for kind in self.kinds) or identity_in(slot.name) or is_space(slot)
        return slot.place in ("body", "query") and not is_known and nouns[0] not in route.api.nouns

    def _is_meant(self, route: Route, slot: Input) -> bool:
        """A route is for an optional id if a recording sent that, or the route's last word names it."""
        if (route, slot) in self.meant:
            is_wanted = True
        elif slot.source:
            recorded = self._recorded(slot.source)
            is_wanted = recorded is not None and (recorded.kind is None or len(slot.path) <= 3)
        elif "{" in route.name:
            is_last = list(map(singular, words(slot.name)[:1])) == route.nouns[
                -1:
            ] and not route.name.endswith("}")
            is_wanted = is_last and route.verb != "read" and slot.path[1:] in ((), (0,))
        else:
            is_wanted = is_space(slot)
        return is_wanted and bool(self.fitting(route, slot, {}))

    def _recorded(self, source: Source) -> Id | None:
        """The id that a recording took from a catalogue or a write's reply, spelt as it was there."""
        for each in self.catalogue:
            if each.route == source.route and each.path[-1:] == source.path[-1:]:
                return each.id
        for kind in (each for each in self.kinds if each.route and each.route.name == source.route):
            ids = {each.path: each.id for each in self.found if each.id.kind is kind and not each.id.after}
            if kind.is_written and (id := (ids | {kind.id_path: kind.id}).get(source.path)):
                return replace(id, template=source.template.replace("{}", id.template))
        return None

    def _kinds_for(self, route: Route, slot: Input, nouns: list[str], family: list[Kind]) -> list[Kind]:
        before = set(route.nouns_before(slot))

        def rank(kind: Kind) -> tuple[Any, ...]:
            own = set(kind.route.nouns if kind.route else ())
            distance = len(own - before) - len(own & before)
            is_proven = before in kind.addresses
            return kind not in family, nouns.index(kind.noun), not is_proven, distance, kind.number

        named = sorted((kind for kind in self.kinds if kind.has_id and kind.noun in nouns), key=rank)
        # In /raw/{filepath}, only the parameter's name says that it takes what /contents/{filepath} does.
        is_telling = slot.place == "path" and plain(slot.name) not in ID_ENDINGS
        return named or [kind for kind in self.kinds if is_telling and kind.parameter == slot.name]

    def _id_of(self, kind: Kind, slot: Input) -> Id:
        """A record that paths call by its name may go by its number elsewhere."""
        if text(slot.shape.rules.get("format")).startswith("ur") and (get := kind.ops.get("get")):
            # Some services name a record by its address, and take that without the host.
            address = get.keys["request"].partition(" ")[2].replace("{id}", kind.id.template)
            return replace(kind.id, template=address, is_unique=True)
        wanted = id_names(kind.noun, slot.name)
        siblings = {
            plain(last_name(each.path)): each
            for each in self.found
            if each.id.kind is kind and each.id.is_own and each.path[:-1] == kind.id_path[:-1]
        }
        own = plain(last_name(kind.id_path))
        if kind.is_random and slot.place != "path" and not plain(slot.name).endswith(("name", "slug", "key")):
            return kind.id
        for name in wanted:
            if name == own and (slot.shape.kind != "integer" or kind.id_type is int):
                break
            if name in siblings and (slot.shape.kind != "integer" or siblings[name].value_type is int):
                return siblings[name].id
        return kind.id

    def _callers(self, slot: Input, nouns: list[str]) -> list[Id]:
        names = [slot.name, *(nouns if slot.place == "path" else ())]
        boundary = next(filter(None, map(identity_in, names)), None)
        if boundary == "session":
            return [Id("{session}")] if plain(slot.name).startswith("session") else []
        ids = self.callers.get(boundary or "", [])
        ids = [*ids, *self.callers["tenant"]] if plain(slot.name) == "owner" else ids
        if slot.shape.kind == "integer":  # the accounts' own names are no numbers, if the service has any
            ids = [each for each in ids if each.template.endswith("_id}")] or ids[: slot.required]
        wants_id = plain(slot.name).endswith("id")
        return sorted(ids, key=lambda each: each.template.endswith("_id}") != wants_id)

    def is_safe(self, route: Route, slot: Input, id: Id, shared: Collection[Id] = ()) -> bool:
        """A read may name anything. A change may name only what cannot be a customer's record."""
        if route.verb == "read":
            return True
        is_subject = slot in route.effect.subjects
        if id in shared:
            # Colleagues list the same projects too, but some route creates those.
            is_made = route.nouns_of(slot)[0] in route.api.nouns - {"model"}
            return route.verb == "ask" or not (is_subject or slot.place == "path" or is_made)
        if id.kind is None:
            return id.is_own or not is_subject
        if not id.is_own:
            return id.is_inner and id.kind.noun in _outer_nouns(route, slot)
        return id.is_unique or is_address_of(route, slot, id.kind)


def is_address_of(route: Route, slot: Input, kind: Kind) -> bool:
    """The number of an issue's comment would name a stranger's at /blog/comments/{id}."""
    before = route.nouns_before(slot)
    if set(before) in kind.addresses:
        return True
    if kind.noun not in before:
        return route.nouns_of(slot)[:1] == [kind.noun] and slot.place != "path"
    if slot.place == "path" and before[-1] != kind.noun:
        return False
    address = set(before[: len(before) - before[::-1].index(kind.noun)])
    if all(parent.noun in address for parent in kind.parents):
        address -= _outer_nouns(route, slot)
    return address <= set(kind.route.nouns if kind.route else ())


def _outer_nouns(route: Route, slot: Input) -> set[str]:
    """The records that the path names before this slot."""
    end = route.position(slot) if slot.place == "path" else len(route.name)
    earlier = (each for each in route.inputs if 0 <= route.position(each) < end)
    return {noun for each in earlier for noun in route.nouns_of(each)}


def _may_be_key(found: Found, route: Route, slot: Input) -> bool:
    """A write with the `external_id` of an existing record of its own kind may replace that record."""
    is_same_field = found.noun == route.effect.noun and plain(last_name(found.path)) == plain(slot.name)
    return is_same_field and not found.is_common and route.verb not in ("read", "ask")


def _fits(found: Found, slot: Input, nouns: list[str]) -> bool:
    name, wanted = plain(last_name(found.path)), plain(singular(slot.name))
    if slot.shape.kind == "integer" and found.value_type is not int:
        return False
    if wanted in (name, plain(found.noun) + name) and wanted not in ID_ENDINGS:
        return True
    names = (*id_names(found.noun, slot.name), *(("login", "username") if wanted == "owner" else ()))
    return found.noun in nouns[:1] and name in names
