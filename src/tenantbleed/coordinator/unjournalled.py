"""Turns the bare episode numbers in the state of a run that had no journal into leftovers with callers."""

from collections.abc import Iterator

from msgspec.structs import replace

from tenantbleed.migrations.writers import Seats, drawn_lookalike, drawn_writers
from tenantbleed.model.episodes import (
    FIRST_STANDING,
    FIRST_WATCHED,
    STANDING_TOPIC,
    Fixture,
    Principal,
    number_of,
)
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.run_state import RunState
from tenantbleed.model.vocabulary import Scope
from tenantbleed.scenarios.lookalike_ids import pairs_under_load, usable_pairs
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.parents import parent_fixture

_TOPICS, _TOPICS_OF_A_SWEEPS_OWNER = 3, 12


def with_callers(schedule: Schedule, state: RunState) -> Iterator[Leftover]:
    recovery = state.recovery
    listed = {leftover.serial for leftover in recovery.leftovers}
    unheard = dict.fromkeys([*recovery.open, *range(*recovery.reserved)])
    for leftover in (*recovery.leftovers, *(Leftover(serial) for serial in unheard if serial not in listed)):
        yield from [leftover] if leftover.cast else _guesses(schedule, state, replace(leftover, queued=True))
    yield from (attempt.leftover() for attempt in recovery.attempts)


def _guesses(schedule: Schedule, state: RunState, leftover: Leftover) -> Iterator[Leftover]:
    """One leftover for each caller who may have written in the episode, and each kind of record."""
    number, abilities = number_of(leftover.serial), schedule.abilities
    in_load = state.brief.sweep_episodes <= number < FIRST_STANDING
    kinds: list[tuple[str, Scope]] = [
        (name, "user") for name, each in abilities.resources.items() if each.written
    ]
    if FIRST_STANDING <= number < FIRST_WATCHED:  # only a plan with top-level operations had these
        cast = (Principal(*divmod(number - FIRST_STANDING, max(schedule.population.sizes))),)
        described = (Fixture(0, topic=STANDING_TOPIC),)
        yield replace(leftover, fixtures=[0], cast=cast, described=described)
        return
    kinds += [(name, "session") for name, each in abilities.resources.items() if each.can_scope]
    writers = list(_writers(schedule, state.seed, number, in_load))
    in_sessions = {principal for principal, is_in_session in writers if is_in_session}
    for place, principal in enumerate(dict.fromkeys(principal for principal, _ in writers)):
        least = _TOPICS if in_load or place else _TOPICS_OF_A_SWEEPS_OWNER
        topics = range(max([least, *(fixture + 1 for fixture in leftover.ids)]))
        for resource, scope in (kind for kind in kinds if kind[1] == "user" or principal in in_sessions):
            fixtures = [Fixture(0, scope, topic, resource=resource) for topic in topics]
            fixtures += [parent_fixture(abilities, 0, parent) for parent in abilities.of(resource).parents]
            yield replace(leftover, fixtures=None, cast=(principal,), described=tuple(fixtures))


def _writers(schedule: Schedule, seed: int, number: int, in_load: bool) -> Iterator[tuple[Principal, bool]]:
    population, settings = schedule.population, list(schedule.settings.values())
    seats = Seats(schedule.abilities.plan, population.sizes, population.accounts)
    yield from drawn_writers(seats, seed, number, in_load=in_load)
    if population.accounts:
        return
    pairs = [each for setting in settings for each in usable_pairs(setting).values()]
    if in_load and (deck := [each for setting in settings for each in pairs_under_load(setting)]):
        pairs = [drawn_lookalike(deck, seed, number)]
    for alike in pairs:
        yield alike.left, True
        if not alike.right.is_wildcard:
            yield alike.right if alike.right.session_id else replace(alike.right, session=2), True
