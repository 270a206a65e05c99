"""From counts to verdicts: a scenario's, the run's, and the exit code."""

from collections.abc import Collection, Sequence

from tenantbleed.model import exit_codes
from tenantbleed.model.brief import Brief, ScenarioBrief
from tenantbleed.model.ledger import scenario_ledger
from tenantbleed.model.obligations import obligation_of
from tenantbleed.model.op_names import kind_of
from tenantbleed.model.report import Finding, RouteResult, ScenarioResult, ThresholdResult
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import OpTally, ScenarioTally, Tally
from tenantbleed.model.vocabulary import Verdict
from tenantbleed.report.routes import tested_of
from tenantbleed.report.words import some

_QUANTILES = {"p50": 0.5, "p90": 0.9, "p95": 0.95, "p99": 0.99, "p999": 0.999, "max": 1.0}


def scenario_verdict(
    brief: ScenarioBrief, tally: ScenarioTally, pass_ratio: float, shown: Collection[str] = ()
) -> tuple[Verdict, str | None]:
    """The verdict and its reason, for a scenario with no finding. See `ops_shown` for `shown`."""
    if brief.skipped:
        return "SKIPPED", brief.skipped
    if tally.unread:
        return "INCONCLUSIVE", _unread(tally)
    verdict, reason = _by_ledger(brief, tally, pass_ratio, shown)
    if brief.optional and verdict in ("INCONCLUSIVE", "ERROR"):
        return "SKIPPED", f"it could not get its control ({reason})"
    return verdict, reason


def ops_shown(tally: Tally) -> set[str]:
    """The operations that held in some scenario. Another's lack of a control is then no fault of the plan."""
    return {obligation_of(key).op for scenario in tally.scenarios.values() for key in scenario.controlled}


def _unread(tally: ScenarioTally) -> str:
    return f"{sum(tally.unread.values()):,} of its replies could not be read whole, and may hide a leak"


def _by_ledger(
    brief: ScenarioBrief, tally: ScenarioTally, pass_ratio: float, shown: Collection[str]
) -> tuple[Verdict, str | None]:
    verdicts = tally.verdicts
    if not verdicts:
        return "INCONCLUSIVE", "none of its episodes ran"
    ran = sum(verdicts.values()) - verdicts.get("SKIPPED", 0)
    if not ran:
        return "SKIPPED", max(tally.untested, key=tally.untested.__getitem__, default="it tested nothing")
    commonest = max(tally.reasons, key=tally.reasons.__getitem__, default=None)
    errors = verdicts.get("ERROR", 0)
    unproven: Verdict = "ERROR" if errors > verdicts.get("INCONCLUSIVE", 0) else "INCONCLUSIVE"
    passed = verdicts.get("PASS", 0)
    if not passed or passed < pass_ratio * ran:
        often = f"; most often {commonest}" if commonest else ""
        return unproven, f"{passed} of {ran} episodes passed{often}"
    boundaries, ops, interleavings = gaps(brief, tally, shown)
    if missing := [*(f"the {boundary} boundary" for boundary in boundaries), *ops, *interleavings]:
        reasons = (entry.reason for tried, entry in scenario_ledger(tally).items() if tried.op in ops)
        why = next(filter(None, reasons), commonest)
        return unproven, f"no controlled probe for {some(missing)}" + (f"; {why}" if why else "")
    return "PASS", None


def gaps(
    brief: ScenarioBrief, tally: ScenarioTally, shown: Collection[str] = ()
) -> tuple[list[str], list[str], list[str]]:
    """The boundaries, operations and interleavings that keep a scenario from passing."""
    ledger = scenario_ledger(tally)
    blocked = {
        tried
        for tried, entry in ledger.items()
        if entry.verdict == "ERROR" or entry.is_suspect or (entry.blocks and tried.op not in shown)
    }
    settled = ledger.keys() - blocked
    reached = {*tally.excused, *tally.interleavings}
    reached |= {name for tried in settled for name in (tried.op, tried.boundary)}
    return (
        [boundary for boundary in brief.boundaries if boundary not in reached],
        sorted({tried.op for tried in blocked} | {op for op in brief.ops if op not in reached}),
        [name for name in brief.interleavings if name not in reached],
    )


def layer_verdict(
    brief: ScenarioBrief, tally: ScenarioTally, leaking_ops: Collection[str], *, agent: bool
) -> Verdict | None:
    """The verdict on `ask` alone, or on everything else."""
    held = [obligation_of(key).op for key in tally.controlled]
    groups: dict[Verdict, Collection[str]] = {
        "FAIL": leaking_ops,
        "INCONCLUSIVE": gaps(brief, tally)[1],
        "PASS": held,
    }
    in_layer = (v for v, ops in groups.items() if any((kind_of(op) == "ask") == agent for op in ops))
    return next(in_layer, None)


