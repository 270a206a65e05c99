"""Removes what a command left, from what it saved: after a crash, or where the target was down."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from tenantbleed.coordinator.settings import target_of
from tenantbleed.coordinator.unjournalled import with_callers
from tenantbleed.engine.access.messages import Made
from tenantbleed.engine.anchor import Anchor
from tenantbleed.engine.cleanup import clean_up, search_as
from tenantbleed.engine.journal import Journal
from tenantbleed.engine.session import RunKeys, Session, open_session
from tenantbleed.model.episodes import FIRST_STANDING, STANDING_TOPIC, Fixture
from tenantbleed.model.errors import UsageError
from tenantbleed.model.recovery import Entry, Recovery
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import Tally
from tenantbleed.plan.abilities import window_of
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.schedule import Schedule

_CONCURRENCY = 8
_PROBES_FOR_EACH_MISS = 20  # rarer misses are those of an outage or a slow moment
_SENT_AFTER_SAVING = 15.0  # seconds for which a run may have gone on after it last saved its state
_MOST_USERS_SEARCHED = 512


class Recovered(NamedTuple):
    failed_teardowns: list[str]
    saw_the_run: bool  # some reply held one of its records


async def recover_run(plan: Plan, state: RunState, age: float) -> Recovered:
    """Updates `state`, saved `age` seconds ago, with what is still left and with any leak that showed."""
    recovery = state.recovery
    chosen = [name for name in state.brief.settings.get("resources", ()) if name in plan.resources]
    schedule = Schedule(plan, state.seed, resources=chosen)
    population, leftovers = schedule.population, list(with_callers(schedule, state))
    # A write that landed with the wrong caller, or that went unlisted, can be found only as its holder.
    is_astray = bool(recovery.given_up or (leftovers and state.tally.findings))
    for seat in population.seats() if is_astray and population.users <= _MOST_USERS_SEARCHED else ():
        like = Fixture(0, topic=STANDING_TOPIC)
        leftovers.append(
            search_as(FIRST_STANDING + seat, [population.seated(seat)], schedule.abilities, like)
        )
    recovery.leftovers, recovery.open, recovery.reserved, recovery.attempts = leftovers, [], (0, 0), []

    def prepare(session: Session) -> None:
        session.broker.is_elsewhere = target_of(plan) != state.brief.target
        session.safety.cut_off |= _unproven(state.tally, plan)
        session.on_extra_reply = lambda extra: state.tally.add(session.findings_in(extra, state.elapsed))

    # The last writes of a run that crashed may not show yet.
    wait = schedule.abilities.window - max(0.0, age - _SENT_AFTER_SAVING) if state.phase != "done" else 0.0
    # One at a time where the service mixes callers up, or it would misplace these requests too.
    return await _recover(plan, recovery, prepare, wait, 1 if state.tally.findings else _CONCURRENCY)


async def recover_journal(plan: Plan, journal: Journal) -> tuple[Recovery, Recovered]:
    """For a command that had no run directory. Gives what is still left."""
    entries: list[Entry] = journal.read(Entry)
    if not entries or (heading := entries[0].heading) is None:
        raise UsageError(f"{journal.path} is not the journal of a command.")
    if heading.target != target_of(plan):
        raise UsageError(f"the command went to {heading.target}, not to {target_of(plan)}: use its plan.")
    recovery = Recovery(namespace=heading.namespace, key=heading.key)
    recovery.take_in(entries)
    return recovery, await _recover(plan, recovery, lambda _: None, window_of(plan), 1)


async def _recover(
    plan: Plan, recovery: Recovery, prepare: Callable[[Session], None], wait: float, concurrency: int
) -> Recovered:
    keys, notes = RunKeys(recovery.namespace, recovery.key), msgspec.convert(recovery.made, list[Made])
    async with open_session(plan, keys, restored=notes) as session:
        broker, population = session.broker, session.population
        broker.is_same_database = False
        if population.accounts and not all(population.holds(p) for e in recovery.leftovers for p in e.cast):
            broker.is_elsewhere = True
            raise UsageError("the plan has fewer accounts than the run had: use the run's accounts file")
        prepare(session)
        await asyncio.sleep(max(0.0, wait))
        # `given_up` stays as it is: those records were never listed, so nothing can show that they are gone.
        recovery.leftovers = await clean_up(session, recovery.leftovers, alone=True, concurrency=concurrency)
        if recovery.anchor is None:
            broker.is_same_database = session.safety.has_seen_a_record
        elif not broker.is_elsewhere:
            await Anchor(session, broker, partial(setattr, recovery, "anchor"), recovery.anchor).check()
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
