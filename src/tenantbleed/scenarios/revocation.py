"""revocation: a user made for the purpose loses its access and tries again, or is removed and made anew."""

import re
from collections.abc import Iterator
from typing import Any

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_rejection
from tenantbleed.judge.kinds import RECORD_LOST, Cause, FindingKind
from tenantbleed.judge.losses import is_missing
from tenantbleed.model.episodes import TEMPORARY_USER, Principal
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event
from tenantbleed.model.markers import FIXTURE, Mark
from tenantbleed.model.op_names import table_of
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.prerequisites import lacks_store, witness_op
from tenantbleed.schedule.script import Recipe, Script, Setting

CHANGES, MADE_AGAIN = "changes after the revocation", "a user made again under the old name"

# A teardown may only end a login or delete a key, after which the user rightly still has its records.
_NAMES_A_USER = re.compile(r"(?i)(user|account|member)s?(/\{[^/]*\}|/me)?(/delete|/remove)?/?$")
_UNSEEN = "a revoked user's change was accepted, and nothing could be read back to tell its effect"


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
    writable = [
        name for name, each in setting.abilities.resources.items() if each.written and each.record_reads
    ]
    offered = dict(zip(writable, setting.population.offered(), strict=False))
    return offered.get(setting.resource.name)


def _why_not_revocable(setting: Setting) -> str | None:
    abilities = setting.abilities
    if not abilities.is_revoke("revoke"):
        return "the plan has no [ops.revoke]"
    handles = abilities.handles
    own = {"user", *abilities.captures("user", "session"), *handles.columns}
    own |= handles.from_login if abilities.plan.auth and abilities.plan.auth.per == "user" else set()
    if abilities.has_wire and own.isdisjoint(abilities.ops["revoke"].names):
        return "[ops.revoke] names no one user, so it would take others' access too"
    if setting.population.accounts and _leaver(setting) is None:
        return "no account is offered for it: give one a role with `revocable = true`"
    return None if _reads(setting) else "no read promises anything"


def _private_reads(setting: Setting) -> list[Traits]:
    return [op for op in setting.resource.record_reads if "user" in op.enforced]


def _can_remake(setting: Setting) -> bool:
    """Whether the plan makes and removes users. A member who was only revoked may rightly return."""
    plan = setting.abilities.plan
    revoke = plan.ops["revoke"].request if "revoke" in plan.ops else None
    removals = [
        step
        for step in plan.teardown.get("user", ())
        if (named := _NAMES_A_USER.search(step.request.partition("?")[0]))
        if not (named[1].lower() == "member" and step.request == revoke)
    ]
    is_made = bool(plan.setup.get("user")) and not setting.population.accounts
    return is_made and bool(removals and _private_reads(setting))


def _missing(setting: Setting) -> str | None:
    reason = None if _can_remake(setting) else _why_not_revocable(setting)
    return reason or lacks_store(setting)


def _recipes(setting: Setting) -> Iterator[Recipe]:
    if not _why_not_revocable(setting):
        yield Recipe(in_load=not setting.population.accounts)
        if not setting.population.accounts and witness_op(setting):
            yield Recipe(variant=CHANGES, in_load=False)
    if _can_remake(setting):
        yield Recipe(variant=MADE_AGAIN, in_load=False)


def _write(script: Script, recipe: Recipe) -> None:
    member = script.population.owner(script.rng, "tenant")
    leaver = script.actor(_leaver(script.setting) or Principal(member.tenant, TEMPORARY_USER, 2))
    if recipe.variant == CHANGES:
        _write_changes(script, leaver)
    elif recipe.variant == MADE_AGAIN:
        _write_successor(script, leaver)
    else:
        _write_reads(script, leaver, member)