def thresholds(brief: Brief, tally: Tally, routes: Sequence[RouteResult]) -> list[ThresholdResult]:
    results = []
    for op, limits in brief.latency_limits.items():
        latency = tally.ops.get(op, OpTally()).latency
        for name, limit in limits.items():
            seen = latency.longest if name == "max" else latency.quantile(_QUANTILES[name])
            milliseconds = round(seen * 1000, 3) if latency.count else None
            results.append(_threshold(f"{op}.{name}", limit * 1000, milliseconds))
    if brief.error_rate_limit is not None:
        # A request that could not even be sent is an error too.
        tried = max(tally.requests, tally.errors)
        results.append(
            _threshold("error_rate", brief.error_rate_limit, tally.errors / tried if tried else None)
        )
    if (least := brief.routes_limit) is not None:
        tested, known = tested_of(routes)
        share = tested / known if known else None
        results.append(
            ThresholdResult(name="routes", limit=least, observed=share, broken=(share or 0) < least)
        )
    return results


def _threshold(name: str, limit: float, seen: float | None) -> ThresholdResult:
    return ThresholdResult(name=name, limit=limit, observed=seen, broken=seen is None or seen > limit)


def run_verdict(
    state: RunState,
    scenarios: Sequence[ScenarioResult],
    findings: Sequence[Finding],
    limits: Sequence[ThresholdResult],
) -> tuple[Verdict, int, list[str]]:
    """The run's verdict, with its exit code and reasons."""
    doubts = _doubts(state, scenarios)
    broken = [_why_broken(limit, state.brief) for limit in limits if limit.broken]
    if any(finding.known is None for finding in findings):
        stopped = doubts[:1] if not state.complete else []
        return "FAIL", exit_codes.FINDINGS, stopped + broken
    if doubts:
        errored = any(scenario.verdict == "ERROR" for scenario in scenarios)
        return "ERROR" if errored else "INCONCLUSIVE", exit_codes.INCONCLUSIVE, doubts + broken
    if any(limit.broken and limit.name == "routes" for limit in limits):
        return "INCONCLUSIVE", exit_codes.THRESHOLD, broken
    return "PASS", exit_codes.THRESHOLD if broken else exit_codes.PASS, broken


def _why_broken(limit: ThresholdResult, brief: Brief) -> str:
    if limit.name != "routes":
        return f"threshold {limit.name} is broken"
    whose = "the" if any(route.described for route in brief.listed_routes) else "the plan's own"
    percent = int(100 * (limit.observed or 0))
    return (
        f"threshold routes is broken: {percent}% of {whose} routes in scope were tested, and it asks for "
        f"{limit.limit:.0%}. To cover more, act on the untested routes' reasons; to accept less, set "
        f"`thresholds.routes = {percent / 100:g}`"
    )


def failing_beside(state: RunState, scenarios: Sequence[ScenarioResult]) -> dict[str, list[str]]:
    """For each scenario with a finding, the other operations whose errors left them without a probe."""
    tally, failed = state.tally, {scenario.id for scenario in scenarios if scenario.verdict == "FAIL"}
    leaking = {op for finding in tally.findings.values() for op in finding.ops}
    failing = {name for name, op in tally.ops.items() if op.errors} - leaking
    return {
        brief.id: ops
        for brief in state.brief.scenarios
        if brief.id in failed and not brief.optional and brief.id in tally.scenarios
        if (ops := [op for op in gaps(brief, tally.scenarios[brief.id])[1] if op in failing])
    }


def _doubts(state: RunState, scenarios: Sequence[ScenarioResult]) -> list[str]:
    doubts = []
    if not state.complete:
        doubts.append(f"the run is incomplete: {state.stopped or 'it ended without warning'}")
    if state.brief.unmapped:
        names = ", ".join(state.brief.unmapped)
        doubts.append(f"surfaces that are neither mapped nor listed in target.absent: {names}")
    if all(scenario.verdict == "SKIPPED" for scenario in scenarios):
        doubts.append("every scenario was skipped")
    # A known finding gives its scenario a verdict, but does not vouch for the replies that nobody could read.
    judged = {scenario.id for scenario in scenarios if scenario.verdict == "INCONCLUSIVE"}
    tallies = state.tally.scenarios.items()
    doubts += [f"{name}: {_unread(tally)}" for name, tally in tallies if tally.unread and name not in judged]
    doubts += [
        f"{name}: no controlled probe for {some(ops)}"
        for name, ops in failing_beside(state, scenarios).items()
    ]
    asked_for = {brief.id for brief in state.brief.scenarios if brief.asked_for}
    by_reason: dict[tuple[str, str | None], list[str]] = {}
    for scenario in scenarios:
        if scenario.verdict in ("INCONCLUSIVE", "ERROR") or (
            scenario.verdict == "SKIPPED" and scenario.id in asked_for
        ):
            by_reason.setdefault((scenario.verdict, scenario.reason), []).append(scenario.id)
    return doubts + [f"{', '.join(ids)}: {verdict}: {reason}" for (verdict, reason), ids in by_reason.items()]
