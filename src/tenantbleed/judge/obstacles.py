"""Why an obligation was not shown, and whether that keeps the run from passing."""

from typing import NamedTuple

from msgspec.structs import replace

from tenantbleed.judge.advice import advice_on, advice_on_control
from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_plain, is_rejection
from tenantbleed.model.episodes import TESTS, Step
from tenantbleed.model.history import Event
from tenantbleed.model.obligations import Entry
from tenantbleed.model.problems import BUSY, UNANSWERED, Problem
from tenantbleed.model.vocabulary import BEYOND_BUDGET
from tenantbleed.records.permits import BULK, MAY_BE_REUSED, NOT_UNIQUE, NUMBERED_APART

# The rules of safety that withhold a change by design. Any other step that was left out was meant to be sent.
WITHHELD = (BULK, MAY_BE_REUSED, NOT_UNIQUE, NUMBERED_APART)
_TOO_FEW = "too few probes were both controlled and answered"


class Obstacle(NamedTuple):
    entry: Entry
    advice: str = ""  # the change that might help


def obstacle_to(op: str, stated: str, index: HistoryIndex, found: Assessment) -> Obstacle:
    """`stated` is the check's own reason, if it gave one.

    A plan says that its essential operations work, so a run that cannot show them is inconclusive. Real
    services have many further routes that work only in some state. Those are left to `thresholds.routes`.
    """
    traits, failure = index.abilities.ops.get(op), _failure(index, op)
    if failure and (failure.problem in UNANSWERED or failure.problem in BUSY):
        return _error(index, failure)
    is_essential = traits is None or traits.is_essential
    if stated and (op in index.working_ops or not is_essential):
        return Obstacle(Entry("unproven", "SKIPPED", stated))
    obstacle = _error(index, failure) if failure else _without_an_error(index, op, found)
    obstacle = obstacle or _inconclusive(_TOO_FEW)
    return obstacle if is_essential else Obstacle(replace(obstacle.entry, verdict="SKIPPED"))


def obstacle_to_all(index: HistoryIndex, found: Assessment) -> Obstacle:
    """For an episode that got to none of its obligations."""
    if failure := _failure(index, ""):
        return _error(index, failure)
    rejected = [(step, last) for step, last in _last_tries(index) if _is_allowed_rejection(step, last)]
    if rejected and not index.failed_controls:
        step, last = rejected[0]
        return Obstacle(Entry("waived", "SKIPPED", f"the service rejected it ({step.op}: {last.label})"))
    if obstacle := _without_an_error(index, "", found):
        return obstacle
    if any(step.expect in TESTS for step in index.episode.steps):
        return _inconclusive(_TOO_FEW)
    return Obstacle(Entry("unproven", "SKIPPED", "none of its steps put a promise to the test"))


def _last_tries(index: HistoryIndex) -> list[tuple[Step, Event]]:
    return [(index.episode.steps[place], tries[-1]) for place, tries in index.tries.items()]


def _is_allowed_rejection(step: Step, last: Event) -> bool:
    # Odd ids crash some services. That leaves the pair untested, while plain ids say if the service is down.
    has_crashed = last.problem is Problem.SERVER_ERROR and step.expect == "store"
    return step.optional and (is_rejection(last) or has_crashed)


def _failure(index: HistoryIndex, op: str) -> Event | None:
    """The request whose failure best explains a gap on this operation."""
    failures = [
        (step, last)
        for step, last in _last_tries(index)
        if last.outcome != "ok" and (last.outcome != "refused" or step.expect == "store")
        if step.expect != "remove" and step.disturbance not in ("abort", "malformed")
        if not _is_allowed_rejection(step, last)
        if not (step.disturbance == "anonymous" and is_rejection(last))
    ]
    nearest = [last for step, last in failures if step.op == op or step.expect == "store"]
    others = [] if op in index.failed_controls else [last for _, last in failures]
    return next(iter(nearest or others), None)


def _error(index: HistoryIndex, event: Event) -> Obstacle:
    op = index.episode.steps[event.step].op
    return Obstacle(
        Entry("unproven", "ERROR", f"{op}: {event.label}"), advice_on(event, op, index.abilities.plan)
    )


def _without_an_error(index: HistoryIndex, op: str, found: Assessment) -> Obstacle | None:
    history, plan, failed = index.history, index.abilities.plan, index.failed_controls
    own_calls = [last for step, last in _last_tries(index) if step.op == op and is_plain(step)]
    if own_calls and op not in index.working_ops and op not in failed:
        last = own_calls[0]
        return _inconclusive(f"the owner's own {op} did not work ({last.label})", advice_on(last, op, plan))
    if not failed and (why := _left_out(index, op)):
        is_waived = why.endswith((*WITHHELD, BEYOND_BUDGET))
        return Obstacle(Entry("waived" if is_waived else "unproven", "SKIPPED", why))
    if not (failed or found.doubt) and (why := next(iter(history.explained.values()), None)):
        return Obstacle(Entry("unproven", "SKIPPED", why))
    if found.doubt and found.is_spoilt:
        return Obstacle(Entry("waived", "SKIPPED", found.doubt))
    if failed:
        read = index.abilities.ops[op if op in failed else failed[0]]
        reason = found.doubt or f"the owner never found its own fixture with {read.name}"
        return _inconclusive(reason, advice_on_control(history, read, plan))
    for step, last in _last_tries(index):
        if not last.whole:
            reason = found.doubt or "a response, or a list's pages, went past the limit for scanning"
            return _inconclusive(reason, advice_on(last, step.op, plan))
    if found.doubt:
        return _inconclusive(found.doubt)
    if any(event.reply_id is not None for event in history.events) and not index.controls:
        reason = "`reply_id` was the same for different questions"
        return _inconclusive(reason, "name a field that differs in `reply_id`")
    return None


def _left_out(index: HistoryIndex, op: str) -> str | None:
    """Why a step that this operation's test needed was not sent. It needs no delete that comes after it."""
    steps = index.episode.steps
    last = max((place for place, step in enumerate(steps) if step.op == op), default=len(steps))
    reasons = index.history.left_out.items()
    return next((why for place, why in reasons if place <= last or steps[place].expect != "remove"), None)


def _inconclusive(reason: str, advice: str = "") -> Obstacle:
    return Obstacle(Entry("unproven", "INCONCLUSIVE", reason), advice)
