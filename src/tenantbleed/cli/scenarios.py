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
    from tenantbleed.model.op_names import resource_of
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.scenarios.catalogue import BUILT_IN
    from tenantbleed.scenarios.schedule import Schedule
    from tenantbleed.targets.plugins import catalogue_for

    catalogue, status = BUILT_IN, {}
    if plan:
        loaded = load_plan(plan)
        catalogue = catalogue_for(loaded)
        for brief in Schedule(loaded, 0, resources=loaded.load.resources, catalogue=catalogue).briefs():
            resources = ", ".join(dict.fromkeys(filter(None, map(resource_of, brief.ops))))
            where = f"will run, on {resources}" if resources else "will run"
            status[brief.id] = f"SKIPPED: {brief.skipped}" if brief.skipped else where
    for scenario in catalogue:
        lines = [scenario.summary, f"needs: {scenario.needs}", *filter(None, [status.get(scenario.id)])]
        print(f"{scenario.id} (version {scenario.version})", *lines, sep="\n    ")
