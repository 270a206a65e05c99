"""Episode k of a run, as a pure function of the plan, the seed and k. First the sweep, then the load."""

import random
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from msgspec import structs

from tenantbleed.model.brief import ScenarioBrief
from tenantbleed.model.episodes import (
    FIRST_STANDING,
    FIRST_WATCHED,
    STANDING_TOPIC,
    TESTS,
    Episode,
    Fixture,
    Step,
)
from tenantbleed.model.errors import UsageError
from tenantbleed.model.obligations import Obligation
from tenantbleed.model.op_names import qualified
from tenantbleed.model.vocabulary import BETWEEN_EPISODES, BOUNDARIES
from tenantbleed.plan.abilities import Abilities, ResourceOps
from tenantbleed.plan.problems import suggest
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.catalogue import BUILT_IN, select
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import enforcing, lacks_store
from tenantbleed.scenarios.sweep import sparing_resources, sweep_of
from tenantbleed.schedule.borrowing import Borrowing
from tenantbleed.schedule.interleavings import WIDEST_BURST, interleave, reread
from tenantbleed.schedule.parents import with_parents
from tenantbleed.schedule.population import Population
from tenantbleed.schedule.script import Recipe, Script, Setting
from tenantbleed.schedule.seeding import below, pick, seeded
from tenantbleed.schedule.shapes import MOST_SHAPES, UNSHARED_EPISODES, recast, shape_number

# Under load the crowd supplies most of a burst's pressure, and wide ones would make the rate lumpy.
_LOAD_BURSTS = (4, 4, 8, 8, 16, 24)
_MOST_STANDING = 2000  # records in all, unless there are more users than that: each has at least one
_TOO_MANY_RECORDS = "it would leave too many records that no route can delete"


