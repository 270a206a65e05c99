"""Judges a neighbour's change by both callers' views, whatever the status of its reply."""

from collections.abc import Iterator

from msgspec.structs import replace

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_rejection
from tenantbleed.judge.kinds import INJECTION, MUTATION
from tenantbleed.judge.leaks import between, enforced_on, first_of, leaks
from tenantbleed.judge.views import moved
from tenantbleed.model.episodes import Episode, Step
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event, View
from tenantbleed.model.markers import FIXTURE, REQUEST, Mark, slot_for
from tenantbleed.model.obligations import UNSEEN_EFFECT
from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import BOUNDARIES, Boundary
from tenantbleed.schedule.crossings import SAME_ID

Reads = set[tuple[int, str]]  # each an actor and an operation

OWN_ID_REFUSED = "the caller's own id was refused in that slot too"
NO_SUCH_FIELD = "an owner's field in the body made the request fail, as it does where inputs are typed"
ALREADY_SEEN = "the neighbour sees such records anyway"


def is_planting(step: Step) -> bool:
    """Whether it is a write or update of the caller's own record that names something of another's."""
    return step.expect in ("store", "revise") and bool(
        step.claims or step.borrows or step.via_owner or step.slot
    )


def is_crossing(episode: Episode, step: Step) -> bool:
    """Whether it is a neighbour's change or question that is judged here."""
    if step.fixture is None:
        return False
    fixture = episode.fixtures[step.fixture]
    if step.expect in ("tamper", "probe"):
        return fixture.is_crossed
    return is_planting(step) and fixture.target is not None


def check_changes(index: HistoryIndex, result: Assessment) -> None:
    episode = index.episode
    sent = [place for place in index.tries if is_crossing(episode, episode.steps[place])]
    shown, leaky, is_public = _attributed(index, sent, result)
    # A change shows on each read of a view, and is one violation.
    result.violations += {
        (each.fingerprint, (each.cause or each.event).step): each for each in shown[::-1]
    }.values()
    for place in sent:
        step = episode.steps[place]
        if not any(each.cause is index.tries[place][-1] and each.reader != each.owner for each in shown):
            result.violations += _mutation(index, place, leaky)
        if is_public:
            result.waived(step.op, boundary_of(index, step), step.slot, reason=ALREADY_SEEN)
        else:
            _weigh(index, place, result)


def waive_same_ids(index: HistoryIndex, result: Assessment) -> None:
    """Where each caller's records are numbered alike, a crossing of that slot alone would borrow nothing."""
    for place, why in index.history.left_out.items():
        if why.endswith(SAME_ID):
            step = index.episode.steps[place]
            result.waived(step.op, boundary_of(index, step), step.slot, reason=SAME_ID)


def boundary_of(index: HistoryIndex, step: Step) -> Boundary:
    cast = index.episode.cast
    lender = cast[index.episode.fixtures[step.fixture or 0].lender]
    return first_of(between(lender, cast[step.actor], other_session=False), BOUNDARIES) or "session"


def view_at(index: HistoryIndex, place: int) -> View | None:
    """What a step that compares got, over all its pages. None if it was not answered."""
    tries = index.tries.get(place, [])
    if not (tries and index.episode.steps[place].compares and tries[-1].whole):
        return None
    if tries[-1].outcome != "ok":
        return frozenset() if is_rejection(tries[-1]) else None
    return frozenset().union(*(e.leaves or () for e in tries if e.started == tries[-1].started))


def views_around(index: HistoryIndex, place: int) -> Iterator[tuple[int, View, View]]:
    """For each read of the owner's view: its step after `place`, and what it got before and after."""
    steps, before = index.episode.steps, dict[tuple[str, int | None], View | None]()
    for other, step in enumerate(steps):
        if step.compares and other < place:
            before[step.op, step.fixture] = view_at(index, other)
        elif step.compares:
            earlier, later = before.pop((step.op, step.fixture), None), view_at(index, other)
            if earlier is not None and later is not None:
                yield other, earlier, later


def moved_by(index: HistoryIndex, place: int) -> set[tuple[str, int]]:
    """The reads, and the places in them, that changed across a step."""
    steps = index.episode.steps
    return {
        (steps[at].op, path)
        for at, before, after in views_around(index, place)
        for path in moved(before, after)
    }


