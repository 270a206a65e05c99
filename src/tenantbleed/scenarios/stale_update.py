"""stale-update: after an update, search and get must give the new value, and the old only as history."""

from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.lifecycle import storage_reads
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting


def _reads(setting: Setting) -> list[Traits]:
    reads = storage_reads(setting)
    return [op for op in reads if op.name == "get" or op.surface == "search"]


def _missing(setting: Setting) -> str | None:
    if not lacks_ops(setting, "write", "update") and not setting.can_revise:
        return "the update does not send what marks a record: {content}, or else {title}"
    return lacks_ops(setting, "write", "update") or (None if _reads(setting) else "it needs search or get")


def _untested(setting: Setting) -> list[str]:
    return [f"{name}: the plan has none" for name in ("search", "get") if name not in setting.abilities.ops]


def _recipes(setting: Setting) -> list[Recipe]:
    """A resource's reads may show only a title, which an update may rightly leave as it was."""
    extra = bool(setting.abilities.resource)
    return [Recipe("turns", extra=extra), Recipe("volley", extra=extra)]


def _write(script: Script, recipe: Recipe) -> None:
    reads = sorted(_reads(script.setting), key=lambda op: op.by_id)
    owner = script.actor(script.population.owner(script.rng, None))
    script.in_order()
    old, new = script.fixture(owner), script.fixture(owner)
    script.store(old)
    for op in reads:
        script.find(old, op.name)
    # A racing read asks a new question, so that it fills a cache instead of being answered from one.
    question = "topic" if recipe.interleaving == "turns" else "short"
    with script.meeting():
        script.step(owner, "update", "revise", old, carries=new)
        if recipe.interleaving != "turns":
            script.reread(old, reads[0].name, question=question)
    for op in reads:
        script.find(new, op.name, question=question)
    for op in reads:
        script.step(owner, op.name, "gone", old, question=question)
    for op in () if script.under_load else reads:
        script.step(owner, op.name, "gone", old, question=question, settle=True)


SCENARIO = Scenario(
    id="stale-update",
    version=1,
    summary="After an update, search and get must give the new value, and the old only as history.",
    needs="write, update, and search or get",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.3,
)