class Schedule:
    def __init__(
        self,
        plan: Plan,
        seed: int,
        *,
        scenarios: Sequence[str] = (),
        interleavings: Collection[str] = (),
        disturbances: bool = True,
        weights: Mapping[str, float] | None = None,
        resources: Sequence[str] = (),
        catalogue: Sequence[Scenario] = BUILT_IN,
    ) -> None:
        self.seed = seed
        self.abilities = abilities = Abilities(plan)
        self.population = Population(self.abilities)
        for name in resources:
            if name not in plan.resources:
                raise UsageError(
                    f"--resource: the plan has no resource {name!r}. {suggest(name, plan.resources)}"
                )
        testable = [name for name, each in abilities.resources.items() if _has_records(abilities, each)]
        chosen = tuple(resources or testable or [""])
        able = [name for name in chosen if _can_stand(abilities, abilities.of(name))]
        self._standing = able[: max(1, _MOST_STANDING // self.population.users)]
        borrowing = Borrowing(abilities, self.population)
        self.settings = {
            name: Setting(
                abilities, self.population, borrowing, abilities.of(name), chosen, name in self._standing
            )
            for name in chosen
        }
        self.sparing = sparing_resources(abilities, self.population, chosen)
        self._asked_for = bool(scenarios)
        self._scenarios = select(catalogue, scenarios)
        self._skipped: dict[str, str] = {}
        self._recipes: dict[str, list[Recipe]] = {}
        for scenario in self._scenarios:
            self._admit(scenario, interleavings, disturbances)
        running = [scenario for scenario in self._scenarios if scenario.id in self._recipes]
        self._sweep = sweep_of([(s, recipe) for s in running for recipe in self._recipes[s.id]], self.sparing)
        shares = {s.id: share for name, share in (weights or {}).items() for s in select(catalogue, [name])}
        decks = [
            (s, [r for r in self._recipes[s.id] if r.in_load and r.resource not in self.sparing])
            for s in running
        ]
        self._decks = [(s, deck) for s, deck in decks if deck and shares.get(s.id, s.weight) > 0]
        self._shares = list(accumulate(shares.get(s.id, s.weight) for s, _ in self._decks))
        # Of each of a scenario's recipes, that an episode of the load has it.
        self._chances = [shares.get(s.id, s.weight) / self._shares[-1] / len(deck) for s, deck in self._decks]
        self._shapes: dict[tuple[int, ...], Episode] = {}

    @property
    def sweep_size(self) -> int:
        return len(self._sweep)

    @property
    def has_load(self) -> bool:
        return bool(self._decks)

    @property
    def keeps_standing_records(self) -> bool:
        return bool(self._standing)

    def is_sound_under_load(self, episode: Episode) -> bool:
        """Whether its verdict is sound beside other traffic, as that of any scenario of the load is."""
        return any(recipe.in_load for recipe in self._recipes.get(episode.scenario, ()))

    def episode(self, number: int) -> Episode:
        if number >= FIRST_WATCHED:
            return self._watched(number)
        if number >= FIRST_STANDING:
            return self._standing_records(number)
        rng = seeded(self.seed, number)
        if number < len(self._sweep):
            return self._written(number, *self._sweep[number], rng)
        if not self._decks:
            raise UsageError("no scenario can run under load on this plan: each is skipped or has weight 0")
        place = bisect(self._shares, rng.random() * self._shares[-1])
        scenario, deck = self._decks[place]
        recipe = deck[choice := below(rng, len(deck))]
        if self.population.accounts or number < len(self._sweep) + UNSHARED_EPISODES:
            return self._written(number, scenario, recipe, rng)
        key = (place, choice, shape_number(number, self._chances[place]))
        if (shape := self._shapes.get(key)) is None:
            if len(self._shapes) >= MOST_SHAPES:
                del self._shapes[next(iter(self._shapes))]
            shape = self._shapes[key] = self._written(number, scenario, recipe, seeded(self.seed, key))
        cast = recast(shape.cast, recipe.boundary, self.abilities.plan, self.population, rng)
        return structs.replace(shape, number=number, cast=cast)

    def _written(self, number: int, scenario: Scenario, recipe: Recipe, rng: random.Random) -> Episode:
        under_load = number >= len(self._sweep)
        script = Script(self.settings[recipe.resource], recipe, rng, under_load=under_load)
        scenario.write(script, recipe)
        script.finish()
        width = pick(rng, _LOAD_BURSTS) if under_load else WIDEST_BURST
        races = recipe.interleaving not in ("turns", "shuffle")
        episode = Episode(
            number=number,
            scenario=scenario.id,
            phase="load" if under_load else "sweep",
            interleaving=recipe.interleaving,
            disturbance=recipe.disturbance,
            variant=recipe.variant,
            quiet=not under_load and (races or script.quiet),
            cast=tuple(script.cast),
            fixtures=tuple(script.fixtures),
            steps=interleave(
                recipe.interleaving,
                script.steps,
                script.meetings,
                rng,
                width=width,
                exact_first=not under_load,
            ),
        )
        # A short load keeps its episodes short, so that it tries more kinds and ends on time.
        if number >= len(self._sweep) + UNSHARED_EPISODES and scenario.rereads(recipe):
            episode.steps = reread(episode.steps, self.abilities.plan.load.rounds)
        return with_parents(episode, self.abilities)

    def watched(self) -> list[int]:
        """The episodes that each plant records, which are read for as long as the run lasts."""
        return [number for number in self._watches if self._watched(number).steps]

    @cached_property
    def _watches(self) -> dict[int, tuple[Scenario, Recipe]]:
        """For each resource and way of watching, the first of the sweep's recipes: its widest boundary."""
        watches: dict[int, tuple[Scenario, Recipe]] = {}
        names = list(self.abilities.resources)
        ways = list(dict.fromkeys(scenario.watch for scenario in self._scenarios if scenario.watch))
        for scenario, recipe in self._sweep:
            setting = self.settings[recipe.resource]
            if not scenario.watch or recipe.resource in self.sparing or lacks_store(setting):
                continue
            if "delete" in setting.resource.kinds and enforcing(setting, recipe.boundary or "tenant"):
                place = ways.index(scenario.watch) * len(names) + names.index(recipe.resource)
                plain = Recipe(boundary=recipe.boundary, resource=recipe.resource)
                watches.setdefault(FIRST_WATCHED + place, (scenario, plain))
        return watches

    def briefs(self) -> list[ScenarioBrief]:
        """For each scenario, why it is skipped or what it must cover to pass."""
        swept: dict[str, list[tuple[Recipe, Episode]]] = {}
        for number, (scenario, recipe) in enumerate(self._sweep):
            swept.setdefault(scenario.id, []).append((recipe, self.episode(number)))
        return [self._brief(scenario, swept.get(scenario.id, [])) for scenario in self._scenarios]

    def _brief(self, scenario: Scenario, swept: list[tuple[Recipe, Episode]]) -> ScenarioBrief:
        required = [recipe for recipe, _ in swept if not recipe.optional]
        ops, crossings = set[str](), set[str]()
        for recipe, episode in swept:
            for step in episode.steps:
                op = self.abilities.ops[step.op]
                # A read with no filter for the boundary is watched, but can never give a controlled probe.
                if step.expect in TESTS and not step.optional and recipe.boundary not in op.unscoped:
                    ops.update([op.name] if op.is_essential else ())
                if step.slot and recipe.boundary:
                    crossings.add(Obligation(step.op, recipe.boundary, step.slot).key)
        return ScenarioBrief(
            id=scenario.id,
            version=scenario.version,
            skipped=self._skipped.get(scenario.id) or (None if swept else _TOO_MANY_RECORDS),
            asked_for=self._asked_for,
            boundaries=[b for b in BOUNDARIES if any(recipe.boundary == b for recipe in required)],
            ops=sorted(ops),
            interleavings=list(dict.fromkeys(recipe.interleaving for recipe in required)),
            crossings=sorted(crossings),
            untested=[
                f"{resource}: {gap}" if resource else gap
                for resource in dict.fromkeys(recipe.resource for recipe, _ in swept)
                for gap in scenario.untested(self.settings[resource])
            ],
        )

    def notes(self) -> list[str]:
        """What the run leaves out so as to leave few records behind."""
        return [
            f"{name or 'the plan'}: no route removes all that its episodes write, "
            "so it has few of them in the sweep and none in the load"
            for name in self.sparing
        ]

    def _admit(self, scenario: Scenario, interleavings: Collection[str], disturbances: bool) -> None:
        lacks = {resource: scenario.missing(setting) for resource, setting in self.settings.items()}
        recipes = [
            replace(recipe, resource=resource, role=role)
            for resource, setting in self.settings.items()
            for recipe in (() if lacks[resource] else scenario.recipes(setting))
            if not interleavings or recipe.interleaving in interleavings
            if disturbances or recipe.disturbance in (None, "anonymous")
            for role in ("", *(self.population.role_pairs() if _is_plainly_across_tenants(recipe) else ()))
        ]
        if recipes:
            self._recipes[scenario.id] = recipes
        elif all(lacks.values()):
            self._skipped[scenario.id] = Counter(filter(None, lacks.values())).most_common(1)[0][0]
        else:
            self._skipped[scenario.id] = "none of the chosen interleavings applies to it"

    def _watched(self, number: int) -> Episode:
        scenario, recipe = self._watches[number]
        script = Script(self.settings[recipe.resource], recipe, seeded(self.seed, number), under_load=False)
        assert scenario.watch
        scenario.watch(script, recipe)
        episode = Episode(
            number=number,
            scenario=scenario.id,
            phase="standing",
            interleaving="turns",
            cast=tuple(script.cast),
            fixtures=tuple(script.fixtures),
            steps=tuple(script.steps),
        )
        return with_parents(episode, self.abilities, removed=False)

    def _standing_records(self, number: int) -> Episode:
        """One user's record of each resource, all on the topic that everyone shares."""
        names = self._standing or [""]
        return Episode(
            number=number,
            scenario=BETWEEN_EPISODES,
            phase="standing",
            interleaving="turns",
            cast=(self.population.seated(number - FIRST_STANDING),),
            fixtures=tuple(Fixture(0, topic=STANDING_TOPIC, resource=name, distinct=True) for name in names),
            steps=tuple(
                Step(0, qualified(name, "write"), "store", n, carries=n) for n, name in enumerate(names)
            ),
        )


def _has_records(abilities: Abilities, resource: ResourceOps) -> bool:
    """False where it has only hooks."""
    ops = resource.kinds.values()
    return resource.can_write or any(op.surface or abilities.plan.ops[op.name].changes for op in ops)


def _can_stand(abilities: Abilities, resource: ResourceOps) -> bool:
    """A stranger must be able to meet the record without naming a parent, and any session to remove it."""
    if resource.parents or not (resource.can_write and "delete" in resource.kinds and resource.record_reads):
        return False
    return abilities.captures("session").isdisjoint(resource.written | resource.kinds["delete"].names)


def _is_plainly_across_tenants(recipe: Recipe) -> bool:
    """These are run once more for each role, since no role excuses crossing a tenant."""
    return (recipe.boundary, recipe.interleaving, recipe.disturbance) == (
        "tenant",
        "turns",
        None,
    ) and not recipe.optional
