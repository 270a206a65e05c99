"""Episodes that share a shape: still a pure function of their number, and as sound as written ones."""

from collections import Counter
from itertools import combinations

import pytest

from tenantbleed.model.episodes import Principal
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.seeding import seeded
from tenantbleed.schedule.shapes import UNSHARED_EPISODES, recast
from tests.support.plan_shapes import accounts, drawn_plan, plan_of


def shared(schedule, count, after=0):
    first = schedule.sweep_size + UNSHARED_EPISODES + after
    return [schedule.episode(number) for number in range(first, first + count)]


def relations(cast):
    return [
        (a.tenant == b.tenant, a.user == b.user, a.session == b.session) for a, b in combinations(cast, 2)
    ]


def test_an_episode_does_not_depend_on_which_were_made_before_it():
    episodes, another_worker = shared(Schedule(plan_of(), 1), 600), Schedule(plan_of(), 1)
    assert [another_worker.episode(each.number) for each in episodes[::-7]] == episodes[::-7]


@pytest.mark.parametrize("seed", range(12))
def test_a_new_cast_has_the_relations_that_the_script_wrote(seed):
    schedule = Schedule(plan := drawn_plan(seed), seed)
    for number in range(schedule.sweep_size) if not plan.identities.accounts else ():
        cast = schedule.episode(number).cast
        for boundary in (None, *filter(schedule.population.spans, ("tenant", "user", "session"))):
            again = recast(cast, boundary, plan, schedule.population, seeded(number))
            assert relations(again) == relations(cast), (cast, boundary)


def test_a_shape_keeps_the_relations_of_its_cast_and_moves_through_every_user():
    schedule, by_shape = Schedule(plan_of(), 1), {}
    for episode in shared(schedule, 3000):
        by_shape.setdefault(id(episode.steps), []).append(episode)
    assert len(by_shape) < 1500
    for first, *others in by_shape.values():
        assert all(relations(each.cast) == relations(first.cast) for each in others)
    most_used = max(by_shape.values(), key=len)
    assert len({episode.cast for episode in most_used}) > 1
    owners = {(each.cast[0].tenant, each.cast[0].user) for same in by_shape.values() for each in same}
    assert owners >= {(t, u) for t, size in enumerate(schedule.population.sizes) for u in range(size)}


def test_episodes_that_need_a_user_to_themselves_get_different_ones():
    schedule = Schedule(plan_of(), 1, scenarios=["integrity"])
    users = Counter(episode.cast[0].user for episode in shared(schedule, 200))
    assert min(users) >= max(schedule.population.sizes)
    assert len(users) > 150


def test_a_long_load_goes_on_to_new_shapes():
    schedule = Schedule(plan_of(), 1, scenarios=["tenant-isolation"], interleavings=["shuffle"])
    early, late = shared(schedule, 50), shared(schedule, 50, after=10_000)
    assert {id(each.steps) for each in early}.isdisjoint(id(each.steps) for each in late)


def test_existing_accounts_are_cast_by_the_script_each_time():
    plan = plan_of(sections=accounts("a/ann", "a/al", "b/bo"))
    episodes = shared(Schedule(plan, 1, scenarios=["tenant-isolation"]), 100)
    assert len({id(each.steps) for each in episodes}) == 100


@pytest.mark.parametrize(
    "odd", [Principal(0, 0, user_id="{ns}x"), Principal(9999, 0), Principal(0, 1, lookalike=3)]
)
def test_a_cast_with_a_chosen_id_is_not_moved(odd):
    plan, cast = plan_of(), (Principal(1, 0), odd)
    population = Schedule(plan, 1).population
    assert {recast(cast, "tenant", plan, population, seeded(number)) for number in range(20)} == {cast}
