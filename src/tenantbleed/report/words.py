"""Phrases that every rendering of a report shares."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tenantbleed.model import exit_codes
from tenantbleed.model.report import Finding, LoadResult, Report, ScenarioResult, ThresholdResult
from tenantbleed.report.defects import Defect, defects_of
from tenantbleed.report.routes import tested_of

# Controls, direction overrides and other invisibles, lone surrogates, non-characters and line separators.
_UNSAFE = frozenset({"Cc", "Cf", "Cs", "Cn", "Zl", "Zp"})


def plain(text: str) -> str:
    """One line in which whatever could steer a terminal, break XML or hide text is spelt out."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE else char for char in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 8) -> str:
    """A list that stays one readable line, however many routes the plan has."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def tallied(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def causes(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{why} ({count:,})" for why, count in counts.items())


def milliseconds(value: float) -> str:
    if value >= 10_000:
        return f"{value / 1000:,.1f} s"
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.1f} ms"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def is_green(report: Report) -> bool:
    return report.verdict == "PASS" and report.complete and not any(t.broken for t in report.thresholds)


def headline(report: Report) -> str:
    """The words that follow the verdict."""
    defects = defects_of(report.findings)
    fresh = Counter(defect.severity for defect in defects if defect.lead.known is None)
    known = len(defects) - fresh.total()
    parts = []
    if fresh:
        kinds = ", ".join(f"{count} {severity}" for severity, count in fresh.items())
        parts.append(f"{counted(fresh.total(), 'finding')} ({kinds})")
    elif report.verdict == "PASS":
        probes = counted(report.totals.controlled_probes, "controlled probe")
        parts.append(f"no {'new ' if known else ''}leak in {probes}")
    elif report.exit_code == exit_codes.THRESHOLD:
        parts.append("too few routes were tested")
    elif report.verdict != "FAIL":
        parts.append("isolation was not shown")
    tested, routes = tested_of(report.routes)
    if routes:
        withheld = sum(route.out_of_scope == "withheld" for route in report.routes)
        more = f", and {withheld:,} more withheld for safety" if withheld else ""
        parts.insert(report.verdict != "PASS", f"{tested:,} of {counted(routes, 'route')} tested{more}")
    if known:
        parts.append(counted(known, "known finding"))
    if broken := sum(threshold.broken for threshold in report.thresholds):
        parts.append(f"{counted(broken, 'threshold')} broken")
    if not report.complete:
        parts.append("the run is incomplete")
    return "; ".join(parts) or "see the scenarios"


def effort(report: Report) -> str:
    totals = report.totals
    parts = [
        counted(totals.episodes, "episode"),
        counted(totals.requests, "request"),
        counted(totals.errors, "error"),
        *([f"{totals.dropped:,} dropped"] if totals.dropped else []),
    ]
    return f"{', '.join(parts)} in {duration(report.seconds)}; seed {report.seed}"


def title(finding: Finding) -> str:
    return finding.title or finding.fingerprint


def sightings(finding: Finding) -> str:
    where = f" on {', '.join(finding.surfaces)}" if finding.surfaces else ""
    through = f" (through {some(finding.ops)})" if finding.ops not in ([], finding.surfaces) else ""
    return f"{counted(finding.count, 'time')}{where}{through}"


def reproduction(finding: Finding) -> str:
    tried = finding.reproduces
    if tried is None or not tried.attempts:
        return "not measured"
    parts = [f"{tried.reproduced} of {tried.attempts} replays"]
    if finding.trigger:
        steps = counted(len(finding.trigger.steps), "step")
        parts.append(f"shrunk to {steps}" if finding.trigger.shrunk else steps)
    if finding.background:
        parts.append(f"with {counted(finding.background, 'other episode')} in flight")
    return ", ".join(parts)


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Who got whose data, where, and how surely; labelled."""
    rows = [
        ("Known", "" if finding.known is None else finding.known or "listed in the plan"),
        (
            "Accepted",
            f"only through {some(finding.known_ops)}" if finding.known is None and finding.known_ops else "",
        ),
        ("Routes" if len(finding.routes) > 1 else "Route", some(finding.routes)),
        ("Slot", finding.slot),
        ("Expected", finding.expected),
        ("Observed", finding.observed),
        ("Owner", finding.owner),
        ("Reader", "" if finding.reader == finding.owner else finding.reader),
        ("Seen", sightings(finding)),
        ("Reproduces", reproduction(finding)),
    ]
    return [(label, text) for label, text in rows if text]


