"""A report's files: written one by one, each whole, and read back."""

import json
import os
from pathlib import Path

import msgspec

from tenantbleed.model.report import REPORT_FORMAT, Report
from tenantbleed.plan.textfile import read_text
from tenantbleed.report.files import decode_stored, write_atomically
from tenantbleed.report.html import render_html
from tenantbleed.report.junit import render_junit
from tenantbleed.report.sarif import render_sarif

_LARGEST_REPORT = 256 << 20


def write_reports(report: Report, out_dir: Path, plan_path: Path | None = None) -> None:
    """Raises OSError. `plan_path` is where SARIF results point, and goes in the page's replay commands."""
    out_dir.mkdir(parents=True, exist_ok=True)
    # The JSON goes first: if the disk fills, it is the one that matters.
    write_atomically(out_dir / "report.json", _as_json(report))
    write_atomically(out_dir / "junit.xml", render_junit(report))
    write_atomically(out_dir / "report.sarif", render_sarif(report, plan_path))
    write_atomically(out_dir / "report.html", render_html(report, plan_path))


def _as_json(report: Report) -> bytes:
    text = json.dumps(msgspec.to_builtins(report), ensure_ascii=False, indent=2)
    # A file name or an environment variable that is not UTF-8 brings lone surrogates.
    return text.encode(errors="replace") + b"\n"


def read_report(path: Path) -> Report:
    """A directory stands for its report.json."""
    if os.path.isdir(path):  # noqa: PTH112, as Path.is_dir raises for some names
        path = path / "report.json"
    mend = "Name a run's report.json; `tenantbleed report DIR` writes it again."
    return decode_stored(read_text(path, _LARGEST_REPORT), Report, REPORT_FORMAT, path, "a report", mend)
