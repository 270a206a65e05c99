"""`tenantbleed cleanup`."""

import sys
import time
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from tenantbleed.cli.options import MaxRateOption
from tenantbleed.model import exit_codes


def cleanup(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run's directory, or another command's journal.")
    ],
    plan: Annotated[Path, typer.Option("--plan", metavar="PLAN", help="The plan that the run used.")],
    max_rate: MaxRateOption = None,
) -> None:
    """Remove what a run left. Exit 0 if nothing remains, else 3."""
    import uvloop

    from tenantbleed.api.flags import with_max_rate
    from tenantbleed.coordinator.directory import STATE, RunDirectory
    from tenantbleed.coordinator.recovery import recover_run
    from tenantbleed.coordinator.settings import target_of
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.report.building import cleanup_of
    from tenantbleed.report.outlet import Outlet

    if directory.suffix == ".journal" and not directory.is_dir():
        (_after_discovery if _is_a_discoverys(directory) else _after_command)(directory, plan, max_rate)
    loaded, warn = with_max_rate(load_plan(plan), max_rate), Outlet(sys.stderr).line
    with RunDirectory(directory, new=False) as run:
        state = run.load()
        listed, leaks = cleanup_of(state.recovery), state.tally.leaks
        if is_elsewhere := target_of(loaded) != state.brief.target:
            warn(
                f"warning: the run went to {state.brief.target}, not to {target_of(loaded)}. Only records "
                "that show the run's markers are deleted there, no teardown is sent, and its list is kept."
            )
        recovered = uvloop.run(recover_run(loaded, state, time.time() - (directory / STATE).stat().st_mtime))
        if state.tally.leaks > leaks:
            warn(f"warning: a reply to the clean-up held another's record: {', '.join(state.tally.findings)}")
        if not is_elsewhere:
            run.release_reserve()
            run.save(state)
            run.drop_journal()
            run.publish(state, plan)
    # At another service, finding nothing means nothing.
    left = listed if is_elsewhere and not recovered.saw_the_run else cleanup_of(state.recovery)
    _finish([*left.records, *recovered.failed_teardowns], left.remaining)


def _finish(lines: list[str], remaining: int) -> NoReturn:
    from tenantbleed.report.outlet import Outlet
    from tenantbleed.report.words import counted

    out = Outlet(sys.stdout)
    for line in lines:
        out.line(line)
    out.line(f"{counted(remaining, 'record')} may remain." if remaining else "No record remains.")
    raise typer.Exit(exit_codes.INCONCLUSIVE if remaining or lines else exit_codes.PASS)


def _is_a_discoverys(path: Path) -> bool:
    """Its entries say their type, as they have in every release."""
    from tenantbleed.engine.journal import open_journal

    with open_journal(path, new=False) as journal:
        return not any("heading" in entry for entry in journal.read(dict)[:1])


def _after_command(path: Path, plan: Path, max_rate: float | None) -> NoReturn:
    import uvloop

    from tenantbleed.api.flags import with_max_rate
    from tenantbleed.coordinator.recovery import recover_journal
    from tenantbleed.engine.journal import open_journal
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.report.building import cleanup_of

    with open_journal(path, new=False) as journal:
        recovery, recovered = uvloop.run(recover_journal(with_max_rate(load_plan(plan), max_rate), journal))
        if not (recovery.leftovers or recovered.failed_teardowns):
            path.unlink()
    left = cleanup_of(recovery)
    _finish([*left.records, *recovered.failed_teardowns], left.remaining)


def _after_discovery(journal: Path, plan: Path, max_rate: float | None) -> NoReturn:
    from tenantbleed.api.flags import checked_max_rate
    from tenantbleed.discover.recovery import recover
    from tenantbleed.model.errors import AccessError
    from tenantbleed.report.outlet import Outlet

    try:
        remaining = recover(journal, plan, checked_max_rate(max_rate))
    except AccessError as error:
        Outlet(sys.stdout).line(f"Nothing was removed: {error}.")
        raise typer.Exit(exit_codes.INCONCLUSIVE) from None
    _finish(remaining, len(remaining))