def is_answered(index: HistoryIndex, place: int) -> bool:
    """Services refuse with almost any status, so a server error that comes again counts as a refusal."""
    tries = index.tries[place]
    if index.is_answer(tries[-1]):
        return True
    is_crash = len(tries) > 1 and all(each.problem is Problem.SERVER_ERROR for each in tries)
    return tries[-1].whole and tries[-1].is_authenticated and (is_crash or is_rejection(tries[-1]))


def own_calls(index: HistoryIndex, crossing: Step) -> list[int]:
    """The owner's calls of the same operation: those with its own id in the same slot, if it made any."""
    lender, steps = index.episode.fixtures[crossing.fixture or 0].lender, index.episode.steps
    calls = [place for place in index.tries if (steps[place].actor, steps[place].op) == (lender, crossing.op)]
    alike = [place for place in calls if steps[place].slot and steps[place].slot == crossing.slot]
    return alike or [place for place in calls if not steps[place].slot]


def shows_own_record(index: HistoryIndex, place: int) -> bool:
    """Whether a reply held text of the caller's own, beside what the request itself sent."""
    step, event, serial = index.episode.steps[place], index.tries[place][-1], index.history.serial
    me = index.episode.cast[step.actor]
    return event.found or any(
        mark.kind != REQUEST
        and (mark.tenant, mark.user) == (me.tenant, me.user)
        and (mark.episode, mark.fixture) != (serial, step.carries)
        for mark in event.marks
    )


def _weigh(index: HistoryIndex, place: int, result: Assessment) -> None:
    step = index.episode.steps[place]
    boundary, calls = boundary_of(index, step), own_calls(index, step)
    worked = [call for call in calls if index.tries[call][-1].outcome == "ok"]
    if calls and not worked and index.episode.steps[calls[0]].slot:
        result.waived(step.op, boundary, step.slot, reason=OWN_ID_REFUSED)
    elif worked and step.claims and index.tries[place][-1].problem is Problem.ERROR_IN_BODY:
        result.waived(step.op, boundary, step.slot, reason=NO_SUCH_FIELD)
    elif not (worked and is_answered(index, place)):
        result.unproven(step.op, boundary, step.slot)
    elif index.tries[place][-1].outcome != "ok" or _would_have_shown(index, place, worked[-1]):
        result.held(step.op, boundary, step.slot)
    else:
        result.unproven(step.op, boundary, step.slot, reason=UNSEEN_EFFECT)


def _would_have_shown(index: HistoryIndex, place: int, own_call: int) -> bool:
    steps, step = index.episode.steps, index.episode.steps[place]
    if step.kind in ("write", "update", "delete"):
        lender, showing = steps[own_call].actor, {op for _, op in index.controls}
        return any(
            steps[later].actor == lender
            and index.is_answer(tries[-1])
            and (steps[later].op in showing or bool(view_at(index, later)))
            for later, tries in index.tries.items()
            if later > place and index.abilities.ops[steps[later].op].surface
        )
    # An action on the owner's very record may do more than its reply tells, such as mailing an export.
    acts_on_record = (
        step.expect == "tamper" and not index.episode.steps[own_call].slot and _names_a_record(index, step)
    )
    return bool(moved_by(index, own_call)) or (not acts_on_record and shows_own_record(index, own_call))


def _names_a_record(index: HistoryIndex, step: Step) -> bool:
    return not index.owns(step) or not index.abilities.resources.keys().isdisjoint(step.borrows)


