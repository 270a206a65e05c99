"""`tenantbleed run`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tenantbleed.cli.options import MaxRateOption, PlanArgument, ResourceOption, ScenarioOption


def run(
    plan: PlanArgument,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where results go; by default a new folder.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, max=2**63 - 1, metavar="N", help="Random if left out.")] = None,
    workers: Annotated[int | None, Option(min=1, max=1024, metavar="N", help="Worker processes.")] = None,
    duration: Annotated[str | None, Option(metavar="30s", help="Of the load, after the sweep.")] = None,
    episodes: Annotated[
        int | None, Option(min=1, max=2**34, metavar="N", help="In all, sweep included.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="N", help="Requests a second in total: an open load.")
    ] = None,
    concurrency: Annotated[
        int | None, Option(min=1, max=1_000_000, metavar="N", help="Episodes in flight in total.")
    ] = None,
    scenario: ScenarioOption = None,
    resource: ResourceOption = None,
    interleaving: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this interleaving. May be repeated.")
    ] = None,
    max_requests: Annotated[
        int | None, Option(min=1, max=2**62, metavar="N", help="Start no episode that would send more.")
    ] = None,
    max_rate: MaxRateOption = None,
    confirm: Annotated[
        str | None,
        Option(metavar="10s", help="Time to replay and shrink findings; by default it grows with them."),
    ] = None,
    metrics: Annotated[str | None, Option(metavar="HOST:PORT", help="Serve Prometheus metrics here.")] = None,
    pushgateway: Annotated[str | None, Option(metavar="URL", help="Push metrics to a Pushgateway.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Place the workers on a Ray cluster.")] = None,
) -> None:
    """Test the plan's service. Exit 0 pass, 1 findings, 2 usage, 3 inconclusive, 4 threshold."""
    from tenantbleed import api

    result = api.run(
        plan,
        show=True,
        handle_signals=True,
        out=out,
        seed=seed,
        workers=workers,
        duration=duration,
        episodes=episodes,
        rate=rate,
        concurrency=concurrency,
        scenario=scenario,
        resource=resource,
        interleaving=interleaving,
        max_requests=max_requests,
        max_rate=max_rate,
        confirm=confirm,
        metrics=metrics,
        pushgateway=pushgateway,
        ray=ray,
    )
    raise typer.Exit(result.exit_code)
