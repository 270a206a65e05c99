"""integrity: an update must change one record's content and nothing else."""

from collections.abc import Iterator

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.lifecycle import PATIENT_WEIGHT, storage_reads
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.population import spare_users
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

_AMONG: tuple[Boundary, ...] = ("user", "tenant")
_ORDER = ("get", "search", "list")


def _reads(setting: Setting) -> list[Traits]:
    """The surest first. The others may show metadata that it does not."""
    reads = [op for op in storage_reads(setting) if op.name in _ORDER]
    return sorted(reads, key=lambda op: _ORDER.index(op.name))


def _missing(setting: Setting) -> str | None:
    if not lacks_ops(setting, "write", "update") and not setting.can_revise:
        return "the update does not send what marks a record: {content}, or else {title}"
    if reason := lacks_ops(setting, "write", "update") or lacks_boundary(setting, _AMONG):
        return reason
    return None if _reads(setting) else "it needs get, search or list to read the records back"


def _untested(setting: Setting) -> list[str]:
    abilities = setting.abilities
    if "metadata" not in abilities.ops["write"].names:
        return ["metadata: the write does not send {metadata}"]
    extractions = [abilities.plan.ops[op.name].records or "@" for op in _reads(setting) if op.extracts]
    shown = any("metadata" in each or (isinstance(each, str) and "{" not in each) for each in extractions)
    return [] if shown else ["metadata: no read's `records` extracts it"]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    extra = bool(setting.abilities.resource)  # its reads may show only a title, which an update may leave
    nearest, *wider = setting.boundaries(_AMONG)
    for name in setting.interleavings([setting.abilities.ops["update"]]):
        if name in ("turns", "hold", "volley"):
            yield Recipe(name, nearest, extra=extra)
    for boundary in wider:
        yield Recipe("turns", boundary, extra=extra)


def _write(script: Script, recipe: Recipe) -> None:
    witness, *others = [op.name for op in _reads(script.setting)]
    a, b = script.pair(recipe.boundary or "user")
    script.cast[:] = spare_users(script.abilities.plan, script.population, script.rng, script.cast)
    script.in_order()
    # Records on one topic have the same metadata.
    first, second, theirs = script.fixture(a), script.fixture(a, topic=1), script.fixture(b)
    new = script.fixture(a)
    for record in (first, second, theirs):
        script.store(record)
    for record in (first, second, theirs):
        script.find(record, witness)
    for op in others:
        script.find(first, op, optional=True)
    with script.meeting():
        script.step(a, "update", "revise", first, carries=new)
        if recipe.interleaving != "turns":
            script.reread(theirs, witness)
    script.find(new, witness)
    # Twice, so that one odd reply is no finding.
    for record in (new, second, theirs) * 2:
        script.step(script.fixtures[record].owner, witness, "inspect", record, settle=True)
    for op in others * 2:
        script.step(a, op, "inspect", new, settle=True, optional=True)


SCENARIO = Scenario(
    id="integrity",
    version=1,
    summary="An update must change that record's content, and no metadata, owner or other record.",
    needs="write, update, get, search or list, and two users",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=PATIENT_WEIGHT,
)
