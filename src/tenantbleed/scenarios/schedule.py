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
    beats,
)
from tenantbleed.model.errors import UsageError
from tenantbleed.model.vocabulary import BOUNDARIES, Boundary
from tenantbleed.plan.abilities import Abilities, ResourceOps
from tenantbleed.plan.problems import suggest
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.catalogue import BUILT_IN, select
from tenantbleed.scenarios.later_life import write_watched
from tenantbleed.scenarios.prerequisites import guarded, lacks_store
from tenantbleed.schedule.interleavings import WIDEST_BURST, interleave
from tenantbleed.schedule.parents import with_parents
from tenantbleed.schedule.population import Population
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting
from tenantbleed.schedule.seeding import below, pick, seeded
from tenantbleed.schedule.shapes import MOST_SHAPES, UNSHARED_EPISODES, recast, shape_number

# Under load the crowd supplies most of a burst's pressure, and wide ones would make the rate lumpy.
_LOAD_BURSTS = (4, 4, 8, 8, 16, 24)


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
        self.abilities = Abilities(plan)
        self.population = Population(self.abilities)
        for name in resources:
            if name not in plan.resources:
                raise UsageError(
                    f"--resource: the plan has no resource {name!r}. {suggest(name, plan.resources)}"
                )
        chosen = resources or [name for name, each in self.abilities.resources.items() if _has_records(each)]
        self.settings = {
            name: Setting(self.abilities.only(name), self.population, self.abilities, tuple(chosen))
            for name in chosen or [""]
        }
        self._asked_for = bool(scenarios)
        self._scenarios = select(catalogue, scenarios)
        self._skipped: dict[str, str] = {}
        self._recipes: dict[str, list[Recipe]] = {}
        for scenario in self._scenarios:
            self._admit(scenario, interleavings, disturbances)
        running = [scenario for scenario in self._scenarios if scenario.id in self._recipes]
        self._sweep = _sweep_order(running, self._recipes)
        shares = {s.id: share for name, share in (weights or {}).items() for s in select(catalogue, [name])}
        decks = [(s, [recipe for recipe in self._recipes[s.id] if recipe.in_load]) for s in running]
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
        """They must be findable, and removable from a session that did not write them."""
        abilities = self.abilities
        if not (
            "" in self.settings
            and abilities.can_write
            and "delete" in abilities.ops
            and abilities.record_reads
        ):
            return False
        return not abilities.captures("session") & (
            abilities.ops["write"].names | abilities.ops["delete"].names
        )

    @cached_property
    def quiet_calls(self) -> Counter[str]:
        """The calls that the sweep's quiet episodes make one after another, by operation."""
        quiet = (episode for episode in map(self.episode, range(self.sweep_size)) if episode.quiet)
        return Counter(episode.steps[beat[0]].op for episode in quiet for beat in beats(episode.steps))

    def bears_company(self, episode: Episode) -> bool:
        """Whether its verdict is sound beside other traffic, as that of any scenario of the load is."""
        return any(recipe.in_load for recipe in self._recipes.get(episode.scenario, ()))

    def episode(self, number: int) -> Episode:
        if number >= FIRST_WATCHED:
            return self._watched(number)
        if number >= FIRST_STANDING:
            return self._standing(number)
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
            optional=recipe.extra or scenario.optional,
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
        return with_parents(episode, self.abilities)

    def watched(self) -> list[int]:
        """The episodes that each plant a record, for neighbours to probe for as long as the run lasts."""
        return [
            FIRST_WATCHED + place
            for place, name in enumerate(self.abilities.resources)
            if self._watch_across(name)
        ]

    def with_lookalikes(self) -> list[int]:
        """The episodes of the sweep that, between them, cast every lookalike id."""
        return [n for n, (scenario, _) in enumerate(self._sweep) if scenario.id == "lookalike-ids"]

    def briefs(self) -> list[ScenarioBrief]:
        """For each scenario, why it is skipped or what it must cover to pass."""
        ops: dict[str, set[str]] = {}
        for number, (scenario, recipe) in enumerate(self._sweep):
            steps = () if recipe.extra else self.episode(number).steps
            probed = {step.op for step in steps if step.expect in TESTS and not step.optional}
            # A read with no filter for the boundary is watched, but can never give a controlled probe.
            unscoped = {op.name for op in self.abilities.reads if recipe.boundary in op.unscoped}
            ops.setdefault(scenario.id, set()).update(probed - unscoped)
        return [self._brief(scenario, ops.get(scenario.id, set())) for scenario in self._scenarios]

    def _brief(self, scenario: Scenario, ops: set[str]) -> ScenarioBrief:
        required = [
            recipe for recipe in self._recipes.get(scenario.id, []) if not (recipe.optional or recipe.extra)
        ]
        return ScenarioBrief(
            id=scenario.id,
            version=scenario.version,
            skipped=self._skipped.get(scenario.id),
            asked_for=self._asked_for,
            boundaries=[b for b in BOUNDARIES if any(recipe.boundary == b for recipe in required)],
            ops=sorted(ops),
            interleavings=list(dict.fromkeys(recipe.interleaving for recipe in required)),
            optional=scenario.optional,
            untested=[
                f"{resource}: {gap}" if resource else gap
                for resource in dict.fromkeys(
                    recipe.resource for recipe in self._recipes.get(scenario.id, [])
                )
                for gap in scenario.untested(self.settings[resource])
            ],
        )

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

    def _watch_across(self, resource: str) -> Boundary | None:
        setting = self.settings.get(resource)
        if setting is None or lacks_store(setting) or "delete" not in setting.abilities.ops:
            return None
        return next(
            (b for b in guarded(setting, ("tenant", "user")) if f"{b}-isolation" in self._recipes), None
        )

    def _watched(self, number: int) -> Episode:
        resource = list(self.abilities.resources)[number - FIRST_WATCHED]
        setting = self.settings.get(resource) or Setting(
            self.abilities.only(resource), self.population, self.abilities
        )
        boundary = self._watch_across(resource) or "tenant"
        recipe = Recipe(boundary=boundary, resource=resource, distinct=True)
        script = Script(setting, recipe, seeded(self.seed, number), under_load=False)
        write_watched(script, boundary)
        script.qualify()
        episode = Episode(
            number=number,
            scenario=f"{boundary}-isolation",
            phase="standing",
            interleaving="turns",
            cast=tuple(script.cast),
            fixtures=tuple(script.fixtures),
            steps=tuple(script.steps),
        )
        return with_parents(episode, self.abilities, removed=False)

    def _standing(self, number: int) -> Episode:
        return Episode(
            number=number,
            scenario="context-bleed",
            phase="standing",
            interleaving="turns",
            cast=(self.population.seated(number - FIRST_STANDING),),
            fixtures=(Fixture(0, topic=STANDING_TOPIC),),
            steps=(Step(0, "write", "store", 0, carries=0),),
        )


