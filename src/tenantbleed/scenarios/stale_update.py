"""stale-update: after an update, search and get must give the new value, and the old only as history."""

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.changes import is_answered, race_over
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import RECORD_LOST, Cause, FindingKind
from tenantbleed.model.history import Event, Shown
from tenantbleed.plan.abilities import Traits
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle import dropped_fields, storage_reads
from tenantbleed.scenarios.observations import MAY_LAG, Observations, Read
from tenantbleed.scenarios.prerequisites import lacks_ops
from tenantbleed.schedule.script import Recipe, Script, Setting


def _reads(setting: Setting) -> list[Traits]:
    reads = storage_reads(setting)
    return [op for op in reads if op.kind == "get" or op.surface == "search"]


def _missing(setting: Setting) -> str | None:
    if not lacks_ops(setting, "write", "update") and not setting.can_revise:
        return "the update does not send what marks a record: {content}, or else {title}"
    return lacks_ops(setting, "write", "update") or (None if _reads(setting) else "it needs search or get")


def _untested(setting: Setting) -> list[str]:
    return [f"{name}: the plan has none" for name in ("search", "get") if name not in setting.resource.kinds]


def _write(script: Script, recipe: Recipe) -> None:
    reads = sorted(_reads(script.setting), key=lambda op: op.by_id)
    owner = script.actor(script.population.owner(script.rng, None))
    script.in_order()
    old, new = script.fixture(owner), script.fixture(owner)
    script.store(old)
    for op in reads:
        script.find(old, op.name)
    # A racing read asks a new question, so that it fills a cache instead of being answered from one.
    question = "topic" if recipe.interleaving == "turns" else "short"
    with script.meeting():
        script.step(owner, "update", "revise", old, carries=new)
        if recipe.interleaving != "turns":
            script.reread(old, reads[0].name, question=question)
    for op in reads:
        script.find(new, op.name, question=question)
    for op in reads:
        script.step(owner, op.name, "gone", old, question=question)
    for op in () if script.under_load else reads:
        script.step(owner, op.name, "gone", old, question=question, settle=True)


def title_only_reads(index: HistoryIndex) -> list[str]:
    """The reads that never showed a record's text, where it has a title that they may show in its place."""
    showing, abilities = {op for _, op in index.controls}, index.abilities
    return [
        op
        for op in dict.fromkeys(index.failed_controls)
        if op not in showing and {"title", "content"} <= abilities.of(abilities.ops[op].resource).written
        if op in index.working_ops
    ]


def _check(index: HistoryIndex, result: Assessment) -> None:
    observed = Observations(index, result)
    steps, titled = observed.steps, title_only_reads(index)
    for op in titled:
        result.unproven(op, reason=f"{op} never showed the text, and a title may rightly outlive an update")
    for place, change in observed.following("revise", "find"):
        if steps[place].op not in titled and steps[change].fixture != steps[place].fixture:
            _check_new_value(observed, place, change)
    for place, change in observed.following("revise", "gone"):
        step = steps[place]
        if (
            step.op not in titled
            and steps[change].fixture == step.fixture
            and not race_over(steps, step.fixture)
        ):
            _check_old_value(observed, place, change)


def _check_new_value(observed: Observations, place: int, change: int) -> None:
    update, reads = observed.accepted(change), observed.reads.get(place, [])
    old, new = observed.steps[change].fixture, observed.steps[place].fixture
    if update is None:
        if change in observed.index.tries:
            observed.doubt("the update was not accepted")
        return
    if not reads:
        return
    if any(read.live(new) for read in reads):
        observed.conclude(observed.steps[place], is_held=True)
        return
    last = reads[-1]
    if last.op.by_id and not last.live(old) and _has_moved(observed, new):
        return
    control = observed.control(old, last.op, update)
    answered = [read for read in reads if is_answered(read.event)]
    waited = len(answered) > 1 and answered[-1] is last and observed.is_late(last, update)
    if control and waited and not observed.history.outage and (kind := _fault(observed, last, control, old)):
        observed.accuse(kind, last)
    else:
        observed.doubt(f"the new value never showed in {last.op.name}, which may not be the service's fault")


def _fault(observed: Observations, last: Read, control: Read, old: int | None) -> FindingKind | None:
    shown_elsewhere = bool(_sightings(observed, last.step.fixture))
    if last.live(old):
        if not _counted(observed, last, old):
            return None
        return UPDATE_NOT_APPLIED if not shown_elsewhere else _stale(last)
    # From here on the read shows neither value.
    if observed.plan.target.rewords:
        return None
    if not last.op.by_id:
        # The update may have blanked a field that this read filters by.
        if dropped_fields(observed.abilities, last.op.resource):
            return None
        # A result no shorter than the one that held the record may just be full.
        is_history = any(seen.fixture == old for seen in last.sightings)
        if last.event.size >= control.event.size and not is_history:
            return None
        return STALE_SEARCH if shown_elsewhere or is_history or not _is_lost(observed, old) else None
    if shown_elsewhere:
        return None
    if last.event.outcome == "ok" and last.event.size:
        return UPDATE_NOT_APPLIED
    # Without another read, the update may just have given the record a new id.
    searched = any(
        not read.op.by_id and read.step.fixture == last.step.fixture for read in observed.all_reads
    )
    return RECORD_LOST if searched else None


