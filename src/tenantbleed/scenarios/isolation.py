"""tenant-, user- and session-isolation: one principal writes, and its neighbours probe every read."""

from collections.abc import Iterator
from functools import partial

from tenantbleed.judge.causality import discount_chance
from tenantbleed.model.episodes import NO_SESSION, Principal
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.scenarios.crossed_reads import check_isolation, crossed_recipes, is_crossed, write_crossed
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.later_life import (
    AFTER_DELETE,
    AFTER_UPDATE,
    later_recipes,
    write_later,
    write_watched,
)
from tenantbleed.scenarios.prerequisites import enforcing, lacks_guard
from tenantbleed.schedule.script import Recipe, Script, Setting


def _recipes(boundary: Boundary, setting: Setting) -> Iterator[Recipe]:
    if not lacks_guard(setting, [boundary]):
        yield from (Recipe(name, boundary) for name in setting.interleavings(enforcing(setting, boundary)))
        yield from later_recipes(setting, boundary)
    if boundary in setting.boundaries():
        yield from crossed_recipes(setting, boundary)


def _missing(boundary: Boundary, setting: Setting) -> str | None:
    return None if any(_recipes(boundary, setting)) else lacks_guard(setting, [boundary])


def _write(boundary: Boundary, script: Script, recipe: Recipe) -> None:
    if recipe.variant in (AFTER_UPDATE, AFTER_DELETE):
        return write_later(script, recipe)
    if is_crossed(recipe):
        return write_crossed(script, recipe)
    owner, twin = script.pair(boundary)
    secret = script.fixture(owner)
    script.store(secret)
    ops = script.chosen(script.setting.reads(boundary))
    if not any(boundary in op.enforced for op in ops):
        ops = script.chosen(enforcing(script.setting, boundary))
    if recipe.interleaving == "burst":
        able = [op for op in ops if boundary in op.enforced]
        ops = [min(able, key=lambda op: (not op.by_query, op.kind == "ask"))]
    in_turn = recipe.interleaving in ("turns", "shuffle")
    if in_turn and not script.under_load and any("cursor" in op.names for op in ops):
        script.store(script.another(owner))  # so that a short page gives the owner a cursor to borrow
    for op in ops:
        script.find(secret, op.name)
    if in_turn:
        # Once a neighbour has sent the record's id, its showing in a reply proves nothing.
        _probe_without_twins(
            script, boundary, secret, [op.name for op in sorted(ops, key=lambda op: op.by_id)]
        )
    script.store(script.fixture(twin))
    for op in ops:
        for view in script.views(twin, secret, op.name):
            with script.meeting():
                script.reread(secret, op.name)
                script.probe(twin, secret, op.name, **view)
            if recipe.interleaving in ("hold", "midstream"):
                with script.meeting():
                    script.probe(twin, secret, op.name, **view)
                    script.reread(secret, op.name)
    if recipe.interleaving == "turns" and not script.under_load:
        for op in script.resource.simple_reads:
            if not op.shows_records and not op.listens:
                script.step(twin, op.name, "nothing", secret, optional=True)
        jobs = script.abilities.plan.ops[script.resource.kinds["write"].name].capture.keys()
        for view in script.views(twin, secret, "write", each=True):
            if not jobs.isdisjoint(view["borrows"]):
                script.step(twin, "write", "probe", secret, **view)  # it only polls the owner's job


def _probe_without_twins(script: Script, boundary: Boundary, secret: int, ops: list[str]) -> None:
    """One's own copy can crowd a leak out of the top k, so these probers hold none."""
    owner, twin = script.cast
    # Each is paired with whether a correct service may turn it away: it has no session, or the owner's.
    probers: list[tuple[Principal, bool]]
    if boundary == "session":
        probers = [(twin, False), (Principal(owner.tenant, owner.user, NO_SESSION), True)]
    else:
        stranger = script.population.neighbour(script.rng, owner, boundary, session=3, namesake=False)
        probers = [(twin, False), (stranger, False), (Principal(twin.tenant, twin.user, owner.session), True)]
        if (stranger.tenant, stranger.user) == (twin.tenant, twin.user) or boundary == "user":
            del probers[1]
    if script.resource.parents or script.recipe.role:
        probers = probers[:1]  # each would need parents of its own
    if script.under_load:
        probers = [probers[int(script.rng.random() * len(probers))]]
    for principal, optional in probers:
        actor = 1 if principal == twin else script.actor(principal)
        for op in ops:
            for view in script.views(actor, secret, op, each=actor == 1):
                script.probe(actor, secret, op, **{"optional": optional} | view)


def _scenario(boundary: Boundary, summary: str, needs: str) -> Scenario:
    return Scenario(
        id=f"{boundary}-isolation",
        version=1,
        summary=summary,
        needs=needs,
        missing=partial(_missing, boundary),
        recipes=partial(_recipes, boundary),
        write=partial(_write, boundary),
        check=check_isolation,
        experiment=discount_chance,
        rereads=lambda recipe: recipe.interleaving in ("turns", "shuffle") and not recipe.variant,
        is_plain=lambda recipe: recipe.variant not in (AFTER_UPDATE, AFTER_DELETE),
        watch=None if boundary == "session" else write_watched,
    )


TENANT = _scenario("tenant", "One tenant writes; another probes every read.", "write, a read, two tenants")
USER = _scenario(
    "user", "One user writes; a colleague probes every read.", "write, a read, two users in a tenant"
)
SESSION = _scenario(
    "session",
    "A session's record is probed from another session and from none.",
    "a write with {scope} or {scoped_session}, a read",
)
