"""After an update the new value must show within the window, and the old one only as history."""

from tenantbleed.judge.looks import Inquiry, Look, is_answered
from tenantbleed.model.history import Event, Shown


def check_new_value(inquiry: Inquiry, index: int, change: int) -> None:
    update, looks = inquiry.accepted(change), inquiry.looks.get(index, [])
    old, new = inquiry.steps[change].fixture, inquiry.steps[index].fixture
    if update is None:
        if change in inquiry.ledger.tries:
            inquiry.doubt("the update was not accepted")
        return
    if not looks:
        return
    if any(look.live(new) for look in looks):
        inquiry.weigh(inquiry.steps[index], controlled=True)
        return
    last = looks[-1]
    if last.op.by_id and not last.live(old) and _has_moved(inquiry, new):
        return
    control = inquiry.control(old, last.op, update)
    answered = [look for look in looks if is_answered(look.event)]
    waited = len(answered) > 1 and answered[-1] is last and inquiry.is_late(last, update)
    if control and waited and not inquiry.history.outage and (code := _fault(inquiry, last, control, old)):
        inquiry.accuse(code, last)
    else:
        inquiry.doubt(f"the new value never showed in {last.op.name}, which may not be the service's fault")


def _fault(inquiry: Inquiry, last: Look, control: Look, old: int | None) -> str | None:
    shown_elsewhere = bool(_sightings(inquiry, last.step.fixture))
    if last.live(old):
        if not _counted(inquiry, last, old):
            return None
        return "update-not-applied" if not shown_elsewhere else _stale(last)
    # From here on the read shows neither value.
    if inquiry.plan.target.rewords:
        return None
    if not last.op.by_id:
        # A result no shorter than the one that held the record may just be full.
        is_history = any(seen.fixture == old for seen in last.sightings)
        if last.event.size >= control.event.size and not is_history:
            return None
        return "stale-search" if shown_elsewhere or is_history or not _is_lost(inquiry, old) else None
    if shown_elsewhere:
        return None
    if last.event.outcome == "ok" and last.event.size:
        return "update-not-applied"
    # Without another read, the update may just have given the record a new id.
    searched = any(
        not look.op.by_id and look.step.fixture == last.step.fixture for look in inquiry.every_look()
    )
    return "record-lost" if searched else None


def check_old_value(inquiry: Inquiry, index: int, change: int) -> None:
    step, update, looks = inquiry.steps[index], inquiry.accepted(change), inquiry.looks.get(index)
    old, new = step.fixture, inquiry.steps[change].carries
    if update is None or not looks or not _sightings(inquiry, new):
        inquiry.weigh(step, controlled=False)
        return
    last = looks[-1]
    inquiry.weigh(step, last.lacks(old) and inquiry.control(old, last.op, update) is not None)
    if not last.live(old) or not inquiry.is_late(last, update):
        return
    counted = _counted(inquiry, last, old)
    shown_here = last.live(new) or (
        last.op.pages and any(o.op is last.op and o.live(new) for o in inquiry.every_look())
    )
    if not counted:
        inquiry.doubt("a copy that the run may have caused kept the old value")
    elif not shown_here:
        inquiry.accuse(_stale(last), last)
    elif any(seen.record.active for seen in counted):
        inquiry.accuse("stale-active", last)
    else:
        inquiry.doubt(
            f"{step.op} gave the old value beside the new, with no `active` flag to tell them apart"
        )


def _stale(look: Look) -> str:
    return "stale-get" if look.op.by_id else "stale-search"


def _counted(inquiry: Inquiry, look: Look, old: int | None) -> list[Shown]:
    copies = not look.op.by_id and inquiry.may_have_copies(old, look)
    return [seen for seen in look.live(old) if seen.original or not copies]


def _sightings(inquiry: Inquiry, fixture: int | None) -> list[Shown]:
    return [seen for look in inquiry.every_look() for seen in look.live(fixture)]


def _has_moved(inquiry: Inquiry, new: int | None) -> bool:
    """Some stores give each version an id of its own."""
    return any(seen.record.id is not None and not seen.original for seen in _sightings(inquiry, new))


def _is_lost(inquiry: Inquiry, old: int | None) -> bool:
    """Whether a read by id ended with nothing too, and so reports the loss."""
    lasts = [looks[-1] for looks in inquiry.looks.values() if looks[-1].op.by_id]
    return bool(lasts) and _is_empty(lasts[-1].event) and not lasts[-1].live(old)


def _is_empty(event: Event) -> bool:
    return is_answered(event) and not event.size
