"""An update must leave alone its record's metadata and owner, and every other record."""

from tenantbleed.judge.leaks import between, first_of
from tenantbleed.judge.looks import Inquiry, Look, is_answered
from tenantbleed.model.findings import Crossing
from tenantbleed.model.history import Shown


def check_untouched(inquiry: Inquiry, index: int) -> None:
    steps, step = inquiry.steps, inquiry.steps[index]
    change = next((at for at in range(index - 1, -1, -1) if steps[at].expect == "revise"), None)
    if change is None or step.fixture in (None, steps[change].fixture):
        return
    revise, update, looks = steps[change], inquiry.accepted(change), inquiry.looks.get(index)
    is_target = step.fixture == revise.carries
    former = revise.fixture if is_target else step.fixture
    control = update and inquiry.control(former, inquiry.abilities.ops[step.op], update)
    boundary = _boundary(inquiry, revise.actor, step.fixture)
    if not (update and control and looks and boundary) or _was_changed(inquiry, index, change):
        inquiry.weigh(step, controlled=False)
        return
    late = [
        look
        for at, tries in inquiry.looks.items()
        if change < at <= index and (look := tries[-1]).step.expect == "inspect"
        if (look.op.name, look.step.fixture) == (step.op, step.fixture)
        if is_answered(look.event) and inquiry.is_late(look, update)
    ]
    if not late or late[-1] is not looks[-1]:
        inquiry.weigh(step, controlled=False)
        return
    before = _best(control.live(former))
    harms = [_harm(inquiry, look, before, control, is_target=is_target) for look in late]
    inquiry.weigh(step, not harms[-1] and bool(late[-1].live(step.fixture)), boundary)
    if len(harms) > 1 and all(harms) and not inquiry.history.outage:
        code = harms[-1] if boundary == "none" else f"{boundary}-mutation"
        inquiry.accuse(code, late[-1], boundary, culprit=revise.actor)


def _boundary(inquiry: Inquiry, actor: int, fixture: int | None) -> Crossing | None:
    """None if the record is a neighbour's whom the plan does not promise to keep apart."""
    owner = inquiry.ledger.owner(fixture or 0)
    crossed = between(owner, inquiry.ledger.episode.cast[actor], other_session=False)
    return first_of(crossed, inquiry.abilities.promised) if crossed else "none"


def _was_changed(inquiry: Inquiry, index: int, change: int) -> bool:
    """By a step since the update, so that a difference need not be the update's doing."""
    touched = (inquiry.steps[index].fixture, inquiry.steps[change].fixture)
    return any(
        s.expect in ("remove", "tamper") and s.fixture in touched for s in inquiry.steps[change:index]
    ) or any(s.expect in ("remove", "revise") and s.fixture == touched[0] for s in inquiry.steps[:change])


def _best(sightings: list[Shown]) -> Shown:
    return max(sightings, key=lambda seen: seen.original)


def _harm(inquiry: Inquiry, look: Look, before: Shown, control: Look, *, is_target: bool) -> str:
    """The code for how the record differs from what it was, or ""."""
    showing, rewords = look.live(look.step.fixture), inquiry.plan.target.rewords
    if not showing:
        # A store that rewords may merge a user's records; one on a full page may just be outranked.
        still_listed = before.record.id is not None and any(
            r.id == before.record.id for r in look.event.records or ()
        )
        missing = look.op.by_id or still_listed or look.event.size < control.event.size
        return "other-record-changed" if missing and not is_target and not rewords else ""
    after = _best(showing)
    was, now = before.record.metadata or {}, after.record.metadata or {}
    if any(key in now and now[key] != was[key] for key in before.naming if _names_an_owner(key)):
        return "owner-changed"
    dropped = not set(before.written) <= set(after.written)
    if is_target:
        return "metadata-dropped" if dropped else ""
    # A search may give a snippet that varies, so only a read by id vouches for the exact text.
    edited = look.op.by_id and not rewords and after.record.content != before.record.content
    return "other-record-changed" if dropped or edited else ""


def _names_an_owner(key: str) -> bool:
    """Rather than whoever touched the record last, which a service may rightly change."""
    return not any(word in key.lower() for word in ("updat", "modif", "edit", "last", "access", "actor"))
