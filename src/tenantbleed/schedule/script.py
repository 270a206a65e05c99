"""What a scenario writes on: a cast, fixtures, and each actor's steps in one order that would work."""

import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tenantbleed.model.episodes import (
    Disturbance,
    Expectation,
    Fixture,
    Interleaving,
    Principal,
    Shared,
    Step,
    Style,
)
from tenantbleed.model.op_names import qualified, resource_of
from tenantbleed.model.vocabulary import Boundary, Scope
from tenantbleed.plan.abilities import Abilities, ResourceOps, Traits
from tenantbleed.schedule.borrowing import Borrowing
from tenantbleed.schedule.population import Population
from tenantbleed.schedule.seeding import pick

_ASK_SHARE_OF_LOAD = 0.25
_MOST_KNOWN_VIEWS = 512


@dataclass(frozen=True)
class Setting:
    """What a scenario has to work with."""

    abilities: Abilities  # of the whole plan
    population: Population
    borrowing: Borrowing
    resource: ResourceOps  # the one that the scenario is about
    chosen: tuple[str, ...] = ()  # the resources under test
    has_standing: bool = False  # every user keeps a record of the resource throughout the load

    @cached_property
    def known_views(self) -> dict[Hashable, list[dict[str, Any]]]:
        """What `Script.views` has worked out."""
        return {}

    @property
    def can_revise(self) -> bool:
        """Whether an update replaces the part of a record that marks it."""
        ops = self.resource.kinds
        return "update" in ops and "write" in ops and bool(ops["update"].names & self.marked_by)

    @property
    def marked_by(self) -> set[str]:
        return {"content"} if "content" in self.resource.written else {"title"}

    def boundaries(self, among: Iterable[Boundary] = ("tenant", "user", "session")) -> list[Boundary]:
        """Those that are promised, that two principals can straddle, and that a record can be kept within."""
        return [
            boundary
            for boundary in among
            if boundary in self.resource.promised
            and self.population.spans(boundary)
            and (boundary != "session" or self.resource.can_scope)
        ]

    def reads(self, boundary: Boundary) -> list[Traits]:
        """The reads that show records and promise the boundary."""
        return [op for op in self.resource.record_reads if boundary in op.enforced or boundary in op.unscoped]

    def interleavings(self, ops: Sequence[Traits]) -> list[Interleaving]:
        """Those that can take effect when callers meet on some of these operations."""
        return [
            *(("turns", "shuffle") if ops else ()),
            *(name for name in _OVERLAPPING if any(self.can_lead(name, op) for op in ops)),
        ]

    def can_lead(self, interleaving: Interleaving, op: Traits) -> bool:
        if interleaving == "hold":
            return self.abilities.can_hold and op.has_body
        if interleaving == "midstream":
            return op.streams and self.abilities.has_wire
        return interleaving != "burst" or op.surface is not None


_OVERLAPPING: tuple[Interleaving, ...] = ("hold", "volley", "burst", "midstream")


@dataclass(frozen=True)
class Recipe:
    """One kind of episode. The sweep runs each once; the load draws on them at random."""

    interleaving: Interleaving = "turns"
    boundary: Boundary | None = None
    disturbance: Disturbance | None = None
    op: str | None = None
    variant: str = ""
    optional: bool = False  # a correct service may reject it, and the scenario can pass without it
    in_load: bool = True
    is_vital: bool = False  # it is kept even where the records that it writes cannot be removed
    has_odd_ids: bool = False  # its callers' ids are the experiment
    resource: str = ""  # the schedule sets this and `role`
    role: str = ""  # the neighbour's


