"""deletion: write, confirm, delete, and read until the record is gone from every surface."""

from collections.abc import Iterator

from tenantbleed.scenarios.lifecycle import asks_memory, new_session, storage_reads
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

RACES_AN_UPDATE = "a delete races an update"

_PATIENT_SHARE_OF_LOAD = 0.02
_HEAD_STARTS_MS = (0.0, 3.0, 15.0)  # of the update: it must have found the record, and not yet indexed it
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
        for op in setting.abilities.record_reads
        if op.retains or op.surface in ("spans", "events")
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    yield Recipe("turns")
    # A read that began before the delete may fill a cache after the delete has cleared it.
    if storage_reads(setting):
        yield Recipe("volley")
    if asks_memory(setting) and setting.can_lead("midstream", setting.abilities.ops["ask"]):
        yield Recipe("midstream", in_load=False)
    if setting.can_revise and _race_reads(setting):
        yield Recipe("volley", variant=RACES_AN_UPDATE, extra=True, in_load=False)


def _race_reads(setting: Setting) -> list[str]:
    """A search, and a read of the store itself that tells whether the update made the record anew."""
    names = {op.name for op in storage_reads(setting)}
    stores = [name for name in ("get", "list") if name in names]
    return ["search", *stores] if "search" in names and stores else []


def _write_race(script: Script) -> None:
    owner, reads = script.actor(script.population.owner(script.rng, None)), _race_reads(script.setting)
    script.in_order()
    records = [script.fixture(owner, topic=topic) for topic in range(len(_HEAD_STARTS_MS))]
    for record in records:
        script.store(record)
    for record in records:
        for name in reads:
            script.find(record, name)
    for record, head_start in zip(records, _HEAD_STARTS_MS, strict=True):
        new = script.fixture(owner, topic=script.fixtures[record].topic)
        with script.meeting():
            script.step(owner, "update", "revise", record, carries=new, optional=True)
            script.steps[script.remove(record)].offset_ms = head_start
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
    if finders := [op for op in script.abilities.finders if not op.retains]:
        question = "short" if script.recipe.interleaving == "midstream" else "topic"
        script.step(fresh, "ask", "gone", told, settle=True, optional=True, question=question)
        # This shows any copy that the agent made of its first answer.
        script.step(owner, finders[0].name, "gone", told, settle=True, optional=True)


SCENARIO = Scenario(
    id="deletion",
    version=1,
    summary="A deleted record must leave every read within the consistency window.",
    needs="write, delete, a read",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.4,
)
