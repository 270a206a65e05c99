"""`tenantbleed scenarios`."""

from pathlib import Path
from typing import Annotated

import typer


def scenarios(
    plan: Annotated[
        Path | None, typer.Argument(metavar="[PLAN]", help="Also say which will run on this plan.")
    ] = None,
) -> None:
    """List the scenarios and what each needs."""
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.schedule.catalogue import BUILT_IN
    from tenantbleed.schedule.schedule import Schedule
    from tenantbleed.targets.plugins import catalogue_for

    catalogue, status = BUILT_IN, {}
    if plan:
        loaded = load_plan(plan)
        catalogue = catalogue_for(loaded)
        for brief in Schedule(loaded, 0, catalogue=catalogue).briefs():
            status[brief.id] = f"SKIPPED: {brief.skipped}" if brief.skipped else "will run"
    for scenario in catalogue:
        lines = [scenario.summary, f"needs: {scenario.needs}", *filter(None, [status.get(scenario.id)])]
        print(f"{scenario.id} (version {scenario.version})", *lines, sep="\n    ")
