"""The faults of a long run that take some seconds to show, through the real command."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support.runs import Running, command, plan_for
from tests.support.unruly import Unruly

ONE = "--scenario tenant-isolation "
ENDLESS = ONE + "--duration 10m --concurrency 4"


def assert_cleanup_removes_everything(run, plan, service):
    service.habit = None
    done = command("cleanup", run.out, "--plan", plan)
    assert (done.returncode, done.stdout, service.records) == (0, "No record remains.\n", [])


def test_sigterm_does_not_wait_for_a_stalled_target_and_a_second_signal_waits_for_nothing(tmp_path):
    with Unruly() as service, Running(plan := plan_for(tmp_path, service, timeout="10m"), ENDLESS) as run:
        run.reach("load", service)
        service.habit = "stall"
        run.signal(signal.SIGTERM)
        run.until(lambda: run.state["phase"] == "cleanup")
        assert run.state["stopped"] == "interrupted by SIGTERM"
        run.until(lambda: time.monotonic() - service.arrivals[-1][0] > 0.2)
        run.signal(signal.SIGINT)
        assert run.end(10) == 130
        assert_cleanup_removes_everything(run, plan, service)


@pytest.mark.parametrize(
    ("phase", "fault", "flags"),
    [
        ("sweep", "echo", ""),
        ("load", "slot-after-abort", "--scenario context-bleed --scenario afterlife --duration 10m"),
        ("confirm", "no-tenant-filter", ONE + "--duration 0s --confirm 10m"),
    ],
)
def test_a_coordinator_killed_in_any_phase_leaves_what_report_and_cleanup_need(tmp_path, phase, fault, flags):
    with Unruly(fault) as service, Running(plan := plan_for(tmp_path, service), flags) as run:
        run.reach(phase, service, 10 if phase == "confirm" else 500)
        service.habit, service.only = "stall", "DELETE"
        run.until(lambda: service.arrivals[-1][1].startswith("DELETE") and service.records)
        run.signal(signal.SIGKILL)
        run.end()
        assert command("report", run.out).returncode == 0
        assert not run.report["complete"] and run.report["verdict"] != "PASS"
        assert run.report["cleanup"]["remaining"] > 0
        assert_cleanup_removes_everything(run, plan, service)


def test_a_hung_worker_is_replaced(tmp_path):
    flags = ONE + "--episodes 60 --workers 2 --rate 400"
    with Unruly() as service, Running(plan_for(tmp_path, service), flags) as run:
        run.reach("load", service)
        os.kill(hung := run.workers[-1], signal.SIGSTOP)
        assert run.end() == 0
    assert "silent" in run.report["warnings"][0]
    assert (run.report["totals"]["episodes"], service.records) == (60, [])
    with pytest.raises(ProcessLookupError):
        os.kill(hung, 0)


def test_workers_that_keep_dying_end_the_run_as_incomplete(tmp_path):
    with (
        Unruly(habit="stall") as service,
        Running(plan_for(tmp_path, service, timeout="10m"), ENDLESS) as run,
    ):
        for killed in range(4):
            run.until(lambda killed=killed: len(service.arrivals) > killed)
            os.kill(run.workers[0], signal.SIGKILL)
        service.habit = None
        assert run.end() == 3
    assert "workers kept dying" in run.report["reasons"][0]


def test_a_restart_that_forgets_everything_is_no_finding_and_costs_the_sweep_nothing(tmp_path):
    with (
        Unruly() as service,
        Running(plan_for(tmp_path, service), "--scenario context-bleed --duration 0s") as run,
    ):
        run.reach("sweep", service, 100)
        service.stop()
        run.until(lambda: any("errors" in op for op in run.state["tally"].get("ops", {}).values()))
        service.start()
        assert run.end() == 0
    assert run.report["totals"]["errors"] > 0
    assert run.report["scenarios"][0]["episodes"] == {"PASS": run.state["brief"]["sweep_episodes"]}


@pytest.mark.parametrize(
    ("habit", "only", "midway"),
    [("stall", "", False), ("drip", "GET /v1/spans", False), ("stream", "POST /v1/chat", True)],
)
def test_replies_that_never_end_give_no_pass_and_no_finding(tmp_path, habit, only, midway):
    with Unruly(habit=None if midway else habit, only=only) as service:
        plan = plan_for(tmp_path, service, timeout="400ms")
        with Running(plan, ONE + f"--duration {3 * midway}s --concurrency 4") as run:
            if midway:
                run.reach("load", service)
                service.habit = habit
            assert run.end(40) == 3
    assert run.report["findings"] == []
    assert any("timeout" in causes for causes in run.report["errors"].values())
    assert not service.records


@pytest.mark.parametrize("size", ["12m", "400k"])
def test_a_full_disk_stops_the_run_and_leaves_room_for_its_report(tmp_path, size):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        with Unruly() as service, Running(plan_for(tmp_path, service), ENDLESS, out=disk / "run") as run:
            run.reach("load", service)
            with suppress(OSError):
                (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total))
            assert run.end() == 3
        assert "No space left" in run.report["reasons"][0]
        assert (run.out / "report.html").exists() and not service.records
    finally:
        subprocess.run(["umount", disk], check=True)


def test_reports_that_cannot_be_written_are_no_pass(tmp_path):
    flags = ONE + "--duration 0s"
    with Unruly() as service, Running(plan_for(tmp_path, service), flags, before="ulimit -f 16") as run:
        assert run.end() == 3
    assert "cannot write" in run.output
    assert not (run.out / "report.json").exists() or run.report["verdict"] != "PASS"


def test_too_few_file_descriptors_are_named_as_the_cause(tmp_path):
    flags = ONE + "--duration 1s --concurrency 64 --workers 1"
    with Unruly() as service, Running(plan_for(tmp_path, service), flags, before="ulimit -n 32") as run:
        assert run.end() == 3
    assert "out of file descriptors" in run.output
    assert (run.report["findings"], service.records) == ([], [])


def test_a_worker_that_is_the_limit_is_named(tmp_path):
    """With the service inside the worker, nothing else can be."""
    (tmp_path / "inside.py").write_text("from tenantbleed.demo.app import create_app\napp = create_app()\n")
    plan = plan_for(tmp_path, Unruly())
    plan.write_text(plan.read_text().replace('url = ""', 'asgi = "inside:app"'))
    with Running(plan, ONE + "--duration 4s --concurrency 32 --workers 1") as run:
        assert run.end() == 0
    assert "the workers, not the target, were the limit" in run.report["warnings"][0]
