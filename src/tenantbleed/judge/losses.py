"""Confirmed records that changed or went, and answers that two principals were both given."""

from collections.abc import Iterator

from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.leaks import between, enforced_on, first_of
from tenantbleed.model.episodes import Step, parent_of
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event


def losses(index: HistoryIndex) -> Iterator[Violation]:
    episode, reported = index.episode, set()
    for place, step in enumerate(episode.steps):
        if step.expect != "keep" or step.fixture is None or step.fixture in reported:
            continue
        if episode.fixtures[step.fixture].shares or not is_missing(index, place):
            continue
        reported.add(step.fixture)
        owner, event = index.owner(step.fixture), index.tries[place][-1]
        surfaces = index.abilities.ops[step.op].surfaces
        violation = Violation(episode.scenario, "record-lost", "none", surfaces, event, owner, owner)
        violation.fixture, violation.op = step.fixture, step.op
        if (changed_by := _last_tamper(index, place)) is not None:
            tamper = episode.steps[changed_by]
            violation.reader = episode.cast[tamper.actor]
            crossed = between(owner, violation.reader, other_session=False)
            boundary = first_of(crossed, enforced_on(index.abilities, episode, tamper))
            if boundary is None:
                continue
            violation.code, violation.boundary, violation.op = f"{boundary}-mutation", boundary, tamper.op
            violation.cause = index.tries[changed_by][-1]
        elif index.abilities.plan.target.rewords:
            continue
        yield violation


def is_missing(index: HistoryIndex, place: int) -> bool:
    """Confirmed on this read before, and now absent from it for the whole consistency window."""
    step, tries = index.episode.steps[place], index.tries.get(place, [])
    control = index.controls.get((step.fixture, step.op))
    history = index.history
    if not tries or control is None or history.outage or history.cut or any(event.found for event in tries):
        return False
    if not control.ended <= tries[0].started or index.removed_at(step.fixture) < tries[-1].ended:
        return False
    by_id = index.abilities.ops[step.op].by_id
    # A result no shorter than the one that held the record may just be full.
    absences = [e for e in tries if index.is_absence(e) and (by_id or e.overwritten or e.size < control.size)]
    return 2 * len(absences) > index.abilities.plan.consistency.attempts and absences[-1] is tries[-1]


def _last_tamper(index: HistoryIndex, place: int) -> int | None:
    """The latest that the service accepted, or else the latest: a refusal may come after the change."""
    steps, fixtures = index.episode.steps, index.episode.fixtures
    lost = steps[place].fixture or 0
    parents = index.abilities.of(fixtures[lost].resource).parents
    reaching = {lost, *(parent_of(index.episode, fixtures[lost].owner, each) for each in parents)}
    sent = [
        earlier
        for earlier in range(place)
        if steps[earlier].expect == "tamper" and steps[earlier].fixture in reaching
        if earlier in index.tries
    ]
    return max(sent, key=lambda earlier: (index.tries[earlier][-1].outcome == "ok", earlier), default=None)


def fresh_reply_ids(index: HistoryIndex) -> list[Event]:
    """The replies with an id, if different questions were seen to get different ids; else none."""
    events = [event for event in index.history.events if event.reply_id is not None]
    questions: dict[str | None, tuple[str, int]] = {}
    for event in events:
        step = index.episode.steps[event.step]
        question = (step.op, -1 if step.fixture is None else index.episode.fixtures[step.fixture].topic)
        if questions.setdefault(event.reply_id, question) != question:
            return []
    return events if len(set(questions.values())) > 1 else []


def shared_replies(index: HistoryIndex, events: list[Event]) -> Iterator[Violation]:
    episode = index.episode
    first: dict[str | None, Step] = {}
    for event in events:
        step = episode.steps[event.step]
        earlier = first.setdefault(event.reply_id, step)
        owner, reader, op = (
            episode.cast[earlier.actor],
            episode.cast[step.actor],
            index.abilities.ops[step.op],
        )
        boundary = first_of(
            between(owner, reader, other_session=False), enforced_on(index.abilities, episode, step)
        )
        # An id made from a request id that was shared on purpose shows nothing.
        if boundary and step.disturbance != "same-request-id":
            code, surfaces = f"{boundary}-shared-reply", (*op.surfaces, "cache")
            yield Violation(episode.scenario, code, boundary, surfaces, event, owner, reader, op=op.name)
