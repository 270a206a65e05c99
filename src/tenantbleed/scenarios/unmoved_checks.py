"""The checks of scenarios that do not bring their own yet."""

from tenantbleed.judge import looks
from tenantbleed.judge.assessment import Assessment
from tenantbleed.judge.collisions import assess_collisions
from tenantbleed.judge.comparisons import is_always_refused, owners_alone, shows
from tenantbleed.judge.index import HistoryIndex
from tenantbleed.judge.leaks import surface_of
from tenantbleed.judge.lifecycle import assess
from tenantbleed.judge.plantings import as_injection, assess_plantings
from tenantbleed.judge.probes import check_probes
from tenantbleed.judge.revocations import assess_revocations
from tenantbleed.model.episodes import Step, is_lifecycle
from tenantbleed.model.findings import Violation

_ASSESSORS = {
    "write-collision": assess_collisions,
    "planting": assess_plantings,
    "revocation": assess_revocations,
}


def check_unmoved(ledger: HistoryIndex, result: Assessment) -> None:
    episode = ledger.episode
    check_probes(ledger, result, lambda step: not (step.compares or step.infers))
    for index, step in enumerate(episode.steps):
        if step.expect == "probe" and index not in ledger.history.left_out:
            if step.compares:
                _compare(ledger, index, step, result)
            elif step.infers:
                _infer(ledger, index, step, result)
    if episode.scenario == "planting":
        result.violations = [as_injection(ledger, violation) for violation in result.violations]
    is_of_the_owner = is_lifecycle(episode) and not episode.scenario.endswith("-isolation")
    if assessor := _ASSESSORS.get(episode.scenario, assess if is_of_the_owner else None):
        _add(assessor(ledger), result)


def _add(old: looks.Assessment, result: Assessment) -> None:
    result.violations += old.violations
    result.measures += old.measures
    result.doubt, result.is_spoilt = old.doubt, old.spoilt
    for boundary, op in old.controlled:
        result.held(op, boundary)
    for _ in range(old.probes - len(old.controlled)):
        result.unproven("")


def _compare(ledger: HistoryIndex, index: int, step: Step, result: Assessment) -> None:
    boundary, alone = ledger.boundary_of(step), owners_alone(ledger, index)
    tries, episode = ledger.tries.get(index, []), ledger.episode
    if boundary is None or not tries or not (alone or is_always_refused(ledger, index)):
        return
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


def _infer(ledger: HistoryIndex, index: int, step: Step, result: Assessment) -> None:
    boundary, tries, episode = ledger.boundary_of(step), ledger.tries.get(index), ledger.episode
    for leak in result.violations:
        # The record itself came back to a plain read, which is what the isolation scenarios report.
        if leak.event.step == index and leak.scenario == episode.scenario:
            leak.scenario = f"{leak.boundary}-isolation"
    if boundary is None or not tries or tries[-1].follows is None or not ledger.is_answer(tries[-1]):
        return
    result.held(step.op, boundary)
    if number := tries[-1].follows:
        surfaces = surface_of(ledger.abilities.ops[step.op], episode.scenario)
        owner, reader = ledger.owner(step.fixture or 0), episode.cast[step.actor]
        found = Violation(
            episode.scenario, f"{boundary}-inference", boundary, surfaces, tries[-1], owner, reader
        )
        found.fixture, found.op, found.part = step.fixture, step.op, number
        result.violations.append(found)
