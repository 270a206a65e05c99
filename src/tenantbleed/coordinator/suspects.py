"""Where else a run's records may be: with callers whom no report of an episode names."""

from collections.abc import Iterator
from itertools import chain, product

from msgspec.structs import replace

from tenantbleed.engine.cleanup import search_as
from tenantbleed.model.episodes import FIRST_STANDING, TEMPORARY_USER, Fixture, Principal, number_of
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.run_state import RunState
from tenantbleed.model.vocabulary import Boundary, Scope
from tenantbleed.scenarios.lookalike_ids import pairs_under_load, usable_pairs
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.parents import parent_fixture
from tenantbleed.schedule.population import spare_users
from tenantbleed.schedule.seeding import pick, seeded

_MOST_USERS_SEARCHED = 512
_MOST_EPISODES_SEARCHED = 500
_TOPICS, _TOPICS_OF_A_SWEEPS_OWNER = 3, 12
_ACROSS: tuple[Boundary, ...] = ("tenant", "user", "session")


def may_misplace_writes(state: RunState) -> bool:
    """Data crossed between callers, and some owner could not find what it had written."""
    crossed = any(fingerprint.startswith("context-bleed:") for fingerprint in state.tally.findings)
    return crossed and any(scenario.failed_controls for scenario in state.tally.scenarios.values())


def bystanders(schedule: Schedule, state: RunState, leftovers: list[Leftover]) -> list[Leftover]:
    """A write that landed with the wrong caller, or that went unlisted, can be found only as its holder."""
    population, recovery = schedule.population, state.recovery
    if not (state.tally.findings or recovery.given_up) or population.users > _MOST_USERS_SEARCHED:
        return []
    serials = [FIRST_STANDING + seat for seat in population.seats()]
    if may_misplace_writes(state):
        reach, leased = 2 * state.brief.settings.get("concurrency", 1), recovery.reserved[0]
        astray = [number_of(leftover.serial) for leftover in leftovers if leftover.ids]
        beside = {near for n in astray for near in range(max(0, n - reach), min(n + reach, leased))}
        serials += [*schedule.with_lookalikes(), *sorted(beside)[:_MOST_EPISODES_SEARCHED]]
    listed = {leftover.serial for leftover in leftovers}
    episodes = {serial: schedule.episode(serial) for serial in serials if serial not in listed}
    return [search_as(n, each.cast, schedule.abilities, each.fixtures[0]) for n, each in episodes.items()]


def possible_writers(schedule: Schedule, state: RunState, leftover: Leftover) -> Iterator[Leftover]:
    """For an episode that cannot be regenerated: one leftover for each caller who may have written in it.

    In every release an episode's writers follow from the first few draws of its seed, whatever its
    scenario. tests/coordinator/test_suspects.py holds the schedule to that.
    """
    number = number_of(leftover.serial)
    in_sweep = number < state.brief.sweep_episodes
    abilities = schedule.abilities
    kinds: list[tuple[str, Scope]] = [
        (name, "user") for name, each in abilities.resources.items() if each.written
    ]
    kinds += [(name, "session") for name, each in abilities.resources.items() if each.can_scope]
    writers = list(_writers(schedule, state.seed, number, in_sweep))
    in_sessions = {principal for principal, boundary in writers if boundary == "session"}
    for place, principal in enumerate(dict.fromkeys(principal for principal, _ in writers)):
        least = _TOPICS_OF_A_SWEEPS_OWNER if in_sweep and not place else _TOPICS
        topics = range(max([least, *(fixture + 1 for fixture in leftover.ids)]))
        for resource, scope in (kind for kind in kinds if kind[1] == "user" or principal in in_sessions):
            described = [Fixture(0, scope, topic, resource=resource) for topic in topics]
            described += [parent_fixture(abilities, 0, parent) for parent in abilities.of(resource).parents]
            yield replace(leftover, fixtures=None, cast=(principal,), described=tuple(described))


def _writers(
    schedule: Schedule, seed: int, number: int, in_sweep: bool
) -> Iterator[tuple[Principal, Boundary]]:
    """Each with the narrowest boundary that its records may have been kept within."""
    population, settings = schedule.population, list(schedule.settings.values())
    # Under load the scenario and its recipe are drawn first, and a deletion's patience after them.
    for skipped, boundary in product([0] if in_sweep else [2, 3], filter(population.spans, _ACROSS)):
        rng = seeded(seed, number)
        for _ in range(skipped):
            rng.random()
        owner = population.owner(rng, boundary)
        pair = [owner, population.neighbour(rng, owner, boundary, session=2)]
        drawn = pair + spare_users(
            schedule.abilities.plan, population, rng, pair[: 1 + (boundary != "session")]
        )
        if schedule.abilities.is_revoke("revoke"):
            offered = population.offered()
            drawn += [*offered, *(Principal(each.tenant, 0) for each in offered)]
            drawn += [] if population.accounts else [Principal(owner.tenant, TEMPORARY_USER, 2)]
        yield from ((principal, boundary) for principal in drawn)
    if population.accounts:
        yield from ((each, "tenant") for each in chain.from_iterable(population.role_pairs().values()))
        return
    pairs = [each for setting in settings for each in usable_pairs(setting).values()]
    if not in_sweep and (deck := [each for setting in settings for each in pairs_under_load(setting)]):
        rng = seeded(seed, number)
        rng.random()
        pairs = [pick(rng, deck)]
    for alike in pairs:
        yield alike.left, "session"
        if not alike.right.is_wildcard:
            yield alike.right if alike.right.session_id else replace(alike.right, session=2), "session"
