"""afterlife-late-write and afterlife-reingest: a record that was seen gone must not come back."""

from functools import partial

from tenantbleed.scenarios.lifecycle import PATIENT_WEIGHT, new_session, spare_user, storage_reads
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting


def _missing(hooks: tuple[str, ...], setting: Setting) -> str | None:
    if reason := lacks_ops(setting, "write", "delete", *hooks):
        return reason
    if any(not op.retains for op in setting.abilities.finders):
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
    hook = script.abilities.ops[op]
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
    script.find(control, next(op.name for op in script.abilities.finders if not op.retains))
    _watch(script, record)


def _reingest(script: Script, _: Recipe) -> None:
    ops, owner = script.abilities.ops, spare_user(script)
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


LATE_WRITE = Scenario(
    id="afterlife-late-write",
    version=1,
    summary="A write that was queued before a delete must not bring the record back.",
    needs="write, delete, ingest, flush, and search or list",
    missing=partial(_missing, ("ingest", "flush")),
    recipes=lambda _: [Recipe()],
    write=_late_write,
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
    weight=PATIENT_WEIGHT,
)
