"""A report is a pure function of a run's saved state, so a crashed run's can be built later."""

import json
from collections.abc import Collection
from hashlib import sha256
from typing import cast

from msgspec.structs import replace

from tenantbleed.model import exit_codes
from tenantbleed.model.brief import ScenarioBrief
from tenantbleed.model.episodes import FIRST_STANDING, number_of
from tenantbleed.model.findings import Crossing, split_fingerprint
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.obligations import obligation_of
from tenantbleed.model.recovery import Leftover, Recovery
from tenantbleed.model.report import (
    REPORT_FORMAT,
    Cleanup,
    Coverage,
    Finding,
    Latency,
    LoadResult,
    OverlapResult,
    Report,
    ScenarioResult,
    Totals,
    Unscoped,
)
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import FindingTally, ScenarioTally, Tally
from tenantbleed.model.vocabulary import Boundary, Surface
from tenantbleed.report.advice import advice_for
from tenantbleed.report.findings import findings_of, replay_path, routes_of, script_path
from tenantbleed.report.routes import route_results
from tenantbleed.report.verdicts import layer_verdict, ops_shown, run_verdict, scenario_verdict, thresholds
from tenantbleed.scenarios.catalogue import scenario_named

__all__ = ["build_report", "cleanup_of", "replay_path", "script_path"]

_MOST_RECORDS_LISTED = 100


def build_report(state: RunState, scripted: Collection[str] = ()) -> Report:
    brief, tally = state.brief, state.tally
    held = {op for route in route_results(brief, tally) if route.state == "held" for op in route.ops}
    findings = findings_of(state, scripted, held)
    scenarios = _scenarios(state, findings)
    routes = route_results(brief, replace(tally, findings=_on_their_own_routes(state, findings)))
    limits = thresholds(brief, tally, routes)
    verdict, exit_code, reasons = run_verdict(state, scenarios, findings, limits)
    return Report(
        format=REPORT_FORMAT,
        verdict=verdict,
        complete=state.complete,
        exit_code=exit_code,
        reasons=reasons,
        advice=advice_for(state, scenarios) if exit_code == exit_codes.INCONCLUSIVE else "",
        tool_version=brief.tool_version,
        seed=state.seed,
        schedule_digest=sha256(tally.digest.encode()).hexdigest(),
        started_at=state.started_at,
        seconds=round(state.elapsed, 3),
        target=brief.target,
        environment=brief.environment,
        settings=brief.settings,
        totals=Totals(
            episodes=tally.episodes,
            requests=tally.requests,
            errors=tally.errors,
            dropped=tally.dropped,
            probes=sum(scenario.probes for scenario in scenarios),
            controlled_probes=sum(scenario.controlled_probes for scenario in scenarios),
        ),
        scenarios=scenarios,
        findings=findings,
        latency={name: _latency(op.latency) for name, op in sorted(tally.ops.items()) if op.latency.count},
        first_token={
            name: _latency(op.first_token) for name, op in tally.ops.items() if op.first_token.count
        },
        errors={name: op.errors for name, op in tally.ops.items() if op.errors},
        load=_load(state),
        thresholds=limits,
        isolates=brief.isolates,
        filtered=brief.filtered,
        unscoped=[
            Unscoped(op=key.partition(" ")[2], boundary=cast(Boundary, key.partition(" ")[0]), count=count)
            for key, count in sorted(tally.unscoped.items())
        ],
        absent=brief.absent,
        coverage=_coverage(state),
        routes=routes,
        overlaps=_overlaps(tally),
        disturbances=tally.disturbances,
        not_tested=_not_tested(state, scenarios),
        warnings=_warnings(state, findings),
        timeline=[moment for moment in state.timeline if moment.seconds > 0],
        cleanup=cleanup_of(state.recovery),
    )


def _on_their_own_routes(state: RunState, findings: list[Finding]) -> dict[str, FindingTally]:
    """Without the echoes that showed on a correct route, as a planted record does on its target's list."""
    return {
        each.fingerprint: state.tally.findings[each.fingerprint]
        for each in findings
        if set(each.routes) == set(routes_of(state.brief, each.ops))
    }


def _latency(histogram: Histogram) -> Latency:
    p50, p90, p99 = (round(histogram.quantile(q) * 1000, 3) for q in (0.5, 0.9, 0.99))
    return Latency(
        count=histogram.count, p50_ms=p50, p90_ms=p90, p99_ms=p99, max_ms=round(histogram.longest * 1000, 3)
    )


def _load(state: RunState) -> LoadResult | None:
    if not state.load_seconds:
        return None
    lag = state.tally.start_lag
    return LoadResult(
        seconds=round(state.load_seconds, 3),
        requests=state.load_requests,
        rate=round(state.load_requests / state.load_seconds, 1),
        start_lag=_latency(lag) if lag.count else None,
    )


