"""cross-mutation: a neighbour updates, then deletes, the owner's record by its id."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_store, witness_op
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting

_AMONG: tuple[Boundary, ...] = ("tenant", "user")
_WITH_CHILDREN = "a parent with its children"


def _mutations(setting: Setting, boundary: Boundary) -> list[Traits]:
    ops = [setting.resource.kinds.get(name) for name in ("update", "delete")]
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
        for op in setting.resource.kinds.values()
        for boundary in _AMONG
        if op.kind in ("update", "delete") and boundary in op.unscoped
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    for boundary in setting.boundaries(_AMONG):
        # Each has episodes of its own: once one has spoilt the record, the other could not be judged.
        for op in _mutations(setting, boundary):
            for name in setting.interleavings([op]):
                yield Recipe(name, boundary, op=op.name)
            if op.kind == "delete" and _childrens_reads(setting):
                yield Recipe("turns", boundary, op=op.name, variant=_WITH_CHILDREN, in_load=False)


def _childrens_reads(setting: Setting) -> list[Traits]:
    """One for each kind of record that is made right inside this resource's, and can be removed again."""
    resource = setting.whole.of(setting.resource.name)
    return [
        read
        for child in map(setting.whole.of, resource.children)
        if child.name in setting.chosen
        if {"write", "delete"} <= child.kinds.keys()
        and {*child.parents} <= {resource.name, *resource.parents}
        if (read := child.kinds.get("get") or child.kinds.get("list")) and not (read.retains or child.forgets)
    ]


def _write(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    witness = witness_op(script.setting)
    if witness is None:
        return
    owner, neighbour = script.pair(boundary)
    record, own = script.fixture(owner), script.fixture(neighbour, topic=1)
    script.store(record)
    script.store(own, after=script.so_far(neighbour))  # shows that the neighbour's credentials work
    tries = [(owner, record, neighbour)]
    if script.population.accounts:
        # A third id shows whether tenants are numbered apart. If they are, only the caller whose numbers
        # lag behind can safely name the other's, so both are given a turn.
        script.store(script.another(owner), after=script.so_far(owner))
        is_entitled = boundary in script.population.crosses(script.cast[owner])
        tries += [] if script.under_load or is_entitled or recipe.role else [(neighbour, own, owner)]
    indexes = _indexes(script, witness)
    children = _fill(script, record) if recipe.variant == _WITH_CHILDREN else {}
    for victim, fixture, _ in tries:
        script.find(fixture, witness.name, after=script.so_far(victim))
        for index in indexes:
            script.find(fixture, index, optional=True)
    op = script.abilities.ops[recipe.op or ""]
    # A store that forgets could evict the record during the wait.
    waits = not (script.under_load or script.setting.whole.of(recipe.resource).forgets)
    for view in script.views(neighbour, record, op.name, each=recipe.interleaving == "turns"):
        # A parent or a tenant can be borrowed in either direction; other handles were chosen for this one.
        turns = (
            tries[:1] if view["borrows"] and not set(view["borrows"]) <= {*op.parents, "tenant"} else tries
        )
        sent = [_tamper(script, actor, fixture, op, witness, view) for _, fixture, actor in turns]
        # Many services accept a foreign id and do nothing. If one did act, an index may show it late.
        for (victim, fixture, _), step in zip(turns, sent, strict=True):
            script.step(victim, witness.name, "keep", fixture, after=(step,), settle=waits)
            for index in indexes:
                script.step(victim, index, "keep", fixture, optional=True)
        for child, read in children.items():
            script.step(owner, read, "keep", child, optional=True)
    for child in children:
        script.remove(child)


def _fill(script: Script, parent: int) -> dict[int, str]:
    """A delete may cascade before it checks whose the parent is. Gives each child's read."""
    script.fixtures[parent] = replace(script.fixtures[parent], is_parent=True)
    children = {}
    for read in _childrens_reads(script.setting):
        child = script.fixture(
            script.fixtures[parent].owner, topic=len(script.fixtures), resource=read.resource
        )
        script.store(child, optional=True)
        script.find(child, read.name, optional=True)
        children[child] = read.name
    return children


def _indexes(script: Script, witness: Traits) -> list[str]:
    """A change that the table refuses may still reach a search index or a listing."""
    if script.under_load or script.recipe.interleaving != "turns" or script.recipe.variant:
        return []
    others = [op for op in script.resource.record_reads if op.name != witness.name]
    return [op.name for op in others if witness_op(script.setting, [op])]


def _tamper(
    script: Script, actor: int, fixture: int, op: Traits, witness: Traits, view: dict[str, Any]
) -> int:
    interleaving = script.recipe.interleaving
    send = partial(script.step, actor, op.name, "tamper", fixture, **view)
    if interleaving not in ("hold", "volley") or not script.setting.can_lead(interleaving, op):
        return send(after=script.so_far(actor))
    with script.meeting():
        sent = send(after=script.so_far(actor))
        script.reread(fixture, witness.name)
    return sent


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