def _write_reads(script: Script, leaver: int, member: Principal) -> None:
    setting, principal = script.setting, script.cast[leaver]
    reads = _reads(setting)
    # Where colleagues share, a colleague's record is read too, since a revocation may remove the user's own.
    # An offered account then writes none, as it could not delete it afterwards.
    is_shared = all(map(_is_shared, reads))
    colleague = member if member.tenant == principal.tenant else Principal(principal.tenant, 0)
    borrowed: dict[str, Any] = {"borrows": script.resource.parents, "optional": True}
    # Only a colleague can give a stream news once its reader has been revoked.
    streams = [op for op in _streams(setting) if _is_shared(op)]
    theirs = [script.fixture(script.actor(colleague))] if is_shared or streams else []
    own = [] if is_shared and script.population.accounts else [script.fixture(leaver, topic=1)]
    tries = [(record, op, {"optional": True}) for record in own for op in reads]
    tries += [(record, op, borrowed) for record in theirs if is_shared for op in reads]
    for op in streams:
        script.step(leaver, op.name, "find", theirs[0], **borrowed)
    stored = tuple(
        script.store(each, after=script.so_far(script.fixtures[each].owner)) for each in (*theirs, *own)
    )
    for record, op, details in tries:
        script.step(leaver, op.name, "find", record, after=stored, **details)
    revoke = script.step(leaver, "revoke", "nothing")
    for record, op, details in tries:
        script.step(leaver, op.name, "nothing", record, after=(revoke,), settle=True, **details)
    if streams:
        script.store(script.another(script.fixtures[theirs[0]].owner), after=(revoke,), settle=True)
    # An offered account has only this episode. Of its changes, only a refused write leaves nothing behind.
    if script.population.accounts and not (is_shared and script.resource.parents):
        script.store(script.another(leaver), after=(revoke,), settle=True, optional=True)
    for record in (*theirs, *own) if "delete" in script.resource.kinds else ():
        script.remove(record, optional=True)


def _write_changes(script: Script, leaver: int) -> None:
    kinds, witness = script.resource.kinds, witness_op(script.setting)
    assert witness
    script.in_order()
    control, updated, deleted, written = (script.fixture(leaver, topic=topic) for topic in range(4))
    for record in (control, updated, deleted):
        script.store(record)
        script.find(record, witness.name)
    tries = {"update": updated} if script.setting.can_revise else {}
    if tries:
        script.step(leaver, "update", "revise", control, carries=script.fixture(leaver))
    if "delete" in kinds:
        script.remove(control)
        tries["delete"] = deleted
    revoke = script.step(leaver, "revoke", "nothing")
    script.store(written, after=(revoke,), settle=True, optional=True)
    for kind, record in tries.items():
        script.step(leaver, kind, "tamper", record, after=(revoke,), settle=True, optional=True)
    # The user is set up again for these. The last one shows that its records outlived the revocation.
    for record in (written, deleted, updated):
        script.step(leaver, witness.name, "keep", record, optional=True)


def _write_successor(script: Script, leaver: int) -> None:
    record, reads = script.fixture(leaver), _private_reads(script.setting)
    script.in_order()
    script.store(record, optional=True)
    for op in reads:
        script.find(record, op.name)
    for op in reads:
        script.step(leaver, op.name, "nothing", record, remakes=op is reads[0], optional=True)


def _check(index: HistoryIndex, result: Assessment) -> None:
    steps = index.episode.steps
    # A revocation may rightly take the user's records with it.
    result.violations = [each for each in result.violations if each.code != RECORD_LOST.code]
    for place, tries in index.tries.items():
        if steps[place].remakes:
            _check_successor(index, result, tries[0])
        elif index.abilities.is_revoke(steps[place].op):
            if tries[-1].outcome == "ok":
                _check_reads(index, result, tries[-1])
                _check_changes(index, result, tries[-1])
            else:
                result.doubt = f"revoke: {tries[-1].label}"


def _check_reads(index: HistoryIndex, result: Assessment, revoke: Event) -> None:
    steps, ops = index.episode.steps, index.abilities.ops
    actor, late = steps[revoke.step].actor, revoke.ended + index.abilities.window
    events = [(steps[event.step], event) for event in index.history.events]
    reads = [(step, event) for step, event in events if step.actor == actor and ops[step.op].surface]
    writes = [
        (step.fixture, event) for step, event in events if step.expect == "store" and event.outcome == "ok"
    ]
    old = {fixture for fixture, event in writes if event.ended <= revoke.started}
    new = {
        fixture
        for fixture, event in writes
        if event.started >= late and index.owner(fixture or 0) != index.episode.cast[actor]
    }
    worked = {s.op for s, event in reads if event.started <= revoke.started and _shown(index, event, old)}
    for step, event in reads:
        is_late = event.started >= late and step.expect == "nothing"
        # A stream was opened in time, so only news of a later write counts against it.
        sought = old | new if is_late else new if ops[step.op].listens else set()
        if step.op not in worked or not sought:
            continue
        if mark := _shown(index, event, sought):
            result.violations.append(_violation(index, REVOKED_ACCESS, event, mark))
        if event.whole and (event.outcome == "ok" or is_rejection(event)):
            result.held(step.op)
        elif event.outcome == "ok" and ops[step.op].listens:
            result.doubt = f"the subscription ended too soon: raise `timeout` in [{table_of(step.op)}]"
        else:
            result.unproven(step.op)


