"""Clean-up must find an episode's writers without regenerating it, so no scenario may cast others."""

from unittest.mock import Mock

import pytest

from tenantbleed.coordinator.suspects import possible_writers
from tenantbleed.model.recovery import Leftover
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.shapes import UNSHARED_EPISODES
from tests.support.plan_shapes import drawn_plan


@pytest.mark.parametrize("seed", range(12))
def test_every_write_is_among_those_that_the_seed_alone_gives(seed):
    schedule = Schedule(drawn_plan(seed), seed)
    state = Mock(seed=seed, brief=Mock(sweep_episodes=schedule.sweep_size))
    first_shared = schedule.sweep_size + UNSHARED_EPISODES
    load = [*range(schedule.sweep_size, schedule.sweep_size + 100), *range(first_shared, first_shared + 150)]
    for number in [*range(schedule.sweep_size), *(load if schedule.has_load else [])]:
        episode = schedule.episode(number)
        guessed = {
            (guess.cast[0], fixture.scope, fixture.topic)
            for guess in possible_writers(schedule, state, Leftover(number))
            for fixture in guess.described
        }
        for slot in Leftover.of(episode, number).fixtures:
            fixture = episode.fixtures[slot]
            assert (episode.cast[fixture.owner], fixture.scope, fixture.topic) in guessed, episode
