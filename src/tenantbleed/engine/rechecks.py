"""Second looks, taken when the judge would accuse the service of what may have a harmless cause.

A record that went or changed may have been evicted, merged or reset away. So that is a finding only if the
same steps do it again to a fresh record, and an older twin that they do not touch is spared. A change that
has not shown may be in an index that lags for everything. So that is a finding only if a later write shows
first.
"""

from time import perf_counter
from typing import NamedTuple

from msgspec.structs import replace

from tenantbleed.engine.recheck_memory import Suspicion
from tenantbleed.engine.repeated_ids import shares_replies
from tenantbleed.engine.request import Mode
from tenantbleed.engine.runner import Runner
from tenantbleed.judge.kinds import SHARED_REPLY
from tenantbleed.model.episodes import FIRST_WATCHED, Step, number_of
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event, History
from tenantbleed.model.markers import MOST_FIXTURES
from tenantbleed.model.tally import count
from tenantbleed.scenarios.catalogue import KINDS, scenario_named
from tenantbleed.scenarios.observations import LAGS
from tenantbleed.scenarios.verdict import judge

FORGETS = "a record went, and the plan says that the service forgets"
EVICTS = "a record went, but so did one that nothing touched, as under a quota or an expiry"
UNREPEATED = "a record went or changed, but not when the same steps were repeated on a fresh one"
MERGED = "a record went or changed, after the service had merged two of its owner's writes"
CAME_BACK = "a record did not show for a while, and then showed again"
UNCHECKED = "a record went or changed, and no fresh one could be written to try that again"
CHANCE = "two replies had one id, which fresh questions did not bear out"

_REPEATS, _REPEATS_AMID_CHANCE = 2, 3  # the second under load, or where records have gone by themselves
_MISSES_AT_A_RACE = 4  # any other repeat must work every time
_AGE_MARGIN = 2  # a store that expires records in rounds may keep one for twice as long as another
_LONGEST_WAIT = 30.0
_REREADS = 4  # replicas may disagree


def needs_recheck(step: Step, event: Event) -> bool:
    """Whether this last try at a step could be the ground of an accusation."""
    if step.expect == "gone":
        return event.found or step.settle
    is_missing = step.expect in ("keep", "find") and not event.found
    return not step.compares and (is_missing or step.expect == "inspect")


async def recheck(run: Runner) -> None:
    """Puts in `explained` each step whose violation does not stand."""
    memory = run.session.rechecks
    for violation in judge(run.session.abilities, run.history()).violations:
        if KINDS[violation.code].name == SHARED_REPLY.name:
            why = None if await shares_replies(run, violation) else CHANCE
        elif _suspicion(violation) in memory.confirmed or not _is_owners_own_word(run, violation):
            continue
        else:
            step, event = run.episode.steps[violation.event.step], violation.event
            is_late = step.expect == "gone" or (step.expect == "find" and _still_shown(run, step, [event]))
            async with run.alone():
                why = await (_why_it_is_late if is_late else _why_it_went)(run, violation, step)
            if why is None:
                memory.confirmed.add(_suspicion(violation))
            elif why != FORGETS:
                count(run.session.meter.tally.warnings, why)
        if why:
            run.explained[violation.event.step] = why


def _suspicion(violation: Violation) -> Suspicion:
    return violation.code, violation.op, violation.slot


def _is_owners_own_word(run: Runner, violation: Violation) -> bool:
    """Whether it rests only on what the owner saw of its record. Another caller's text proves itself."""
    episode, event, mark = run.episode, violation.event, violation.mark
    step, scenario = episode.steps[event.step], scenario_named(episode.scenario)
    if step.fixture not in run.owned.records or event.overwritten or (scenario and scenario.revokes):
        return False
    owner, reader = episode.cast[episode.fixtures[step.fixture].owner], episode.cast[step.actor]
    if len({(each.tenant, each.user) for each in (owner, reader, mark or owner)}) > 1:
        return False
    if step.compares or KINDS[violation.code].shows_in_one_reply:  # a view has a second look of its own
        return False
    return step.expect in ("keep", "find", "gone") or (step.expect == "inspect" and step.kind != "ask")


