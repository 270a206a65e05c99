"""Whether each neighbour's try for a record could have shown a fault."""

from collections.abc import Callable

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
        if any(index.is_answer(event) and _is_controlled(index, step, event, identified) for event in tries):
            result.held(step.op, boundary)
        # `optional` excuses a caller who was turned away, not a control that failed.
        elif not step.optional or _is_blind(index, step):
            result.unproven(step.op, boundary)


def _is_blind(index: HistoryIndex, step: Step) -> bool:
    has_control = (step.fixture, step.op) in index.controls
    return step.fixture in index.stored and not has_control and step.op in index.failed_controls


def _is_controlled(index: HistoryIndex, step: Step, event: Event, identified: list[Event]) -> bool:
    op, control = index.abilities.ops[step.op], index.controls.get((step.fixture, step.op))
    if op.listens:
        # A neighbour who was let in must have listened for as long as the owner, who heard the news.
        return control is not None and (event.outcome != "ok" or event.ended >= control.ended)
    if event.ended > index.removed_at(step.fixture):
        return False
    if step.expect == "tamper":
        return _was_read_back(index, step, event)
    if control is not None:
        return control.ended <= event.started
    # With no marker to look for, a probe compares its reply's id with that of the owner's same question.
    steps = index.episode.steps
    return (
        event.reply_id is not None
        and not op.shows_records
        and any(steps[e.step].fixture == step.fixture and index.owns(steps[e.step]) for e in identified)
    )


def _was_read_back(index: HistoryIndex, tamper: Step, event: Event) -> bool:
    for place, step in enumerate(index.episode.steps[event.step + 1 :], event.step + 1):
        if step.expect == "keep" and step.fixture == tamper.fixture and place in index.tries:
            return index.tries[place][-1].found
    return False
