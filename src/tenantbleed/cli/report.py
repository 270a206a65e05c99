"""`tenantbleed report`."""

import sys
from pathlib import Path
from typing import TextIO, cast

from tenantbleed.cli.options import RunArgument


def report(directory: RunArgument) -> None:
    """Rebuild a run's reports, even after a crash. Exit 0 whatever the verdict."""
    from tenantbleed.coordinator.directory import RunDirectory
    from tenantbleed.report.outlet import Outlet
    from tenantbleed.report.terminal import print_summary

    with RunDirectory(directory, new=False) as run:
        state = run.load()
        plan = Path(state.plan_path) if state.plan_path else None
        print_summary(run.publish(state, plan), directory, plan, cast(TextIO, Outlet(sys.stdout)))
