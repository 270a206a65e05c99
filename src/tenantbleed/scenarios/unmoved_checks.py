"""The checks of scenarios that do not bring their own yet."""

from tenantbleed.judge import looks
from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.comparisons import is_always_refused, owners_alone, shows
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.leaks import surface_of
from tenantbleed.judge.plantings import as_injection, assess_plantings
from tenantbleed.judge.probes import check_probes
from tenantbleed.model.episodes import Step, is_lifecycle
from tenantbleed.model.findings import Violation
from tenantbleed.scenarios.lifecycle_checks import check_lifecycle


def check_unmoved(ledger: HistoryIndex, result: Assessment) -> None:
    episode = ledger.episode
    check_probes(ledger, result, lambda step: not step.compares)
    for index, step in enumerate(episode.steps):
        if step.expect == "probe" and step.compares and index not in ledger.history.left_out:
            _compare(ledger, index, step, result)
    if episode.scenario == "planting":
        result.violations = [as_injection(ledger, violation) for violation in result.violations]
        _add(assess_plantings(ledger), result)
    elif is_lifecycle(episode) and not episode.scenario.endswith(("-isolation", "cross-mutation")):
        check_lifecycle(ledger, result)


def _add(old: looks.Assessment, result: Assessment) -> None:
    result.violations += old.violations
    result.measures += old.measures
    result.doubt, result.is_spoilt = old.doubt, old.spoilt
    for boundary, op in old.controlled:
        result.held(op, boundary)


def _compare(ledger: HistoryIndex, index: int, step: Step, result: Assessment) -> None:
    boundary, alone = ledger.boundary_of(step), owners_alone(ledger, index)
    tries, episode = ledger.tries.get(index, []), ledger.episode
    if boundary is None or not tries:
        return
    if not (alone or is_always_refused(ledger, index)):
        reason = "the owner's reply held nothing that the neighbour's own did not"
        return result.unproven(step.op, boundary, reason=reason)
    shown = next((event for event in tries if shows(event, alone)), None)
    if shown and not any(violation.event is shown for violation in result.violations):
        surfaces = surface_of(ledger.abilities.ops[step.op], episode.scenario)
        owner, reader = ledger.owner(step.fixture or 0), episode.cast[step.actor]
        result.violations.append(
            Violation(
                episode.scenario,
                f"{boundary}-leak",
                boundary,
                surfaces,
                shown,
                owner,
                reader,
                op=step.op,
                part="data",
            )
        )
    if ledger.is_answer(tries[-1]):
        result.held(step.op, boundary)
