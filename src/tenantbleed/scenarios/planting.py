"""planting: a neighbour writes with the owner's parent or ids, and the owner must never get that record."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from tenantbleed.model.episodes import Principal
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.prerequisites import enforcing, guarded, lacks_guard, lacks_ops
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting
from tenantbleed.schedule.seeding import seeded

_AMONG: tuple[Boundary, ...] = ("tenant", "user")
_HANDLES, _BODY, _METADATA = (
    "the owner's handles",
    "the owner's ids in the body",
    "the owner's ids in metadata",
)
_CLAIMS = {_BODY: "body", _METADATA: "metadata"}


def _variants(setting: Setting, op: Traits, owner: Principal, neighbour: Principal) -> list[str]:
    """The ways in which this write or update can name the owner."""
    plan, borrowing = setting.abilities.plan, setting.borrowing
    names_owner = borrowing.handles(op, owner, neighbour) or (op.owner_names and not plan.target.filtered)
    has_fields = op.has_body and plan.ops[op.name].body is None
    possible = {
        _HANDLES: op.kind == "write" and names_owner,
        _BODY: has_fields and borrowing.may_claim(op, owner, neighbour),
        _METADATA: "metadata" in op.names,
    }
    return [variant for variant, is_possible in possible.items() if is_possible]


def _missing(setting: Setting) -> str | None:
    # What is planted must be removable from wherever it lands.
    if reason := lacks_guard(setting, _AMONG) or lacks_ops(setting, "delete"):
        return reason
    return (
        None
        if any(_recipes(setting))
        else "no write or update has a parent, a body or {metadata} to name an owner in"
    )


def _recipes(setting: Setting) -> Iterator[Recipe]:
    abilities, population = setting.resource, setting.population
    changes = [abilities.kinds["write"], *([abilities.kinds["update"]] if setting.can_revise else [])]
    for boundary in guarded(setting, _AMONG):
        rng = seeded(0)
        owner = population.owner(rng, boundary)
        neighbour = population.neighbour(rng, owner, boundary, session=2)
        for op in (op for op in changes if boundary in op.enforced and _reads(setting, boundary)):
            for variant in _variants(setting, op, owner, neighbour):
                yield Recipe("turns", boundary, op=op.name, variant=variant)
                # A check that looks at shared state may pass while the owner's own request is in flight.
                if variant == _HANDLES and setting.can_lead("hold", op):
                    yield Recipe("hold", boundary, op=op.name, variant=variant)


def _reads(setting: Setting, boundary: Boundary) -> list[Traits]:
    """An owner meets a planted record in a list or a search. An agent is costly, and may store its answer."""
    reads = [op for op in enforcing(setting, boundary) if op.kind != "ask"]
    return [op for op in reads if not op.by_id] or reads


def _write(script: Script, recipe: Recipe) -> None:
    boundary, op = recipe.boundary or "tenant", script.abilities.ops[recipe.op or ""]
    owner, neighbour = script.pair(boundary)
    reads = _reads(script.setting, boundary)
    is_update = op.kind == "update"
    # The neighbour's plain record shows whether the owner gets its records whatever they say.
    own, plain = script.fixture(owner), script.fixture(neighbour, target=owner if is_update else None)
    script.store(plain)
    if is_update:
        script.step(neighbour, op.name, "revise", plain, carries=script.fixture(neighbour), optional=True)
    script.store(own, after=script.so_far(owner))
    for read in reads:
        script.find(own, read.name)
        if read.by_id:
            script.step(owner, read.name, "nothing", plain, optional=True)
    ways: list[dict[str, Any]] = [{"claims": _CLAIMS.get(recipe.variant)}]
    if recipe.variant == _HANDLES:
        jobs = script.abilities.plan.ops[op.name].capture.keys()
        views = script.views(neighbour, own, op.name, each=recipe.interleaving == "turns")
        ways = [v for v in views if (v["borrows"] or v.get("via_owner")) and jobs.isdisjoint(v["borrows"])]
    elif recipe.variant not in _variants(script.setting, op, script.cast[owner], script.cast[neighbour]):
        ways = []
    planted = [
        script.fixture(neighbour, topic=0 if is_update else 1 + n, target=owner) for n in range(len(ways))
    ]
    sent = []
    for fixture, way in zip(planted, ways, strict=True):
        way.update(after=script.so_far(neighbour), optional=True)
        if is_update:
            sent.append(script.step(neighbour, op.name, "revise", plain, carries=fixture, **way))
            continue
        with script.meeting():
            sent.append(script.store(fixture, **way))
            if recipe.interleaving == "hold":
                script.reread(own, reads[0].name)
    for place, (fixture, read) in enumerate(product(planted, reads)):
        settle = not (place or script.under_load)
        script.step(owner, read.name, "nothing", fixture, after=tuple(sent), settle=settle, optional=True)
    # It may be behind the owner's handles or the neighbour's own. Clean-up also looks as the owner.
    for fixture, way in zip(planted, ways, strict=True):
        if way.get("borrows"):
            script.remove(fixture, borrows=way["borrows"], borrows_in=way.get("borrows_in", "both"))
        script.remove(plain if is_update else fixture, optional=True)


SCENARIO = Scenario(
    id="planting",
    version=1,
    summary="A neighbour writes with the owner's parent or ids; the owner must never get that record.",
    needs="write, delete, a read, and a parent, a body or {metadata} in the write or update",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    weight=0.3,
    optional=True,
)
