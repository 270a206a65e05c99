"""One history's verdict. No PASS without a positive control; a violation is a FAIL even without one."""

from tenantbleed.judge.advice import advice_on, advice_on_control
from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex, is_rejection
from tenantbleed.judge.judgement import Judgement
from tenantbleed.judge.leaks import leaks
from tenantbleed.judge.losses import fresh_reply_ids, losses, shared_replies
from tenantbleed.model.history import History
from tenantbleed.model.problems import Problem
from tenantbleed.model.vocabulary import Verdict
from tenantbleed.plan.abilities import Abilities
from tenantbleed.scenarios.catalogue import scenario_named
from tenantbleed.scenarios.unmoved_checks import check_unmoved


def judge(abilities: Abilities, history: History) -> Judgement:
    index, result = HistoryIndex(abilities, history), Judgement()
    found = Assessment(list(leaks(abilities, history, result.unscoped)))
    leaked = {(violation.event.step, violation.boundary) for violation in found.violations}
    # Where a marker crossed too, the shared reply is the same bug.
    found.violations += [
        v for v in shared_replies(index, fresh_reply_ids(index)) if (v.event.step, v.boundary) not in leaked
    ]
    found.violations += losses(index)
    scenario = scenario_named(history.episode.scenario)
    (scenario.check if scenario else check_unmoved)(index, found)
    result.violations = [v for v in found.violations if v.mark or v.event.step not in history.explained]
    result.measures, result.failed_controls = found.measures, index.failed_controls
    result.probes = sum(attempt.state != "waived" for attempt in found.attempts)
    result.controlled = [
        (a.obligation.boundary, a.obligation.op) for a in found.attempts if a.state == "held"
    ]
    if any(violation.scenario == history.episode.scenario for violation in result.violations):
        result.verdict = "FAIL"
    elif result.controlled and not found.doubt and 2 * len(result.controlled) >= result.probes:
        result.verdict = "PASS"
    else:
        result.verdict, result.reason, result.advice = _excuse(index, result)
        waivers = [attempt.reason for attempt in found.attempts if attempt.state == "waived"]
        excuses = [*history.left_out.values(), *history.explained.values(), *waivers]
        if excuses and result.verdict == "INCONCLUSIVE" and not result.failed_controls:
            result.verdict, result.reason = "SKIPPED", excuses[0]
        elif found.doubt and result.verdict == "INCONCLUSIVE":
            result.verdict, result.reason = "SKIPPED" if found.is_spoilt else "INCONCLUSIVE", found.doubt
        if history.episode.optional and result.verdict == "INCONCLUSIVE":
            result.verdict = "SKIPPED"
    if result.controlled:
        _credit_writes(index, result)
    return result


def _credit_writes(ledger: HistoryIndex, result: Judgement) -> None:
    """A write has held if what it stored was then kept from a neighbour."""
    steps = ledger.episode.steps
    probed = {step.fixture for step in steps if step.expect == "probe"} & ledger.stored
    boundary = result.controlled[0][0]
    result.writes = [(boundary, s.op) for s in steps if s.expect == "store" and s.fixture in probed]


def _excuse(ledger: HistoryIndex, result: Judgement) -> tuple[Verdict, str, str]:
    """A verdict for an episode that proved nothing, with the reason and the advice."""
    steps, plan = ledger.episode.steps, ledger.abilities.plan
    rejected = None
    for index, tries in ledger.tries.items():
        step, last = steps[index], tries[-1]
        if last.outcome == "ok" or step.expect == "remove" or step.disturbance in ("abort", "malformed"):
            continue
        what = f"{step.op}: {last.label}"
        # Odd ids crash some services; that leaves the pair untested, while plain ids say if it is down.
        if step.optional and (
            is_rejection(last) or (last.problem is Problem.SERVER_ERROR and step.expect == "store")
        ):
            rejected = rejected or what
        elif step.disturbance == "anonymous" and is_rejection(last):
            continue
        elif last.outcome != "refused" or step.expect == "store":
            return "ERROR", what, advice_on(last, step.op, plan)
    if rejected and not result.probes and not result.failed_controls:
        return "SKIPPED", f"the service rejected it ({rejected})", ""
    if result.failed_controls:
        op = result.failed_controls[0]
        reason = f"the owner never found its own fixture with {op}"
        return "INCONCLUSIVE", reason, advice_on_control(ledger.history, ledger.abilities.ops[op], plan)
    if partial := next((tries[-1] for tries in ledger.tries.values() if not tries[-1].whole), None):
        reason = "a response, or a list's pages, went past the limit for scanning"
        return "INCONCLUSIVE", reason, advice_on(partial, steps[partial.step].op, plan)
    if any(step.infers for step in steps):
        return "INCONCLUSIVE", "no number was seen to follow even the owner's own actions", ""
    if any(step.compares for step in steps):
        return "INCONCLUSIVE", "the owner's reply held nothing that the neighbour's own did not", ""
    if any(event.reply_id is not None for event in ledger.history.events) and not ledger.controls:
        return (
            "INCONCLUSIVE",
            "`reply_id` was the same for different questions",
            "name a field that differs in `reply_id`",
        )
    return "INCONCLUSIVE", "too few probes were both controlled and answered", ""
