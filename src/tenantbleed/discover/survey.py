"""What a discovery has learnt of an API: the operations that it keeps, and why it leaves out the rest."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tenantbleed.check.locating import id_names
from tenantbleed.discover.drafting import (
    TEXTS,
    Draft,
    Setting,
    content_input,
    home_of,
    is_free,
    local,
    named_in,
)
from tenantbleed.discover.pool import Binding, Id, Kind, Op, free_name, is_address_of, kinds_in, nouns_of
from tenantbleed.discover.routes import Route, require_known
from tenantbleed.plan.checks.operations import CHANGES
from tenantbleed.plan.openapi.fillers import takes_uuid
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.naming import identity_in, variable_for
from tenantbleed.plan.openapi.shapes import items, plain, table, text
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.secrets import is_secret_name
from tenantbleed.plan.slots import slot_name

STANDARD = ("get", "list", "search")
BUDGET = 200  # calls of one route that may be billed, in a whole run

_RESERVED = (*STANDARD, *CHANGES, "ask", "poll", "revoke")
_KEEPS_OLD_TEXT = word_set(
    "activity audit history event feed timeline log revision version trash changelog notification deleted "
    "archived"
)
_WHOLE_RECORD = word_set("download content raw file text")
# Another caller's id in such a slot shares the record on purpose.
_SHARING = word_set("assignee member recipient participant reviewer collaborator watcher share shared")
_MOST_SLOTS = 12


@dataclass
class Handlers:
    """The routes that may find and delete a kind's records, each with its ids, likeliest first."""

    gets: list[tuple[Route, Binding]] = field(default_factory=list)
    lists: list[tuple[Route, Binding]] = field(default_factory=list)
    deletes: list[tuple[Route, Binding]] = field(default_factory=list)
    parameter: str = ""  # what they call the id


