"""What `discover` puts on the screen. Nothing here quotes a reply, which may hold a customer's data."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from tenantbleed.discover.drafting import Draft
from tenantbleed.discover.pool import Id
from tenantbleed.discover.survey import Survey
from tenantbleed.discover.untried import assume
from tenantbleed.report.screen import Screen
from tenantbleed.report.words import argument, counted

_SENT = ("params", "headers", "json", "form", "multipart", "body", "arguments", "variables")
_MOST_LASTING = 10


def news(screen: Screen, subject: str, state: str, details: str) -> None:
    style = "green" if state == "works" else "bold red"
    screen.line((subject, "bold"), ": ", (state, style), details and f": {details}.")


def preview(survey: Survey, screen: Screen) -> None:
    """Every route that may be sent, in its first form, with all that a retry could add to it."""
    assume(survey)
    for kind in survey.kinds:
        screen.line((kind.name, "bold"))
        for name, op in kind.ops.items():
            screen.line(f"  {name:<11} ", _request(op.route.name, op.keys, survey.draft(op.route, op.ids)))
    kept = survey.kept
    if later := [each for each in survey.routes if each not in kept and each not in survey.untested]:
        screen.line(("Only if a reply gives each id in angle brackets", "bold"))
    for route in later:
        ids = {slot: Id(f"<{slot.name}>") for slot in survey.pool.required(route)}
        draft = survey.draft(route, ids, prompt="{content}")
        screen.line("  ", _request(route.name, draft.keys(None), draft))
    if survey.untested:
        screen.line(("Left out", "bold"))
    for route, (_, reason) in survey.untested.items():
        screen.line(f"  {route.name}: {reason}.")
    screen.line("Nothing above was sent. A retry leaves fields out, shortens texts, or adds what is named.")
    screen.line("A read that a shared cache may keep also gets the parameter `_`, to get past that.")


def _request(route: str, keys: dict[str, Any], draft: Draft) -> str:
    line = route if "graphql" in keys or "tool" in keys else keys["request"]
    inputs = "".join(f" {key}={json.dumps(keys[key])}" for key in _SENT if key in keys)
    spare = ", ".join(dict.fromkeys(each.name for each in draft.optional()))
    others = ", ".join(str(value) for each in draft.commands() for value in each.chosen.values())
    inputs += f" (also with {others})" if others and draft.route.verb not in ("read", "create") else ""
    return f"{line}{inputs}{spare and f' (may add {spare})'}"


def reasons(survey: Survey, screen: Screen, *, every: bool) -> None:
    """Of every route that is left out, or only of those that the user asked for or can mend."""
    for route, (why, reason) in survey.left_out().items():
        if (
            every
            or route.is_allowed
            or (route in survey.kind_of and why == "failed" and "record from" not in reason)
        ):
            screen.line((route.name, "bold"), ": ", ("left out", "yellow"), f": {reason}.")
    if every:
        _disposable(survey, screen)


def loose_ends(survey: Survey, screen: Screen) -> None:
    for record in survey.lasting[:_MOST_LASTING]:
        screen.line(("May stay, as no route deletes it", "yellow"), f": {record}")
    if more := survey.lasting[_MOST_LASTING:]:
        screen.line(f"{counted(len(more), 'more record')} of that sort stayed.")
    for record in survey.remaining:
        screen.line(("May remain", "bold red"), f": {record}")


def summary(survey: Survey, screen: Screen, out: Path, *, is_recorded: bool) -> None:
    reasons(survey, screen, every=False)
    kept, left = len(survey.kept), Counter(why for why, _ in survey.left_out().values())
    screen.line(
        (f"Wrote {out}", "bold green"),
        f": {counted(len(survey.kinds), 'resource')}, {kept} of {counted(kept + left['failed'], 'route')}.",
    )
    if left:
        counts = ", ".join(f"{left[why]} {why}" for why in ("failed", "forbidden", "withheld") if left[why])
        screen.line(f"Its [untested] tables give each other route's reason: {counts}.")
    if is_recorded:
        screen.line("Coverage counts only the recorded routes.")
    screen.line(f"Next: tenantbleed run {argument(out)}")
    _disposable(survey, screen)


def _disposable(survey: Survey, screen: Screen) -> None:
    if more := sum("disposable" in reason for _, reason in survey.left_out().values()):
        screen.line(
            f"If nothing in these accounts matters, disposable = true under [identities] would allow "
            f"{counted(more, 'more route')}."
        )
