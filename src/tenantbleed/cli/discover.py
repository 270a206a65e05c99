"""`tenantbleed discover`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated

import typer

from tenantbleed.cli.init import require_new, write_new
from tenantbleed.cli.options import MaxRateOption
from tenantbleed.model import exit_codes
from tenantbleed.model.errors import AccessError, UsageError

if TYPE_CHECKING:
    from tenantbleed.discover.start import Start
    from tenantbleed.discover.survey import Survey
    from tenantbleed.report.screen import Screen

_HEADING = (
    "Every resource is held to target.isolates. Where the service shares one on purpose, say so",
    'under its [resources.NAME]: isolates = ["tenant"] for colleagues, or isolates = [] for everyone.',
)


def discover(
    plan: Annotated[
        Path, typer.Argument(metavar="PLAN", help="A plan with the target, identities and auth.")
    ],
    openapi: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="An OpenAPI 3 or Swagger 2 file; by default target.openapi."),
    ] = None,
    recording: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A HAR file of the service in use. May be repeated."),
    ] = None,
    graphql: Annotated[
        str | None, typer.Option(metavar="PATH", help="The GraphQL endpoint, such as /graphql.")
    ] = None,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its schema in SDL, if introspection is off.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the whole plan.")] = None,
    resource: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this resource and its parents. May be repeated."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ROUTE",
            help='Also send this withheld route, such as "POST /chat". May be repeated.',
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be sent, and send nothing.")
    ] = False,
    max_rate: MaxRateOption = None,
) -> None:
    """Write a plan by trying an API's routes live."""
    from tenantbleed.api.flags import checked_max_rate
    from tenantbleed.discover import telling
    from tenantbleed.discover.drafting import Setting
    from tenantbleed.discover.routes import routes_of
    from tenantbleed.discover.start import Start
    from tenantbleed.discover.survey import Survey
    from tenantbleed.discover.writing import checked_plan, is_worth_writing
    from tenantbleed.report.screen import Screen

    screen, rate = Screen(), checked_max_rate(max_rate)
    if not dry_run and out is None:
        raise UsageError("--out is missing. Name the plan to write, such as --out api.toml.")
    if not dry_run and out:
        require_new(out)
    try:
        start = Start(
            plan, openapi, max_rate=rate, recordings=recording or (), graphql=graphql, schema=schema
        )
    except AccessError as error:
        screen.line(f"No plan was written: {error}.")
        raise typer.Exit(exit_codes.INCONCLUSIVE) from None
    survey = Survey(
        routes_of(start.api, allow or ()),
        Setting.of(start.plan, start.environ),
        public=start.plan.target.public,
        resources=resource or (),
        declared=start.declared,
    )
    if dry_run or out is None:
        return telling.preview(survey, screen)
    failure = _discover(start, survey, screen, plan, out)
    if not failure and not is_worth_writing(survey):
        telling.reasons(survey, screen, every=True)
        failure = "no route that names or shows a record works"
    if failure:
        screen.line(("No plan was written", "bold red"), f": {failure}.")
        raise typer.Exit(exit_codes.INCONCLUSIVE)
    heading = [f"Made by `tenantbleed discover` for {start.api.title or 'an API'}.", *_HEADING]
    write_new(out, checked_plan(heading, start, survey, out), like=plan)
    telling.summary(survey, screen, out, is_recorded=bool(recording) and not start.openapi)


def _discover(start: "Start", survey: "Survey", screen: "Screen", plan: Path, out: Path) -> str:
    """Gives why the discovery did not finish, if it did not."""
    import uvloop

    from tenantbleed.discover import telling, whole
    from tenantbleed.discover.records import Stopped
    from tenantbleed.engine.journal import SUFFIX, open_journal
    from tenantbleed.engine.signals import until_interrupted
    from tenantbleed.report.words import argument

    # A name of its own, so that the journal of an earlier discovery is never lost.
    saved = out.with_name(f"{out.name[:100]}.{token_hex(3)}{SUFFIX}")
    try:
        with open_journal(saved, new=True) as journal:
            work = whole.discover(start, survey, partial(telling.news, screen), journal)
            return "" if uvloop.run(until_interrupted(work)) else "it was interrupted"
    except (AccessError, Stopped) as error:
        return str(error)
    finally:
        telling.loose_ends(survey, screen)
        if survey.is_clean:
            with suppress(OSError):
                saved.unlink()
        else:
            screen.line(f"To try again: tenantbleed cleanup {argument(saved)} --plan {argument(plan)}")
