"""`tenantbleed report`."""

import sys
from typing import TextIO, cast

from tenantbleed.cli.options import RunArgument


def report(directory: RunArgument) -> None:
    """Rebuild the reports from a run's directory, a crashed run's too."""
    from tenantbleed.coordinator.directory import RunDirectory
    from tenantbleed.report.outlet import Outlet
    from tenantbleed.report.terminal import print_summary

    with RunDirectory(directory, new=False) as run:
        print_summary(run.publish(run.load()), directory, None, cast(TextIO, Outlet(sys.stdout)))
