"""A whole run, from a plan and flags to its reports."""

import os
import sys
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO, cast

import trio
from msgspec.structs import replace

from tenantbleed.coordinator.directory import STATE, RunDirectory
from tenantbleed.coordinator.links import Launcher, LocalLauncher
from tenantbleed.coordinator.run import Run, Watcher
from tenantbleed.coordinator.settings import first_state, is_load_set, settle
from tenantbleed.engine.ceiling import logins_rate
from tenantbleed.engine.signals import catching_interrupts
from tenantbleed.model.errors import UsageError, first_cause
from tenantbleed.model.report import Report
from tenantbleed.model.run_state import RunState
from tenantbleed.plan.schema import Plan
from tenantbleed.report.forecast import Workload, in_words
from tenantbleed.report.live import LiveView
from tenantbleed.report.outlet import Outlet
from tenantbleed.scenarios.spending import budgets_of
from tenantbleed.targets.plugins import schedule_for

DEFAULT_PARENT = "tenantbleed-runs"


def run_plan(
    plan: Plan, flags: dict[str, Any], *, plan_path: Path | None = None, show: bool = True
) -> tuple[Report, Path]:
    """`flags` are fields of `[load]`. A UsageError means that nothing was sent."""
    _fill_closed_streams()
    with ExitStack() as stack:
        launcher, workers = _launcher(plan, flags, stack)
        load_is_set = is_load_set(plan.load, flags)
        plan = replace(plan, load=settle(plan.load, flags | {"workers": workers}))
        logins_rate(plan)  # a ceiling that cannot be split is the user's error
        schedule = schedule_for(plan, plan.load.seed or 0)
        state = first_state(plan, schedule)
        state.plan_path = os.fsencode(plan_path).decode(errors="replace") if plan_path else None
        stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S")
        out = Path(plan.load.out or f"{DEFAULT_PARENT}/{stamp}-{state.recovery.namespace}")
        watchers = _watchers(plan, state, stack)
        view: list[Watcher] = [LiveView()] if show else []
        directory = stack.enter_context(RunDirectory(out, new=True))
        with catching_interrupts() as interrupts:
            try:
                directory.save(state)
            except OSError as error:
                raise UsageError(f"{out}: cannot write there ({error.strerror})") from None
            directory.keep_reserve()
            workload = Workload(schedule, plan.load, {})
            if show:
                Outlet(sys.stderr).line(f"seed {state.seed}, results in {out}")
                for line in in_words(workload, budgets_of(plan), is_measured=False):
                    Outlet(sys.stderr).line(f"forecast: {line}")
            try:
                run = Run(
                    plan, schedule, state, directory, workload, view + watchers, load_is_set=load_is_set
                )
                trio.run(run.execute, launcher, interrupts)
            except* (UsageError, OSError) as group:
                if state.phase == "starting":  # nothing was sent, so the directory holds no run
                    (out / STATE).unlink(missing_ok=True)
                raise first_cause(group) from None
            finally:
                directory.release_reserve()
                for each in view:
                    each.close(state)
            report = _publish(directory, state, plan, plan_path)
        if show:
            from tenantbleed.report.terminal import print_summary

            # Before the metrics close, which may wait for a last scrape.
            print_summary(report, out, plan_path, cast(TextIO, Outlet(sys.stdout)))
    return report, out


def _fill_closed_streams() -> None:
    """Opens /dev/null for each, or a later file would take its number and get what workers print."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)


def _launcher(plan: Plan, flags: dict[str, Any], stack: ExitStack) -> tuple[Launcher, int | None]:
    """Also gives the number of workers, if the user or the cluster sets it."""
    workers, address = flags.get("workers") or plan.load.workers, flags.get("ray")
    if address is None and not (address := plan.load.ray):
        return LocalLauncher(), workers
    from tenantbleed.coordinator.ray.launcher import ray_launcher

    launcher = stack.enter_context(ray_launcher(address, plan))
    return launcher, workers or launcher.default_workers


def _watchers(plan: Plan, state: RunState, stack: ExitStack) -> list[Watcher]:
    watchers: list[Watcher] = []
    if plan.load.metrics or plan.load.pushgateway:
        from tenantbleed.report.metrics import MetricsEndpoint, Pushgateway

        watchers += [Pushgateway(plan.load.pushgateway, state)] if plan.load.pushgateway else []
        watchers += [MetricsEndpoint(plan.load.metrics, state)] if plan.load.metrics else []
    for watcher in watchers:
        stack.callback(watcher.close, state)
    return watchers


def _publish(directory: RunDirectory, state: RunState, plan: Plan, plan_path: Path | None) -> Report:
    try:
        directory.write_scripts(state, plan)
        return directory.publish(state, plan_path)
    except OSError as error:
        # The verdict still reaches standard output and the exit code, and it cannot be a pass.
        cause = f"cannot write to {directory.path} ({error.strerror})"
        state.stopped = state.stopped or cause
        state.warnings.append(f"{cause}: make room, then run `tenantbleed report`")
        directory.make_room()
        with suppress(OSError):  # rewrite the files, so that none of them shows a pass
            directory.save(state)
        with suppress(OSError):
            directory.publish(state, plan_path)
        return directory.report(state)
