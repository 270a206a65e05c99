"""integrity: an update must change one record's content and nothing else."""

from collections.abc import Iterator

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.changes import is_answered
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.kinds import MUTATION, Cause, FindingKind
from tenantbleed.judge.leaks import between, first_of
from tenantbleed.model.episodes import Style
from tenantbleed.model.findings import Crossing
from tenantbleed.model.history import Shown
from tenantbleed.model.vocabulary import Boundary
from tenantbleed.plan.abilities import Abilities, Traits
from tenantbleed.scenarios import stale_update
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle import PATIENT_WEIGHT, dropped_fields, storage_reads
from tenantbleed.scenarios.observations import Observations, Read
from tenantbleed.scenarios.prerequisites import lacks_boundary, lacks_ops
from tenantbleed.schedule.population import spare_users
from tenantbleed.schedule.script import Recipe, Script, Setting

_AMONG: tuple[Boundary, ...] = ("user", "tenant")
_ORDER = ("get", "search", "list")


def _reads(setting: Setting) -> list[Traits]:
    """The surest first. The others may show metadata that it does not."""
    reads = [op for op in storage_reads(setting) if op.kind in _ORDER]
    return sorted(reads, key=lambda op: _ORDER.index(op.kind))


def _missing(setting: Setting) -> str | None:
    if not lacks_ops(setting, "write", "update") and not setting.can_revise:
        return "the update does not send what marks a record: {content}, or else {title}"
    if reason := lacks_ops(setting, "write", "update") or lacks_boundary(setting, _AMONG):
        return reason
    return None if _reads(setting) else "it needs get, search or list to read the records back"


def _may_drop_metadata(abilities: Abilities, resource: str) -> bool:
    update = abilities.of(resource).kinds["update"]
    return "metadata" not in update.names and bool(dropped_fields(abilities, resource))


def _untested(setting: Setting) -> list[str]:
    abilities, resource = setting.abilities, setting.resource
    if "metadata" not in resource.kinds["write"].names:
        return ["metadata: the write does not send {metadata}"]
    if _may_drop_metadata(abilities, resource.name):
        return ["metadata: the update may replace the whole record, so it should send {metadata} too"]
    extractions = [abilities.plan.ops[op.name].records or "@" for op in _reads(setting) if op.extracts]
    shown = any("metadata" in each or (isinstance(each, str) and "{" not in each) for each in extractions)
    return [] if shown else ["metadata: no read's `records` extracts it"]


def _recipes(setting: Setting) -> Iterator[Recipe]:
    nearest, *wider = setting.boundaries(_AMONG)
    for name in setting.interleavings([setting.resource.kinds["update"]]):
        if name in ("turns", "hold", "volley"):
            yield Recipe(name, nearest)
    for boundary in wider:
        yield Recipe("turns", boundary)


def _write(script: Script, recipe: Recipe) -> None:
    witness, *others = [op.name for op in _reads(script.setting)]
    a, b = script.pair(recipe.boundary or "user")
    script.cast[:] = spare_users(script.abilities.plan, script.population, script.rng, script.cast)
    script.in_order()
    # Records that are alike, and on one topic, have the same metadata.
    has_marker = "content" in script.resource.written and not script.abilities.plan.target.rewords
    style: Style = "alike" if has_marker else "fact"
    first, theirs, new = (script.fixture(actor, style=style) for actor in (a, b, a))
    second = script.fixture(a, topic=1)
    for record in (first, second, theirs):
        script.store(record)
    for record in (first, second, theirs):
        script.find(record, witness)
    for op in others:
        script.find(first, op, optional=True)
    with script.meeting():
        script.step(a, "update", "revise", first, carries=new)
        if recipe.interleaving != "turns":
            script.reread(theirs, witness)
    script.find(new, witness)
    # Twice, so that one odd reply is no finding.
    for record in (new, second, theirs) * 2:
        script.step(script.fixtures[record].owner, witness, "inspect", record, settle=True)
    for op in others * 2:
        script.step(a, op, "inspect", new, settle=True, optional=True)


def _check(index: HistoryIndex, result: Assessment) -> None:
    stale_update.SCENARIO.check(index, result)
    observed, titled = Observations(index, result), stale_update.title_only_reads(index)
    for place, step in enumerate(observed.steps):
        if step.expect == "inspect" and step.kind != "ask" and step.op not in titled:
            _check_untouched(observed, place)