class Survey:
    def __init__(
        self,
        routes: list[Route],
        setting: Setting,
        *,
        disposable: bool,
        has_accounts: bool = True,
        public: Collection[str] = (),
        resources: Collection[str] = (),
        declared: Mapping[str, Any] | None = None,
    ) -> None:
        """`resources` are the only ones to try, and `declared` is the start plan's [resources]."""
        self.all_routes, self.setting, self.pool = routes, setting, setting.pool
        self.disposable, self._has_accounts, self.declared = disposable, has_accounts, declared or {}
        self.untested: dict[str, tuple[str, str]] = {}  # by route: the table of [untested], and the reason
        self.public: list[str] = []  # routes that were found to promise nothing
        self.setup: dict[Route, dict[str, Any]] = {}  # reads whose captures give callers their own ids
        self.nests: set[tuple[str, ...]] = set()  # objects within objects, in which a reply repeated an id
        self.slowest = 0.0  # seconds until a read showed a new record, where the first try did not
        self.moved = ""  # what happened to the accounts' existing records
        self.remaining: list[str] = []  # records that should have been deleted, and may not have been
        self.is_clean = True  # nothing was written yet, or a whole clean-up left nothing of that sort
        self.lasting: list[str] = []  # records that no route deletes
        self.account = self.pool.new_kind(None, "account")
        self.account.has_id = False
        creates = sorted((each for each in routes if each.verb in ("create", "ask")), key=_plainness)
        self.kind_of = {each: self.pool.new_kind(each, each.effect.noun, is_written=True) for each in creates}
        self.pool.want(routes)
        self.routes = [each for each in self._chosen(resources) if self._may_be_tried(each, public)]

    @property
    def kinds(self) -> list[Kind]:
        """Those that go in the plan, parents first."""
        order = {route: number for number, route in enumerate(self.all_routes)}
        kinds = sorted(self.pool.kinds, key=lambda k: (len(k.lineage()), order[k.route] if k.route else 0))
        return [each for each in (*kinds, self.account) if each.ops]

    @property
    def is_worth_a_plan(self) -> bool:
        """Reads that name nothing and show nothing could never see a leak."""
        return any(kind is not self.account for kind in self.kinds) or any(
            op.ids or self.slots_of(self.account, op) for op in self.account.ops.values()
        )

    @property
    def kept(self) -> set[Route]:
        return {op.route for kind in (*self.pool.kinds, self.account) for op in kind.ops.values()}

    def promise(self, kind: Kind) -> Collection[str]:
        own = table(self.declared.get(kind.name)).get("isolates")
        return self.setting.isolates if own is None else [text(each) for each in items(own) or [own]]

    def leave(self, route: Route, reason: str, why: str = "failed") -> None:
        self.untested.setdefault(route.name, (why, reason))

    def left_out(self) -> dict[str, tuple[str, str]]:
        """Every route that is neither kept nor public, in the API's order."""
        kept = {route.name for route in self.kept} | set(self.public)
        tried = set(self.routes)
        return {
            route.name: self.untested.get(route.name) or self._lack(route)
            for route in self.all_routes
            if route.name not in kept and (route in tried or route.name in self.untested)
        }

    def more_if_disposable(self) -> int:
        """How many of the withheld routes disposable accounts would allow."""
        return sum(why == "withheld" and "disposable" in reason for why, reason in self.left_out().values())

    def draft(self, route: Route, ids: Binding, **manner: Any) -> Draft:
        return Draft(self.setting, route, ids, **manner)

    def keep(self, home: Kind, draft: Draft, keys: dict[str, Any], wish: str = "") -> str:
        """Adds an operation, under the name that is wished for if that is free. Gives its name."""
        route = draft.route
        if not wish or wish in home.ops:
            said = [
                word for word in route.said if singular(word) != home.noun and word != "api"
            ] or route.said
            asks = "search_" if "query" in names_in(keys) and "search" not in said else ""
            method = [route.endpoint.method.lower()]
            wishes = [asks + "_".join(each) for each in (said[-1:], said[-2:], method + said[-1:])]
            # The loader takes a name like these for a mistake, or for a part of the corpus.
            wishes = [each for each in wishes if not each.startswith(("fact_", "updat", "delet"))] or [
                "other"
            ]
            wish = free_name([*home.ops, *_RESERVED], *wishes)
            if route.verb != "read":
                keys["changes"] = True
            elif "query" in names_in(keys) or route.endpoint.method != "GET":
                keys["surface"] = "search" if "query" in names_in(keys) else "memory"
            if route.verb == "read" and _KEEPS_OLD_TEXT.intersection(route.nouns[-1:] + route.said[-1:]):
                keys["retains"] = True
        if route.verb == "ask":
            keys["budget"] = BUDGET
        home.ops[wish] = Op(route, draft.ids, keys)
        return wish

    def creates(self) -> list[Route]:
        """The routes that may make a record. Where nothing else does, a PUT to a new id may."""
        made = {each.effect.noun for each in self.kind_of}
        puts = (
            e
            for e in self.routes
            if e.verb == "update" and e.endpoint.method == "PUT" and e.effect.noun not in made
        )
        plain_creates = (
            each for each in self.routes if each in self.kind_of and not self._is_attaching(each)
        )
        return [*plain_creates, *filter(self._picked_id, puts)]

    def kind_for(self, route: Route) -> Kind:
        if route not in self.kind_of:
            self.kind_of[route] = self.pool.new_kind(route, route.effect.noun, is_written=True)
        return self.kind_of[route]

    def create_bindings(self, route: Route) -> list[Binding]:
        """A record's parents come with its write, so none of its ids may need another operation first."""
        picked = self._picked_id(route)
        bindings = self.pool.bindings(route, [each for each in self.pool.required(route) if each != picked])
        return [ids for ids in bindings if not any(each.after for each in ids.values())]

    def waves(self, creates: Collection[Route]) -> Iterator[list[Route]]:
        """The creates that can be tried together. The pool may grow between one wave and the next."""
        pending = [each for each in self.routes if each in creates]

        def must_wait(route: Route) -> bool:
            coming = {each.effect.noun for each in pending if each is not route and each.verb != "ask"}
            coming -= {kind.noun for kind in self.pool.kinds}
            slots = [
                e
                for e in route.inputs
                if e.is_id and (e.required or e.source) and e != self._picked_id(route)
            ]
            return any(coming.intersection(nouns_of(route, slot)[:2]) for slot in slots)

        while possible := [each for each in pending if self.create_bindings(each)]:
            wave = [each for each in possible if not must_wait(each)] or possible
            pending = [each for each in pending if each not in wave]
            yield wave

    def first_write(self, kind: Kind, route: Route, ids: Binding, handlers: Handlers) -> Draft:
        if slot := self._picked_id(route):
            ids = ids | {slot: Id(kind.id.template)}
        content = content_input(route)
        # A name that goes in paths cannot be a sentence.
        is_address = content is not None and plain(content.name) in id_names(kind.noun, handlers.parameter)
        return self.draft(route, ids, prompt="{content}", longest=len(TEXTS) - 1 if is_address else 0)

    def related_changes(self, route: Route, ids: Binding) -> list[tuple[Kind, list[str]]]:
        """The changes whose words suggest that the route needs them first, as `pinned` needs `pin`."""
        home, related = home_of(ids), list[tuple[int, bool, int, Kind, str]]()
        for kind in [home] if home else [each for each in self.pool.kinds if each.noun in route.nouns]:
            outer = {noun for each in kind.lineage() if each.route for noun in (each.noun, *each.route.nouns)}
            own = set(route.nouns) - outer
            for name, op in kind.ops.items():
                theirs = set(op.route.nouns) - outer
                shared = sum(any(_are_akin(word, other) for other in theirs) for word in own)
                if shared and op.keys.get("changes") and op.route.verb != "delete" and op.route is not route:
                    related.append(
                        (len(theirs) - 2 * shared, op.route.verb != "create", len(related), kind, name)
                    )
        return [(kind, [name]) for *_, kind, name in sorted(related)[:2]]

    def handlers(self, kind: Kind) -> Handlers:
        """For a kind that is about to be written."""
        found, pool = Handlers(), self.pool
        for route in self.routes:
            slots = (
                pool.required(route)
                if route.verb in ("read", "delete") and route.mentions(kind.noun)
                else None
            )
            if slots is None:
                continue
            own = [each for each in slots if kind.noun in nouns_of(route, each)]
            own = own or [
                e for e in pool.slots(route) if plain(e.name) == "id" and route.effect.noun == kind.noun
            ]
            in_path = [each for each in slots if each.place == "path"]
            slot = max(own, key=lambda each: route.name.rfind(f"{{{each.name}}}"), default=None)
            if (
                slot
                and slot.place == "path"
                and slot != max(in_path, key=lambda e: route.name.rfind(f"{{{e.name}}}"))
            ):
                continue
            bindings = pool.bindings(route, slots, {slot: kind.id} if slot else None, within=kind)
            rest = route.nouns[len(route.nouns_before(slot)) :] if slot else []
            if slot and slot.place != "path" and kind.noun in route.nouns:
                rest = route.nouns[len(route.nouns) - route.nouns[::-1].index(kind.noun) :]
            if slot is None and route.verb == "read" and route.effect.noun == kind.noun:
                found.lists += [(route, ids) for ids in bindings[:1]]
            elif slot and route.verb == "read" and set(rest) <= _WHOLE_RECORD:
                found.gets += [(route, ids) for ids in bindings]
            elif slot and route.verb == "delete" and set(rest) <= {kind.noun}:
                found.deletes += [(route, ids) for ids in bindings]

        def distance(pair: tuple[Route, Binding]) -> tuple[int, int]:
            theirs, own = set(pair[0].nouns), set(kind.route.nouns if kind.route else ())
            return len(theirs - own), len(own - theirs)

        for each in (found.gets, found.lists, found.deletes):
            each.sort(key=distance)
        read_at = [set(route.nouns) for route, _ in found.gets]
        found.deletes = [
            (route, ids)
            for route, ids in found.deletes
            if set(route.nouns) in read_at or is_address_of(route, own_slot(ids, kind), kind)
        ]
        found.parameter = next((own_slot(ids, kind).name for _, ids in found.gets + found.deletes), "")
        return found

    def _picked_id(self, route: Route) -> Input | None:
        """Where a create lets the caller choose the new record's id, which is then a new UUID."""
        for slot in reversed(self.pool.required(route)) if route.verb != "ask" else ():
            is_last = route.name.rstrip("/").endswith(f"{{{slot.name}}}") and not identity_in(slot.name)
            is_bare = plain(slot.name) in ("id", "uuid", "uid", "key", f"{route.effect.noun}id")
            is_own = route.effect.noun in nouns_of(route, slot)[:2] and len(slot.path) <= 2
            if is_own and (is_last or (slot.place != "path" and is_bare)) and takes_uuid(slot.shape):
                return slot
        return None

    def _is_attaching(self, route: Route) -> bool:
        """Whether a create only attaches a record that it is given, as `POST /albums/{id}/photos` may."""
        noun = route.effect.noun
        has_plainer = any(
            each.effect.noun == noun and self.kind_of[each].number < self.kind_of[route].number
            for each in self.kind_of
        )
        slots = [each for each in self.pool.required(route) if each.place != "path" and not each.source]
        return (
            has_plainer
            and route.verb == "create"
            and any(nouns_of(route, each)[:1] == [noun] for each in slots)
        )

    def advice(self, draft: Draft, refusal: str) -> str:
        """Asks for a value that was only guessed, if the refusal names it."""
        if draft.route.verb != "create":
            return ""
        unsent = [each for each in self.pool.slots(draft.route) if each not in draft.ids]
        guessed = [each for each in draft.values() if each.name in draft.constants()]
        named = named_in(refusal, unsent + guessed)
        return "".join(f"; for a real `{each.name}`, {self._mend(each)}" for each in named[:1])

    def slots_of(self, home: Kind, op: Op) -> dict[str, str]:
        """The places that the plain request leaves out, each with an id that fits."""
        route, found = op.route, dict[str, str]()
        for slot in self.pool.slots(route):
            if (
                slot in op.ids
                or slot.place in ("path", "cookie")
                or is_secret_name(slot.name)
                or slot.outward
            ):
                continue
            if _SHARING.intersection(map(singular, words(slot.name))) or (
                route.effect.grants and identity_in(singular(slot.name))
            ):
                continue
            fitting = [each for each in self.pool.fitting(route, slot, op.ids) if self._is_crossable(each)]
            is_unwritten = op is home.ops.get("write") and fitting and fitting[0].kind is home
            if fitting and not is_unwritten and route.endpoint.body.encoding != "body":
                found[slot_name(slot.place, slot.path)] = fitting[0].template
        if isinstance(op.keys.get("json", op.keys.get("arguments")), dict):
            found = dict(self._unlisted_slots(home, op)) | found
        within = (
            "body.params.arguments"
            if "tool" in op.keys
            else "body.variables"
            if "graphql" in op.keys
            else "body"
        )
        slots = list(found.items())[:_MOST_SLOTS]
        return {re.sub("^body", within, name): local(template, home) for name, template in slots}

    def _unlisted_slots(self, home: Kind, op: Op) -> Iterator[tuple[str, str]]:
        """Where a service may heed an id though its description has no field for it."""
        route = op.route
        if route.verb in ("create", "update") and (content := content_input(route)):
            for beside in dict.fromkeys(((), content.path[:-1] if content.place == "body" else ())):
                yield from (
                    (slot_name("body", (*beside, name)), id) for name, id in home.owner_fields.items()
                )
        in_path = [(slot.name, each) for slot, each in op.ids.items() if slot.place == "path" and each.is_own]
        holders = [e for e in route.inputs if e.place == "body" and len(e.path) == 1 and is_free(e.shape)]
        for name, each in in_path:
            name = f"{each.kind.noun}_id" if each.kind and name == "id" else name
            for holder in holders:
                nested = [
                    nest[:-1] for nest in sorted(self.nests) if (nest[0], nest[-1]) == (holder.name, name)
                ]
                yield from ((slot_name("body", (*at, name)), each.template) for at in nested or [holder.path])

    def _is_crossable(self, id: Id) -> bool:
        is_callers = (
            any(id in ids for ids in self.pool.callers.values()) or id.template in self.pool.given.values()
        )
        return (id.is_own and not id.after) or is_callers

    def _lack(self, route: Route) -> tuple[str, str]:
        """Why a route was never sent."""
        slots = self.pool.required(route)
        lacking = [each for each in slots if not self.pool.fitting(route, each, {})] or slots
        if not lacking:
            return "failed", "it was not tried"
        if route in self.kind_of and any(
            plain(each.name) == "id" and each.place == "body" for each in lacking
        ):
            return "withheld", "it needs an `id` that is no UUID, and a guess might name a customer's record"
        slot = max(lacking, key=lambda each: identity_in(each.name) is None)
        for write, kind in self.kind_of.items():
            if kind.noun in nouns_of(route, slot)[:2] and write is not route and kind not in self.pool.kinds:
                return self.untested.get(write.name, ("failed",))[0], f"it needs a record from {write.name}"
        if slot in route.effect.subjects:
            return "withheld", f"`{slot.name}` would name a record that the run did not make"
        return "failed", f"it needs `{slot.name}`: {self._mend(slot)}"

    def _mend(self, slot: Input) -> str:
        """An id differs from account to account, and any other value is the same for all."""
        column = "_".join(words(slot.name))
        is_reserved = column in ("id", "name", "key", "slug", "title", "query", "content") or is_secret_name(
            column
        )
        if self._has_accounts and slot.is_id and not is_reserved:
            return f"add a column `{column}` to the accounts"
        if is_reserved:
            return "write this operation by hand"
        return f"set {variable_for(slot.name)}"

    def _chosen(self, resources: Collection[str]) -> list[Route]:
        names = [kind.name for kind in self.kind_of.values()]
        require_known("--resource", resources, names, f"It suggests: {', '.join(names[:40]) or 'none'}.")
        if not resources:
            return self.all_routes
        writes = [route for route, kind in self.kind_of.items() if kind.name in resources]
        for route in writes:  # it grows by their parents
            nouns = {noun for slot in self.pool.required(route) for noun in nouns_of(route, slot)}
            first = {kind.noun: each for each, kind in reversed(self.kind_of.items())}
            writes += [first[noun] for noun in nouns if noun in first and first[noun] not in writes]
        wanted = {route.effect.noun for route in writes}
        others = {kind.noun for kind in self.kind_of.values()} - wanted
        chosen = []
        for route in self.all_routes:
            is_about = route.verb == "read" or route.is_allowed or any(map(route.mentions, wanted))
            if route in writes or (
                is_about
                and others.isdisjoint(route.nouns)
                and (route not in self.kind_of or route.is_allowed)
            ):
                chosen.append(route)
            else:
                self.leave(route, "--resource did not name it", "withheld")
        return chosen

    def _may_be_tried(self, route: Route, public: Collection[str]) -> bool:
        if route.name in public:
            return False
        if reason := route.why_withheld(disposable=self.disposable):
            self.leave(route, reason, "withheld")
        elif route.endpoint.unread:
            self.leave(route, route.endpoint.unread)
        elif "*" in route.endpoint.path:
            self.leave(route, "its path has a wildcard")
        elif route.endpoint.streams and route.verb == "read" and not self.pool.required(route):
            self.leave(route, "it is a stream that may never end: add it by hand, with listen = true")
        return route.name not in self.untested


def own_slot(ids: Binding, kind: Kind) -> Input:
    return next(
        slot for slot, each in reversed(ids.items()) if each == kind.id or each.template == kind.id.template
    )


def is_within(ids: Binding, kind: Kind) -> bool:
    """Whether a request names nothing but this kind's record and its ancestors."""
    return set(kinds_in(ids)) <= set(kind.lineage()) and not any(each.after for each in ids.values())


def _are_akin(word: str, other: str) -> bool:
    return min(len(word), len(other)) >= 3 and (word.startswith(other) or other.startswith(word))


def _plainness(route: Route) -> tuple[int, int, bool]:
    """Of several creates of one thing, the plainest gets its name."""
    return route.name.count("{"), len(route.nouns), "import" in route.said
