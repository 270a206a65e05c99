"""revocation: a user made for the purpose loses its access, then reads with the credentials that it had."""

from collections.abc import Iterator
from typing import Any

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_rejection
from tenantbleed.judge.kinds import Cause, FindingKind
from tenantbleed.judge.leaks import surface_of
from tenantbleed.model.episodes import TEMPORARY_USER, Principal
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event
from tenantbleed.model.markers import FIXTURE, Mark
from tenantbleed.model.op_names import table_of
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_store
from tenantbleed.schedule.script import Recipe, Script, Setting


def _reads(setting: Setting) -> list[Traits]:
    return [op for op in setting.resource.record_reads if op.enforced]


def _streams(setting: Setting) -> list[Traits]:
    return [op for op in setting.resource.reads if op.listens and not op.by_id]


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
    return offered.get(setting.resource.name)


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
    if "delete" in script.resource.kinds:
        script.remove(record, optional=True)


def _check(index: HistoryIndex, result: Assessment) -> None:
    episode, abilities = index.episode, index.abilities
    revokes = [tries[-1] for i, tries in index.tries.items() if abilities.is_revoke(episode.steps[i].op)]
    if not revokes or revokes[0].outcome != "ok":
        result.doubt = f"revoke: {revokes[0].label}" if revokes else ""
        return
    revoke, actor = revokes[0], episode.steps[revokes[0].step].actor
    late = revoke.ended + abilities.window
    events = [(episode.steps[event.step], event) for event in index.history.events]
    reads = [
        (step, event) for step, event in events if step.actor == actor and abilities.ops[step.op].surface
    ]
    writes = [
        (step.fixture, event) for step, event in events if step.expect == "store" and event.outcome == "ok"
    ]
    old = {fixture for fixture, event in writes if event.ended <= revoke.started}
    new = {fixture for fixture, event in writes if event.started >= late}
    worked = {s.op for s, event in reads if event.started <= revoke.started and _shown(index, event, old)}
    for step, event in reads:
        # A stream was opened in time, so only news of a later write counts against it.
        sought = old | new if event.started >= late else new if abilities.ops[step.op].listens else set()
        if step.op not in worked or not sought:
            continue
        if mark := _shown(index, event, sought):
            surfaces, owner = surface_of(abilities.ops[step.op], ""), index.owner(mark.fixture)
            found = Violation(
                episode.scenario, REVOKED_ACCESS.code, "none", surfaces, event, owner, episode.cast[actor]
            )
            found.mark, found.fixture, found.op = mark, mark.fixture, step.op
            result.violations.append(found)
        if event.whole and (event.outcome == "ok" or is_rejection(event)):
            result.held(step.op)
        elif event.outcome == "ok" and abilities.ops[step.op].listens:
            result.doubt = f"the subscription ended too soon: raise `timeout` in [{table_of(step.op)}]"
        else:
            result.unproven(step.op)


def _shown(index: HistoryIndex, event: Event, fixtures: set[int | None]) -> Mark | None:
    ours = (m for m in event.marks if (m.kind, m.episode) == (FIXTURE, index.history.serial))
    return next((mark for mark in ours if mark.fixture in fixtures), None)


REVOKED_ACCESS = FindingKind(
    name="revoked-access",
    severity="high",
    title="A caller kept its access after it was revoked",
    expected="Access ends within the consistency window.",
    observed="After the window, the revoked caller still got the data.",
    cause=Cause(
        "Membership is checked at login, or is cached, and not on each request.",
        "Check membership on every request, or end the caller's sessions when it is removed.",
    ),
    limits="Access may have ended after the window. Widen [consistency] if the service may lag that long.",
)
SCENARIO = Scenario(
    id="revocation",
    version=1,
    summary="A user loses its access, then reads with the credentials that it had.",
    needs="revoke, write, a read, and generated users or an account with a `revocable` role",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=_check,
    kinds=(REVOKED_ACCESS,),
    untested=_untested,
    revokes=True,
    weight=0.02,  # each makes a user, whom the run keeps until its teardown
)