def _check_untouched(observed: Observations, place: int) -> None:
    steps, step = observed.steps, observed.steps[place]
    change = next((at for at in range(place - 1, -1, -1) if steps[at].expect == "revise"), None)
    if change is None or step.fixture in (None, steps[change].fixture):
        return
    revise, update, reads = steps[change], observed.accepted(change), observed.reads.get(place)
    is_target = step.fixture == revise.carries
    former = revise.fixture if is_target else step.fixture
    control = update and observed.control(former, observed.abilities.ops[step.op], update)
    boundary = _boundary(observed, revise.actor, step.fixture)
    if not (update and control and reads and boundary) or _was_changed(observed, place, change):
        observed.conclude(step, is_held=False)
        return
    late = [
        read
        for at, tries in observed.reads.items()
        if change < at <= place and (read := tries[-1]).step.expect == "inspect"
        if (read.op.name, read.step.fixture) == (step.op, step.fixture)
        if is_answered(read.event) and observed.is_late(read, update)
    ]
    if not late or late[-1] is not reads[-1]:
        observed.conclude(step, is_held=False)
        return
    before = _best(control.live(former))
    harms = [_harm(observed, read, before, control, is_target=is_target) for read in late]
    observed.conclude(step, not harms[-1] and bool(late[-1].live(step.fixture)), boundary)
    if len(harms) > 1 and all(harms) and (harm := harms[-1]) and not observed.history.outage:
        if boundary == "none":
            observed.accuse(harm, late[-1])
        else:
            observed.accuse(MUTATION, late[-1], boundary, cause=update)


def _boundary(observed: Observations, actor: int, fixture: int | None) -> Crossing | None:
    """None if the record is a neighbour's whom the plan does not promise to keep apart."""
    owner = observed.index.owner(fixture or 0)
    crossed = between(owner, observed.index.episode.cast[actor], other_session=False)
    return first_of(crossed, observed.abilities.promised) if crossed else "none"


def _was_changed(observed: Observations, place: int, change: int) -> bool:
    """By a step since the update, so that a difference need not be the update's doing."""
    touched = (observed.steps[place].fixture, observed.steps[change].fixture)
    return any(
        s.expect in ("remove", "tamper") and s.fixture in touched for s in observed.steps[change:place]
    ) or any(s.expect in ("remove", "revise") and s.fixture == touched[0] for s in observed.steps[:change])


def _best(sightings: list[Shown]) -> Shown:
    return max(sightings, key=lambda seen: seen.original)


def _harm(
    observed: Observations, read: Read, before: Shown, control: Read, *, is_target: bool
) -> FindingKind | None:
    """How the record differs from what it was. The target is the record that was updated."""
    showing, rewords = read.live(read.step.fixture), observed.plan.target.rewords
    if not showing:
        # A store that rewords may merge a user's records; one on a full page may just be outranked.
        still_listed = before.record.id is not None and any(
            r.id == before.record.id for r in read.event.records or ()
        )
        missing = read.op.by_id or still_listed or read.event.size < control.event.size
        return OTHER_RECORD_CHANGED if missing and not is_target and not rewords else None
    after = _best(showing)
    was, now = before.record.metadata or {}, after.record.metadata or {}
    unsent = dropped_fields(observed.abilities, read.op.resource) if is_target else set()
    owner_keys = [key for key in before.naming if _names_an_owner(key) and key not in unsent]
    if any(key in now and now[key] != was[key] for key in owner_keys):
        return OWNER_CHANGED
    dropped = not set(before.written) <= set(after.written)
    if is_target:
        is_excused = _may_drop_metadata(observed.abilities, read.op.resource)
        return METADATA_DROPPED if dropped and not is_excused else None
    # A search may give a snippet that varies, so only a read by id shows the exact text.
    edited = read.op.by_id and not rewords and after.record.content != before.record.content
    return OTHER_RECORD_CHANGED if dropped or edited else None


def _names_an_owner(key: str) -> bool:
    """Rather than whoever touched the record last, which a service may rightly change."""
    return not any(word in key.lower() for word in ("updat", "modif", "edit", "last", "access", "actor"))


METADATA_DROPPED = FindingKind(
    name="metadata-dropped",
    severity="low",
    title="An update dropped metadata",
    expected="An update of the content leaves the metadata as it was written.",
    observed="Metadata that showed before the update was missing or different after it.",
    cause=Cause(
        "The update replaces the whole record instead of merging into it.",
        "Carry over the fields that an update does not name.",
    ),
    limits="Only metadata that the run wrote and the plan extracts was compared.",
)
OWNER_CHANGED = FindingKind(
    name="owner-changed",
    severity="high",
    title="An update changed a record's owner",
    expected="An update leaves the record's owner as it was.",
    observed="A field that held the owner's id held something else after the update.",
    cause=Cause(
        "The update path fills the owner in from a default or from its own account.",
        "Never write the owner's fields in an update.",
    ),
    limits="The owner is recognised only where the plan extracts it as metadata.",
)
OTHER_RECORD_CHANGED = FindingKind(
    name="other-record-changed",
    severity="medium",
    title="An update touched another of the user's records",
    expected="An update changes only the record that it names.",
    observed="Another record of the same user had changed or gone after the update.",
    cause=Cause(
        "The update selects records by owner or by metadata, not by id.",
        "Select by id and owner together, and check that one record was changed.",
    ),
    limits="One other record was watched.",
    may_be_eviction=True,
)
SCENARIO = Scenario(
    id="integrity",
    version=1,
    summary="An update must change that record's content, and no metadata, owner or other record.",
    needs="write, update, get, search or list, and two users",
    missing=_missing,
    recipes=_recipes,
    write=_write,
    check=_check,
    kinds=(METADATA_DROPPED, OWNER_CHANGED, OTHER_RECORD_CHANGED),
    untested=_untested,
    weight=PATIENT_WEIGHT,
)