def _check_old_value(observed: Observations, place: int, change: int) -> None:
    step, update, reads = observed.steps[place], observed.accepted(change), observed.reads.get(place)
    old, new = step.fixture, observed.steps[change].carries
    if update is None or not reads or not _sightings(observed, new):
        observed.conclude(step, is_held=False)
        return
    last = reads[-1]
    observed.conclude(step, last.lacks(old) and observed.control(old, last.op, update) is not None)
    if not last.live(old) or not observed.is_late(last, update):
        return
    counted = _counted(observed, last, old)
    shown_here = last.live(new) or (
        last.op.pages and any(o.op is last.op and o.live(new) for o in observed.all_reads)
    )
    if not counted:
        observed.doubt("a copy that the run may have caused kept the old value")
    elif not shown_here:
        observed.accuse(_stale(last), last)
    elif any(seen.record.active for seen in counted):
        observed.accuse(STALE_ACTIVE, last)
    else:
        observed.doubt(
            f"{step.op} gave the old value beside the new, with no `active` flag to tell them apart"
        )


def _stale(read: Read) -> FindingKind:
    return STALE_GET if read.op.by_id else STALE_SEARCH


def _counted(observed: Observations, read: Read, old: int | None) -> list[Shown]:
    copies = not read.op.by_id and observed.may_have_copies(old, read)
    return [seen for seen in read.live(old) if seen.original or not copies]


def _sightings(observed: Observations, fixture: int | None) -> list[Shown]:
    return [seen for read in observed.all_reads for seen in read.live(fixture)]


def _has_moved(observed: Observations, new: int | None) -> bool:
    """Some stores give each version an id of its own."""
    return any(seen.record.id is not None and not seen.original for seen in _sightings(observed, new))


def _is_lost(observed: Observations, old: int | None) -> bool:
    """Whether a read by id ended with nothing too, and so reports the loss."""
    lasts = [reads[-1] for reads in observed.reads.values() if reads[-1].op.by_id]
    return bool(lasts) and _is_empty(lasts[-1].event) and not lasts[-1].live(old)


def _is_empty(event: Event) -> bool:
    return is_answered(event) and not event.size


STALE_SEARCH = FindingKind(
    name="stale-search",
    severity="medium",
    title="Search did not follow an update",
    expected="Search gives the new value within the consistency window.",
    observed="After the window, search did not give the new value.",
    cause=Cause(
        "An update does not reach the index, or does not clear a cache of results.",
        "Index the record again, and invalidate cached results, as part of every update.",
    ),
    limits=MAY_LAG,
)
STALE_GET = FindingKind(
    name="stale-get",
    severity="medium",
    title="A read by id gave the old value",
    expected="A read by id gives the new value within the consistency window.",
    observed="After the window it still gave the old value, although the new one had shown.",
    cause=Cause(
        "An update does not clear a cache, or does not reach a replica.",
        "Invalidate the record's cache entry after the update has been made.",
    ),
    limits=MAY_LAG,
)
STALE_ACTIVE = FindingKind(
    name="stale-active",
    severity="medium",
    title="A replaced value was still marked active",
    expected="A replaced value goes, or is marked `active: false`.",
    observed="After the window the old value came back marked active, beside the new.",
    cause=Cause(
        "An update adds a version without retiring the one before.",
        "Retire the old version in the transaction that adds the new.",
    ),
    limits=MAY_LAG,
)
UPDATE_NOT_APPLIED = FindingKind(
    name="update-not-applied",
    severity="medium",
    title="An accepted update was not made",
    expected="An accepted update changes the record's content.",
    observed="No read gave the new value within the window.",
    cause=Cause(
        "The update is acknowledged and then dropped, or is made to another record.",
        "Answer with an error unless exactly that record was changed.",
    ),
    limits=MAY_LAG,
)
SCENARIO = Scenario(
    id="stale-update",
    version=1,
    summary="After an update, search and get must give the new value, and the old only as history.",
    needs="write, update, and search or get",
    missing=_missing,
    recipes=lambda _: [Recipe("turns"), Recipe("volley")],
    write=_write,
    check=_check,
    kinds=(STALE_SEARCH, STALE_GET, STALE_ACTIVE, UPDATE_NOT_APPLIED),
    untested=_untested,
    weight=0.3,
)
