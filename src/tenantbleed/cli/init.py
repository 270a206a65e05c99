"""`tenantbleed init`."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from tenantbleed.model.errors import UsageError


def init(
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from chroma, langgraph, mcp, mem0 or openai.")
    ] = None,
    openapi: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draft from an OpenAPI 3 or Swagger 2 file.")
    ] = None,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Where to write; - for standard output.")
    ] = "plan.toml",
) -> None:
    """Write a commented plan to start from."""
    from tenantbleed.discover.draft import draft_plan
    from tenantbleed.plan.presets import preset_text

    if preset is not None and openapi is not None:
        raise UsageError("--preset and --openapi each give a whole plan. Use one of them.")
    text = (
        preset_text(preset)
        if openapi is None
        else draft_plan(openapi, os.path.relpath(openapi, Path(out).parent))
    )
    if out == "-":
        sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the locale
        return
    require_new(Path(out))
    write_new(Path(out), text)
    settings = "\n".join(line for line in text.splitlines() if not line.startswith("#"))
    variables = ", ".join(dict.fromkeys(re.findall(r"(?<!\$)\$\{(\w+)\}", settings)))
    needs = f", set {variables}" if variables else ""
    typer.echo(f"Wrote {out}. Edit it{needs}, then run: tenantbleed check {shlex.quote(out)}")


def require_new(path: Path) -> None:
    if path.suffix.lower() != ".toml":
        raise UsageError(f"--out {path}: the plan is TOML. End the name in .toml.")
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and is left as it is. Name another file with --out.")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path}: its directory is missing or read-only. Name another file with --out.")


def write_new(path: Path, text: str, like: Path | None = None) -> None:
    """A plan that copies from `like` may hold its secrets, so it is open to no more people."""
    mode = like.stat().st_mode & 0o666 | 0o600 if like else 0o666
    try:
        file = os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Name another file with --out.") from None
    try:
        with file:
            file.write(text.encode())
    except OSError as error:
        path.unlink(missing_ok=True)  # half a plan might still load
        raise UsageError(f"{path}: {error.strerror}. Name another file with --out.") from None
