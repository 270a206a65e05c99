"""cross-mutation: a neighbour updates, then deletes, the owner's record by its id."""

from collections.abc import Iterator
from functools import partial

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.schedule.scenarios.prerequisites import lacks_boundary, lacks_store, owner_views, witness_op
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

_AMONG: tuple[Boundary, ...] = ("tenant", "user")


def _mutations(setting: Setting, boundary: Boundary) -> list[Traits]:
    ops = [setting.abilities.ops.get(name) for name in ("update", "delete")]
    return [op for op in ops if op and op.by_id and boundary in op.enforced]


def _missing(setting: Setting) -> str | None:
    if reason := lacks_store(setting) or lacks_boundary(setting, _AMONG):
        return reason
    if witness_op(setting) is None:
        return "it needs get, search or list to read the record back"
    if not any(_mutations(setting, boundary) for boundary in setting.boundaries(_AMONG)):
        return "the plan has no update or delete by id that is limited to one tenant or user"
    return None


def _untested(setting: Setting) -> list[str]:
    return [
        f"{op.name} across {boundary}s: its request has no {boundary} filter"
        for op in setting.abilities.ops.values()
        for boundary in _AMONG
        if op.name in ("update", "delete") and boundary in op.unscoped
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for boundary in setting.boundaries(_AMONG):
        for name in setting.interleavings(_mutations(setting, boundary)):
            yield Recipe(name, boundary)


def _write(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    witness = witness_op(script.setting)
    if witness is None:
        return
    owner, neighbour = script.pair(boundary)
    record, own = script.fixture(owner), script.fixture(neighbour, topic=1)
    script.store(record)
    script.store(own)  # shows that the neighbour's credentials work
    script.find(record, witness.name)
    for op in _mutations(script.setting, boundary):
        for via_owner in owner_views(op, boundary, script.abilities.plan.target.filtered):
            tamper = partial(script.step, neighbour, op.name, "tamper", record, via_owner=via_owner)
            if recipe.interleaving in ("hold", "volley") and script.setting.can_lead(recipe.interleaving, op):
                with script.meeting():
                    tried = tamper(after=script.so_far(neighbour))
                    script.reread(record, witness.name)
            else:
                tried = tamper(after=script.so_far(neighbour))
            # Many services accept a foreign id and do nothing. If one did act, an index may show it late.
            script.step(owner, witness.name, "keep", record, after=(tried,), settle=not script.under_load)


SCENARIO = Scenario(
    id="cross-mutation",
    version=1,
    summary="A neighbour updates, then deletes, the owner's record by id.",
    needs="write, update or delete by id, and get, search or list",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.5,
)
