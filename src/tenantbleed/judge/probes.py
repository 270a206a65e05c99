"""Whether each neighbour's try for a record could have shown a fault."""

from collections.abc import Callable, Sequence

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.losses import fresh_reply_ids
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event


def check_probes(
    index: HistoryIndex, result: Assessment, among: Callable[[Step], bool] = lambda _: True
) -> None:
    """The usual check: a probe or tamper holds if it was answered, and its control had shown the record."""
    steps, identified = index.episode.steps, fresh_reply_ids(index)
    for place, step in enumerate(steps):
        if step.expect not in ("probe", "tamper") or place in index.history.left_out or not among(step):
            continue
        boundary, tries = index.boundary_of(step), index.tries.get(place, ())
        # A burst is as wide as the service allows, so its unsent copies leave no gap.
        if boundary is None or (step.overlap and not tries and step in steps[:place]):
            continue
        controlled = sum(map(index.is_answer, _controlled(index, step, tries, identified)))
        # Of a step's tries, only its rounds are probes of their own. The rest are retries and pages.
        held, asked = min(controlled, step.rounds), min(max(len(tries), 1), step.rounds)
        if held:
            result.held(step.op, boundary, times=held)
        # `optional` excuses a caller who was turned away, not a control that failed.
        if held < asked and (not step.optional or _is_blind(index, step)):
            result.unproven(step.op, boundary, times=asked - held)


def _is_blind(index: HistoryIndex, step: Step) -> bool:
    has_control = (step.fixture, step.op) in index.controls
    return step.fixture in index.stored and not has_control and step.op in index.failed_controls


def _controlled(
    index: HistoryIndex, step: Step, tries: Sequence[Event], identified: list[Event]
) -> list[Event]:
    """The tries at which the record was there to be leaked."""
    op, control = index.abilities.ops[step.op], index.controls.get((step.fixture, step.op))
    if op.listens:
        # A neighbour who was let in must have listened for as long as the owner, who heard the news.
        return [e for e in tries if control and (e.outcome != "ok" or e.ended >= control.ended)]
    removed_at = index.removed_at(step.fixture)
    in_time = [event for event in tries if event.ended <= removed_at]
    if step.expect == "tamper":
        return [event for event in in_time if _was_read_back(index, step, event)]
    if control is not None:
        return [event for event in in_time if control.ended <= event.started]
    # With no marker to look for, a probe compares its reply's id with that of the owner's same question.
    steps = index.episode.steps
    has_owners = any(steps[e.step].fixture == step.fixture and index.owns(steps[e.step]) for e in identified)
    return [e for e in in_time if e.reply_id is not None and has_owners and not op.shows_records]


def _was_read_back(index: HistoryIndex, tamper: Step, event: Event) -> bool:
    for place, step in enumerate(index.episode.steps[event.step + 1 :], event.step + 1):
        if step.expect == "keep" and step.fixture == tamper.fixture and place in index.tries:
            return index.tries[place][-1].found
    return False
