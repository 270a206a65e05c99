"""`tenantbleed cleanup`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from tenantbleed.cli.options import RunArgument
from tenantbleed.model import exit_codes


def cleanup(
    directory: RunArgument,
    plan: Annotated[Path, typer.Option("--plan", metavar="PLAN", help="The plan that the run used.")],
) -> None:
    """Remove what a run left. Exit 0 if nothing remains, else 3."""
    import uvloop

    from tenantbleed.coordinator.directory import STATE, RunDirectory
    from tenantbleed.coordinator.recovery import recover
    from tenantbleed.coordinator.settings import target_of
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.report.building import cleanup_of
    from tenantbleed.report.outlet import Outlet
    from tenantbleed.report.words import counted

    loaded = load_plan(plan)
    with RunDirectory(directory, new=False) as run:
        state = run.load()
        failures = uvloop.run(recover(loaded, state, time.time() - (directory / STATE).stat().st_mtime))
        if target_of(loaded) == state.brief.target:
            run.release_reserve()
            run.save(state)
            run.note_attempts([])
            run.publish(state, plan)
        else:
            # It may be another service, where finding nothing means nothing.
            Outlet(sys.stderr).line(
                f"warning: the run went to {state.brief.target}, not to {target_of(loaded)}, "
                "so its list of records is kept"
            )
    left, out = cleanup_of(state.recovery), Outlet(sys.stdout)
    for line in (*left.records, *failures):
        out.line(line)
    out.line(f"{counted(left.remaining, 'record')} may remain." if left.remaining else "No record remains.")
    raise typer.Exit(exit_codes.INCONCLUSIVE if left.remaining or failures else exit_codes.PASS)
