"""`tenantbleed replay`."""

from pathlib import Path
from typing import Annotated

import typer


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from a run's replays/ folder.")],
    plan: Annotated[
        Path, typer.Option("--plan", metavar="PLAN", help="The plan of the service to try it on.")
    ],
    times: Annotated[
        int, typer.Option("--times", min=1, max=100_000, help="Attempts, each with fresh data.")
    ] = 10,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
) -> None:
    """Try a finding again. Exit 1 if it shows, 0 if it is gone, 3 if that cannot be told."""
    import json
    import sys

    from tenantbleed.model.secrets import mask
    from tenantbleed.plan.loading import load_plan
    from tenantbleed.replay.attempts import replay_file
    from tenantbleed.replay.files import read_replay
    from tenantbleed.report.lanes import describe, in_lines
    from tenantbleed.report.screen import STYLES, Screen

    steps, loaded = read_replay(file), load_plan(plan)
    result = replay_file(loaded, steps, times)
    doubt = mask(result.doubt or "", loaded.secrets) if result.exit_code == 3 else None
    verdict = {0: "PASS", 1: "FAIL"}.get(result.exit_code, "INCONCLUSIVE")
    for warning in result.warnings:
        Screen(sys.stderr).line(f"warning: {mask(warning, loaded.secrets)}")
    if as_json:
        counts = {
            "attempts": result.attempts,
            "reproduced": result.reproduced,
            "controlled": result.controlled,
        }
        print(json.dumps(counts | {"verdict": verdict, "reason": doubt}))
    else:
        screen = Screen()
        for line in in_lines(describe(steps)):
            screen.line(f"  {line}")
        told = f": {steps.fingerprint} reproduced in {result.reproduced} of {result.attempts} attempts"
        screen.line((verdict, STYLES[verdict]), told, f", but {doubt}." if doubt else ".")
    raise typer.Exit(result.exit_code)
