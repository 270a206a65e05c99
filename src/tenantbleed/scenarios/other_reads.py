"""The isolation scenarios' probes of a resource's reads that may never show a record of the run's."""

from collections.abc import Iterator

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.schedule.script import Recipe, Script, Setting

COMPARED, MARKED = "compared with the owner's reply", "searched for the owner's record"


def other_recipes(setting: Setting, boundary: Boundary) -> Iterator[Recipe]:
    abilities = setting.resource
    for op in abilities.reads if boundary != "session" else ():
        if boundary not in op.enforced or op.listens or "prefix" in op.names or op.kind == "ask":
            continue
        if not (abilities.can_write and op.shows_records):
            yield Recipe("turns", boundary, op=op.name, variant=COMPARED)
        if abilities.can_write and not op.shows_records:
            for name in setting.interleavings([op]):
                if name in ("turns", "hold", "volley"):
                    yield Recipe(name, boundary, op=op.name, variant=MARKED, in_load=False)


def write_other(script: Script, recipe: Recipe) -> None:
    owner, neighbour = script.pair(recipe.boundary or "tenant")
    theirs, own, op = script.fixture(owner), script.fixture(neighbour, topic=1), recipe.op or ""
    views = script.views(neighbour, theirs, op, each=True)
    script.in_order()
    if script.resource.can_write:
        script.store(theirs)
        script.store(own)
    if recipe.variant == MARKED:
        script.find(theirs, op)
        for view in views:
            with script.meeting():
                script.probe(neighbour, theirs, op, **view)
                script.reread(theirs, op)
        return
    # The owner reads before and after the neighbour does, so that what changes by itself drops out.
    for fixture in (theirs, own, theirs):
        script.reread(fixture, op, compares=True, optional=True)
    for view in views:
        if view["borrows"] or view.get("via_owner") or script.abilities.ops[op].by_id:
            view.update(optional=True, compares=True)
            script.step(neighbour, op, "probe", theirs, **view)
