"""report.html: one file that needs no script and asks for nothing else."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from tenantbleed.model.report import Report, RouteResult
from tenantbleed.model.vocabulary import BOUNDARIES, SURFACES
from tenantbleed.plan.placeholders import as_text
from tenantbleed.report import coverage, defects, lanes, pictures, words

_CROSSINGS = {
    "tenant": "Between tenants",
    "user": "Between users",
    "session": "Between sessions",
    "anonymous": "To anonymous callers",
    "none": "The owner's own records",
}
_TONES = {"leaked": "FAIL", "not tested": "INCONCLUSIVE", "held": "PASS", "public": "SKIPPED"}
_Cell = tuple[str, str, str]  # its kind, its word and its detail


def render_html(report: Report, plan_path: Path | None = None) -> bytes:
    page = _template().render(
        report=report,
        matrix=_matrix(report),
        columns=_columns(report),
        defects=defects.defects_of(report.findings),
        command=lambda replay: words.replay_command(Path(replay), plan_path and Path(plan_path.name)),
    )
    return page.encode()


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("tenantbleed.report"),
        autoescape=True,
        finalize=_printable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"words": words, "lanes": lanes, "pictures": pictures, "surfaces": SURFACES}
    environment.globals |= {"coverage": coverage, "tones": _TONES, "route_cell": _route_cell}
    environment.filters |= {"number": "{:,}".format, "ms": words.milliseconds, "text": as_text}
    return environment.get_template("report.html")


def _printable(value: Any) -> Any:
    return words.plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _columns(report: Report) -> dict[str, str]:
    met = {boundary for route in report.routes for boundary in (*route.boundaries, *route.leaked)}
    return {name: title for name, title in _CROSSINGS.items() if name in met or name in report.isolates}


def _route_cell(route: RouteResult, boundary: str) -> _Cell:
    probes = route.boundaries.get(boundary, 0)
    detail = words.counted(probes, "probe") if probes else ""
    if boundary in route.leaked:
        return "FAIL", "fault" if boundary == "none" else "leaked", detail
    if probes:
        return "PASS", "held", detail
    return "SKIPPED", "" if boundary == "none" else "no probe", ""


def _matrix(report: Report) -> list[tuple[str, bool, list[_Cell]]]:
    """For each boundary: its name, whether only a filter enforces it, and a cell for each surface."""
    covered = {coverage.boundary for coverage in report.coverage}
    return [
        (name, boundary in report.filtered, [_cell(report, boundary, surface) for surface in SURFACES])
        for boundary, name in _CROSSINGS.items()
        if boundary in BOUNDARIES or boundary in covered
    ]


def _cell(report: Report, boundary: str, surface: str) -> _Cell:
    here = [each for each in report.coverage if (each.boundary, each.surface) == (boundary, surface)]
    leaks, probes = sum(each.leaks for each in here), sum(each.controlled_probes for each in here)
    if leaks:
        noun = "fault" if boundary == "none" else "leak"
        return "FAIL", words.counted(leaks, noun), words.counted(probes, "probe")
    if probes:
        return "PASS", "held", words.counted(probes, "probe")
    if surface in report.absent:
        return "SKIPPED", "absent", ""
    if boundary in BOUNDARIES and boundary not in report.isolates:
        return "SKIPPED", "not promised", ""
    return "INCONCLUSIVE", "not tested", ""
