"""`tenantbleed cleanup`."""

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

    from tenantbleed.coordinator.directory import RunDirectory
    from tenantbleed.coordinator.recovery import recover
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.report.building import cleanup_of

    loaded = load_plan(plan)
    with RunDirectory(directory, new=False) as run:
        state = run.load()
        failures = uvloop.run(recover(loaded, state))
        run.save(state)
        run.note_attempts([])
        run.publish(state, plan)
    left = cleanup_of(state.recovery)
    for line in (*left.records, *failures):
        print(ascii(line)[1:-1])  # ids are the target's text
    print(f"{left.remaining} records may remain." if left.remaining else "No record remains.")
    raise typer.Exit(exit_codes.INCONCLUSIVE if left.remaining or failures else exit_codes.PASS)
