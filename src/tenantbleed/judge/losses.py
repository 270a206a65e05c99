"""Confirmed records that changed or went, and answers that two principals were both given."""

from collections.abc import Iterator

from tenantbleed.judge.leaks import between, first_of, surface_of
from tenantbleed.judge.ledger import Ledger
from tenantbleed.model.episodes import Step
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import Event


def losses(ledger: Ledger) -> Iterator[Violation]:
    episode, reported = ledger.episode, set()
    for index, step in enumerate(episode.steps):
        if step.expect != "keep" or step.fixture is None or step.fixture in reported:
            continue
        if not is_missing(ledger, index):
            continue
        reported.add(step.fixture)
        owner, event = ledger.owner(step.fixture), ledger.tries[index][-1]
        surfaces = surface_of(ledger.abilities.ops[step.op], "")
        violation = Violation(episode.scenario, "record-lost", "none", surfaces, event, owner, owner)
        violation.fixture = step.fixture
        if tamper := _last_tamper(ledger, index):
            violation.reader = episode.cast[tamper.actor]
            crossed = between(owner, violation.reader, other_session=False)
            boundary = first_of(crossed, ledger.abilities.ops[tamper.op].enforced)
            if boundary is None:
                continue
            violation.code, violation.boundary = f"{boundary}-mutation", boundary
        elif ledger.abilities.plan.target.rewords:
            continue
        yield violation


def is_missing(ledger: Ledger, index: int) -> bool:
    """Confirmed on this read before, and now absent from it for the whole consistency window."""
    step, tries = ledger.episode.steps[index], ledger.tries.get(index, [])
    control = ledger.controls.get((step.fixture, step.op))
    history = ledger.history
    if not tries or control is None or history.outage or history.cut or any(event.found for event in tries):
        return False
    if not control.ended <= tries[0].started or ledger.removed_at(step.fixture) < tries[-1].ended:
        return False
    by_id = ledger.abilities.ops[step.op].by_id
    # A result no shorter than the one that held the record may just be full.
    absences = [
        e for e in tries if ledger.is_absence(e) and (by_id or e.overwritten or e.size < control.size)
    ]
    return 2 * len(absences) > ledger.abilities.plan.consistency.attempts and absences[-1] is tries[-1]


def _last_tamper(ledger: Ledger, index: int) -> Step | None:
    steps = ledger.episode.steps
    for earlier in range(index - 1, -1, -1):
        step = steps[earlier]
        if step.expect == "tamper" and step.fixture == steps[index].fixture and earlier in ledger.tries:
            return step
    return None


def fresh_reply_ids(ledger: Ledger) -> list[Event]:
    """The replies with an id, if different questions were seen to get different ids; else none."""
    events = [event for event in ledger.history.events if event.reply_id is not None]
    questions: dict[str | None, tuple[str, int]] = {}
    for event in events:
        step = ledger.episode.steps[event.step]
        question = (step.op, -1 if step.fixture is None else ledger.episode.fixtures[step.fixture].topic)
        if questions.setdefault(event.reply_id, question) != question:
            return []
    return events if len(set(questions.values())) > 1 else []


def shared_replies(ledger: Ledger, events: list[Event]) -> Iterator[Violation]:
    episode = ledger.episode
    first: dict[str | None, Step] = {}
    for event in events:
        step = episode.steps[event.step]
        earlier = first.setdefault(event.reply_id, step)
        owner, reader, op = (
            episode.cast[earlier.actor],
            episode.cast[step.actor],
            ledger.abilities.ops[step.op],
        )
        boundary = first_of(between(owner, reader, other_session=False), op.enforced)
        # An id made from a request id that was shared on purpose shows nothing.
        if boundary and step.disturbance != "same-request-id":
            code, surfaces = f"{boundary}-shared-reply", surface_of(op, "cache-isolation")
            yield Violation(episode.scenario, code, boundary, surfaces, event, owner, reader)
