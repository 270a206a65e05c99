"""Coverage by route: what a run showed of each, and why it showed nothing of some."""

from collections import Counter
from collections.abc import Iterable

from tenantbleed.model.brief import Brief, RouteBrief
from tenantbleed.model.op_names import resource_of, table_of
from tenantbleed.model.report import RouteResult, RouteState
from tenantbleed.model.tally import Tally


def route_results(brief: Brief, tally: Tally) -> list[RouteResult]:
    probes: dict[str, Counter[str]] = {}
    for scenario in tally.scenarios.values():
        for key, count in (*scenario.controlled.items(), *scenario.writes.items()):
            boundary, _, op = key.partition(" ")
            if boundary != "none":
                probes.setdefault(op, Counter())[boundary] += count
    crossed: dict[str, set[str]] = {}
    for finding in tally.findings.values():
        for op in finding.ops:
            crossed.setdefault(op, set()).add(finding.boundary)
    results = []
    for listed in brief.listed_routes:
        boundaries = sum((probes.get(op, Counter()) for op in listed.ops), Counter[str]())
        leaked = sorted({boundary for op in listed.ops for boundary in crossed.get(op, ())})
        unprobed: RouteState = "public" if listed.public else "not tested"
        state: RouteState = "leaked" if leaked else "held" if boundaries else unprobed
        results.append(
            RouteResult(
                route=listed.route,
                state=state,
                probes=boundaries.total(),
                reason=_why_untested(listed, brief, tally) if state == "not tested" else "",
                key=listed.key,
                described=listed.described,
                ops=listed.ops,
                boundaries=dict(boundaries),
                leaked=leaked,
            )
        )
    return results


def tested_of(routes: Iterable[RouteResult]) -> tuple[int, int]:
    """How many routes were tested, and how many could have been. Public ones are in neither number."""
    states = Counter(route.state for route in routes)
    tested = states["held"] + states["leaked"]
    return tested, tested + states["not tested"]


def _why_untested(listed: RouteBrief, brief: Brief, tally: Tally) -> str:
    if listed.reason or not listed.ops:
        return listed.reason
    chosen = brief.settings.get("resources")
    if chosen and not any(resource_of(op) in chosen for op in listed.ops):
        return "its resource was not chosen: leave out load.resources and --resource"
    for op in listed.ops:
        if any(op in scenario.failed_controls for scenario in tally.scenarios.values()):
            return (
                f"the owner never found its own record there: check `records` in [{table_of(op)}], "
                "or raise consistency.attempts"
            )
        if errors := op in tally.ops and tally.ops[op].errors:
            return f"its requests failed ({max(errors, key=errors.__getitem__)}): check [{table_of(op)}]"
        for scenario in tally.scenarios.values():
            if op in scenario.excused and scenario.untested:
                return next((why for why in scenario.untested if op in why), next(iter(scenario.untested)))
    if brief.settings.get("scenarios"):
        return "no chosen scenario probes it: leave out load.scenarios and --scenario"
    if tally.episodes < brief.sweep_episodes:
        return f"the run ended first: let it finish, with load.episodes at {brief.sweep_episodes} or more"
    return (
        f"no probe of it had a control. That takes a `write` beside [{table_of(listed.ops[0])}], and a read "
        "that returns what it wrote; or list it in target.public"
    )
