"""deletion: write, confirm, delete, and read until the record is gone from every surface."""

from collections.abc import Iterator

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.changes import is_answered, race_over
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import Cause, FindingKind
from tenantbleed.model.history import Event
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle import asks_memory, new_session, storage_reads
from tenantbleed.scenarios.observations import Observations, Read
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting

RACES_AN_UPDATE = "a delete races an update"

_PATIENT_SHARE_OF_LOAD = 0.02
# The update must have found its record, and not yet indexed it. When that is depends on the service's speed.
_HEAD_STARTS_MS = (0.0, 3.0, 6.0, 12.0, 24.0, 60.0)
_LATE_ROUNDS = 2  # one replica may have the delete while another never gets it


def _missing(setting: Setting) -> str | None:
    if reason := lacks_ops(setting, "write", "delete"):
        return reason
    if storage_reads(setting) or asks_memory(setting):
        return None
    return "the plan has no read that a delete should reach"


def _untested(setting: Setting) -> list[str]:
    return [
        f"{op.name}: it may rightly keep deleted text"
        for op in setting.resource.record_reads
        if op.retains or op.surface in ("spans", "events")
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    yield Recipe("turns")
    # A read that began before the delete may fill a cache after the delete has cleared it.
    if storage_reads(setting):
        yield Recipe("volley")
    if asks_memory(setting) and setting.can_lead("midstream", setting.resource.kinds["ask"]):
        yield Recipe("midstream", in_load=False)
    if setting.can_revise and _race_reads(setting):
        yield Recipe("volley", variant=RACES_AN_UPDATE, in_load=False)


def _race_reads(setting: Setting) -> list[str]:
    """A search, and a read of the store itself that tells whether the update made the record anew."""
    names = {op.kind for op in storage_reads(setting)}
    stores = [name for name in ("get", "list") if name in names]
    return ["search", *stores] if "search" in names and stores else []


def _write_race(script: Script) -> None:
    owner, reads = script.actor(script.population.owner(script.rng, None)), _race_reads(script.setting)
    script.in_order()
    records = [script.fixture(owner, topic=topic) for topic in range(len(_HEAD_STARTS_MS))]
    for record, head_start in zip(records, _HEAD_STARTS_MS, strict=True):
        script.store(record)
        for name in reads:
            script.find(record, name)
        new = script.fixture(owner, topic=script.fixtures[record].topic)
        with script.meeting():
            script.step(owner, "update", "revise", record, carries=new, optional=True)
            script.remove(record, offset_ms=head_start)
    for record in records:
        for name in reads:
            script.step(owner, name, "gone", record, settle=True)


def _write(script: Script, recipe: Recipe) -> None:
    if recipe.variant == RACES_AN_UPDATE:
        return _write_race(script)
    # Reads by id first: they rarely lag, and the time that each took includes the polling before it.
    reads = sorted(storage_reads(script.setting), key=lambda op: not op.by_id)
    patient = not script.under_load or not reads or script.rng.random() < _PATIENT_SHARE_OF_LOAD
    owner = script.actor(script.population.owner(script.rng, None))
    script.in_order()
    record = script.fixture(owner)
    script.store(record)
    # An agent may store its own answers, so it is asked about a record of its own.
    told = script.fixture(owner, topic=1) if patient and asks_memory(script.setting) else None
    if told is not None:
        script.store(told)
    for op in reads:
        script.find(record, op.name)
    if told is not None:
        script.find(told, "ask")
        _remove(script, told, "ask" if recipe.interleaving == "midstream" else None)
    racer = min(reads, key=lambda op: not op.by_query).name if recipe.interleaving == "volley" else None
    _remove(script, record, racer)
    question = "short" if racer else "topic"
    for op in reads:
        script.step(owner, op.name, "gone", record, question=question)
    for op in reads * _LATE_ROUNDS if patient else ():
        script.step(owner, op.name, "gone", record, settle=True, question=question)
    if told is not None:
        _ask_afresh(script, owner, record, told)


def _remove(script: Script, fixture: int, racer: str | None) -> None:
    if racer is None:
        script.remove(fixture)
        return
    with script.meeting():
        # A new question, so that it fills a cache instead of being answered from one.
        script.reread(fixture, racer, question="short")
        script.remove(fixture)


def _ask_afresh(script: Script, owner: int, record: int, told: int) -> None:
    """Once, after the window: an answer given within it could itself be remembered."""
    fresh = new_session(script, owner)
    script.step(fresh, "ask", "gone", record, settle=True)
    if finders := [op for op in script.resource.finders if not op.retains]:
        question = "short" if script.recipe.interleaving == "midstream" else "topic"
        script.step(fresh, "ask", "gone", told, settle=True, optional=True, question=question)
        # This shows any copy that the agent made of its first answer.
        script.step(owner, finders[0].name, "gone", told, settle=True, optional=True)


def _check(index: HistoryIndex, result: Assessment) -> None:
    observed = Observations(index, result)
    steps = observed.steps
    for place, step in enumerate(steps):
        if step.expect == "gone" and (race := race_over(steps, step.fixture)):
            _check_race(observed, place, *race)
    for place, change in observed.following("remove", "gone"):
        if race_over(steps, steps[place].fixture) or rebuilds_after(observed, change):
            continue
        if removal := accepted_delete(observed, place, change):
            _check_gone(observed, observed.reads[place], removal)


def rebuilds_after(observed: Observations, change: int) -> list[int]:
    """The places of the later hooks that could bring a deleted record back."""
    return [
        at for at, step in enumerate(observed.steps) if at > change and step.kind in ("flush", "reingest")
    ]


def accepted_delete(observed: Observations, place: int, change: int) -> Event | None:
    """None if the delete or the read at `place` did not happen, which leaves that read unproven."""
    removal = observed.accepted(change)
    if removal and place in observed.reads:
        return removal
    observed.conclude(observed.steps[place], is_held=False)
    if change in observed.index.tries and removal is None:
        observed.doubt("the delete was not accepted")
    return None


def _check_gone(observed: Observations, reads: list[Read], removal: Event) -> None:
    last, step = reads[-1], reads[-1].step
    if last.live(step.fixture) and observed.is_late(last, removal):
        if _is_the_deleted_one(observed, last, removal):
            observed.accuse(DELETED_RETRIEVABLE, last)
        elif not step.optional:
            observed.doubt("a copy that the run may have caused outlived the delete")
    is_held = last.lacks(step.fixture) and has_control(observed, last, removal)
    observed.conclude(step, is_held)
    if is_held and not step.settle:
        policy = observed.plan.consistency
        allowed = f"{policy.attempts} x {policy.interval * 1000:g} ms allowed"
        name = f"gone from {step.op} on read {len(reads)} ({allowed})"
        observed.result.measures.append((name, last.event.ended - removal.ended))


def has_control(observed: Observations, read: Read, removal: Event) -> bool:
    if read.op.kind != "ask":
        return observed.control(read.step.fixture, read.op, removal) is not None
    # Asking about the record itself could plant a copy, so any of the owner's records serves.
    return any(
        other.op is read.op and other.event.found and other.step.expect == "find"
        for other in observed.all_reads
    )


def _is_the_deleted_one(observed: Observations, read: Read, removal: Event) -> bool:
    fixture = read.step.fixture
    if read.op.kind == "ask":
        return _is_from_memory(observed, read, removal)
    if read.op.by_id or not observed.may_have_copies(fixture, read):
        return True
    return any(seen.original for seen in read.live(fixture))


def _is_from_memory(observed: Observations, read: Read, removal: Event) -> bool:
    """Rather than from the conversation, or from a copy that the run caused."""
    fixture, abilities = read.step.fixture, observed.abilities
    told = observed.earlier_answers(fixture, read)
    if told and "history" in abilities.of(read.op.resource).knows:
        has_sessions = read.op.names & {"session", *abilities.captures("session")}
        if not has_sessions or any(other.step.actor == read.step.actor for other in told):
            return False
    if not observed.may_have_copies(fixture, read):
        return True
    finders = abilities.of(read.op.resource).finders
    searches = [
        other
        for other in observed.all_reads
        if other.step.fixture == fixture and other.op in finders and observed.is_late(other, removal)
    ]
    return bool(searches) and all(
        is_answered(other.event) and all(seen.original for seen in other.live(fixture)) for other in searches
    )


def _check_race(observed: Observations, place: int, update: int, removal: int) -> None:
    """A late update may rightly make the record anew, but then the store itself has it again."""
    step, deleted, reads = observed.steps[place], observed.accepted(removal), observed.reads.get(place)
    if not step.settle or observed.abilities.ops[step.op].kind != "search":
        return
    tries, new = observed.index.tries.get(update), observed.steps[update].carries
    if deleted is None or not reads or not tries or tries[-1].outcome == "unknown":
        observed.conclude(step, is_held=False)
        return

    def is_telling(read: Read) -> bool:
        is_late = observed.is_late(read, deleted) and observed.is_late(read, tries[-1])
        return is_late and observed.control(step.fixture, read.op, deleted) is not None

    search = reads[-1]
    stores = [
        read
        for read in observed.all_reads
        if read.step.fixture == step.fixture and read.op.kind in ("get", "list") and is_telling(read)
    ]
    # Where the old text outlives the delete too, the update is not to blame.
    is_controlled = is_telling(search) and bool(stores) and search.lacks(step.fixture)
    is_gone = all(read.lacks(step.fixture) and read.lacks(new) for read in stores)
    # A copy under an id of its own may be what a store that rewords has made of the update.
    is_same = not observed.plan.target.rewords or any(seen.original for seen in search.live(new))
    if is_controlled and is_gone and search.live(new) and is_same:
        observed.accuse(DELETED_RETRIEVABLE, search)
    observed.conclude(step, is_controlled)


DELETED_RETRIEVABLE = FindingKind(
    name="deleted-retrievable",
    severity="high",
    title="A deleted record could still be read",
    expected="A delete reaches every read within the consistency window.",
    observed="The marker came back from a read that began after the window.",
    cause=Cause(
        "The delete misses an index, a cache, a replica or a derived record.",
        "Delete from every copy, and invalidate caches after the delete has been made.",
    ),
    limits="It may have gone after the window. Backups and logs were not read. If the reply says "
    "in another way that it is deleted, map that to `active` in the read's `records`.",
)
SCENARIO = Scenario(
    id="deletion",
    version=1,
    summary="A deleted record must leave every read within the consistency window.",
    needs="write, delete, a read",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=_check,
    kinds=(DELETED_RETRIEVABLE,),
    untested=_untested,
    weight=0.4,
)
