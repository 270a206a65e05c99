"""Fills a route's inputs with a plan's placeholders, and mends the request from what a refusal says."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from tenantbleed.discover.fields import (
    content_input,
    has_room,
    is_free,
    is_grants,
    is_open_body,
    prompt_inputs,
    query_input,
    takes_text,
    widest,
)
from tenantbleed.discover.pool import Binding, Id, Kind, Pool, is_personal, is_space, kinds_in
from tenantbleed.discover.routes import Route
from tenantbleed.model.documents import leaves
from tenantbleed.plan.openapi.encoding import request_table
from tenantbleed.plan.openapi.fillers import RANKS, filler, stated_value, takes_title, takes_word, unused_key
from tenantbleed.plan.openapi.inputs import Input, needed
from tenantbleed.plan.openapi.naming import TITLES, is_natural_key, variable_for
from tenantbleed.plan.openapi.pages import Paging, paging_of
from tenantbleed.plan.openapi.shapes import number, plain, text
from tenantbleed.plan.openapi.wording import SWEEPS
from tenantbleed.plan.openapi.words import word_set, words
from tenantbleed.plan.placeholders import names_in
from tenantbleed.plan.schema import Plan
from tenantbleed.plan.variables import as_literal

CACHE_KEY = "_"
TEXTS = ("{content}", "{title}", "{slug}")  # a sentence, three words, and one

_PAGE, _MOST_COMMANDS = 100, 4
_RANKS = word_set("default primary main current public admin")
_COMMANDS = word_set("action op operation command")
_FAR_REACHING = SWEEPS | word_set("all send resend email notify invite transfer publish share default")
_COMPLETING = word_set("suggest suggestion autocomplete")
_LIMITS = word_set("limit topk k pagesize perpage nresults maxresults top")
_PRIVATE = {"private": True, "isprivate": True, "public": False, "ispublic": False}
_VISIBILITY = word_set("visibility privacy access sharing scope")
_TENANT_WIDE = ("tenant", "org", "organization", "workspace", "team")
# No other flag is set, since one such as `mark_read` may change a customer's records.
_EXPANDING = word_set("expand include embed with show all")


@dataclass(frozen=True)
class Setting:
    """What the start plan says of every request."""

    pool: Pool
    isolates: tuple[str, ...] = ("tenant", "user")
    has_credentials: bool = True  # if not, only a request's own fields say who is calling
    has_accounts: bool = True
    disposable: bool = False
    pagings: dict[Route, Paging] = field(default_factory=dict)  # where replies have put the description right
    cached: set[Route] = field(default_factory=set)  # their replies say that a shared cache may keep them
    headers: frozenset[str] = frozenset()  # in lower case; these are sent with every request

    @classmethod
    def of(cls, plan: Plan, environ: Mapping[str, str]) -> "Setting":
        requests = [*(each for level in plan.setup.values() for each in level), *filter(None, [plan.auth])]
        columns = [set(account.secrets) for account in plan.identities.accounts] or [set()]
        names = {name for request in requests for name in request.capture} | set.intersection(*columns)
        pool = Pool(
            {plain(name): f"{{{name}}}" for name in names if not is_personal(name)},
            (name for name, value in environ.items() if value and not is_personal(name)),
        )
        has_credentials = bool(plan.auth or names_in(plan.target.headers))
        accounts = bool(plan.identities.accounts)  # if there are none, the run makes its own callers
        return cls(
            pool, plan.target.isolates, has_credentials, accounts, plan.identities.disposable or not accounts
        )


@dataclass(frozen=True)
class Draft:
    """One way to fill a route. The default is the likeliest to work."""

    setting: Setting
    route: Route
    ids: Binding
    prompt: str = "{query}"  # what a read or an ask is asked; a read with "" leaves out what is optional
    longest: int = 0  # in TEXTS
    is_lean: bool = False  # it has no optional input but the one for its text
    sets_grants: bool = True  # it sends an empty list of those who may see the record
    expands: bool = False  # it asks a read for all that it can include
    added: frozenset[Input] = frozenset()  # optional inputs that a refusal named
    chosen: Mapping[Input, Any] = field(default_factory=dict)  # in place of made-up values
    taken: Mapping[str, list[str]] = field(default_factory=dict)  # by field: existing records' values

    def keys(self, home: Kind | None) -> dict[str, Any]:
        """The operation's table, as it is written under `home`."""
        values = {slot: local(value, home) for slot, value in self.values().items()}
        keys = request_table(self.route.api, self.route.endpoint, values, lean=self.is_lean)
        if self.route in self.setting.cached:
            # A cache that is warm would hide every new record. This makes each episode's address a new one.
            keys["params"] = keys.get("params", {}) | {CACHE_KEY: "{query}"}
        paging = self.paging()
        return keys | ({"next": paging.next} if paging.next and "cursor" in names_in(keys) else {})

    def values(self) -> dict[Input, Any]:
        route = self.route
        values: dict[Input, Any] = {slot: each.template for slot, each in self.ids.items()}
        for slot, value in self._meant():
            if value is not None and slot not in values and (route.is_allowed or not slot.outward):
                values[slot] = value
        recorded = [] if self.is_lean else [e for e in route.inputs if e.recorded and self._is_spare(e)]
        for slot in needed(route.inputs, [*values, *self.added, *filter(lambda e: e.is_leaf, recorded)]):
            is_covered = any(e.place == slot.place and slot.path[: len(e.path)] == e.path for e in values)
            if not (is_covered or self._is_preset(slot) or (slot.outward and not route.is_allowed)):
                values[slot] = self.chosen[slot] if slot in self.chosen else self._filler(slot)
        return {slot: value for slot, value in values.items() if value is not None}

    def constants(self) -> dict[str, str]:
        """The made-up values that every record gets, one of which may be the service's key for a record."""
        meant = {slot for slot, value in self._meant() if value is not None}
        return {
            slot.name: str(value).lower()
            for slot, value in self.values().items()
            if slot not in meant
            and slot not in self.ids
            and not isinstance(value, bool)
            and not names_in(value)
        }

    def optional(self) -> list[Input]:
        """The only inputs that a retry may add. None of them makes the service connect elsewhere."""
        sent = self.values()
        is_create = self.route.verb == "create"
        tops = (each for each in self.route.inputs if each.path and each.path[1:] in ((), (0,)))
        return [
            each
            for each in tops
            if each.is_leaf or (is_create and is_free(each.shape) and not is_grants(each))
            if each not in sent and (self._is_spare(each) or (each.is_id and not each.outward))
        ]

    def _spare(self) -> list[Input]:
        """The optional inputs for which there is a value now."""
        fits = {
            each: self.setting.pool.fitting(self.route, each, self.ids)
            for each in self.optional()
            if each.is_id
        }
        return [
            e
            for e in self.optional()
            if e.is_leaf and (e not in fits or any(not i.after for i in fits[e][:1]))
        ]

    def mended(self, refusal: str) -> "Draft":
        """With the optional inputs that a refusal names, and with JSON in a text that it says must be."""
        texts = [slot for slot, value in self.values().items() if value in TEXTS[1:]]
        wrong = (
            named_in(refusal, texts) if re.search("(?i)json not valid|(invalid|valid) json", refusal) else []
        )
        return replace(
            self._adding(named_in(refusal, self._spare())),
            chosen={**self.chosen, **dict.fromkeys(wrong, "{}")},
        )

    def others(self) -> Iterator["Draft"]:
        """What to try when a refusal does not help, likeliest first."""
        spare = self._spare()
        if not self.is_lean:
            yield replace(self, is_lean=True)
        if self.route.verb == "read":
            return
        if self.longest < len(TEXTS) - 1:
            yield replace(self, longest=self.longest + 1)
            yield replace(self, longest=len(TEXTS) - 1)
        # Files often fail to say what is required.
        yield self._adding(
            [each for each in spare if not each.is_id and stated_value(each.shape) is not None]
        )
        yield self._adding([each for each in spare if each.is_id][:1])
        yield replace(self, is_lean=True, sets_grants=False)

    def commands(self) -> list["Draft"]:
        """A route that takes an `action` is as many changes as that has choices, bar the far-reaching."""
        slots = (
            e for e in self.route.inputs if e.required and plain(e.name) in _COMMANDS and e.shape.choices
        )
        return [
            replace(self, chosen={slot: as_literal(text(choice))})
            for slot in islice(slots, 1)
            for choice in slot.shape.choices[1:_MOST_COMMANDS]
            if _FAR_REACHING.isdisjoint(words(text(choice)))
        ]

    def flipping(self, document: Any) -> "Draft":
        """A flag that is set to what the record has already would change nothing that a read could see."""
        unset = {path[-1] for path, value in leaves(document) if len(path) in (1, 2) and value is False}
        slots = [each for each in self.route.inputs if each.required and each.name in unset]
        flipped = {each: True for each in slots if _RANKS.isdisjoint(words(each.name))}
        return replace(self, chosen={**flipped, **self.chosen})

    def distinct(self) -> Iterator["Draft"]:
        """For a service that takes two records with the same settings for one."""
        return (replace(self, added=self.added | {each}) for each in self.optional() if is_free(each.shape))

    def _adding(self, inputs: list[Input]) -> "Draft":
        ids = dict(self.ids)
        for slot in (each for each in inputs if each.is_id):
            ids[slot] = self.setting.pool.fitting(self.route, slot, ids)[0]
        return replace(self, ids=ids, added=self.added.union(inputs))

    def paging(self, **known: Any) -> Paging:
        route = self.route
        return self.setting.pagings.get(route) or paging_of(route.api, route.endpoint, route.inputs, **known)

    def _is_spare(self, slot: Input) -> bool:
        is_flag = slot.shape.kind == "boolean" and not slot.recorded
        return not (
            self.setting.pool.takes_id(slot) or slot.outward or is_flag or slot.place in ("header", "cookie")
        )

    def _is_preset(self, slot: Input) -> bool:
        preset = {*self.setting.headers, "authorization", "content-type"}
        return slot.place == "header" and slot.name.lower() in preset

    def _meant(self) -> Iterator[tuple[Input, Any]]:
        """The inputs that mean something to a run. The first value for an input wins."""
        route, pool = self.route, self.setting.pool
        inputs = [each for each in route.inputs if not self._is_preset(each)]
        if route.verb == "ask":
            yield from prompt_inputs(route, self.prompt)
            yield from ((slot, each.template) for slot, each in self._model())
        elif route.verb == "read":
            yield from self._of_read(inputs)
        elif route.verb != "delete":
            yield from self._of_change(inputs)
        yield from ((each, {"label": "{slug}"}) for each in self.added if not each.is_leaf)
        for each in (each for each in inputs if len(each.path) == 1):
            name = plain(each.name)
            if each.place == "header" and "idempotency" in name:
                yield each, "{uuid}"
            elif name == "ifmatch" and each.required:
                yield each, "*"
            elif name in ("embedding", "vector") and route.verb != "delete":
                yield each, "{vector}" if each.required or not self.is_lean else None
            elif each.is_id and not self.setting.has_credentials:
                callers = (e for e in pool.fitting(route, each, {}) if e.template in ("{user}", "{tenant}"))
                yield from ((each, caller.template) for caller in callers)
            elif route.verb == "create" and (given := pool.supplied(each)):
                yield each, given[0].template

    def _model(self) -> Iterator[tuple[Input, Id]]:
        """A body that is left open still needs a model's name, if the service offers any."""
        slot = Input("body", ("model",), is_id=True)
        if slot in self.route.inputs or is_open_body(self.route):
            yield from ((slot, each) for each in self.setting.pool.fitting(self.route, slot, {})[:1])

    def _of_read(self, inputs: list[Input]) -> Iterator[tuple[Input, Any]]:
        route = self.route
        if (query := query_input(route)) and (query.required or self.prompt):
            completes = plain(query.name) == "prefix" or _COMPLETING.intersection(route.nouns)
            yield query, "{prefix}" if completes else "{query}"
        paging = self.paging()
        if paging.input:
            yield paging.input, paging.value
        for each in (each for each in inputs if len(each.path) == 1 and not self.is_lean):
            if plain(each.name) in _LIMITS or (plain(each.name) == "size" and paging.input):
                yield each, int(min(number(each.shape.rules.get("maximum")) or _PAGE, _PAGE))
            elif self.expands and _EXPANDING.intersection(words(each.name)[:1]):
                yield each, widest(each.shape, route)

    def _of_change(self, inputs: list[Input]) -> Iterator[tuple[Input, Any]]:
        if content := content_input(self.route):
            is_open = content.shape.kind == "object"
            prose = (
                {"title": "{title}", "text": "{content}"} if is_open else self._text(content, self.longest)
            )
            yield content, "{content}" if content.shape.is_file else prose
        holder = content.path[:-1] if content else ()
        for each in (each for each in inputs if each.place == "body" and each.path[:-1] in ((), holder)):
            yield each, self._privacy(each)
            if each.path and not self.is_lean:
                yield each, self._beside(each, content)

    def _beside(self, slot: Input, content: Input | None) -> Any:
        """What goes in an optional field beside a record's text."""
        name, shape = plain(slot.name), slot.shape
        if shape.kind == "boolean":  # an empty repository has nothing to read
            return not {"init", "initialize"}.isdisjoint(words(slot.name)) or None
        # Beside /variables/{variablename}, a `name` would move the record to another address.
        renames = any(
            e.kind and e.kind.picks_words and plain(s.name).endswith(name) for s, e in self.ids.items()
        )
        if name in TITLES and takes_text(slot) and takes_word(shape) and not renames:
            return self._text(slot, max(self.longest, 1 if name in ("title", "subject") else 2))
        if not (is_free(shape) and content and self.route.endpoint.body.encoding == "json"):
            return None
        if name in ("metadata", "meta"):
            return "{metadata}" if self.route.verb == "create" else {} if len(slot.path) > 1 else None
        # A record that is sent whole, with its id, may have its text in an open object.
        is_beside_an_id = any(each.path[:-1] == slot.path[:-1] != () for each in self.ids)
        return {"content": "{content}"} if name == "data" and is_beside_an_id else None

    def _text(self, slot: Input, longest: int) -> str:
        fits = (has_room(slot.shape), takes_title(slot.shape), True)
        is_word = plain(slot.name) == "slug"
        return TEXTS[-1] if is_word else next(TEXTS[at] for at in range(longest, len(TEXTS)) if fits[at])

    def _privacy(self, slot: Input) -> Any:
        """A public record would look like a leak, and one more private than promised might hide one."""
        shape = slot.shape
        if shape.kind == "boolean":
            # Left out, such a flag would take its rank from a customer's record.
            if text(shape.rules.get("default")) == "true" and RANKS.intersection(words(slot.name)):
                return False
            return _PRIVATE.get(plain(slot.name))
        if not slot.is_leaf:
            # An empty list of grants shares with nobody, where none at all may share with everyone.
            return ([] if shape.kind == "array" else {}) if is_grants(slot) and self.sets_grants else None
        choices = {"".join(words(text(choice))[-1:]): text(choice) for choice in shape.choices}
        wanted = ("private",) if "user" in self.setting.isolates else (*_TENANT_WIDE, "private")
        chosen = next((choices[word] for word in wanted if word in choices), None)
        return as_literal(chosen) if chosen and plain(slot.name) in _VISIBILITY else None

    def _filler(self, slot: Input) -> Any:
        name, shape, route = slot.name, slot.shape, self.route
        if slot.is_id:  # one that came with an optional holder; an example might be a stranger's
            # A new row that brings its own id can name nothing with a fresh UUID.
            is_new_row = (
                name == "id" and slot.path[-2:-1] == (0,) and text(shape.rules.get("format")) == "uuid"
            )
            fresh = "{uuid}" if is_new_row and route.verb == "create" else None
            return next((each.template for each in self.setting.pool.fitting(route, slot, self.ids)), fresh)
        if variable_for(name) in self.setting.pool.variables:
            return f"${{{variable_for(name)}}}"
        if is_space(slot):
            return "{run}"
        if name == "role" and not shape.choices and (len(slot.path) > 1 or route.effect.noun == "message"):
            return "user"
        taken = self.taken.get(name, ())
        if free := [each for each in shape.choices if text(each).lower() not in taken]:
            shape = replace(shape, choices=free)
        is_key = taken or (route.verb != "read" and is_natural_key(name, route.effect.noun))
        return unused_key(name, shape) if is_key else filler(name, shape)


def sends_text(keys: Mapping[str, Any]) -> bool:
    return not names_in(keys).isdisjoint(names_in(TEXTS))


def named_in(refusal: str, inputs: list[Input]) -> list[Input]:
    said = f" {' '.join(words(refusal))} "
    return [each for each in inputs if f" {' '.join(words(each.name))} " in said]


def local(value: Any, home: Kind | None) -> Any:
    """In its own resource, {note.id} is written {id}."""
    if isinstance(value, dict):
        return {key: local(item, home) for key, item in value.items()}
    if isinstance(value, list):
        return [local(item, home) for item in value]
    return value.replace(f"{{{home.name}.", "{") if home and isinstance(value, str) else value


def home_of(ids: Binding) -> Kind | None:
    """The record that a request is about: the last one in its path, or else the deepest."""
    in_path = [each.kind for slot, each in ids.items() if slot.place == "path" and each.kind]
    return next(reversed(in_path or kinds_in(ids)), None)
