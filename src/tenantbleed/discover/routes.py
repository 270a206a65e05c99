"""The routes that a discovery may try, each with its inputs and its effect."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from tenantbleed.model.errors import UsageError
from tenantbleed.plan.openapi.description import Description, Endpoint
from tenantbleed.plan.openapi.effects import Effect, effect_of, why_withheld
from tenantbleed.plan.openapi.inputs import Input, inputs_of
from tenantbleed.plan.openapi.wording import CREATES, DELETES, READS, UPDATES
from tenantbleed.plan.openapi.words import singular, words
from tenantbleed.plan.problems import nearest, printable

_FILLER_WORDS = CREATES | DELETES | READS | UPDATES | {"id", "by", "all", "api"}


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
        return words(re.sub(r"\{[^{}]*\}", "/", self.name.partition(" ")[2]))

    @cached_property
    def nouns(self) -> list[str]:
        return _nouns(self.name)

    def nouns_before(self, slot: Input) -> list[str]:
        """For a parameter of the path, the nouns that lead up to it. For any other input, all of them."""
        return _nouns(self.name.partition(f"{{{slot.name}}}")[0]) if slot.place == "path" else self.nouns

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


def _nouns(route: str) -> list[str]:
    said = words(re.sub(r"\{[^{}]*\}", "/", route.partition(" ")[2]))
    # `post` and `store` are verbs, where `posts` and `stores` are nouns.
    return [singular(word) for word in said if word not in _FILLER_WORDS]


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
