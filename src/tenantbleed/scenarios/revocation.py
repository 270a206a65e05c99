"""revocation: a user made for the purpose loses its access, then reads with the credentials that it had."""

from collections.abc import Iterator
from typing import Any

from tenantbleed.model.episodes import TEMPORARY_USER, Principal
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.prerequisites import lacks_store
from tenantbleed.schedule.script import Recipe, Scenario, Script, Setting


def _reads(setting: Setting) -> list[Traits]:
    return [op for op in setting.abilities.record_reads if op.enforced]


def _streams(setting: Setting) -> list[Traits]:
    return [op for op in setting.abilities.reads if op.listens and not op.by_id]


def _is_shared(op: Traits) -> bool:
    return op.enforced | op.unscoped <= {"tenant"}


def _untested(setting: Setting) -> list[str]:
    return [
        f"an open {op.name}: only a colleague could give it news, and its `isolates` keeps colleagues apart"
        for op in _streams(setting)
        if not _is_shared(op)
    ]


def _leaver(setting: Setting) -> Principal | None:
    """An offered account can lose its access only once, so each serves one resource."""
    writable = [name for name, each in setting.whole.resources.items() if each.written and each.record_reads]
    offered = dict(zip(writable, setting.population.offered(), strict=False))
    return offered.get(setting.abilities.resource)


def _missing(setting: Setting) -> str | None:
    abilities = setting.abilities
    if not abilities.is_revoke("revoke"):
        return "the plan has no [ops.revoke]"
    if reason := lacks_store(setting):
        return reason
    handles = abilities.handles
    own = {"user", *abilities.captures("user", "session"), *handles.columns}
    own |= handles.from_login if abilities.plan.auth and abilities.plan.auth.per == "user" else set()
    if abilities.has_wire and own.isdisjoint(abilities.ops["revoke"].names):
        return "[ops.revoke] names no one user, so it would take others' access too"
    if setting.population.accounts and _leaver(setting) is None:
        return "no account is offered for it: give one a role with `revocable = true`"
    return None if _reads(setting) else "no read promises anything"


def _recipes(setting: Setting) -> Iterator[Recipe]:
    yield Recipe(in_load=not setting.population.accounts)


def _write(script: Script, recipe: Recipe) -> None:
    setting = script.setting
    member = script.population.owner(script.rng, "tenant")
    principal = _leaver(setting) or Principal(member.tenant, TEMPORARY_USER, 2)
    leaver, reads = script.actor(principal), _reads(setting)
    # Where colleagues share, the record is another's, who can still delete it afterwards.
    is_shared = all(map(_is_shared, reads))
    colleague = member if member.tenant == principal.tenant else Principal(principal.tenant, 0)
    record = script.fixture(script.actor(colleague) if is_shared else leaver)
    borrowed: dict[str, Any] = {"borrows": setting.whole.of(recipe.resource).parents, "optional": True}
    details = borrowed if is_shared else {"optional": True}
    # Only a colleague can give a stream news once its reader has been revoked.
    streams = [op for op in _streams(setting) if _is_shared(op)]
    news = script.fixture(script.actor(colleague)) if streams and not is_shared else record
    for op in streams:
        script.step(leaver, op.name, "find", news, **borrowed)
    stored = tuple(
        script.store(each, after=script.so_far(script.fixtures[each].owner))
        for each in dict.fromkeys((record, news))
    )
    for op in reads:
        script.step(leaver, op.name, "find", record, after=stored, **details)
    revoke = script.step(leaver, "revoke", "nothing")
    for op in reads:
        script.step(leaver, op.name, "nothing", record, after=(revoke,), settle=True, **details)
    if streams:
        script.store(script.another(script.fixtures[news].owner), after=(revoke,), settle=True)
    if "delete" in script.abilities.ops:
        script.remove(record, optional=True)


SCENARIO = Scenario(
    id="revocation",
    version=1,
    summary="A user loses its access, then reads with the credentials that it had.",
    needs="revoke, write, a read, and generated users or an account with a `revocable` role",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    untested=_untested,
    weight=0.02,  # each makes a user, whom the run keeps until its teardown
    optional=True,
)
