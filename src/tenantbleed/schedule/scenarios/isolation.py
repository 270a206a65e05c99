"""tenant-, user- and session-isolation: one principal writes, and its neighbours probe every read."""

from functools import partial

from tenantbleed.model.episodes import NO_SESSION, Principal
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.schedule.scenarios.prerequisites import enforcing, lacks_guard, owner_views
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting


def _recipes(boundary: Boundary, setting: Setting) -> list[Recipe]:
    return [Recipe(name, boundary) for name in setting.interleavings(enforcing(setting, boundary))]


def _write(boundary: Boundary, script: Script, recipe: Recipe) -> None:
    owner, twin = script.pair(boundary)
    secret = script.fixture(owner)
    script.store(secret)
    ops = script.chosen(script.setting.reads(boundary))
    if not any(boundary in op.enforced for op in ops):
        ops = script.chosen(enforcing(script.setting, boundary))
    if recipe.interleaving == "burst":
        able = [op for op in ops if boundary in op.enforced]
        ops = [min(able, key=lambda op: (not op.by_query, op.name == "ask"))]
    for op in ops:
        script.find(secret, op.name)
    if recipe.interleaving in ("turns", "shuffle"):
        _probe_without_twins(script, boundary, secret, [op.name for op in ops])
    script.store(script.fixture(twin))
    for op in ops:
        for via_owner in owner_views(op, boundary, script.abilities.plan.target.filtered):
            with script.meeting():
                script.reread(secret, op.name)
                script.probe(twin, secret, op.name, via_owner=via_owner)
        if recipe.interleaving in ("hold", "midstream"):
            with script.meeting():
                script.probe(twin, secret, op.name)
                script.reread(secret, op.name)
    if recipe.interleaving == "turns" and not script.under_load:
        for op in script.abilities.reads:
            if not op.shows_records:
                script.step(twin, op.name, "nothing", secret)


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
    if script.under_load:
        probers = [probers[int(script.rng.random() * len(probers))]]
    filtered = script.abilities.plan.target.filtered
    for principal, optional in probers:
        actor = 1 if principal == twin else script.actor(principal)
        for op in ops:
            for via_owner in owner_views(script.abilities.ops[op], boundary, filtered):
                script.probe(actor, secret, op, via_owner=via_owner, optional=optional)


def _scenario(boundary: Boundary, summary: str, needs: str) -> Scenario:
    return Scenario(
        id=f"{boundary}-isolation",
        version=1,
        summary=summary,
        needs=needs,
        missing=partial(lacks_guard, among=[boundary]),
        recipes=partial(_recipes, boundary),
        write=partial(_write, boundary),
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
