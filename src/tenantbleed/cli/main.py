"""The `tenantbleed` command. Commands import what they need when they run, so that --help is quick."""

import os
import sys
from contextlib import suppress
from typing import Annotated

import typer

from tenantbleed.cli.check import check
from tenantbleed.cli.cleanup import cleanup
from tenantbleed.cli.compare import compare
from tenantbleed.cli.corpus import corpus
from tenantbleed.cli.demo import demo
from tenantbleed.cli.discover import discover
from tenantbleed.cli.init import init
from tenantbleed.cli.replay import replay
from tenantbleed.cli.report import report
from tenantbleed.cli.run import run
from tenantbleed.cli.scenarios import scenarios
from tenantbleed.cli.schedule import schedule
from tenantbleed.cli.serve import serve
from tenantbleed.cli.shrink import shrink
from tenantbleed.model import exit_codes
from tenantbleed.model.errors import FlagError, UsageError, first_cause

app = typer.Typer(
    name="tenantbleed",
    help="Find out whether one tenant, user or session can ever get another's data.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    demo,
    serve,
    init,
    discover,
    check,
    scenarios,
    schedule,
    run,
    replay,
    shrink,
    compare,
    report,
    cleanup,
    corpus,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tenantbleed {version('tenantbleed')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except Exception as caught:
        if os.environ.get("TENANTBLEED_DEBUG"):
            raise
        sys.exit(_explain(first_cause(caught)))


def _explain(error: BaseException) -> int:
    """Left alone, Python would exit 1, which here means that a leak was found."""
    if isinstance(error, FlagError):
        message = error.as_option()
    elif isinstance(error, UsageError | OSError):
        message = str(error)
    else:
        # The exception's own text could hold a secret.
        message = f"a bug in tenantbleed ({type(error).__name__}). Set TENANTBLEED_DEBUG=1 for the traceback."
    with suppress(OSError):
        print(f"error: {message}", file=sys.stderr)
    return exit_codes.USAGE if isinstance(error, UsageError) else exit_codes.INCONCLUSIVE
