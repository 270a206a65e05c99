"""Coverage by route: the ledger's obligations, grouped by the route that each one's operation sends."""

from collections import Counter
from collections.abc import Iterable

from tenantbleed.judge.comparisons import NOTHING_TO_SEE
from tenantbleed.judge.obstacles import WITHHELD
from tenantbleed.model.brief import Brief, OutOfScope, RouteBrief
from tenantbleed.model.ledger import Ledger, not_reached, run_ledger
from tenantbleed.model.obligations import Entry, obligation_of
from tenantbleed.model.op_names import resource_of, table_of
from tenantbleed.model.report import RouteResult
from tenantbleed.model.tally import Tally

_UNCHOSEN = "its resource was not chosen: leave out load.resources and --resource"


def route_results(brief: Brief, tally: Tally) -> list[RouteResult]:
    by_op: dict[str, Ledger] = {}
    for obligation, entry in run_ledger(brief, tally).items():
        # A promise to the owner alone, such as that a delete takes effect, shows nothing of isolation.
        if obligation.boundary != "none" or entry.state == "broken":
            by_op.setdefault(obligation.op, {})[obligation] = entry
    probes: dict[str, Counter[str]] = {op: Counter() for op in by_op}
    for scenario in tally.scenarios.values():
        for key, count in (*scenario.controlled.items(), *scenario.writes.items()):
            if (held := obligation_of(key)).boundary != "none":
                probes[held.op][held.boundary] += count
    results = []
    for listed in brief.listed_routes:
        ledger = {tried: entry for op in listed.ops for tried, entry in by_op.get(op, {}).items()}
        boundaries = sum((probes[op] for op in listed.ops if op in probes), Counter[str]())
        result = RouteResult(
            route=listed.route,
            state="not tested",
            probes=boundaries.total(),
            key=listed.key,
            described=listed.described,
            ops=listed.ops,
            boundaries=dict(boundaries),
            leaked=sorted({tried.boundary for tried, entry in ledger.items() if entry.state == "broken"}),
        )
        states = {entry.state for entry in ledger.values()}
        if "broken" in states:
            result.state = "leaked"
        elif "held" in states and "unproven" not in states:
            result.state = "held"
        elif listed.public:
            result.state = "public"
        else:
            result.reason, result.out_of_scope = _why_untested(listed, ledger, brief, tally)
        results.append(result)
    return results


def tested_of(routes: Iterable[RouteResult]) -> tuple[int, int]:
    """How many routes were tested, and how many are in scope."""
    states = Counter(route.state for route in routes if not route.out_of_scope)
    tested = states["held"] + states["leaked"]
    return tested, tested + states["not tested"]


def _why_untested(listed: RouteBrief, ledger: Ledger, brief: Brief, tally: Tally) -> tuple[str, OutOfScope]:
    chosen = brief.settings.get("resources")
    if chosen and not any(resource_of(op) in chosen for op in listed.ops):
        return listed.reason or _UNCHOSEN, listed.out_of_scope or "unchosen"
    if listed.reason or not listed.ops:
        return listed.reason, listed.out_of_scope
    for tried, entry in ledger.items():
        if entry.state == "unproven":
            where = f"with another's id in {tried.slot}, " if tried.slot and not entry.is_suspect else ""
            return where + entry.reason + _mend(tried.op, entry), ""
    if ledger:
        reason = next(iter(ledger.values())).reason
        return reason, "withheld" if reason.endswith(WITHHELD) else ""
    return _why_untried(listed, brief, tally), ""


def _mend(op: str, entry: Entry) -> str:
    # Equal replies do not make a route public by themselves: one with no filter gives them too.
    if entry.reason == NOTHING_TO_SEE:
        return ": if it is meant for everyone, list it in target.public"
    return f": check [{table_of(op)}]" if entry.blocks else ""


def _why_untried(listed: RouteBrief, brief: Brief, tally: Tally) -> str:
    for op in listed.ops:
        if errors := op in tally.ops and tally.ops[op].errors:
            return f"its requests failed ({max(errors, key=errors.__getitem__)}): check [{table_of(op)}]"
    if brief.settings.get("scenarios"):
        return "no chosen scenario probes it: leave out load.scenarios and --scenario"
    if tally.episodes < brief.sweep_episodes:
        return not_reached(brief).reason
    return (
        f"no probe of it had a control. That takes a `write` beside [{table_of(listed.ops[0])}], and a read "
        "that returns what it wrote; or list it in target.public"
    )