def request_lines(finding: Finding) -> list[str]:
    """The request that leaked. Only a line feed parts lines: `plain` spells out any other control."""
    request = next((evidence.request for evidence in finding.evidence if evidence.request), "")
    return request.rstrip("\n").split("\n") if request else []


def place(defect: Defect) -> str:
    """Its routes, and the slots that took another's id."""
    slots = f" in {some(defect.slots, 3)}" if defect.slots else ""
    return (some(defect.routes, 3) or defect.lead.fingerprint) + slots


def standing(defect: Defect) -> str:
    """Whether the plan accepts it, or else whether a replay has shown it."""
    if defect.lead.known is not None:
        return f"known: {defect.lead.known}"
    rates = [each.reproduces for each in defect.findings if each.reproduces]
    return (
        "confirmed"
        if any(rate.reproduced for rate in rates)
        else "not reproduced"
        if rates
        else "not replayed"
    )


def echo_line(echo: Finding) -> str:
    where = some(echo.routes or echo.ops, 3)
    return f"{echo.fingerprint}, {counted(echo.count, 'time')}{where and f' on {where}'}"


def diagnosis(finding: Finding) -> list[tuple[str, str]]:
    rows = [("Hypothesis", finding.hypothesis), ("Remedy", finding.remedy), ("Limits", finding.limits)]
    return [(label, text) for label, text in rows if text]


def argument(path: Path) -> str:
    """A path as one word of a shell command."""
    text = f"./{path}" if str(path).startswith("-") else str(path)
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape")) + "'"


def replay_command(replay: Path, plan: Path | None) -> str:
    return f"tenantbleed replay {argument(replay)} --plan {argument(plan) if plan else 'PLAN'}"


def threshold(result: ThresholdResult) -> str:
    def shown(value: float) -> str:
        return f"{value * 100:.4g}%" if result.name in ("error_rate", "routes") else f"{value:,.6g} ms"

    observed = "not measured" if result.observed is None else shown(result.observed)
    bound = "at least" if result.name == "routes" else "limit"
    return f"{result.name} {observed}, {bound} {shown(result.limit)}"


def load(result: LoadResult) -> str:
    text = f"{counted(result.requests, 'request')} in {duration(result.seconds)}, {result.rate:,.0f} a second"
    lag = result.start_lag
    return f"{text}; start lag p99 {milliseconds(lag.p99_ms)}" if lag and lag.count else text


def untested(report: Report) -> list[str]:
    """Everything that the run makes no claim about, once each."""
    own = [f"{scenario.id}: {text}" for scenario in report.scenarios for text in scenario.not_tested]
    return list(dict.fromkeys([*report.not_tested, *own]))


def caveats(report: Report) -> list[str]:
    """Boundaries that hold only as long as callers behave."""
    return [
        *(f"{name}s are kept apart only by the caller's own filter" for name in report.filtered),
        *(
            f"{crossed.op} has no {crossed.boundary} filter, and crossed {crossed.boundary}s "
            f"{counted(crossed.count, 'time')}"
            for crossed in report.unscoped
        ),
    ]


def measures(scenario: ScenarioResult) -> list[str]:
    return [
        f"{name}: p50 {milliseconds(taken.p50_ms)}, max {milliseconds(taken.max_ms)}"
        for name, taken in scenario.measures.items()
        if taken.count
    ]