def _mutation(index: HistoryIndex, place: int, leaky: Reads) -> list[Violation]:
    episode, step, history = index.episode, index.episode.steps[place], index.history
    borrows = step.slot or step.borrows or step.claims or step.via_owner or not index.owns(step)
    for at, before, after in (
        views_around(index, place) if borrows and not (history.outage or history.cut) else ()
    ):
        read = episode.steps[at]
        if index.owns(step) and (read.actor, read.op) in leaky:
            continue  # it shows the neighbour's own record too, which the step may rightly change
        owner, neighbour = episode.cast[read.actor], episode.cast[step.actor]
        promise = index.abilities.of(episode.fixtures[read.fixture or 0].resource).promise
        kept = enforced_on(
            index.abilities, episode, step, Mark(FIXTURE, False, 0, 0, 0, 0, 0, slot_for(0, promise))
        )
        if moved(before, after) and (boundary := first_of(between(owner, neighbour, False), kept)):
            surfaces, event = index.abilities.ops[read.op].surfaces, index.tries[at][-1]
            found = Violation(
                episode.scenario, MUTATION.code_across(boundary), boundary, surfaces, event, owner, neighbour
            )
            return [replace(found, fixture=read.fixture, op=step.op, cause=index.tries[place][-1])]
    return []


def _attributed(
    index: HistoryIndex, sent: list[int], result: Assessment
) -> tuple[list[Violation], Reads, bool]:
    """Blames each marker that crossed on the request that made it cross, and not on the read that showed it.

    Also gives the reads that leaked before any crossing, and whether the owner's records were so made public.
    """
    episode, steps = index.episode, index.episode.steps
    shown = _own_leaks(index, result)
    began = min((index.tries[place][0].started for place in sent), default=float("inf"))
    leaky = {(steps[v.event.step].actor, steps[v.event.step].op) for v in shown if v.event.ended < began}
    senders = {steps[place].actor for place in sent}
    # If the plain list keeps the record private, another read that shows it has a fault of its own.
    lists = {(step.actor, step.op) for step in steps if step.actor in senders and step.kind == "list"}
    is_public = any(actor in senders for actor, _ in leaky) and not (lists and lists.isdisjoint(leaky))
    found, has_views = [], any(fixture.is_crossed for fixture in episode.fixtures)
    for leak in shown:
        read, place = steps[leak.event.step], _cause_of(index, sent, leak)
        if place is None or (read.actor, read.op) in leaky:
            found.append(replace(leak, scenario=f"{leak.boundary}-isolation") if has_views else leak)
            continue
        step = steps[place]
        leak = replace(leak, op=step.op)
        if read.actor != step.actor:
            is_lost = any(
                leaf.kind in ("ours", "id")
                for _, before, after in views_around(index, place)
                for leaf in before - after
            )
            code = (MUTATION if is_lost else INJECTION).code_across(leak.boundary)
            owner, neighbour = episode.cast[read.actor], episode.cast[step.actor]
            found.append(
                replace(leak, code=code, owner=owner, reader=neighbour, cause=index.tries[place][-1])
            )
        elif not is_public:
            found.append(leak if place == leak.event.step else replace(leak, cause=index.tries[place][-1]))
    return found, leaky, is_public


def _cause_of(index: HistoryIndex, sent: list[int], leak: Violation) -> int | None:
    """The crossing that came before the leak, unless what crossed is the writer's plain record."""
    steps, shown = index.episode.steps, index.episode.fixtures[leak.fixture or 0]
    for place in reversed(sent):
        step = steps[place]
        is_plain = (
            is_planting(step)
            and (shown.owner, shown.resource) == (step.actor, index.abilities.ops[step.op].resource)
            and leak.fixture not in (step.fixture, step.carries)
        )
        if index.tries[place][0].started <= leak.event.ended and not is_plain:
            return place
    return None


def _own_leaks(index: HistoryIndex, result: Assessment) -> list[Violation]:
    """Takes over the leaks of the episode's own records, whose markers promise nothing to other episodes."""
    history, fixtures = index.history, index.episode.fixtures
    result.violations = [each for each in result.violations if each.mark is None or each.fixture is None]
    found = []
    for event in history.events:
        promised = {
            mark._replace(
                slot=slot_for(mark.fixture, index.abilities.of(fixtures[mark.fixture].resource).promise)
            ): mark
            for mark in (event.marks if event.texts is not None else ())
            if mark.episode == history.serial and mark.kind != REQUEST and mark.fixture < len(fixtures)
        }
        alone: list[Event] = [replace(event, marks=[mark]) for mark in promised]
        for leak in leaks(index.abilities, replace(history, events=alone), []) if alone else ():
            found.append(replace(leak, event=event, mark=leak.mark and promised[leak.mark]))
    return found