class _Twin(NamedTuple):
    """A fresh copy of the record that a step reads, in fresh parents."""

    run: Runner
    read: Step  # the accusing read, of the copy
    writes: list[Step]
    failure: Event | None  # of a write

    @classmethod
    async def write(cls, run: Runner, step: Step, *, with_siblings: bool = True) -> "_Twin":
        """Its owner's other records are written too by default, since they may be what evicts it."""
        episode, first = run.episode, run.owned.records[step.fixture or 0].fixtures[0]
        user, actors, fixtures = run.binding.users[step.actor], len(episode.cast), len(episode.fixtures)
        writes = [
            Step(s.actor, s.op, "store", s.fixture, carries=s.carries, optional=True)
            for s in episode.steps
            if s.expect == "store" and s.kind == "write" and run.binding.users[s.actor] == user
            if episode.fixtures[s.fixture or 0].target is None
            if with_siblings or s.fixture == first or episode.fixtures[s.fixture or 0].is_parent
        ]
        history = await run.again(writes)
        read = Step(actors + step.actor, step.op, "keep", fixtures + first, optional=True)
        failure = next((event for event in history.events if event.outcome != "ok"), None)
        return cls(run, read, list(history.episode.steps), failure)

    @property
    def is_stored(self) -> bool:
        return self.read.fixture in self.run.owned.records

    async def shows(self, patience: float = 0.0) -> bool:
        deadline, pause = perf_counter() + patience, self.run.session.plan.consistency.interval
        while self.is_stored and not self.run.session.stopping:
            if (event := (await self.run.send_extra(self.read)).event) and event.found:
                return True
            if perf_counter() >= deadline:
                break
            await self.run.rest(min(pause, deadline - perf_counter()))
            pause *= 1.5
        return False

    async def remove(self) -> None:
        run = self.run
        for write in reversed(self.writes):
            delete = run.session.abilities.of(run.session.abilities.ops[write.op].resource).kinds.get(
                "delete"
            )
            if delete and write.fixture in run.owned.records:
                await run.send_extra(Step(write.actor, delete.name, "remove", write.fixture, optional=True))


def _has_room(run: Runner) -> bool:
    """Each repeat copies the episode's fixtures, and a marker can number only so many."""
    return len(run.episode.fixtures) <= MOST_FIXTURES // 2 and not run.session.stopping


async def _why_it_went(run: Runner, violation: Violation, step: Step) -> str | None:
    resource = run.session.abilities.of(run.episode.fixtures[step.fixture or 0].resource)
    unsteady, is_load = run.session.rechecks.unsteady, run.mode is Mode.LOAD
    if resource.forgets and not violation.event.found and (is_load or violation.cause is None):
        return FORGETS
    # Chance repeats anything in the end, so the load gets one second look. The sweep has had its own.
    if is_load and resource.name in unsteady:
        return unsteady[resource.name]
    why: str | None
    if _was_merged(run.history(), violation):
        why = MERGED
    elif number_of(run.binding.serial) >= FIRST_WATCHED or step.age:
        why = None if await _older_record_stays(run, violation, step) else EVICTS
    else:
        why = await _repeat_beside_a_twin(run, violation, step)
    if why is None and not violation.event.found and any(e.found for e in await _read_again(run, step)):
        why = CAME_BACK
    if why:
        unsteady[resource.name] = why
    return why


async def _older_record_stays(run: Runner, violation: Violation, step: Step) -> bool:
    """For a record that was kept for a background job. That cannot be repeated, so it has its own twin."""
    fixtures = run.episode.fixtures
    older = [
        n for n in range(step.fixture or 0) if fixtures[n].owner == step.actor and not fixtures[n].is_parent
    ]
    is_rewritten = run.session.abilities.ops[step.op].by_id and violation.event.size > 0
    if not older or is_rewritten or fixtures[older[0]].resource in run.session.rechecks.unsteady:
        return False
    return any(event.found for event in await _read_again(run, replace(step, fixture=older[0])))


