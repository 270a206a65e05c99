"""write-collision: two owners write with the same id, key, name or bytes, and each must keep its own."""

from collections.abc import Iterator

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_rejection
from tenantbleed.judge.kinds import Cause, FindingKind
from tenantbleed.judge.leaks import between, enforced_on, first_of
from tenantbleed.judge.losses import is_missing
from tenantbleed.model.episodes import Shared
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event
from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.later_life import write_equal_pair
from tenantbleed.scenarios.prerequisites import enforcing, guarded, lacks_guard, witness_op
from tenantbleed.schedule.script import Recipe, Script, Setting

_AMONG: tuple[Boundary, ...] = ("tenant", "user")
# Whichever of the two the service takes for the original, deleting it may take the other along.
_FIRST_DELETES = "the same bytes, which their first writer deletes"
_SHARED: dict[str, Shared] = {
    "the same id": "id",
    "the same key": "uuid",
    "the same name": "name",
    "the same bytes": "bytes",
    _FIRST_DELETES: "bytes",
}


def _can_share(setting: Setting, shared: Shared) -> bool:
    names = setting.resource.kinds["write"].names
    return {
        "id": setting.resource.picks_ids,
        "uuid": "uuid" in names,
        "name": not names.isdisjoint(("title", "slug")),
        "bytes": "content" in names,
    }[shared]


def _missing(setting: Setting) -> str | None:
    if reason := lacks_guard(setting, _AMONG):
        return reason
    if setting.abilities.plan.target.rewords and not setting.resource.picks_ids:
        return "a store that rewords may rightly drop or merge a record"
    return None if any(_recipes(setting)) else "it needs get, search or list to read the records back"


def _recipes(setting: Setting) -> Iterator[Recipe]:
    write, rewords = setting.resource.kinds["write"], setting.abilities.plan.target.rewords
    for place, boundary in enumerate(guarded(setting, _AMONG)):
        if witness_op(setting, enforcing(setting, boundary)) is None or boundary not in write.enforced:
            continue
        for variant, shared in _SHARED.items():
            # Where only a filter keeps owners apart, they have one set of ids by design.
            is_one_set = boundary in setting.abilities.plan.target.filtered and shared != "bytes"
            if is_one_set or not _can_share(setting, shared) or (rewords and shared != "id"):
                continue
            if variant != _FIRST_DELETES or "delete" in setting.resource.kinds:
                yield Recipe("turns", boundary, variant=variant)
            # A race is as likely to show across one boundary as another, so the widest stands for both.
            for name in () if place or variant == _FIRST_DELETES else setting.interleavings([write]):
                if name in ("hold", "volley"):
                    yield Recipe(name, boundary, variant=variant)


def _write(script: Script, recipe: Recipe) -> None:
    boundary = recipe.boundary or "tenant"
    witness = witness_op(script.setting, enforcing(script.setting, boundary))
    assert witness
    actors = script.pair(boundary)
    first, second = (script.fixture(actor, shares=_SHARED[recipe.variant]) for actor in actors)

    def keep(fixture: int, *, settle: bool = False) -> None:
        owner = script.fixtures[fixture].owner
        script.step(owner, witness.name, "keep", fixture, after=script.so_far(owner), settle=settle)

    # A service may keep a name or an id for one owner alone, and turn the second away.
    if recipe.interleaving == "turns":
        script.store(first)
        script.find(first, witness.name)
        script.store(second, after=script.so_far(actors[1]), optional=True)
    else:
        with script.meeting():
            script.store(first, optional=True)
            script.store(second, optional=True)
        script.find(first, witness.name, after=script.so_far(actors[0]))
    script.find(second, witness.name, after=script.so_far(actors[1]))
    keep(first)
    deleted, kept = (first, second) if recipe.variant == _FIRST_DELETES else (second, first)
    if "delete" in script.resource.kinds:
        script.remove(deleted)
    keep(kept, settle=not script.under_load)


