"""The routes that a discovery may try, each with its inputs and its effect."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.effects import Effect, effect_of, why_withheld
from tenantbleed.plan.openapi.inputs import Input, inputs_of
from tenantbleed.plan.openapi.naming import last_name
from tenantbleed.plan.openapi.wording import CREATES, DELETES, READS, UPDATES, route_words
from tenantbleed.plan.openapi.words import singular, word_set, words
from tenantbleed.plan.problems import nearest, printable

ID_ENDINGS = word_set("id ids uuid uuids uid guid identifier pk key slug name names list ref number index")

_FILLER_WORDS = CREATES | DELETES | READS | UPDATES | {"id", "by", "all"}
_RELATIVES = word_set("parent source target")


@dataclass(frozen=True, eq=False)
class Route:
    api: Description
    endpoint: Endpoint
    effect: Effect
    inputs: list[Input]
    is_allowed: bool

    @property
    def name(self) -> str:
        return self.endpoint.route

    @property
    def verb(self) -> str:
        return self.effect.verb

    @cached_property
    def said(self) -> list[str]:
        """Every word of the route but its method and its parameters."""
        return _said(self.name)

    @cached_property
    def nouns(self) -> list[str]:
        return _nouns(self.name)

    def nouns_before(self, slot: Input) -> list[str]:
        """For a parameter of the path, the nouns that lead up to it. For any other input, all of them."""
        return _nouns(self.name.partition(f"{{{slot.name}}}")[0]) if slot.place == "path" else self.nouns

    def nouns_after(self, slot: Input, noun: str) -> list[str]:
        """What the route says after it has named a record of this noun."""
        if slot.place == "path" or noun not in self.nouns:
            return self.nouns[len(self.nouns_before(slot)) :]
        return self.nouns[len(self.nouns) - self.nouns[::-1].index(noun) :]

    def position(self, slot: Input) -> int:
        return self.name.find(f"{{{slot.name}}}") if slot.place == "path" else -1

    def nouns_of(self, slot: Input) -> list[str]:
        """What the slot may name, by its own name and then by what stands before it."""
        return _nouns_of(self, slot)

    @cached_property
    def _mentioned(self) -> set[str]:
        names = (word for each in self.inputs if each.is_id for word in words(each.name))
        return {self.effect.noun, *self.nouns, *map(singular, names)}

    def mentions(self, noun: str) -> bool:
        return noun in self._mentioned

    def why_withheld(self, *, disposable: bool) -> str:
        return why_withheld(self.effect, allowed=self.is_allowed, disposable=disposable, deletable=True)

    def why_unwritten(self, *, disposable: bool, deletable: bool) -> str:
        """For when the route is to make a record, as a PUT to a new id does too."""
        effect = replace(self.effect, verb="create") if self.verb == "update" else self.effect
        return why_withheld(effect, allowed=self.is_allowed, disposable=disposable, deletable=deletable)


def is_relative(slot: Input) -> bool:
    """Whether the slot takes another record of the route's own kind, as `parent_id` does."""
    return slot.place != "path" and _stem(slot) in ([each] for each in _RELATIVES)


def _stem(slot: Input) -> list[str]:
    said = words(slot.name.removeprefix("X-"))
    said = said[: said.index("or")] if "or" in said[1:] else said  # as in `project_id_or_slug`
    said = said[:-1] if said[-2:] in (["id", "list"], ["ids", "list"]) else said
    return said[:-1] if said[-1:] and said[-1] in ID_ENDINGS and said != ["ref"] else said


@lru_cache(maxsize=65536)
def _nouns_of(route: Route, slot: Input) -> list[str]:
    own = [singular(word) for word in _stem(slot)[-1:] if word not in _RELATIVES]
    if slot.place == "path":
        # In /repos/{owner}/{repo}, the noun belongs to the last parameter.
        if own and f"{{{slot.name}}}/{{" in route.name:
            return own
        # In /prompts/command/{command}, the word before the parameter only says which field it is.
        is_field = f"/{slot.name}/{{{slot.name}}}" in route.name
        return own + route.nouns_before(slot)[-2 if is_field else -1 :][:1] or [route.effect.noun]
    # In `notes_attributes`, the word that counts is the one that some route addresses.
    said = [singular(word) for word in words(last_name(slot.path[:-1]))]
    holder = ([word for word in said if word in route.api.nouns] or said)[-1:]
    is_held = holder and holder[0] not in ("datum", "input", "filter", "where", *ID_ENDINGS)
    # The outermost object may only wrap the request, unless it is named for another kind of record.
    about = [route.effect.noun, *route.nouns[::-1]]
    is_link = is_held and (len(slot.path) > 2 or holder[0] in route.api.nouns.difference(about))
    return own or (holder if is_link else about)


def _said(route: str) -> list[str]:
    said = route_words(route.partition(" ")[2])
    return [word for word in said if not re.fullmatch(r"api|v\d+", word)]


def _nouns(route: str) -> list[str]:
    # `post` and `store` are verbs, where `posts` and `stores` are nouns.
    return [singular(word) for word in _said(route) if word not in _FILLER_WORDS]


def routes_of(api: Description, allowed: Collection[str] = ()) -> list[Route]:
    known = [each.route for each in api.endpoints]
    require_known("--allow", allowed, known, 'Spell it as --dry-run does, such as "POST /notes/{id}/export".')
    return [
        Route(api, each, effect_of(api, each), inputs_of(api, each), each.route in allowed)
        for each in api.endpoints
    ]


def require_known(flag: str, given: Collection[str], known: Collection[str], mend: str) -> None:
    for name in given:
        if name not in known:
            close = nearest(name, known)
            mend = f"Did you mean `{close}`?" if close else mend
            raise UsageError(printable(f"{flag} {name}: the API has no such thing. {mend}"))
