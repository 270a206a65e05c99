"""Gives each caller of an episode the parents that its requests name: made first, and deleted last."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tenantbleed.model.episodes import Episode, Fixture, Step, parent_of
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.slots import Slot
from tenantbleed.schedule.crossings import OWN_RECORD, placements, sources_of
from tenantbleed.schedule.interleavings import rearranged

_FIRST_TOPIC = 100


def parent_fixture(abilities: Abilities, owner: int, resource: str) -> Fixture:
    topic = _FIRST_TOPIC + list(abilities.resources).index(resource)
    return Fixture(owner, topic=topic, resource=resource, is_parent=True, distinct=True)


def parents_needed(
    episode: Episode, steps: Iterable[Step], abilities: Abilities
) -> Iterator[tuple[int, str]]:
    """Actors and resources, each after its own parents."""
    for step in steps:
        op = abilities.ops[step.op]
        fixture = None if step.fixture is None else episode.fixtures[step.fixture]
        for each in placements(abilities, episode, step):
            named = sources_of(abilities, op, Slot(each.slot, each.template))
            for resource in abilities.resources.keys() & {
                op.resource if n == OWN_RECORD else n for n in named
            }:
                yield from ((each.lender, name) for name in (*abilities.of(resource).parents, resource))
        for resource in abilities.of(op.resource).parents if step.expect == "store" else op.parents:
            actor = fixture.lender if fixture and resource in step.borrows else step.actor
            if not episode.cast[actor].is_wildcard and not (fixture and fixture.resource == resource):
                yield from ((actor, each) for each in (*abilities.of(resource).parents, resource))


def with_parents(episode: Episode, abilities: Abilities, *, removed: bool = True) -> Episode:
    episode, first = replace(episode), len(episode.fixtures)
    for actor, resource in parents_needed(episode, episode.steps, abilities):
        if parent_of(episode, actor, resource) is None:
            episode.fixtures += (parent_fixture(abilities, actor, resource),)
    if len(episode.fixtures) == first:
        return episode
    stores, removes = list[Step](), list[Step]()
    for slot, parent in enumerate(episode.fixtures[first:], first):
        kinds, optional = abilities.of(parent.resource).kinds, bool(episode.cast[parent.owner].lookalike)
        stores.append(Step(parent.owner, kinds["write"].name, "store", slot, carries=slot, optional=optional))
        if removed and "delete" in kinds:
            removes.insert(0, Step(parent.owner, kinds["delete"].name, "remove", slot, optional=optional))
    size, steps = len(episode.steps), [*episode.steps, *stores, *removes]
    order = [*range(size, size + len(stores)), *range(size), *range(size + len(stores), len(steps))]
    return replace(episode, steps=rearranged(steps, order))
