import json

import pytest

from tenantbleed.model.errors import UsageError
from tenantbleed.report.writing import read_report, write_reports
from tests.support.reports import hostile, passing

MINIMAL = {
    "format": 1,
    "verdict": "FAIL",
    "complete": True,
    "seed": 7,
    "schedule_digest": "0",
    "totals": {"episodes": 0, "requests": 0, "errors": 0, "dropped": 0},
    "scenarios": [{"id": "tenant-isolation", "version": 1, "verdict": "FAIL"}],
    "findings": [
        {
            "fingerprint": "tenant-isolation:tenant-leak",
            "scenario": "tenant-isolation",
            "severity": "critical",
            "boundary": "tenant",
            "surfaces": ["search"],
            "count": 3,
            "replay": "replays/leak.json",
        }
    ],
    "latency": {"search": {"count": 0, "p50_ms": 0.0, "p99_ms": 0.0, "max_ms": 0.0}},
    "cleanup": {"remaining": 0},
}
TEXT = json.dumps(MINIMAL, indent=1)


def test_a_report_reads_back_as_it_was_written(tmp_path):
    write_reports(hostile(), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        "report.json",
        "report.html",
        "junit.xml",
        "report.sarif",
    }
    assert read_report(tmp_path) == hostile()


def test_text_that_is_not_unicode_costs_no_report(tmp_path):
    write_reports(passing(warnings=["caf\udce9"]), tmp_path)
    assert read_report(tmp_path).warnings == ["caf?"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_minimal_report_with_a_later_field_loads_and_renders(tmp_path, encoding):
    path = tmp_path / "saved.json"
    path.write_text(json.dumps(MINIMAL | {"added_later": 1}, indent=1), encoding, newline="\r\n")
    write_reports(read_report(path), tmp_path)
    assert "tenant-isolation:tenant-leak" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "is empty"),
        (TEXT[:200], "is damaged"),
        ("<!doctype html>", "not JSON"),
        ('{"x":' + "[" * 100_000, "is damaged"),
        ("[]", "is not a report"),
        ('{"format": 1, "steps": []}', "missing required field `verdict`"),
        (TEXT.replace('"critical"', '"dire"'), r"findings\[0\].severity"),
        ('{"format": 2}', "format 2, which is newer"),
        ('{"format": 0}', "does not exist"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "report.json").write_text(text)
    with pytest.raises(UsageError, match=rf"report\.json: .*{cause}"):
        read_report(tmp_path)
