"""Reports, run directories and replay files that an earlier release wrote still open, and mean the same."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from tenantbleed.cli.main import app
from tenantbleed.demo.workspace import PLAN_PATH
from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.attempts import replay_file
from tenantbleed.replay.files import read_replay
from tenantbleed.report.writing import read_report
from tests.support.service import in_thread

SAMPLES = Path(__file__).parents[1] / "samples" / "dac23d5-findings"


def is_within(old, new):
    """Whether `new` has every value of `old`, and perhaps more fields."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_a_report_opens_whole():
    stored = json.loads((SAMPLES / "run" / "report.json").read_text())
    assert is_within(stored, json.loads(msgspec.json.encode(read_report(SAMPLES / "run"))))


def test_a_run_directory_gives_the_same_findings_and_compares_as_unchanged(tmp_path):
    copy = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    assert CliRunner().invoke(app, ["report", str(copy)], catch_exceptions=False).exit_code == 0
    old, new = (
        {(each.fingerprint, each.count, *each.routes, each.reproduces) for each in read_report(run).findings}
        for run in (SAMPLES / "run", copy)
    )
    assert old == new != set()
    assert all(read_replay(path).steps for path in (copy / "replays").glob("*.json"))
    assert CliRunner().invoke(app, ["compare", str(SAMPLES / "run"), str(copy)]).exit_code == 0


@pytest.mark.parametrize("path", sorted((SAMPLES / "replays").iterdir()), ids=lambda path: path.stem)
def test_a_replay_file_fails_on_its_fault_and_passes_on_the_fix(path):
    for faults, code in (([path.stem], 1), ([], 0)):
        with in_thread(*faults) as url:
            plan = load_plan(PLAN_PATH, {"TENANTBLEED_DEMO_URL": url})
            quick = msgspec.structs.replace(plan.consistency, attempts=3, interval=0.01)
            result = replay_file(msgspec.structs.replace(plan, consistency=quick), read_replay(path), 1)
        assert result.exit_code == code, result
