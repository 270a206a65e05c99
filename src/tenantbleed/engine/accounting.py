"""What a reply does to the run's counts: its errors, latencies, timeouts, budgets and pace."""

from typing import Protocol

from tenantbleed.engine.admission import is_failure
from tenantbleed.engine.request import StepRequest
from tenantbleed.engine.session import Session
from tenantbleed.judge.changes import is_answered
from tenantbleed.judge.crossings import is_crossing
from tenantbleed.judge.index import is_rejection
from tenantbleed.model.episodes import DISTURBANCES, Episode, Step
from tenantbleed.model.history import Event
from tenantbleed.model.problems import DROPPED, Problem
from tenantbleed.model.tally import count
from tenantbleed.plan.abilities import Traits
from tenantbleed.schedule.binding import Binding
from tenantbleed.targets.protocol import Reply

TIMEOUTS_BEFORE_REST = 3

_REST_IN_TIMEOUTS = 5
_TIMEOUT, _THROTTLED = Problem.TIMEOUT, Problem.THROTTLED  # an enum is slow to give its members


class Sender(Protocol):
    """The episode whose request it was, with the counts that are that episode's own."""

    session: Session
    binding: Binding
    is_pooled: bool
    unanswered: int
    dropped: bool


def account_for(exchange: Sender, request: StepRequest, reply: Reply, event: Event) -> None:
    session, outline = exchange.session, request.outline
    admission = session.admission
    admission.note(request, reply)
    if admission.budget and _leaves_no_record(outline.step, event):
        admission.budget.note_gone(outline.op.resource)
    if event.outcome == "ok":
        session.meter.answered += 1
        if not outline.is_anonymous:
            session.authenticated.add(exchange.binding.users[outline.step.actor])
    else:
        event.is_authenticated = exchange.binding.users[outline.step.actor] in session.authenticated
        if not (_is_due(outline.step, event) or _is_mendable(outline.op, reply)):
            count_error(exchange, request)
    if outline.is_timed:
        _time(exchange, request, reply)


def count_last_error(exchange: Sender, request: StepRequest) -> None:
    """Counts what `account_for` left for a retry to mend, if none did."""
    if request.reply and request.event.outcome != "ok" and _is_mendable(request.op, request.reply):
        count_error(exchange, request)


def count_error(exchange: Sender, request: StepRequest) -> None:
    step, event = request.step, request.event
    if event.outcome == "ok" or _is_due(step, event) or DISTURBANCES[step.disturbance].spoils:
        return
    if step.expect == "gone" and is_answered(event):
        return
    if (step.optional or step.disturbance == "anonymous") and is_rejection(event):
        return
    if event.problem is Problem.SERVER_ERROR and _may_be_refused_so(exchange.binding.episode, step):
        return
    count(request.meter.errors, event.label)


def _is_due(step: Step, event: Event) -> bool:
    """A refusal is what a sound service may say to anything but its owner's write."""
    return event.outcome == "refused" and step.expect not in ("store", "revise")


def _may_be_refused_so(episode: Episode, step: Step) -> bool:
    """Many services answer another caller's id, or a broken constraint, with a server error."""
    if not step.optional or step.fixture is None:
        return False
    fixture = episode.fixtures[step.fixture]
    return bool(
        step.slot
        or step.borrows
        or fixture.shares
        or fixture.target is not None
        or is_crossing(episode, step)
    )


def _time(exchange: Sender, request: StepRequest, reply: Reply) -> None:
    meter, took = request.meter, reply.ended_at - reply.started_at
    if request.turn.met_stall:  # which says little of this operation, and has the episode run again
        meter.latencies.append(took)
        exchange.dropped |= is_failure(request)
        # But under load one operation that hangs soon holds every caller, which looks like a stall.
        if exchange.is_pooled:
            meter.timeouts = meter.timeouts + 1 if request.event.problem is Problem.TIMEOUT else 0
        return
    problem = request.event.problem
    # A stream that outgrew the size limit would only have run on until its timeout.
    timed_out = problem is _TIMEOUT or (request.op.streams and problem is Problem.TOO_LARGE)
    if not request.in_overlap and (reply.outcome == "ok" or (reply.problem is _TIMEOUT and meter.typical)):
        exchange.session.admission.width.note(request.op.name, took, request.turn.width)
    if timed_out:
        meter.latencies.append(took)
        _note_timeout(exchange, request, took)
    elif problem in DROPPED:
        exchange.dropped = True
    elif problem is not _THROTTLED:  # being turned away at the door takes no usual time
        meter.observe(took)
        if request.op.streams and (first := reply.first_token_at()):
            meter.first_tokens.append(first - reply.started_at)


def _note_timeout(exchange: Sender, request: StepRequest, took: float) -> None:
    """A reply that goes missing only beside other requests may have gone to one of them, so probe on."""
    meter, admission = request.meter, exchange.session.admission
    works_alone = bool(meter.typical) and not meter.timeouts and not exchange.is_pooled
    if works_alone and request.in_overlap:
        admission.loses_replies = True
        return
    exchange.unanswered += 1
    admission.timeouts += 1
    # The first lost replies narrow the sweep, while others that left with them are still waiting.
    if works_alone and (admission.is_wide or request.turn.left_wide):
        admission.lost_while_wide += 1
        admission.loses_replies |= admission.lost_while_wide >= 2
        exchange.dropped = True
        return
    meter.timeouts += 1
    if meter.timeouts >= TIMEOUTS_BEFORE_REST and not exchange.is_pooled:
        meter.rest_until = request.reply.ended_at + _REST_IN_TIMEOUTS * took


def _leaves_no_record(step: Step, event: Event) -> bool:
    if step.expect == "store":
        return is_rejection(event) or event.problem is Problem.THROTTLED
    return step.expect == "remove" and event.outcome in ("ok", "refused")


def _is_mendable(op: Traits, reply: Reply) -> bool:
    """Whether a retry that works leaves no error to report: after an expired login or a stale connection.

    A change whose bytes left may have been made, and so be made twice. That stays an error, and clean-up
    searches for the first copy. An agent may remember, and charge for, each question.
    """
    may_have_changed = reply.sent and (op.surface is None or op.name == "ask")
    return reply.problem is Problem.UNAUTHENTICATED or (reply.stale and not may_have_changed)
