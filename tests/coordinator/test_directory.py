import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tenantbleed.cli.main import app
from tenantbleed.coordinator.directory import RunDirectory
from tenantbleed.model.errors import UsageError
from tests.support.runs import command, plan_for, run_here
from tests.support.service import in_thread, write_plan
from tests.support.unruly import Unruly

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def crashed(tmp_path):
    return shutil.copytree(SAMPLES / "run-format-1", tmp_path / "run")


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_report_and_compare_open_what_format_1_saved(crashed):
    assert invoke("report", crashed).exit_code == 0
    rebuilt = json.loads((crashed / "report.json").read_text())
    saved = json.loads((SAMPLES / "report-format-1.json").read_text())
    assert (rebuilt["verdict"], rebuilt["complete"], rebuilt["totals"]) == ("FAIL", False, saved["totals"])
    assert rebuilt["cleanup"]["remaining"] > 0
    assert all((crashed / finding["replay"]).exists() for finding in rebuilt["findings"])
    compared = invoke("compare", SAMPLES / "report-format-1.json", crashed / "report.json")
    assert compared.exit_code == 0
    assert "still failing" in compared.output.lower()


def test_report_on_a_finished_run_writes_the_same_files(tmp_path):
    out, flags = tmp_path / "run", ("--scenario", "tenant-isolation", "--episodes", 1, "--confirm", "0s")
    with in_thread("no-tenant-filter") as url:
        assert command("run", write_plan(tmp_path, url), "--out", out, *flags).returncode == 1
    before = contents(out)
    assert b"plan.toml" in before[out / "report.sarif"]
    assert invoke("report", out).exit_code == 0
    assert contents(out) == before


def test_help_cuts_no_summary_short():
    assert "...\n" not in invoke("--help").output.partition("Commands:")[2]


def test_a_run_is_never_overwritten(crashed, tmp_path):
    before = contents(crashed)
    with pytest.raises(UsageError, match="already holds a run"):
        invoke("run", write_plan(tmp_path, "http://127.0.0.1:1"), "--out", crashed, "--scenario", "deletion")
    assert contents(crashed) == before


def test_two_commands_never_share_a_directory(crashed):
    with RunDirectory(crashed, new=False), pytest.raises(UsageError, match="in use"):
        invoke("report", crashed)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "not a run directory"),
        ("", "is empty"),
        ('{"format": 1}', "is not a run's state"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_a_state_that_cannot_be_read_is_explained(tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "state.json").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        invoke("report", tmp_path)


def test_cleanup_vouches_for_nothing_when_the_target_is_down(tmp_path):
    with Unruly(habit="fail", only="DELETE") as service:
        plan = plan_for(tmp_path, service)
        assert run_here(plan, episodes=1).cleanup.remaining == len(service.records) > 0
    done = invoke("cleanup", tmp_path / "run", "--plan", plan)
    assert (done.exit_code, "may remain" in done.output) == (3, True)
