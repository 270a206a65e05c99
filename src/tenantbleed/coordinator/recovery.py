"""Removes what a run left, from its saved state alone: after a crash, or where the target was down."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tenantbleed.coordinator.backlog import is_standing
from tenantbleed.coordinator.settings import sweep_digest, target_of
from tenantbleed.coordinator.suspects import bystanders, possible_writers
from tenantbleed.engine.access.messages import Made
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.session import RunKeys, open_session
from tenantbleed.model.episodes import number_of
from tenantbleed.model.errors import UsageError
from tenantbleed.model.recovery import Leftover
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import Tally
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.targets.plugins import schedule_for

_CONCURRENCY = 8
_PROBES_FOR_EACH_MISS = 20  # rarer misses are those of an outage or a slow moment
_SENT_AFTER_SAVING = 15.0  # seconds for which a run may have gone on after it last saved its state


class Recovered(NamedTuple):
    failed_teardowns: list[str]
    saw_the_run: bool  # some reply held one of its records


async def recover(plan: Plan, state: RunState, age: float) -> Recovered:
    """Updates `state`, saved `age` seconds ago, with what is still left and with any leak that showed."""
    recovery = state.recovery
    schedule, is_the_runs = _schedule_of(plan, state)
    leftovers = list(_leftovers(schedule, state, is_the_runs))
    if schedule.population.accounts and not all(
        schedule.population.holds(p) for each in leftovers for p in each.cast
    ):
        raise UsageError("the plan has fewer accounts than the run had: use the run's accounts file")
    if leftovers or recovery.given_up:
        leftovers += bystanders(schedule, state, leftovers)
    keys, notes = RunKeys(recovery.namespace, recovery.key), msgspec.convert(recovery.made, list[Made])
    async with open_session(plan, keys, restored=notes) as session:
        session.broker.is_elsewhere = target_of(plan) != state.brief.target
        session.safety.cut_off |= _unproven(state.tally, plan)
        session.on_aside = lambda aside: state.tally.add(session.findings_in(aside, state.elapsed))
        if state.phase != "done":  # its last writes may not show yet
            await asyncio.sleep(max(0.0, session.abilities.window - max(0.0, age - _SENT_AFTER_SAVING)))
        # One at a time where the service mixes callers up, or it would misplace these requests too.
        concurrency = 1 if state.tally.findings else _CONCURRENCY
        remaining = await clean_up(session, leftovers, alone=True, concurrency=concurrency)
    # `given_up` stays as it is: those records were never listed, so nothing can show that they are gone.
    recovery.leftovers, recovery.open, recovery.reserved, recovery.attempts = remaining, [], (0, 0), []
    if not session.failed_teardowns:
        recovery.made = []
    return Recovered(session.failed_teardowns, session.safety.has_seen_a_record)


def _unproven(tally: Tally, plan: Plan) -> set[str]:
    """The operations in which the run's owners were not seen to find their records as a rule."""
    missed, controlled = Counter[str](), Counter[str]()
    for scenario in tally.scenarios.values():
        missed.update(scenario.failed_controls)
        for boundary_and_op, probes in scenario.controlled.items():
            controlled[boundary_and_op.partition(" ")[2]] += probes
    return {op for op in plan.ops if missed[op] * _PROBES_FOR_EACH_MISS >= controlled[op]}


def _schedule_of(plan: Plan, state: RunState) -> tuple[Schedule, bool]:
    """With whether it is the run's own, which another release or an edited plan may not give."""
    recovery = state.recovery
    load = replace(
        plan.load,
        scenarios=tuple(recovery.scenarios),
        interleavings=tuple(recovery.interleavings),
        disturbances=recovery.disturbances,
        weights=recovery.weights,
        resources=tuple(state.brief.settings.get("resources", ())),
    )
    try:
        schedule = schedule_for(replace(plan, load=load), state.seed)
    except UsageError:  # the run named a scenario that is no longer there
        return Schedule(plan, state.seed), False
    return schedule, sweep_digest(schedule) == recovery.schedule


def _leftovers(schedule: Schedule, state: RunState, is_the_runs: bool) -> Iterator[Leftover]:
    recovery = state.recovery
    listed = {leftover.serial for leftover in recovery.leftovers}
    reserved = [n for n in range(*recovery.reserved) if n < state.brief.sweep_episodes or schedule.has_load]
    unheard = [
        Leftover(serial) for serial in dict.fromkeys([*recovery.open, *reserved]) if serial not in listed
    ]
    for leftover in (*recovery.leftovers, *unheard):
        if leftover.cast:
            yield leftover
        elif is_the_runs or is_standing(leftover.serial):
            whole = Leftover.of(schedule.episode(number_of(leftover.serial)), leftover.serial)
            fixtures = whole.fixtures if leftover.fixtures is None else leftover.fixtures
            yield replace(whole, fixtures=fixtures, ids=leftover.ids, captures=leftover.captures)
        else:
            yield from possible_writers(schedule, state, replace(leftover, queued=True))
    yield from (attempt.leftover() for attempt in recovery.attempts)
