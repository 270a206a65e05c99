"""One history's verdict. No PASS without a positive control; a violation is a FAIL even without one."""

from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.judgement import Judgement
from tenantbleed.judge.leaks import leaks
from tenantbleed.judge.losses import fresh_reply_ids, losses, shared_replies
from tenantbleed.judge.obstacles import Obstacle, obstacle_to, obstacle_to_all
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.episodes import TESTS, is_lifecycle
from tenantbleed.model.findings import Violation
from tenantbleed.model.history import History
from tenantbleed.model.obligations import Obligation
from tenantbleed.plan.abilities import Abilities
from tenantbleed.scenarios.catalogue import scenario_named
from tenantbleed.scenarios.definition import Scenario
from tenantbleed.scenarios.lifecycle_checks import check_lifecycle
from tenantbleed.schedule.crossings import crossed_slots


def judge(abilities: Abilities, history: History) -> Judgement:
    index, result = HistoryIndex(abilities, history), Judgement()
    found = _scanned(index, result.unscoped)
    scenario = scenario_named(history.episode.scenario)
    (scenario.check if scenario else _check_a_plugin)(index, found)
    _add_unchecked(index, found)
    result.violations = [each for each in found.violations if not _is_explained(each, history)]
    for violation in result.violations:
        _place(violation, index, scenario)
    result.measures, result.failed_controls = found.measures, index.failed_controls
    explained = {history.episode.steps[place].op for place in history.explained}
    held, blocked, obstacles = 0, 0, list[Obstacle]()
    for (obligation, entry), times in found.attempts.items():
        # A replay file is cut down to what shows its finding, and has a control episode of its own.
        has_worked = obligation.op in index.working_ops or history.episode.phase == "replay"
        is_doubted = found.doubt or (obligation.boundary == "none" and obligation.op in explained)
        stands = entry
        if entry.state == "held" and has_worked and not is_doubted:
            held += times
        else:
            is_final = entry.state == "waived" or entry.is_suspect
            obstacles.append(
                Obstacle(entry) if is_final else obstacle_to(obligation.op, entry.reason, index, found)
            )
            stands = obstacles[-1].entry
            blocked += times * stands.blocks
        result.attempts[obligation, stands] = result.attempts.get((obligation, stands), 0) + times
    if held:
        result.writes = _credited_writes(index, result)
    if any(violation.scenario == history.episode.scenario for violation in result.violations):
        result.verdict = "FAIL"
    elif held and held >= blocked:
        result.verdict = "PASS"
    else:
        worst = max(obstacles or [obstacle_to_all(index, found)], key=_gravity)
        result.verdict, result.reason, result.advice = worst.entry.verdict, worst.entry.reason, worst.advice
    return result


def _is_explained(violation: Violation, history: History) -> bool:
    """Whether a second look found a harmless cause. None is looked for where a marker crossed."""
    has_crossed = violation.mark is not None and violation.boundary != "none"
    return violation.event.step in history.explained and not has_crossed


def _place(violation: Violation, index: HistoryIndex, scenario: Scenario | None) -> None:
    """Fills in where it crossed: the slot that held the borrowed id, and the scenario's own surface."""
    step = index.episode.steps[(violation.cause or violation.event).step]
    if violation.boundary == "none":
        return
    if not violation.slot and step.op == violation.op:
        violation.slot = crossed_slots(index.abilities, index.episode, step)
    if scenario and scenario.surface and violation.scenario == scenario.id:
        violation.surfaces = (violation.surfaces[0], scenario.surface)


def _check_a_plugin(index: HistoryIndex, result: Assessment) -> None:
    check_probes(index, result)
    if is_lifecycle(index.episode):
        check_lifecycle(index, result)


def _gravity(obstacle: Obstacle) -> int:
    return ("SKIPPED", "INCONCLUSIVE", "ERROR").index(obstacle.entry.verdict)


def _scanned(index: HistoryIndex, unscoped: list[str]) -> Assessment:
    """What is looked for in every episode, whatever its scenario."""
    violations = list(leaks(index.abilities, index.history, unscoped))
    leaked = {(violation.event.step, violation.boundary) for violation in violations}
    # Where a marker crossed too, the shared reply is the same bug.
    shared = shared_replies(index, fresh_reply_ids(index))
    violations += [each for each in shared if (each.event.step, each.boundary) not in leaked]
    return Assessment([*violations, *losses(index)])


def _add_unchecked(index: HistoryIndex, found: Assessment) -> None:
    """A step that was to test something, and that the check said nothing of, has proved nothing."""
    checked = {(obligation.op, obligation.slot) for obligation, _ in found.attempts}
    for place, step in enumerate(index.episode.steps):
        if step.expect not in TESTS or (step.op, step.slot) in checked:
            continue
        if step.optional and place not in index.history.left_out:
            continue
        boundary = index.boundary_of(step) if step.expect in ("probe", "tamper") else "none"
        if boundary:
            checked.add((step.op, step.slot))
            found.unproven(step.op, boundary, step.slot)


def _credited_writes(index: HistoryIndex, result: Judgement) -> list[Obligation]:
    """A write has held if what it stored was then kept from a neighbour."""
    kept = [obligation for obligation, entry in result.attempts if entry.state == "held"]
    steps, boundary, held = index.episode.steps, kept[0].boundary, {obligation.op for obligation in kept}
    tried = {step.fixture for step in steps if step.expect in ("probe", "tamper") and step.op in held}
    tried &= index.stored
    return [
        Obligation(step.op, boundary) for step in steps if step.expect == "store" and step.fixture in tried
    ]