async def _repeat_beside_a_twin(run: Runner, violation: Violation, step: Step) -> str | None:
    """None if it happens again, and only to records that the steps could have reached."""
    if not _has_room(run):
        return UNCHECKED
    twin, window = await _Twin.write(run, step), run.session.abilities.window
    try:
        if not twin.is_stored:
            return None if _was_accepted_outright(run, violation, twin) else UNCHECKED
        began = perf_counter()
        if not await _repeats(run, violation, run.episode.fixtures[step.fixture or 0].resource):
            return UNREPEATED
        if await twin.shows(window):
            return None
    finally:
        await twin.remove()
    if run.mode is Mode.LOAD or not _has_room(run):
        return EVICTS
    # The steps may reach all of the owner's records. If so, a twin outlives them when they are left out.
    age, twin = min(_AGE_MARGIN * (perf_counter() - began), _LONGEST_WAIT), await _Twin.write(run, step)
    try:
        await run.rest(age)
        return None if await twin.shows(window) else EVICTS
    finally:
        await twin.remove()


def _was_accepted_outright(run: Runner, violation: Violation, twin: _Twin) -> bool:
    """With no fresh record to try, a neighbour's accepted change to this very record is proof enough.

    A write that is turned away, rather than failing, may mean that the owner's whole account has gone.
    """
    cause, failure = violation.cause, twin.failure
    if cause is None or run.mode is Mode.LOAD or (failure and failure.outcome == "refused"):
        return False
    is_aimed = run.episode.steps[cause.step].expect == "tamper"
    return is_aimed and cause.outcome == "ok"


async def _repeats(run: Runner, violation: Violation, resource: str) -> bool:
    steps, is_load = run.episode.steps, run.mode is Mode.LOAD
    is_steady = not is_load and resource not in run.session.rechecks.unsteady
    needed = _REPEATS if is_steady else _REPEATS_AMID_CHANCE
    misses = _MISSES_AT_A_RACE if not is_load and any(step.overlap for step in steps) else 0
    while needed and misses >= 0 and _has_room(run):
        history = await run.again(steps)
        found = [v for v in judge(run.session.abilities, history).violations if not _was_merged(history, v)]
        if _suspicion(violation) in map(_suspicion, found):
            needed -= 1
        else:
            misses -= 1
    return not needed


def _was_merged(history: History, violation: Violation) -> bool:
    """Whether the service gave one id to two of the owner's writes, which are then one record."""
    episode, owner = history.episode, violation.owner
    ids = {
        step.fixture: event.record_id
        for event in history.events
        if (step := episode.steps[event.step]).expect == "store" and event.record_id is not None
        if (episode.cast[step.actor].tenant, episode.cast[step.actor].user) == (owner.tenant, owner.user)
        if episode.fixtures[step.fixture or 0].resource == episode.fixtures[violation.fixture or 0].resource
    }
    return len(set(ids.values())) < len(ids)


async def _why_it_is_late(run: Runner, violation: Violation, step: Step) -> str | None:
    """None if the old text still shows once a later write does, or if that write is what cleared it."""
    session, stale = run.session, _still_shown(run, step, [violation.event])
    lagging = session.rechecks.lagging
    if run.mode is Mode.LOAD and step.op in lagging:
        return LAGS
    if not (stale and _has_room(run)):
        return None

    async def is_stale() -> bool:
        for _ in range(_REREADS):
            if stale <= _still_shown(run, step, await _read_again(run, step)):
                return True
        return False

    twin = await _Twin.write(run, step, with_siblings=False)
    try:
        if not twin.is_stored:
            return None
        began, outlived_the_write = perf_counter(), await is_stale()
        if await twin.shows(max(_LONGEST_WAIT, session.abilities.window)) and await is_stale():
            return None
        are_writes_slow = perf_counter() - began > session.abilities.window / 2 or (
            2 * session.most_polls > session.attempts + 1
        )
    finally:
        await twin.remove()
    if not (outlived_the_write or are_writes_slow):
        return None
    lagging.add(step.op)
    return LAGS


async def _read_again(run: Runner, step: Step) -> list[Event]:
    expect = "keep" if step.expect == "find" else step.expect
    return (await run.send_extra(replace(step, expect=expect, after=(), overlap=0, settle=False))).events


def _still_shown(run: Runner, step: Step, events: list[Event]) -> set[int]:
    """The texts, old and new, of the step's record that these replies gave as live."""
    versions = run.owned.records[step.fixture or 0].fixtures
    return {
        seen.fixture for e in events for seen in e.sightings or () if seen.live and seen.fixture in versions
    }
