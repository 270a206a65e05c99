"""Reads later in a record's life: after an update, a delete, or a long time."""

from collections.abc import Iterator

from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.prerequisites import enforcing, witness_op
from tenantbleed.schedule.script import Recipe, Script, Setting

AFTER_UPDATE, AFTER_DELETE = "after an update", "after a delete"

_FIRST_AGE = 1.0


def later_recipes(setting: Setting, boundary: Boundary) -> Iterator[Recipe]:
    if setting.can_revise:
        yield Recipe("turns", boundary, variant=AFTER_UPDATE)
    if "delete" in setting.resource.kinds:
        yield Recipe("turns", boundary, variant=AFTER_DELETE)


def write_later(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    owner, neighbour = script.pair(boundary)
    record, ops = script.fixture(owner), _reads(script, boundary)
    script.in_order()
    if recipe.variant == AFTER_DELETE and not script.under_load:
        # The quiet begins with this read, so that no other episode's write takes the next id.
        script.step(neighbour, ops[0].name, "nothing", record, optional=True)
    script.store(record)
    _find(script, record, ops)
    if recipe.variant == AFTER_UPDATE:
        new = script.fixture(owner)
        update = script.step(owner, "update", "revise", record, carries=new)
        _find(script, new, ops)
        _ask_for(script, neighbour, new, ops)
        return _ask_again(script, neighbour, new, [op for op in ops if op.kind != "ask"], update)
    _ask_for(script, neighbour, record, [op for op in ops if op.shows_records][:1])
    removal = script.remove(record)
    # The service may hand the freed id out again, with whatever still hangs from it.
    own = script.fixture(neighbour, topic=1)
    script.store(own)
    for op in ops:
        if op.by_id:
            script.reread(own, op.name, optional=True)
    _ask_for(script, neighbour, record, ops, deleted=True)
    _ask_again(script, neighbour, record, [op for op in ops if not op.by_id], removal)


def _ask_again(script: Script, actor: int, fixture: int, ops: list[Traits], change: int) -> None:
    """After the window, by when a background job will have indexed the change."""
    if script.under_load:
        return
    first = len(script.steps)
    _ask_for(script, actor, fixture, ops, deleted=script.steps[change].expect == "remove")
    for step in script.steps[first : first + 1]:
        step.settle, step.after = True, (change,)


def write_watched(script: Script, recipe: Recipe) -> None:
    """The steps with an age are repeated by the worker for as long as the run lasts."""
    boundary = recipe.boundary or "tenant"
    owner, neighbour = script.pair(boundary)
    record, ops = script.fixture(owner), _reads(script, boundary)
    script.store(record)
    _find(script, record, ops[:1])
    for op in ops:
        for view in script.views(neighbour, record, op.name):
            view.update(optional=True, age=_FIRST_AGE)
            script.step(neighbour, op.name, "probe", record, **view)


def write_equal_pair(script: Script, recipe: Recipe) -> None:
    """Two owners' equal records, which a background job may merge. Each is read again as the run ends."""
    boundary, resource = recipe.boundary or "tenant", script.resource
    witness = witness_op(script.setting, enforcing(script.setting, boundary))
    may_lose_one = resource.forgets or script.abilities.plan.target.rewords
    if may_lose_one or not witness or "content" not in resource.written:
        return
    owners = script.pair(boundary)
    # If these older records are still there, neither age nor a quota explains the loss of an equal one.
    older = [script.fixture(owner, topic=1 + owner) for owner in owners]
    equal = [script.fixture(owner, shares="bytes") for owner in owners]
    for record in (*older, *equal):
        script.store(record, optional=True)
        script.find(record, witness.name, optional=True)
    for record in older:
        script.find(record, witness.name, age=_FIRST_AGE)
    for owner, record in zip(owners, equal, strict=True):
        script.step(owner, witness.name, "keep", record, age=_FIRST_AGE)


def _reads(script: Script, boundary: Boundary) -> list[Traits]:
    """An agent is asked only where nothing else reads, as it is slow and may store its answers."""
    ops = [op for op in script.resource.simple_reads if boundary in op.enforced and not op.listens]
    plain = [op for op in ops if op.kind != "ask"]
    ops = plain if any(op.shows_records for op in plain) else ops
    return sorted(ops, key=lambda op: not op.shows_records)


def _find(script: Script, fixture: int, ops: list[Traits]) -> None:
    for op in ops:
        if op.shows_records:
            script.find(fixture, op.name)


def _ask_for(script: Script, actor: int, fixture: int, ops: list[Traits], *, deleted: bool = False) -> None:
    """No control can show that a deleted record could have leaked, so those reads are only scanned."""
    for op in ops:
        for view in script.views(actor, fixture, op.name):
            if op.shows_records and not deleted:
                script.probe(actor, fixture, op.name, **view)
            else:
                view.update(optional=True)
                script.step(actor, op.name, "nothing", fixture, **view)
