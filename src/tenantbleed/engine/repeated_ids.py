"""Second looks at an id that reached two callers: a reply's id, or a record's."""

from time import perf_counter

from msgspec.structs import replace

from tenantbleed.engine.runner import Runner
from tenantbleed.model.episodes import Step
from tenantbleed.model.findings import Violation
from tenantbleed.model.tally import count
from tenantbleed.records.holding import Holding
from tenantbleed.records.ids import is_random_uuid, is_unguessable

_IDS_REPEAT = "one id names different records for different callers, so an id alone was taken for no leak"
_ROUNDS = 3
_MOST_QUESTIONS = 4096


def note_reply_ids(run: Runner) -> bool:
    """Remembers which question got each id. True if the episode has two replies with one id."""
    memory, episode = run.session.rechecks, run.episode
    events = [event for event in run.exchange.events if event.reply_id is not None]
    for event in events:
        step = episode.steps[event.step]
        if len(memory.questions) >= _MOST_QUESTIONS:
            memory.questions.clear()
        question = (run.binding.serial, episode.fixtures[step.fixture or 0].topic)
        first = memory.questions.setdefault((step.op, str(event.reply_id)), question)
        if first != question and run.session.abilities.ops[step.op].by_query:
            memory.reusing_ids.add(step.op)
    return len({event.reply_id for event in events}) < len(events)


async def shares_replies(run: Runner, violation: Violation) -> bool:
    """Whether the two callers share an id on fresh questions too, and no two questions ever have."""
    steps, event = run.episode.steps, violation.event
    sharing = [e.step for e in run.exchange.events if e.reply_id == event.reply_id]
    first = next(place for place in sharing if steps[place].actor != steps[event.step].actor)
    pair = [replace(steps[place], after=()) for place in sorted((first, event.step))]
    parents = [s for s in steps if s.fixture is not None and run.episode.fixtures[s.fixture].is_parent]
    made, removed = ([s for s in parents if s.expect == expect] for expect in ("store", "remove"))
    needed, shared, seen = 1 if is_unguessable(event.reply_id) else 2, 0, [event.reply_id]
    for _ in range(_ROUNDS):
        history = await run.again([*made, *pair, *removed])
        ids = [each.reply_id for each in history.events if each.reply_id is not None]
        if run.session.abilities.ops[violation.op].by_query and set(ids) & set(seen):
            return False
        seen += ids
        shared += len(ids) == 2 and ids[0] == ids[1]
        if shared == needed:
            return violation.op not in run.session.rechecks.reusing_ids
    return False


async def discount_repeated_ids(run: Runner) -> None:
    """An id that looks random may be made from a tenant's own counter, and so be one of the reader's too."""
    repeating, steps, fixtures = run.session.learnt.repeating_ids, run.episode.steps, run.episode.fixtures
    shown = [(e, mark) for e in run.exchange.events for mark, part in (e.parts or {}).items() if part == "id"]
    doubtful = set()
    for actor, fixture in dict.fromkeys((steps[event.step].actor, mark.fixture) for event, mark in shown):
        resource = fixtures[fixture].resource
        is_readers_own = resource in repeating or await _is_readers_own(run, actor, fixture)
        if is_readers_own is None:
            doubtful.add(fixture)
        elif is_readers_own and resource not in repeating:
            repeating.add(resource)
            count(run.session.meter.tally.warnings, _IDS_REPEAT)
    for event, mark in shown:
        if fixtures[mark.fixture].resource in repeating or mark.fixture in doubtful:
            event.marks = [each for each in event.marks if each != mark]


async def _is_readers_own(run: Runner, actor: int, fixture: int) -> bool | None:
    """Whether the owner's id names a record of the reader's too. None if it may, and no read can tell."""
    record, resource = run.owned.records.get(fixture), run.episode.fixtures[fixture].resource
    if record is None or is_random_uuid(record.id):
        return False
    safety = run.session.safety
    if safety.existed(run.binding.users[actor], resource, record.id):
        return True
    in_doubt = False if safety.ids_of(resource).is_unique(record.id) else None
    read = next((read for read in run.session.abilities.of(resource).witnesses if not read.by_query), None)
    if read is None:
        return in_doubt
    step = Step(actor, read.name, "find", fixture, optional=True)
    # Most such ids are real leaks, whose shrinking must not wait out the window at every attempt.
    holding = (await run.send_extra(step)).holding
    if holding in (Holding.NOTHING, Holding.OURS):
        return False
    if holding is not Holding.ANOTHER or record.is_stored:
        return in_doubt
    await run.rest(max(0.0, record.settles_at - perf_counter()))
    return (await run.send_extra(step)).holding is Holding.ANOTHER
