"""A report, or one finding, for a terminal or a CI log."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich import box
from rich.table import Table
from rich.text import Text

from tenantbleed.model.report import Finding, Report
from tenantbleed.model.vocabulary import Verdict
from tenantbleed.report import words
from tenantbleed.report.coverage import DataKind, by_kind_of_data, scope_notes, untested_by_remedy
from tenantbleed.report.defects import Defect, defects_of
from tenantbleed.report.lanes import Diagram, Row, diagram_of, in_lines
from tenantbleed.report.screen import STYLES, Piece, Screen

_MOST_LISTED = 4  # the rest are in the files
_MOST_CAVEATS = 20
_MOST_KINDS = 40
_MOST_IN_FULL = 8  # defects; every one has its line
_MOST_TIMED = 14
_NARROWEST_LANE = 20


def print_summary(report: Report, out_dir: Path, plan_path: Path | None, file: TextIO | None = None) -> None:
    screen = Screen(file)
    style = STYLES[report.verdict]
    if report.verdict == "PASS" and not words.is_green(report):
        style = STYLES["INCONCLUSIVE"]
    verdict = ((report.verdict, style), f": {words.headline(report)}")
    screen.line(*verdict)
    for reason in report.reasons:
        screen.line(f"  - {reason}")
    screen.line((f"{report.target}: " if report.target else "", "dim"), (words.effort(report), "dim"))
    _coverage(screen, report)
    _defects(screen, defects_of(report.findings), out_dir, plan_path)
    screen.line()
    _scenarios(screen, report)
    screen.line()
    _scope(screen, report)
    _speed(screen, report)
    _leftovers(screen, report, out_dir, plan_path)
    screen.field("Report", [str(out_dir / "report.html")], whole=True)
    screen.line(*verdict)
    if report.advice:
        screen.line(("Try this: ", "bold"), report.advice)


def print_finding(
    finding: Finding, out_dir: Path | None = None, plan_path: Path | None = None, file: TextIO | None = None
) -> None:
    """`finding.replay` and `finding.script` are taken as relative to `out_dir`, if there is one."""
    _finding(Screen(file), finding, out_dir or Path(), plan_path)


def _verdict(verdict: Verdict | None) -> Piece:
    return (verdict, STYLES[verdict]) if verdict else ("-", "dim")


def _coverage(screen: Screen, report: Report) -> None:
    kinds = [kind for kind in by_kind_of_data(report.routes) if kind.verdict != "SKIPPED"]
    lines: list[Piece] = [
        (f"{kind.name}: {kind.summary}", STYLES[kind.verdict]) for kind in kinds[:_MOST_KINDS]
    ]
    if rest := kinds[_MOST_KINDS:]:
        together = DataKind(words.counted(len(rest), "more kind"), [r for kind in rest for r in kind.routes])
        lines.append(f"{together.name}, in the report: {together.summary}")
    if lines:
        screen.line()
        screen.field("Coverage", [*lines, *((note, "dim") for note in scope_notes(report.routes))])


def _defects(screen: Screen, defects: list[Defect], out_dir: Path, plan_path: Path | None) -> None:
    if not defects:
        return
    screen.line()
    for number, defect in enumerate(defects, 1):
        screen.line(
            f"{number:>{len(str(len(defects)))}}. ",
            (f"{defect.severity:<8}", STYLES[defect.severity] if defect.lead.known is None else "dim"),
            (f"  {words.place(defect)}", "bold"),
            f": {', '.join(defect.codes)}",
            (f" ({words.standing(defect)})", "dim"),
        )
    for defect in defects[:_MOST_IN_FULL]:
        screen.line()
        _finding(screen, defect.lead, out_dir, plan_path)
        screen.field("Also seen", _few([words.echo_line(each) for each in defect.echoes], 8), indent=2)
    if rest := defects[_MOST_IN_FULL:]:
        screen.line()
        screen.line(f"The report has the details of the other {words.counted(len(rest), 'finding')}.")


def _scenarios(screen: Screen, report: Report) -> None:
    heads = ("scenario", "verdict", "storage", "agent", "controlled", "")
    rows: list[Sequence[Piece]] = [[(head, "dim") for head in heads]]
    for scenario in report.scenarios:
        if scenario.verdict != "SKIPPED":
            verdicts = map(_verdict, (scenario.verdict, scenario.storage, scenario.agent))
            probes = f"{scenario.controlled_probes:,} of {scenario.probes:,}"
            # A reason that the top of the summary gives is not given twice.
            said = any(scenario.reason and scenario.reason in reason for reason in report.reasons)
            rows.append([scenario.id, *verdicts, probes, "" if said else scenario.reason or ""])
    if len(rows) > 1:
        screen.columns(rows, right=[4])
    skipped: dict[str, list[str]] = {}
    for scenario in report.scenarios:
        if scenario.verdict == "SKIPPED":
            skipped.setdefault(scenario.reason or "", []).append(scenario.id)
    screen.field("SKIPPED", [", ".join(ids) + (f": {why}" if why else "") for why, ids in skipped.items()])


def _finding(screen: Screen, finding: Finding, out_dir: Path, plan_path: Path | None) -> None:
    known = finding.known is not None
    screen.line(
        ("KNOWN " if known else "", "bold"),
        (finding.severity.upper(), "dim" if known else STYLES[finding.severity]),
        (f" {words.title(finding)}", "bold"),
        (f" [{finding.fingerprint}]" if finding.title else "", "dim"),
    )
    for label, text in words.facts(finding):
        if not known or label in ("Known", "Route", "Routes", "Seen"):
            screen.field(label, [text], indent=2)
    if not known:
        screen.field("Request", words.request_lines(finding), indent=2, whole=True)
        if diagram := diagram_of(finding):
            screen.line()
            _lanes(screen, diagram)
            screen.line()
        for label, text in words.diagnosis(finding):
            screen.field(label, [text], indent=2)
    if finding.replay:
        command = words.replay_command(out_dir / finding.replay, plan_path)
        screen.field("Replay", [(command, "cyan")], indent=2, whole=True)
    if finding.script:
        screen.field(
            "With curl", [(f"sh {words.argument(out_dir / finding.script)}", "cyan")], indent=2, whole=True
        )
    elif finding.no_script:
        instead = "; the report has each step's command" if finding.commands else ""
        screen.field("With curl", [(f"no script: {finding.no_script}{instead}", "dim")], indent=2)


def _lanes(screen: Screen, diagram: Diagram) -> None:
    room = (screen.width - 18) // len(diagram.lanes) - 3
    if room < _NARROWEST_LANE:
        for line in in_lines(diagram):
            screen.line(f"    {line}")
        return
    table = Table(box=box.ASCII, show_edge=False, header_style="")
    table.add_column("", no_wrap=True, style="dim")
    for lane in diagram.lanes:
        table.add_column(
            screen.text((lane.name, "bold"), f": {lane.relation}"), max_width=room, overflow="fold"
        )
    for number, row in enumerate(diagram.rows, 1):
        cells = [_cell(screen, row, lane) for lane in range(len(diagram.lanes))]
        table.add_row(f"{number} {row.overlap}".rstrip(), *cells)
    screen.table(table, indent=2)


def _cell(screen: Screen, row: Row, lane: int) -> Text:
    lines = []
    for entry in row.entries:
        if entry.lane == lane:
            lines.append(screen.text((entry.words, STYLES["FAIL"] if entry.shows else "")))
            if entry.shows:
                lines.append(screen.text(("^^^ it shows here", STYLES["FAIL"])))
    if not lines and lane in row.waiting:
        lines.append(screen.text(("  : still in flight", "dim")))
    return Text("\n").join(lines)


def _few(texts: Sequence[str], most: int = _MOST_LISTED) -> list[str]:
    if len(texts) <= most:
        return list(texts)
    shown = most - 1
    return [*texts[:shown], f"and {len(texts) - shown:,} more, in the report"]


def _scope(screen: Screen, report: Report) -> None:
    overlaps = report.overlaps.items()
    achieved = ", ".join(f"{name} {result.achieved:,} of {result.tried:,}" for name, result in overlaps)
    misses = [
        f"{name} missed {words.counted(count, 'time')}: {why}"
        for name, result in overlaps
        for why, count in result.misses.items()
    ]
    screen.field("Overlaps", [achieved, *_few(misses)] if achieved else [])
    screen.field("Caveats", _few(words.caveats(report), _MOST_CAVEATS))
    skipped = {scenario.id for scenario in report.scenarios if scenario.verdict == "SKIPPED"}
    untested = [text for text in words.untested(report) if text.partition(":")[0] not in skipped]
    lines: list[Piece] = []
    for remedy, routes in untested_by_remedy(report.routes).items():
        lines.append((f"{words.counted(len(routes), 'route')}: {remedy}", "bold"))
        lines += [f"  {line}" for line in _few([f"{each.route}: {each.reason}" for each in routes])]
    screen.field("Not tested", [*lines, *_few(untested)])


def _speed(screen: Screen, report: Report) -> None:
    timed = report.latency | {f"{op} first token": taken for op, taken in report.first_token.items()}
    if len(timed) > _MOST_TIMED:
        timed = dict(sorted(timed.items(), key=lambda item: -item[1].p99_ms)[:_MOST_TIMED])
        heading = "the slowest, p50/p99 in ms"
    else:
        heading = "p50/p99 in ms"
    pairs = [
        f"{name} {taken.p50_ms:,.1f}/{taken.p99_ms:,.1f}" for name, taken in timed.items() if taken.count
    ]
    screen.field("Latency", [f"{heading}: {', '.join(pairs)}"] if pairs else [])
    if (load := report.load) and load.requests:
        screen.field("Load", [words.load(load)])
    screen.field("Errors", _few([f"{op}: {words.causes(why)}" for op, why in report.errors.items() if why]))
    broken = [(f"BROKEN {words.threshold(t)}", STYLES["FAIL"]) for t in report.thresholds if t.broken]
    held = "; ".join(words.threshold(t) for t in report.thresholds if not t.broken)
    screen.field("Thresholds", [*broken, *([f"held: {held}"] if held else [])])


def _leftovers(screen: Screen, report: Report, out_dir: Path, plan_path: Path | None) -> None:
    screen.field("Warnings", [(warning, "yellow") for warning in report.warnings])
    if remaining := report.cleanup.remaining:
        screen.field(
            "Left behind", [(words.counted(remaining, "record"), "yellow"), *_few(report.cleanup.records)]
        )
        plan = words.argument(plan_path) if plan_path else "PLAN"
        screen.field(
            "", [(f"tenantbleed cleanup {words.argument(out_dir)} --plan {plan}", "cyan")], whole=True
        )
