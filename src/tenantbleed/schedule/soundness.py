"""What would make a user's script crash a run, raise a false alarm or prove nothing."""

from collections.abc import Iterator
from typing import get_args

import msgspec

from tenantbleed.model.episodes import Expectation, Fixture, Principal, Step
from tenantbleed.schedule.script import Script

_MOST_STEPS = 1000
_MOST_SESSIONS = 15
_CHANGES = {
    "store": ("write", "ingest"),
    "revise": ("update",),
    "remove": ("delete",),
    "tamper": ("update", "delete"),
}
_OWNERS = ("store", "revise", "remove", "keep")
_TESTS = ("probe", "tamper", "gone", "inspect")


def script_flaws(script: Script) -> Iterator[str]:
    """Read only the first: each check relies on those before it."""
    if not 0 < len(script.steps) <= _MOST_STEPS:
        yield f"it must write from 1 to {_MOST_STEPS:,} steps"
    for index, step in enumerate(script.steps):
        if step.expect not in (known := get_args(Expectation)):
            yield f"step {index} expects {step.expect!r}, which is not one of {', '.join(known)}"
    try:
        parts = msgspec.to_builtins((script.cast, script.fixtures, script.steps))
        msgspec.convert(parts, tuple[list[Principal], list[Fixture], list[Step]])
    except (msgspec.ValidationError, TypeError) as error:
        yield f"its cast, fixtures and steps have a value of the wrong kind: {error}"
    for principal in script.cast:
        seated = min(principal.tenant, principal.user) >= 0 and script.population.holds(principal)
        if not seated or principal.tenant_id or principal.user_id or principal.session_id:
            yield "every actor must come from `script.population`"
        if not 0 <= principal.session <= _MOST_SESSIONS:
            yield f"sessions are numbered from 1 to {_MOST_SESSIONS}"
    for fixture in script.fixtures:
        if not 0 <= fixture.owner < len(script.cast):
            yield "a fixture's owner is not in the cast"
        if fixture.scope == "session" and fixture.style != "prompt" and not script.abilities.can_scope:
            yield "it has a session's fixture, and the plan's write has no {scope} or {scoped_session}"
    for index, step in enumerate(script.steps):
        yield from (f"step {index} ({step.op}) {flaw}" for flaw in _step_flaws(script, index, step))
    if not any(step.expect in _TESTS for step in script.steps):
        yield f"it tests nothing: no step expects {', '.join(_TESTS)}"


def _step_flaws(script: Script, index: int, step: Step) -> Iterator[str]:
    if step.op not in script.abilities.ops:
        yield "is not in the plan. List it in `needs`, so that the scenario is skipped."
    slots = [slot for slot in (step.fixture, step.carries) if slot is not None]
    if not 0 <= step.actor < len(script.cast) or not all(0 <= slot < len(script.fixtures) for slot in slots):
        yield "names an actor or a fixture that is not there"
    if not all(0 <= earlier < index for earlier in step.after):
        yield "may only come `after` earlier steps"
    is_read = script.abilities.ops[step.op].surface is not None
    if step.expect in _CHANGES:
        fits = step.op in _CHANGES[step.expect]
    else:
        fits = is_read or (step.expect == "nothing" and step.op not in ("write", "update", "delete"))
    if not fits:
        yield f"cannot expect {step.expect!r}"
    if step.expect != "nothing" and step.fixture is None:
        yield "needs a fixture"
    if step.expect in _OWNERS and script.fixtures[step.fixture or 0].owner != step.actor:
        yield f"is not by the fixture's owner, who alone may {step.expect} it"
    if step.expect in ("store", "revise") and step.carries is None:
        yield "needs `carries`, the fixture whose text it sends"
    if step.carries is not None and script.fixtures[step.carries].owner != step.actor:
        yield "carries another's fixture, which would make an echo look like a leak"
