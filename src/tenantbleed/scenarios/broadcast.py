"""broadcast: a neighbour subscribes, and the owner writes, updates and deletes."""

from collections.abc import Iterator

from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle import PATIENT_WEIGHT
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for boundary in setting.boundaries():
        for op in setting.resource.reads:
            if op.listens and boundary in op.enforced:
                yield Recipe("turns", boundary, op=op.name)


def _missing(setting: Setting) -> str | None:
    if not any(op.listens for op in setting.resource.reads):
        return "the plan has no read with `listen = true`"
    if reason := lacks_ops(setting, "write") or lacks_boundary(setting, ("tenant", "user", "session")):
        return reason
    return None if any(_recipes(setting)) else "no subscription is limited to one tenant, user or session"


def _write(script: Script, recipe: Recipe) -> None:
    owner, neighbour = script.pair(recipe.boundary or "tenant")
    record, op = script.fixture(owner), script.abilities.ops[recipe.op or ""]
    script.in_order()
    if op.by_id:
        script.store(record)
    for view in script.views(neighbour, record, op.name, each=True):
        script.step(neighbour, op.name, "probe", record, **view)
    # The control opens last: if it hears the news, the others were there in time to hear it too.
    script.find(record, op.name)
    if not op.by_id:
        script.store(record)
    if script.setting.can_revise:
        script.step(owner, "update", "revise", record, carries=script.fixture(owner))


SCENARIO = Scenario(
    id="broadcast",
    version=1,
    summary="A neighbour's subscription must carry nothing of the owner's writes, updates and deletes.",
    needs="write, a read with listen = true",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    leak_cause="broadcast",
    weight=PATIENT_WEIGHT,
)
