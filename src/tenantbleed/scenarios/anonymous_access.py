"""anonymous-access: reads with no identity, right after an owner's request."""

from collections.abc import Iterator
from typing import Any

from tenantbleed.model.op_names import kind_of
from tenantbleed.plan.abilities import Traits
from tenantbleed.plan.placeholders import names_in, templates_of
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_store
from tenantbleed.schedule.script import Recipe, Script, Setting
from tenantbleed.schedule.seeding import pick

ID = "anonymous-access"

_ROUNDS = 8  # to meet the same pooled thread again


def _reads(setting: Setting) -> list[Traits]:
    reads = setting.resource.record_reads
    if setting.abilities.plan.target.filtered:
        return [op for op in reads if _has_login(setting, op) or (op.identity_in_headers and op.enforced)]
    return [op for op in reads if op.identity_in_headers and op.enforced]


def _has_login(setting: Setting, op: Traits) -> bool:
    """Callers that filter their own reads may share a login. It can be left out if it is all in headers."""
    request = setting.abilities.plan.ops[op.name]
    proofs = setting.abilities.handles.proofs(request)
    return bool(proofs) and proofs.isdisjoint(names_in(templates_of(request, headers=False)))


def _missing(setting: Setting) -> str | None:
    target = setting.abilities.plan.target
    if reason := lacks_store(setting):
        return reason
    has_login = any(_has_login(setting, op) for op in setting.resource.record_reads)
    if not has_login and not {"tenant", "user"} & (set(target.isolates) - set(target.filtered)):
        return "only the caller's own filter keeps callers apart, and the plan sends no login to leave out"
    if not setting.abilities.has_wire or not _reads(setting):
        return "identity is not all in headers or cookies, so it cannot be left out"
    return None


def _untested(setting: Setting) -> list[str]:
    tested = _reads(setting)
    return [
        f"{op.name}: its identity is not all in headers"
        for op in setting.resource.record_reads
        if op not in tested
    ]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    reads = _reads(setting)
    for name in setting.interleavings(reads):
        yield Recipe(name, disturbance="anonymous")
    yield Recipe(disturbance="shared-connection")
    for op in (*reads, setting.resource.kinds["write"]):
        if op.has_json and op.kind != "ask":
            yield Recipe(disturbance="large-body", op=op.name)
    for op in [op for op in reads if op.has_json][:1]:
        yield Recipe(disturbance="malformed", op=op.name)


def _write(script: Script, recipe: Recipe) -> None:
    principal = script.population.owner(script.rng, None)
    owner, nobody = script.actor(principal), script.actor(principal)
    secret = script.fixture(owner)
    ops = script.chosen(_reads(script.setting))
    if script.under_load:
        ops = [pick(script.rng, ops)]
    elif recipe.op or recipe.interleaving == "burst":
        ops = [op for op in ops if op.name == recipe.op] or ops[:1]
    script.store(secret)
    for op in ops:
        script.find(secret, op.name)
    script.in_order()
    connection = None if recipe.disturbance == "anonymous" else 0
    before: dict[str, Any] = {"connection": connection}
    if connection is not None:
        before |= {"disturbance": recipe.disturbance, "optional": True}
    if recipe.disturbance == "malformed":
        before["malformation"] = "truncated"
    anonymous = {"connection": connection, "disturbance": "anonymous", "via_owner": True, "unmarked": True}
    for op in ops:
        with script.meeting():
            if kind_of(recipe.op or "") == "write":
                script.store(script.another(owner), **before)
            else:
                script.reread(secret, op.name, **before)
            script.probe(nobody, secret, op.name, **anonymous)
    if (recipe.interleaving, recipe.disturbance) == ("turns", "anonymous") and not script.under_load:
        for _ in range(_ROUNDS):
            script.probe(nobody, secret, ops[0].name, **anonymous)


SCENARIO = Scenario(
    id=ID,
    version=1,
    summary="Reads with the identity left out, right after an owner's request.",
    needs="write, a read whose identity is all in headers or cookies",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.5,
)
