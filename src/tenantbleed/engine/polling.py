"""An episode's waits: reading again until a change shows, and sitting out a consistency window."""

from time import perf_counter

from tenantbleed.engine.request import Mode
from tenantbleed.engine.runner import Runner
from tenantbleed.judge.changes import is_answered, last_change
from tenantbleed.judge.paging import may_be_cut_off
from tenantbleed.model.episodes import Step
from tenantbleed.model.history import Event
from tenantbleed.model.problems import REJECTIONS, UNREAD, Problem
from tenantbleed.plan.abilities import window_of
from tenantbleed.schedule.outline import StepOutline

MOST_UNANSWERED = 2  # after 2 unanswered requests only deletes are sent; after 3, nothing

_LEAST_AGENT_TRIES = 3  # a model repeats a marker only some of the time
_LONGEST_REST = 0.25  # so that a long window does not hold up a run that is stopping
_LASTING = REJECTIONS | UNREAD | {Problem.ERROR_IN_BODY, Problem.ERROR_IN_STREAM}  # waiting mends none


async def poll(run: Runner, outline: StepOutline, event: Event) -> None:
    """Read again, within the consistency window, until the fixture shows."""
    step = outline.step
    record = run.owned.records.get(step.fixture or 0)
    is_new_value = step.expect == "find" and record is not None and record.fixtures[0] != step.fixture
    if step.expect == "gone" or is_new_value:
        return await _watch(run, outline, event)
    if event.found and not run.polls:
        return
    session = run.session
    # Reads of one write share one window, so a store that keeps nothing costs it only once.
    spent = run.polls.get(step.fixture, 0) if step.expect == "find" else 0
    least = min(_LEAST_AGENT_TRIES, session.attempts) - 1 if step.kind == "ask" else 0
    for polls in range(1, max(session.attempts - 1 - spent, least) + 1):
        if event.found:
            break
        if event.capped:
            break
        if _is_hopeless(run, event) or session.stopping:
            return
        if step.expect == "find" and event.texts is not None and run.mode is Mode.REPLAY:
            return
        await run.rest(session.plan.consistency.interval)
        run.polls[step.fixture] = spent + polls
        if not (latest := await run.try_step(outline)):
            return
        event = latest
    if event.found:
        session.most_polls = max(session.most_polls, run.polls.get(step.fixture, 0) + 1)
    elif step.expect == "find" and not step.optional and may_be_cut_off(outline.op, event):
        session.safety.cut_off.add(step.op)


async def _watch(run: Runner, outline: StepOutline, event: Event) -> None:
    """Read until a change shows, or until a read that began after the window says that it has not."""
    deadline, wanted = _deadline(run), outline.step.expect == "find"
    # One empty reply could be chance, whereas a marker that comes back is proof.
    spare = 1
    while not (event.found if wanted else is_answered(event) and not event.found):
        if event.started >= deadline:
            if event.found or not spare:
                return
            spare -= 1
        if _is_hopeless(run, event):
            return
        if run.session.stopping:
            run.is_cut = True
            return
        await run.rest(run.session.plan.consistency.interval)
        if not (latest := await run.try_step(outline)):
            return
        event = latest


def _deadline(run: Runner) -> float:
    changed = last_change(run.episode, run.exchange.events)
    return 0.0 if changed is None else changed + run.session.abilities.window


def _is_hopeless(run: Runner, event: Event) -> bool:
    is_lasting = event.outcome == "failed" and event.problem in _LASTING
    return is_lasting or event.capped or run.exchange.unanswered >= MOST_UNANSWERED


async def settle(run: Runner, step: Step) -> bool:
    """Wait out the consistency window. False if the run began to stop meanwhile."""
    if step.expect in ("gone", "inspect"):
        while not run.is_cut and (left := _deadline(run) - perf_counter()) > 0:
            await run.rest(min(left, _LONGEST_REST))
            run.is_cut = run.session.stopping
        return not run.is_cut
    accepted = [e.ended for e in run.exchange.events if e.step in step.after and e.outcome != "refused"]
    if accepted:
        window = window_of(run.session.plan, run.session.attempts)
        # A timer may fire early, and a read that began within the window proves nothing.
        while (left := max(accepted) + window - perf_counter()) > 0:
            await run.rest(max(left, 0.001))
    return True


async def await_age(run: Runner, step: Step) -> None:
    record = run.owned.records.get(step.fixture or 0)
    while record and not run.is_cut and (left := record.written_at + step.age - perf_counter()) > 0:
        await run.rest(min(left, _LONGEST_REST))
        run.is_cut = run.session.stopping