def _has_records(resource: ResourceOps) -> bool:
    return any(op.surface or op.kind == "write" for op in resource.kinds.values())


def _is_plainly_across_tenants(recipe: Recipe) -> bool:
    """These are run once more for each role, since no role excuses crossing a tenant."""
    return (recipe.boundary, recipe.interleaving, recipe.disturbance) == (
        "tenant",
        "turns",
        None,
    ) and not recipe.optional


def _sweep_order(
    scenarios: Sequence[Scenario], recipes: Mapping[str, list[Recipe]]
) -> list[tuple[Scenario, Recipe]]:
    """Gentlest first, since a disturbance may leave damage that would be blamed on whatever follows.

    Within that, what a PASS needs comes early, so that a short `--episodes` covers as much as it can.
    """
    ranked = []
    for place, scenario in enumerate(scenarios):
        covered: set[object] = set()
        for turn, recipe in enumerate(recipes[scenario.id]):
            covers = {recipe.interleaving, recipe.boundary, ("resource", recipe.resource)}
            needed = not covers <= covered and (not (recipe.optional or recipe.extra) or not covered)
            covered |= covers
            rank = 0 if needed else 3 if recipe.disturbance == "abort" else 2 if recipe.disturbance else 1
            ranked.append(((rank, turn, place), scenario, recipe))
    return [(scenario, recipe) for _, scenario, recipe in sorted(ranked, key=lambda entry: entry[0])]