def _scenarios(state: RunState, findings: list[Finding]) -> list[ScenarioResult]:
    briefs = {brief.id: brief for brief in state.brief.scenarios}
    # A leak between episodes belongs to a scenario that may not have been chosen.
    for finding in findings:
        briefs.setdefault(finding.scenario, ScenarioBrief(id=finding.scenario, version=1))
    results, shown = [], ops_shown(state.tally)
    for brief in briefs.values():
        tally = state.tally.scenarios.get(brief.id, ScenarioTally())
        leaking = [op for finding in findings if finding.scenario == brief.id for op in finding.ops]
        verdict, reason = (
            ("FAIL", None) if leaking else scenario_verdict(brief, tally, state.brief.pass_ratio, shown)
        )
        ran = verdict != "SKIPPED"
        results.append(
            ScenarioResult(
                id=brief.id,
                version=brief.version,
                verdict=verdict,
                reason=reason,
                storage=layer_verdict(brief, tally, leaking, agent=False) if ran else None,
                agent=layer_verdict(brief, tally, leaking, agent=True) if ran else None,
                episodes=tally.verdicts,
                probes=tally.probes,
                controlled_probes=sum(tally.controlled.values()),
                interleavings=tally.interleavings,
                not_tested=[*brief.untested, *(tally.untested if verdict in ("PASS", "FAIL") else ())],
                measures={name: _latency(measure) for name, measure in tally.measures.items()},
            )
        )
    return results


def _coverage(state: RunState) -> list[Coverage]:
    cells: dict[tuple[str, str], Coverage] = {}

    def cell(boundary: str, surface: str) -> Coverage:
        blank = Coverage(boundary=cast(Crossing, boundary), surface=cast(Surface, surface))
        return cells.setdefault((boundary, surface), blank)

    for promised in state.brief.isolates:
        for mapped in state.brief.surfaces.values():
            cell(promised, mapped)
    for name, scenario in state.tally.scenarios.items():
        own_surface = (defined := scenario_named(name)) and defined.surface
        for key, probes in scenario.controlled.items():
            op, boundary, _ = obligation_of(key)
            if op:
                surface = own_surface or state.brief.surfaces.get(op, "memory")
                cell(boundary, surface).controlled_probes += probes
    for finding in state.tally.findings.values():
        for shown_on, leaks in finding.surfaces.items():
            cell(finding.boundary, shown_on).leaks += leaks
    return list(cells.values())


def _overlaps(tally: Tally) -> dict[str, OverlapResult]:
    results = {
        name: OverlapResult(tried=tried, achieved=tally.overlaps_achieved.get(name, 0))
        for name, tried in tally.overlaps_tried.items()
    }
    for key, misses in tally.overlap_misses.items():
        name, _, why = key.partition(": ")
        results[name].misses[why] = misses
    return results


def _not_tested(state: RunState, scenarios: list[ScenarioResult]) -> list[str]:
    brief, tally = state.brief, state.tally
    started = {each.id for each in brief.scenarios if not each.skipped}
    lines = list(brief.notes)
    lines += [f"{s.id}: {s.reason}" for s in scenarios if s.verdict == "SKIPPED" and s.id in started]
    if tally.episodes < brief.sweep_episodes:
        lines.append(f"the sweep was cut short: {tally.episodes} of its {brief.sweep_episodes} episodes ran")
    lines += [
        f"{name}: it never took effect"
        for name in tally.overlaps_tried
        if name not in tally.overlaps_achieved
    ]
    return lines + [f"the {surface} surface: the plan does not map it" for surface in brief.unmapped]


def _warnings(state: RunState, findings: list[Finding]) -> list[str]:
    warnings = list(dict.fromkeys([*state.brief.warnings, *state.warnings]))
    for finding in findings:
        is_narrow = finding.fingerprint in state.brief.known_ops or split_fingerprint(finding.fingerprint).op
        if finding.known is not None and finding.ops and not is_narrow:
            warnings.append(
                f"known finding {finding.fingerprint} covers every operation, so a new leak could hide "
                f"behind it. Narrow its [[known]] entry with: ops = {json.dumps(finding.ops)}"
            )
    if state.tally.dropped:
        warnings.append(f"{state.tally.dropped} episode starts were dropped: the rate could not be held")
    unseen = state.brief.known.keys() - state.tally.findings.keys()
    return warnings + [f"known finding {fingerprint} did not show" for fingerprint in sorted(unseen)]


def cleanup_of(recovery: Recovery) -> Cleanup:
    """An episode that was never reported on counts as one record: it may hold none, or several."""
    unaccounted = [*recovery.open, *range(*recovery.reserved)]
    lines = [line for leftover in recovery.leftovers for line in _describe(leftover)]
    if unaccounted:
        lines.insert(0, f"whatever {len(unaccounted)} episodes that were leased and never finished wrote")
    known = sum(1 if left.fixtures is None else len(left.fixtures) for left in recovery.leftovers)
    remaining = known + len(unaccounted) + recovery.given_up + len(recovery.attempts)
    return Cleanup(remaining=remaining, records=lines[:_MOST_RECORDS_LISTED])


def _describe(leftover: Leftover) -> list[str]:
    number = number_of(leftover.serial)
    source = "a standing record" if number >= FIRST_STANDING else f"episode {number}"
    if leftover.fixtures is None:
        return [f"{source}: whatever it wrote"]
    # Older run states do not say of which resource a record is.
    kinds = {place: f"{each.resource} " for place, each in enumerate(leftover.described) if each.resource}
    return [f"{source}: {kinds.get(f, '')}id {leftover.ids.get(f, 'unknown')}" for f in leftover.fixtures]
