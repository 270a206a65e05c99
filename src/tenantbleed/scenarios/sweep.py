"""Which recipes the sweep runs, and in what order."""

from collections.abc import Collection, Hashable, Sequence

from tenantbleed.model.op_names import kind_of
from tenantbleed.plan.abilities import Abilities
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.schedule.population import Population
from tenantbleed.schedule.script import Recipe

Item = tuple[Scenario, Recipe]

_RESOURCES_PER_ODDITY = 3


def sweep_of(items: Sequence[Item], sparing: Collection[str]) -> list[Item]:
    return _in_order(_spread(_few_for(sparing, items)))


def sparing_resources(abilities: Abilities, population: Population, chosen: Sequence[str]) -> list[str]:
    """The resources whose every episode leaves a record behind: one of theirs, or a parent."""
    lasting = [name for name in chosen if any(map(abilities.stays, (name, *abilities.of(name).parents)))]
    # Where nothing else can be written, and the run made up its callers, these records are all that it tests.
    is_all_there_is = not any(abilities.of(name).can_write for name in chosen if name not in lasting)
    return [] if is_all_there_is and not population.accounts else lasting


def _is_odd(recipe: Recipe) -> bool:
    """Odd ids and spoilt requests test code that most routes share, such as middleware and pools."""
    return recipe.has_odd_ids or recipe.disturbance not in (None, "anonymous")


def _is_plain(scenario: Scenario, recipe: Recipe) -> bool:
    return scenario.is_plain(recipe) and recipe.interleaving == "turns" and not _is_odd(recipe)


def _few_for(sparing: Collection[str], items: Sequence[Item]) -> list[Item]:
    """Such a resource keeps its plain and vital tries, and one of each scenario and interleaving."""
    kept, seen = [], set[tuple[str, str]]()
    for scenario, recipe in items:
        tries = {(recipe.resource, scenario.id), (recipe.resource, recipe.interleaving)}
        is_new = not (tries <= seen or recipe.optional or _is_odd(recipe))
        if recipe.resource not in sparing or is_new or recipe.is_vital or _is_plain(scenario, recipe):
            kept.append((scenario, recipe))
            seen |= tries
    return kept


def _spread(items: Sequence[Item]) -> list[Item]:
    """Each oddity is tried on a few resources, and the next oddity on the next few. The load tries all."""
    alike: dict[Hashable, list[int]] = {}
    has_burst: set[str] = set()
    for place, (scenario, recipe) in enumerate(items):
        # A burst finds state that the framework shares, so a resource's further ones count as oddities.
        is_further_burst = recipe.interleaving == "burst" and recipe.resource in has_burst
        if recipe.interleaving == "burst":
            has_burst.add(recipe.resource)
        if is_further_burst or _is_odd(recipe):
            how = (recipe.interleaving, recipe.boundary, recipe.disturbance, recipe.variant)
            alike.setdefault((scenario.id, kind_of(recipe.op or ""), how), []).append(place)
    dropped: set[int] = set()
    for turn, places in enumerate(alike.values()):
        first = turn * _RESOURCES_PER_ODDITY % len(places)
        dropped.update((places[first:] + places[:first])[_RESOURCES_PER_ODDITY:])
    return [item for place, item in enumerate(items) if place not in dropped]


def _in_order(items: Sequence[Item]) -> list[Item]:
    """The plain tries of every resource come first, since most faults need no more.

    Then comes what else a PASS needs, so that a short `--episodes` covers as much as it can. Disturbances
    come last, as one may leave damage that would be blamed on whatever follows.
    """
    covered: dict[str, set[object]] = {}
    turns: dict[Hashable, int] = {}
    ranks = []
    for scenario, recipe in items:
        so_far = covered.setdefault(scenario.id, set())
        covers = {recipe.interleaving, recipe.boundary, ("resource", recipe.resource)}
        is_needed = not covers <= so_far and not (recipe.optional and so_far)
        so_far |= covers
        rank = 1 if is_needed else 4 if recipe.disturbance == "abort" else 3 if recipe.disturbance else 2
        rank = 0 if _is_plain(scenario, recipe) else rank
        # Every resource has its first episode of a scenario before any has its second.
        queue = (rank, scenario.id, recipe.resource)
        turns[queue] = turns.get(queue, 0) + 1
        ranks.append((rank, turns[queue]))
    return [items[place] for place in sorted(range(len(items)), key=ranks.__getitem__)]