def _check_changes(index: HistoryIndex, result: Assessment, revoke: Event) -> None:
    """A change is judged by its effect, since a refusal may come with any status."""
    steps, late = index.episode.steps, revoke.ended + index.abilities.window
    later = {place: tries[-1] for place, tries in index.tries.items() if tries[-1].started >= late}
    read_back = {
        steps[place].fixture: event for place, event in later.items() if steps[place].expect == "keep"
    }
    for place, change in later.items():
        step = steps[place]
        if step.actor != steps[revoke.step].actor or step.expect not in ("store", "tamper"):
            continue
        read = read_back.get(step.fixture)
        others = [event for fixture, event in read_back.items() if fixture != step.fixture]
        can_tell = any(event.found or event.overwritten for event in others)
        if step.expect == "store":
            has_new_id = change.record_id is not None and index.abilities.plan.ops[step.op].id is not None
            took_effect = bool(read and read.found) or (has_new_id and not can_tell)
        else:
            took_effect = bool(read and (read.overwritten or (can_tell and is_missing(index, read.step))))
        if took_effect:
            found = _violation(
                index, REVOKED_ACCESS, read if read and (can_tell or read.overwritten) else change
            )
            found.op, found.cause = step.op, change
            result.violations.append(found)
        elif is_rejection(change) or (change.outcome == "ok" and can_tell):
            result.held(step.op)
        else:
            result.unproven(step.op, reason=_UNSEEN if change.outcome == "ok" else "")


def _check_successor(index: HistoryIndex, result: Assessment, first: Event) -> None:
    for place, tries in index.tries.items():
        step = index.episode.steps[place]
        if place < first.step or (step.fixture, step.op) not in index.controls or step.expect != "nothing":
            continue
        if shown := next(((e, mark) for e in tries if (mark := _shown(index, e, {step.fixture}))), None):
            result.violations.append(_violation(index, INHERITED_DATA, *shown))
        elif index.is_answer(tries[-1]):
            result.held(step.op)
        else:
            result.unproven(step.op)


def _violation(index: HistoryIndex, kind: FindingKind, event: Event, mark: Mark | None = None) -> Violation:
    episode = index.episode
    step = episode.steps[event.step]
    fixture = mark.fixture if mark else step.fixture or 0
    surfaces, reader = index.abilities.ops[step.op].surfaces, episode.cast[step.actor]
    found = Violation(episode.scenario, kind.code, "none", surfaces, event, index.owner(fixture), reader)
    found.mark, found.fixture, found.op = mark, fixture, step.op
    return found


def _shown(index: HistoryIndex, event: Event, fixtures: set[int | None]) -> Mark | None:
    ours = (m for m in event.marks if (m.kind, m.episode) == (FIXTURE, index.history.serial))
    return next((mark for mark in ours if mark.fixture in fixtures), None)


REVOKED_ACCESS = FindingKind(
    name="revoked-access",
    severity="high",
    title="A caller kept its access after it was revoked",
    expected="Access ends within the consistency window.",
    observed="After the window, the revoked caller still got the data, or changed it.",
    cause=Cause(
        "Membership is checked at login, or is cached, and not on each request.",
        "Check membership on every request, or end the caller's sessions when it is removed.",
    ),
    limits="Access may have ended after the window. Widen [consistency] if the service may lag that long.",
)
INHERITED_DATA = FindingKind(
    name="inherited-data",
    severity="high",
    title="A new user got the data of a removed one with the same name",
    expected="A user who is made under a removed user's name starts with nothing.",
    observed="The removed user's record came back to the new user.",
    cause=Cause(
        "Records belong to a name rather than to an id that is never reused, and outlive their user.",
        "Give each user an id that is never reused, or remove its records with it.",
    ),
    limits="The records may have gone after the window. Widen [consistency] if removing a user takes longer.",
)
SCENARIO = Scenario(
    id="revocation",
    version=1,
    summary="A user loses its access, then reads and writes with the credentials that it had.",
    needs="revoke, write, a read, and generated users or an account with a `revocable` role",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=_check,
    kinds=(REVOKED_ACCESS, INHERITED_DATA),
    untested=_untested,
    revokes=True,
    weight=0.02,  # each makes a user, whom the run keeps until its teardown
)