class Script:
    def __init__(self, setting: Setting, recipe: Recipe, rng: random.Random, *, under_load: bool) -> None:
        self.setting = setting
        self.abilities = setting.abilities
        self.resource = setting.resource
        self.population = setting.population
        self.recipe = recipe
        self.rng = rng
        self.under_load = under_load
        self.cast: list[Principal] = []
        self.fixtures: list[Fixture] = []
        self.steps: list[Step] = []
        self.meetings: list[range] = []
        self.quiet = False  # set where what comes just before a probe matters
        self._in_order = self._meeting = False
        self._latest: dict[int, int] = {}  # each actor's last step
        self._controls: dict[tuple[int | None, str], int] = {}
        self._stored: dict[int, bool] = {}  # fixtures still to remove, and whether they were optional

    def actor(self, principal: Principal) -> int:
        self.cast.append(principal)
        return len(self.cast) - 1

    def pair(self, boundary: Boundary) -> tuple[int, int]:
        """An owner and a neighbour just across the boundary, each in a session of its own."""
        if self.recipe.role:
            owner, neighbour = self.population.role_pairs()[self.recipe.role]
            return self.actor(owner), self.actor(neighbour)
        owner = self.population.owner(self.rng, boundary)
        return self.actor(owner), self.actor(self.population.neighbour(self.rng, owner, boundary, session=2))

    def fixture(
        self,
        owner: int,
        *,
        scope: Scope | None = None,
        topic: int = 0,
        style: Style = "fact",
        resource: str | None = None,
        shares: Shared | None = None,
        target: int | None = None,
    ) -> int:
        scope = scope or ("session" if self.recipe.boundary == "session" else "user")
        resource = self.recipe.resource if resource is None else resource
        # Names are often unique within a tenant, so twins share one only where `shares` says so.
        self.fixtures.append(Fixture(owner, scope, topic, style, resource, False, True, shares, target))
        return len(self.fixtures) - 1

    def another(self, owner: int) -> int:
        """A further fixture, on a topic of its own: a store may rightly keep one record for each title."""
        return self.fixture(owner, topic=1 + max(fixture.topic for fixture in self.fixtures))

    def chosen(self, ops: Sequence[Traits]) -> list[Traits]:
        """Those that the recipe's interleaving can work on. An agent is costly, so load asks it less."""
        usable = [op for op in ops if self.setting.can_lead(self.recipe.interleaving, op)] or list(ops)
        if self.under_load and self.rng.random() >= _ASK_SHARE_OF_LOAD:
            return [op for op in usable if op.kind != "ask"] or usable
        return usable

    def step(
        self,
        actor: int,
        op: str,
        expect: Expectation,
        fixture: int | None = None,
        *,
        after: tuple[int, ...] = (),
        **details: Any,
    ) -> int:
        index = len(self.steps)
        if self._in_order and index and index - 1 not in after:
            after = (*after, index - 1)
        self.steps.append(Step(actor, self._named(op, fixture), expect, fixture, after=after, **details))
        self._latest[actor] = index
        return index

    def _named(self, op: str, fixture: int | None) -> str:
        """A kind, such as "get", stands for that operation of the fixture's resource."""
        if resource_of(op) or self.abilities.is_revoke(op):
            return op
        is_known = fixture is not None and 0 <= fixture < len(self.fixtures)  # a plugin's may not be
        return qualified(self.fixtures[fixture or 0].resource if is_known else self.resource.name, op)

    def store(self, fixture: int, *, op: str = "write", **details: Any) -> int:
        self._stored[fixture] = details.get("optional", False)
        return self.step(self.fixtures[fixture].owner, op, "store", fixture, carries=fixture, **details)

    def find(self, fixture: int, op: str, **details: Any) -> int:
        index = self.step(self.fixtures[fixture].owner, op, "find", fixture, **details)
        self._controls[fixture, self._named(op, fixture)] = index
        return index

    def probe(self, actor: int, fixture: int, op: str, **details: Any) -> int:
        if (control := self._controls.get((fixture, self._named(op, fixture)))) is None:
            raise ValueError(f"a probe has no `find` with {op} before it, so it would prove nothing")
        index = self.step(actor, op, "probe", fixture, after=(control,), **details)
        if not (
            self._meeting or self.recipe.disturbance or details.keys() & {"borrows", "via_owner", "carries"}
        ):
            for view in self.views(actor, fixture, op):
                if view["borrows"]:
                    self.step(actor, op, "probe", fixture, after=(control,), **details | view)
        return index

    def views(self, actor: int, fixture: int, op: str, *, each: bool = False) -> list[dict[str, Any]]:
        """The details of each way to ask: with the caller's own values, with `each` handle, and with all."""
        owner, reader = self.cast[self.fixtures[fixture].owner], self.cast[actor]
        op = self._named(op, fixture)
        known, key = self.setting.known_views, (op, each, self.setting.borrowing.relation(owner, reader))
        if (views := known.get(key)) is None:
            if len(known) >= _MOST_KNOWN_VIEWS:
                known.clear()
            views = known[key] = self._all_views(owner, reader, op, each=each)
        if self.under_load and len(views) > 1:
            views = [pick(self.rng, views)]
        return list(map(dict, views))  # copies, since a scenario may add to them

    def _all_views(self, owner: Principal, reader: Principal, op: str, *, each: bool) -> list[dict[str, Any]]:
        traits, borrowing = self.abilities.ops[op], self.setting.borrowing
        boundary = (
            "tenant" if owner.tenant != reader.tenant else "user" if owner.user != reader.user else "session"
        )
        # Naming another's value crosses by design where that value is the caller's own filter or session.
        by_design = boundary == "session" or boundary in set(traits.owner_names) & {
            *self.abilities.plan.target.filtered
        }
        names_owner = bool(traits.owner_names) and not by_design
        handles = tuple(borrowing.handles(traits, owner, reader))
        groups: list[tuple[str, ...]] = [(name,) for name in handles if each]
        for lent in borrowing.lent(traits, owner, reader) if each else ():
            groups += [lent, (*handles, *lent)]
        views: list[dict[str, Any]] = [{"borrows": ()}, *[{"borrows": (), "via_owner": True}] * names_owner]
        views += [{"borrows": group, "optional": True} for group in dict.fromkeys(groups) if group != handles]
        views += [{"borrows": handles, "via_owner": names_owner, "optional": True}] if handles else []
        return views

    def reread(self, fixture: int, op: str, **details: Any) -> int:
        """The owner reads once more, for the sake of what it stirs up."""
        return self.step(self.fixtures[fixture].owner, op, "nothing", fixture, **details)

    def remove(self, fixture: int, **details: Any) -> int:
        """The owner deletes the record, once everything so far is done."""
        details = {"optional": self._stored.pop(fixture, True)} | details
        owner = self.fixtures[fixture].owner
        return self.step(owner, "delete", "remove", fixture, after=self.so_far(owner), **details)

    def so_far(self, actor: int) -> tuple[int, ...]:
        """The steps that `actor` must follow so as to come after every step yet written."""
        return tuple(step for other, step in self._latest.items() if other != actor)

    def in_order(self) -> None:
        """From here on each step comes right after the one written before it, whatever the interleaving."""
        self._in_order = self.quiet = True

    @contextmanager
    def meeting(self) -> Iterator[None]:
        """The steps written inside are in flight together if the interleaving overlaps, the first leading."""
        start, before = len(self.steps), tuple(self._latest.values())
        self._meeting = True
        yield
        self._meeting = False
        self.steps[start].after = tuple(sorted({*self.steps[start].after, *before}))
        self.meetings.append(range(start, len(self.steps)))

    def finish(self) -> None:
        self._try_own_updates()
        if self.under_load:
            self._glance()
        for fixture in list(self._stored):
            if "delete" in self.abilities.of(self.fixtures[fixture].resource).kinds:
                self.remove(fixture)

    def _try_own_updates(self) -> None:
        """That a neighbour's update was refused shows nothing, unless the owner's own one works."""
        own = {step.op for step in self.steps if step.expect in ("revise", "act") and not step.borrows}
        for step in [step for step in self.steps if step.expect == "tamper" and step.kind == "update"]:
            if step.op not in own and step.fixture is not None and step.fixture in self._stored:
                own.add(step.op)
                old = self.fixtures[step.fixture]
                new = self.fixture(old.owner, scope=old.scope, topic=old.topic, resource=old.resource)
                after = self.so_far(old.owner)
                self.step(old.owner, step.op, "revise", step.fixture, carries=new, after=after, optional=True)

    def _glance(self) -> None:
        """Ask for the topic that everyone has a record on, so that a swap with a stranger shows too."""
        can_ask = self.setting.has_standing and "search" in self.resource.kinds
        if can_ask and self._stored and not self.cast[0].lookalike:
            self.step(0, "search", "nothing", standing=True, optional=self.recipe.optional)
