"""What a discovery has learnt of an API: the operations that it keeps, and why it leaves out the rest."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from tenantbleed.discover.drafting import Draft, Setting, named_in
from tenantbleed.discover.pool import Binding, Kind, Op, free_name, is_personal
from tenantbleed.discover.routes import ID_ENDINGS, Route, require_known
from tenantbleed.plan.checks.operations import CHANGES
from tenantbleed.plan.openapi.inputs import Input
from tenantbleed.plan.openapi.naming import identity_in, variable_for
from tenantbleed.plan.openapi.shapes import items, table, text
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.placeholders import names_in

_BUDGET = 200  # calls of one route that may be billed, in a whole run
_RESERVED = (*CHANGES, "get", "list", "search", "ask", "poll", "revoke")
_KEEPS_OLD_TEXT = word_set(
    "activity audit history event feed timeline log revision version trash changelog notification deleted "
    "archived"
)


class Survey:
    def __init__(
        self,
        routes: list[Route],
        setting: Setting,
        *,
        public: Collection[str] = (),
        resources: Collection[str] = (),
        declared: Mapping[str, Any] | None = None,
    ) -> None:
        """`resources` are the only ones to try, and `declared` is the start plan's [resources]."""
        self.all_routes, self.setting, self.pool, self.declared = (
            routes,
            setting,
            setting.pool,
            declared or {},
        )
        self.untested: dict[Route, tuple[str, str]] = {}  # the table of [untested], and the reason
        self.public: list[Route] = []  # they were found to promise nothing
        self.setup: dict[Route, dict[str, Any]] = {}  # reads whose captures give callers their own ids
        self.nests: set[tuple[str, str]] = set()  # the names of objects within objects, in any reply
        self.slowest = 0.0  # seconds until a read showed a new record, where the first try did not
        self.moved = ""  # what happened to the accounts' existing records
        self.lasting: list[str] = []  # records that no route deletes
        self.remaining: list[str] = []  # records that should have been deleted, and may not have been
        self.is_clean = True  # nothing was written yet, or a whole clean-up left none of those
        self.account = self.pool.new_kind(None, "account")  # the home of operations that name no record
        self.routes = [each for each in routes if each.name not in public and self._may_be_tried(each)]
        creates = sorted((each for each in routes if each.verb in ("create", "ask")), key=self._plainness)
        self.kind_of = {each: self.new_kind(each) for each in creates}
        self.pool.want(routes)
        if resources:
            self._narrow(resources)

    @property
    def kinds(self) -> list[Kind]:
        """Those that go in the plan, parents first."""
        kinds = sorted(self.pool.kinds, key=lambda kind: (len(kind.lineage()), kind.number))
        return [each for each in (*kinds, self.account) if each.ops]

    @property
    def kept(self) -> set[Route]:
        return {op.route for kind in (*self.pool.kinds, self.account) for op in kind.ops.values()}

    def new_kind(self, write: Route) -> Kind:
        is_chat = write.verb == "ask" and write.effect.noun not in write.api.nouns
        return self.pool.new_kind(write, write.effect.noun, is_written=True, name="chat" if is_chat else "")

    def promise(self, kind: Kind) -> Collection[str]:
        own = table(self.declared.get(kind.name)).get("isolates")
        return self.setting.isolates if own is None else [text(each) for each in items(own) or [own]]

    def draft(self, route: Route, ids: Binding, **manner: Any) -> Draft:
        return Draft(self.setting, route, ids, **manner)

    def keep(self, home: Kind, draft: Draft, keys: dict[str, Any], wish: str = "") -> str:
        """Adds an operation, under the standard name that is wished for if that is free. Gives its name."""
        route, asks = draft.route, "query" in names_in(keys)
        if not wish or wish in home.ops:
            wish = _name_for(route, home, asks=asks)
            if route.verb != "read":
                keys["changes"] = True
            elif asks or route.endpoint.method != "GET":
                keys["surface"] = "search" if asks else "memory"
            if route.verb == "read" and _KEEPS_OLD_TEXT.intersection(route.nouns[-1:] + route.said[-1:]):
                keys["retains"] = True
        if route.verb == "ask":
            keys["budget"] = _BUDGET
        home.ops[wish] = Op(route, draft.ids, keys)
        return wish

    def drop(self, kind: Kind, name: str, reason: str, why: str = "failed") -> None:
        """Takes an operation out again, with every other that needs it."""
        if (dropped := kind.ops.pop(name, None)) is None:
            return
        self.untested[dropped.route] = why, reason
        self.pool.forget(kind, "" if name == "write" else name)
        if name == "write":
            self.pool.kinds.remove(kind)
        for home in (kind, *self.kinds):
            for other, op in list(home.ops.items()):
                is_later = home is kind and name in op.keys.get("after", ())
                if is_later or (name == "write" and kind in (home, *op.kinds)):
                    self.drop(home, other, f"it needs {dropped.route.name}", why)

    def leave(self, route: Route, reason: str, why: str = "failed") -> None:
        self.untested.setdefault(route, (why, reason))

    def left_out(self) -> dict[Route, tuple[str, str]]:
        """Every route that is neither kept nor public, in the API's order."""
        unused = {*self.routes, *self.untested} - self.kept - set(self.public)
        return {
            each: self.untested.get(each) or self._lack(each) for each in self.all_routes if each in unused
        }

    def advice(self, draft: Draft, refusal: str) -> str:
        """Asks for a value that a create only guessed or left out, if the refusal names it."""
        unsent = [e for e in self.pool.slots(draft.route) if not self.pool.fitting(draft.route, e, draft.ids)]
        guessed = [each for each in draft.values() if each.name in draft.constants()]
        named = named_in(refusal, unsent + guessed) if draft.route.verb == "create" else []
        named = [each for each in named if each.name != "id"]
        return "".join(f"; for a real `{each.name}`, {self._mend(each)}" for each in named[:1])

    def lacks_write(self, route: Route, slots: list[Input] | None = None) -> tuple[str, str] | None:
        """If one of the slots, by default the path's, is for a kind that could not be made."""
        made = {kind.noun for kind in self.pool.kinds}
        for slot in [each for each in route.inputs if each.place == "path"] if slots is None else slots:
            nouns, wanted = set(route.nouns_before(slot)), set(route.nouns_of(slot)[:2]) - {"user"}
            writes = [each for each in self.kind_of if each.effect.noun in wanted and each is not route]
            writes = [
                each
                for each in writes
                if slot.place != "path" or nouns <= set(each.nouns) or set(each.nouns) <= nouns
            ]
            for write in sorted(writes, key=lambda each: len(set(each.nouns) ^ nouns))[:1]:
                if self.kind_of[write] not in self.pool.kinds and (slots or made.isdisjoint(wanted)):
                    why, reason = self.untested.get(write, ("failed", ""))
                    key = "; identities.disposable = true would send that" if "disposable" in reason else ""
                    return why, f"it needs a record from {write.name}{key}"
        return None

    def _lack(self, route: Route) -> tuple[str, str]:
        """Why a route was never sent."""
        slots = self.pool.required(route)
        lacking = [each for each in slots if not self.pool.fitting(route, each, {})] or slots
        if not lacking:
            return "failed", "it was not tried"
        slot = max(lacking, key=lambda each: identity_in(each.name) is None)
        if route in self.kind_of and slot.slot == "body.id":
            return "withheld", "it needs an `id` that is no UUID, and a guess might name a customer's record"
        if lack := self.lacks_write(route, lacking):
            return lack
        if slot in route.effect.subjects or (route.verb != "read" and slot.name == "id"):
            return "withheld", f"`{slot.name}` would name a record that the run did not make"
        return "failed", f"it needs `{slot.name}`, which no reply gave: {self._mend(slot)}"

    def _mend(self, slot: Input) -> str:
        """An id differs from account to account, and any other value is the same for all."""
        if is_personal(slot.name) or slot.name in ID_ENDINGS:
            return "write this operation by hand"
        if self.setting.has_accounts and slot.is_id:
            return f"add a column `{'_'.join(words(slot.name))}` to the accounts"
        return f"set {variable_for(slot.name)}"

    def _narrow(self, resources: Collection[str]) -> None:
        """Keeps these resources' routes and their parents', and the reads that may show any record."""
        names = [kind.name for kind in self.kind_of.values()]
        require_known("--resource", resources, names, f"It suggests: {', '.join(names[:40]) or 'none'}.")
        plainest = {kind.noun: route for route, kind in reversed(self.kind_of.items())}
        writes = [route for route, kind in self.kind_of.items() if kind.name in resources]
        for route in writes:  # it grows by their parents
            nouns = {noun for slot in self.pool.required(route) for noun in route.nouns_of(slot)[:2]}
            writes += {plainest[noun] for noun in nouns & plainest.keys() - {route.effect.noun}} - set(writes)
        wanted = {route.effect.noun for route in writes}
        others = plainest.keys() - wanted - {noun for route in writes for noun in route.nouns}
        for route in (each for each in self.routes if each not in writes and not each.is_allowed):
            is_about = route.verb == "read" or any(map(route.mentions, wanted))
            if route in self.kind_of or not is_about or not others.isdisjoint(route.nouns):
                self.leave(route, "--resource did not name it", "withheld")
        self.routes = [each for each in self.routes if each not in self.untested]

    def _may_be_tried(self, route: Route) -> bool:
        if reason := route.why_withheld(disposable=self.setting.disposable):
            self.leave(route, reason, "withheld")
        elif route.endpoint.unread:
            self.leave(route, route.endpoint.unread)
        elif "*" in route.endpoint.path:
            self.leave(route, "its path has a wildcard")
        elif route.endpoint.streams and route.verb == "read" and not self.pool.required(route):
            self.leave(route, "it is a stream that may never end: add it by hand, with listen = true")
        return route not in self.untested

    def _plainness(self, route: Route) -> tuple[int, ...]:
        """Of several creates of one thing, the plainest gets its name."""
        is_dangerous, is_import = bool(route.effect.danger), "import" in route.said
        asks, depth = route.verb == "ask", route.name.count("{")
        return is_dangerous, asks, -depth if asks else depth, len(route.nouns), is_import


def _name_for(route: Route, home: Kind, *, asks: bool) -> str:
    nouns, method = {each.noun for each in home.lineage()}, route.endpoint.method.lower()
    said = [word for word in route.said if singular(word) not in nouns]
    start = ["search"] if asks and "search" not in said else []
    start += ["remove"] if route.verb == "delete" and not {"remove", "delete"} & {*said} else []
    endings = (said[-1:], said[-2:], [method, *said[-1:]]) if said else ([] if start else [method],)
    # The loader takes some names for a mistake, or for a part of the corpus.
    wishes = [name for each in endings if not re.match("fact_|updat|delet", name := "_".join(start + each))]
    return free_name([*home.ops, *_RESERVED], *(wishes or ["_".join(["other", *said[-1:]])]))