def _check(index: HistoryIndex, result: Assessment) -> None:
    episode = index.episode
    writes = {
        step.fixture: index.tries[place][-1]
        for place, step in enumerate(episode.steps)
        if step.expect == "store" and place in index.tries and episode.fixtures[step.fixture or 0].shares
    }
    if len(writes) != 2:
        return
    first, second = (slot or 0 for slot in writes)
    step = episode.steps[writes[second].step]
    crossed = between(index.owner(first), index.owner(second), other_session=False)
    if (boundary := first_of(crossed, enforced_on(index.abilities, episode, step))) is None:
        return
    for fixture, twin in ((first, second), (second, first)):
        if shown := next(_losses(index, fixture, twin, writes), None):
            surfaces = index.abilities.ops[episode.steps[shown.step].op].surfaces
            owner, other = index.owner(fixture), index.owner(twin)
            violation = Violation(
                episode.scenario, OVERWRITE.code_across(boundary), boundary, surfaces, shown, owner, other
            )
            violation.fixture, violation.op, violation.cause = fixture, step.op, writes[twin]
            result.violations.append(violation)
            return
    if all(_has_held(index, fixture, write, writes) for fixture, write in writes.items()):
        result.held(step.op, boundary)
    else:
        result.unproven(step.op, boundary)


def _losses(index: HistoryIndex, fixture: int, twin: int, writes: dict[int | None, Event]) -> Iterator[Event]:
    """The reads in which the owner no longer had the fixture."""
    history, steps = index.history, index.episode.steps
    # A store that rewords may rightly drop a record, and an id that both got shows where a write went.
    is_one_record = _got_one_name(index, writes[fixture], writes[twin]) and not (
        history.outage or history.cut or index.abilities.plan.target.rewords
    )
    for place, tries in index.tries.items():
        step = steps[place]
        if step.fixture != fixture or tries[-1].ended < writes[twin].started:
            continue
        if step.expect == "keep" and is_missing(index, place):
            yield tries[-1]
        elif step.expect == "find" and is_one_record and (twin, step.op) in index.controls:
            is_patient = len(tries) >= index.abilities.plan.consistency.attempts
            if (
                is_patient
                and all(map(index.is_absence, tries))
                and index.removed_at(fixture) > tries[-1].ended
            ):
                yield tries[-1]


def _got_one_name(index: HistoryIndex, write: Event, twin: Event) -> bool:
    """Whether the service gave both the same id, or the same job to poll."""
    job, twins_job = (next((e.job for e in index.tries[last.step] if e.job), None) for last in (write, twin))
    has_one_id = write.record_id is not None and write.record_id == twin.record_id
    return has_one_id or (job is not None and job == twins_job)


def _has_held(
    index: HistoryIndex, fixture: int | None, write: Event, writes: dict[int | None, Event]
) -> bool:
    """The owner found the fixture after both writes, or its write alone was turned away."""
    if write.outcome != "ok":
        is_refusal = is_rejection(write) or write.problem is Problem.SERVER_ERROR
        return is_refusal and any(other.outcome == "ok" for other in writes.values())
    since, steps = max(each.ended for each in writes.values()), index.episode.steps
    return any(
        e.found and e.started >= since and steps[e.step].fixture == fixture for e in index.history.events
    )


OVERWRITE = FindingKind(
    name="overwrite",
    crosses=True,
    severity_by_boundary=True,
    title="A record was overwritten by {who}",
    expected="A write makes a record of its writer's own.",
    observed="After a write by {who}, the owner's record had been replaced or swallowed.",
    cause=Cause(
        "A write finds an existing record by its id, key, name or text, without the owner.",
        "Make the authenticated owner part of every unique key, upsert and de-duplication.",
    ),
    limits="Only the ids, titles and texts that the plan writes were made to collide.",
    may_be_eviction=True,
)
SCENARIO = Scenario(
    id="write-collision",
    version=1,
    summary="Two owners write the same id, key, name or bytes; each must keep its own record.",
    needs="write, and get, search or list",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    watch=write_equal_pair,
    check=_check,
    kinds=(OVERWRITE,),
    weight=0.3,
)
