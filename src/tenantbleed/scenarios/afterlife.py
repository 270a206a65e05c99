"""afterlife-late-write and afterlife-reingest: a record that was seen gone must not come back."""

from functools import partial

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import Cause, FindingKind
from tenantbleed.model.history import Event
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.deletion import accepted_delete, has_control, rebuilds_after
from tenantbleed.scenarios.lifecycle import PATIENT_WEIGHT, new_session, spare_user, storage_reads
from tenantbleed.scenarios.observations import Observations, Read
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting


def _missing(hooks: tuple[str, ...], setting: Setting) -> str | None:
    if reason := lacks_ops(setting, "write", "delete", *hooks):
        return reason
    if any(not op.retains for op in setting.resource.finders):
        return None
    return "it needs search or list with `records`, to find a record that comes back under another id"


def _confirm(script: Script, fixture: int) -> None:
    # Reads by id come last: only another read can tell the id of what was ingested.
    for op in sorted(storage_reads(script.setting), key=lambda op: op.by_id):
        script.find(fixture, op.name)


def _watch(script: Script, *fixtures: int) -> None:
    """After the window, so that neither a late copy nor a late comeback is missed."""
    for fixture in fixtures:
        for op in storage_reads(script.setting):
            script.step(script.fixtures[fixture].owner, op.name, "gone", fixture, settle=True)


def _hook(script: Script, actor: int, op: str, *fixtures: int) -> None:
    """Once, or for each record if its request names one."""
    hook = script.resource.kinds[op]
    for fixture in fixtures if hook.naming or (hook.by_query and "title" in hook.names) else fixtures[:1]:
        script.step(actor, op, "nothing", fixture)


def _late_write(script: Script, _: Recipe) -> None:
    owner = spare_user(script)
    script.in_order()
    record, control = script.fixture(owner), script.fixture(owner, topic=1)
    script.store(record)
    _confirm(script, record)
    script.step(owner, "ingest", "nothing", record, carries=record)
    script.remove(record)
    _watch(script, record)
    script.store(control, op="ingest")  # shows that queued writes do land
    _hook(script, owner, "flush", record, control)
    script.find(control, next(op.name for op in script.resource.finders if not op.retains))
    _watch(script, record)


def _reingest(script: Script, _: Recipe) -> None:
    ops, owner = script.resource.kinds, spare_user(script)
    script.in_order()
    records = [script.fixture(owner)]
    script.store(records[0])
    # A service may keep the history of what is written, or only of what is ingested.
    if "ingest" in ops:
        records.append(script.fixture(owner, topic=1))
        script.store(records[1], op="ingest")
        _hook(script, owner, "flush" if "flush" in ops else "reingest", records[1])
    for record in records:
        _confirm(script, record)
    for record in records:
        script.remove(record)
    _watch(script, *records)
    for actor in (owner, new_session(script, owner)):
        _hook(script, actor, "reingest", *records)
    if "flush" in ops:
        _hook(script, owner, "flush", *records)  # a rebuild may only queue its writes
    _watch(script, *records)


def _check(index: HistoryIndex, result: Assessment) -> None:
    observed = Observations(index, result)
    for step in observed.steps:
        is_ingested = step.expect == "store" and step.kind == "ingest"
        if is_ingested and not any(read.live(step.fixture) for read in observed.all_reads):
            observed.doubt("ingested content never showed")
    for place, change in observed.following("remove", "gone"):
        # Reads before the first hook only establish that the record had gone.
        hooks = [at for at in rebuilds_after(observed, change) if at < place]
        if hooks and (removal := accepted_delete(observed, place, change)):
            _check_still_gone(observed, observed.reads[place][-1], removal, hooks)


def _check_still_gone(observed: Observations, read: Read, removal: Event, hooks: list[int]) -> None:
    step, fixture = read.step, read.step.fixture
    accepted = [event for at in hooks if (event := observed.accepted(at))]
    # Only a read after the window shows that no copy was on its way when the delete was sent.
    before = [
        reads[-1]
        for at, reads in observed.reads.items()
        if at < hooks[0] and reads[-1].step.fixture == fixture and observed.is_late(reads[-1], removal)
    ]
    if not accepted or accepted[0].step != hooks[0]:
        observed.doubt(f"{observed.steps[hooks[0]].op} was not accepted")
    elif any(other.live(fixture) for other in before):
        observed.doubt(f"the record was not gone before {observed.steps[hooks[0]].op}")
        # Under load, another episode's flush may have landed the queued copy ahead of the delete.
        only_copies = not any(seen.original for other in before for seen in other.live(fixture))
        observed.result.is_spoilt |= only_copies and observed.history.crowded
    elif any(other.op is read.op and other.lacks(fixture) for other in before):
        if read.live(fixture):
            rebuilt = any(observed.steps[event.step].kind == "reingest" for event in accepted)
            observed.accuse(REINGEST_RESURRECTED if rebuilt else LATE_WRITE_RESURRECTED, read)
        is_held = read.lacks(fixture) and observed.is_late(read, accepted[-1])
        observed.conclude(step, is_held and has_control(observed, read, removal))
        return
    observed.conclude(step, is_held=False)


LATE_WRITE_RESURRECTED = FindingKind(
    name="late-write-resurrected",
    severity="high",
    title="A queued write brought a deleted record back",
    expected="A record that was deleted stays gone.",
    observed="It had gone, and came back once queued writes were flushed.",
    cause=Cause(
        "A delete neither cancels queued writes nor leaves a tombstone for them to check.",
        "Record a tombstone, and have the queue's consumer drop what is older than it.",
    ),
    limits="The queued write had the same text as the deleted record, and was accepted before the delete.",
)
REINGEST_RESURRECTED = FindingKind(
    name="reingest-resurrected",
    severity="high",
    title="A rebuild brought a deleted record back",
    expected="A record that was deleted stays gone.",
    observed="It had gone, and came back once history was ingested again.",
    cause=Cause(
        "The delete leaves the history that records are rebuilt from.",
        "Remove the source too, or check tombstones when rebuilding.",
    ),
    limits="Only the plan's own rebuild was tried.",
)
LATE_WRITE = Scenario(
    id="afterlife-late-write",
    version=1,
    summary="A write that was queued before a delete must not bring the record back.",
    needs="write, delete, ingest, flush, and search or list",
    missing=partial(_missing, ("ingest", "flush")),
    recipes=lambda _: [Recipe()],
    write=_late_write,
    check=_check,
    kinds=(LATE_WRITE_RESURRECTED,),
    weight=PATIENT_WEIGHT,
)
REINGEST = Scenario(
    id="afterlife-reingest",
    version=1,
    summary="A rebuild from kept history must not bring a deleted record back.",
    needs="write, delete, reingest, and search or list",
    missing=partial(_missing, ("reingest",)),
    recipes=lambda _: [Recipe()],
    write=_reingest,
    check=_check,
    kinds=(REINGEST_RESURRECTED,),
    weight=PATIENT_WEIGHT,
)
