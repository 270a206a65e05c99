import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenantbleed.schedule.orders import round_robin, shuffled


@st.composite
def items(draw):
    actors = draw(st.lists(st.integers(-1, 4), max_size=14))
    after = [
        draw(st.sets(st.integers(0, item - 1), max_size=2)) if item else () for item in range(len(actors))
    ]
    return actors, after


@given(items(), st.integers())
def test_any_merge_keeps_each_actors_order_and_every_dependency(given_items, seed):
    actors, after = given_items
    for order in (round_robin(actors, after), shuffled(actors, after, random.Random(seed))):
        assert sorted(order) == list(range(len(actors)))
        for position, item in enumerate(order):
            own = {earlier for earlier in range(item) if actors[earlier] == actors[item]}
            assert own | set(after[item]) <= set(order[:position])


def test_round_robin_alternates_and_passes_over_an_actor_that_must_wait():
    assert round_robin([7, 7, 7, 2, 2], [()] * 5) == [0, 3, 1, 4, 2]
    assert round_robin([7, 7, 7, 2, 2], [(), (), (), [1], ()]) == [0, 1, 3, 2, 4]


def test_shuffles_reach_every_order_of_a_small_episode():
    rng = random.Random(0)
    assert len({tuple(shuffled([0, 0, 1, 1], [()] * 4, rng)) for _ in range(300)}) == 6


def test_a_shuffle_depends_on_the_generators_floats_alone():
    draws = [0.9, 0.1, 0.0, 0.2]  # The second actor leads, and one change point follows the second item.
    rng = SimpleNamespace(random=iter(draws).__next__)
    assert shuffled([0, 0, 0, 1, 1, 1], [()] * 6, rng) == [3, 4, 0, 1, 2, 5]


@pytest.mark.parametrize("after", [[(), [1]], [[1], ()], [(), [-1]], [()]])
def test_impossible_dependencies_are_refused(after):
    with pytest.raises(ValueError, match="item"):
        round_robin([0, 1], after)
