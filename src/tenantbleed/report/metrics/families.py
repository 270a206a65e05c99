"""A run's state as Prometheus metrics. Labels come from the plan and closed sets, never from a target."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import accumulate, product
from typing import TypeVar, get_args

import msgspec
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from tenantbleed.model.brief import Brief
from tenantbleed.model.findings import split_fingerprint
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.report import RouteState
from tenantbleed.model.run_state import RunPhase, RunState
from tenantbleed.model.tally import OpTally, ScenarioTally, Tally
from tenantbleed.model.vocabulary import BETWEEN_EPISODES, SEVERITIES
from tenantbleed.report.routes import route_results
from tenantbleed.report.words import plain
from tenantbleed.scenarios.catalogue import KINDS

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PREFIX = "tenantbleed_"
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
_EPISODE_VERDICTS = ("PASS", "FAIL", "INCONCLUSIVE", "ERROR")


_Key = TypeVar("_Key", bound=tuple[str, ...])  # the values of one series' labels


class Snapshot(Collector):
    """A copy of what a run has counted. It is cheap to take; the reader's thread does the arithmetic."""

    def __init__(self, state: RunState) -> None:
        self._brief = state.brief
        findings = {name: replace(each, examples=[]) for name, each in state.tally.findings.items()}
        self._tally = msgspec.to_builtins(replace(state.tally, findings=findings))
        self._phase = state.phase
        self._alive, self._lost = state.workers_alive, state.workers_lost
        self._backlog = len(state.recovery.leftovers) + state.recovery.given_up

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        tally = msgspec.convert(self._tally, Tally)
        for families in (_traffic, _findings, _coverage, _routes):
            yield from families(self._brief, tally)
        yield _counter("dropped", "Episodes that could not start on time.", "", {(): tally.dropped})
        yield _gauge("workers_alive", "Workers now running.", "", {(): self._alive})
        yield _counter("workers_lost", "Workers that died or hung.", "", {(): self._lost})
        yield _gauge("cleanup_backlog", "Records that could not be removed so far.", "", {(): self._backlog})
        phases = {(phase,): phase == self._phase for phase in get_args(RunPhase)}
        yield _gauge("phase", "1 for the phase that the run is in.", "phase", phases)


def _traffic(brief: Brief, tally: Tally) -> Iterator[Metric]:
    planned = [*brief.surfaces, *(name for scenario in brief.scenarios for name in scenario.ops)]
    ops = {(name,): tally.ops.get(name) or OpTally() for name in [*planned, *tally.ops]}
    yield _counter("requests", "Requests sent.", "op", {key: op.requests for key, op in ops.items()})
    yield _counter(
        "errors",
        "Requests that failed, other than expected refusals and deliberate disturbances.",
        "op",
        {key: sum(op.errors.values()) for key, op in ops.items()},
    )
    yield _histogram(
        "request_duration_seconds",
        "Service time, without the tester's own holds.",
        "op",
        {key: op.latency for key, op in ops.items()},
    )
    yield _histogram(
        "first_token_seconds",
        "Time to the first token of a streamed reply.",
        "op",
        {key: op.first_token for key, op in ops.items() if op.first_token.count or key == ("ask",)},
    )
    yield _histogram("start_lag_seconds", "How late episodes started.", "", {(): tally.start_lag})


def _findings(brief: Brief, tally: Tally) -> Iterator[Metric]:
    leaks = Counter(dict.fromkeys(_possible_leaks(brief), 0))
    distinct = Counter[tuple[str, ...]](dict.fromkeys(product(SEVERITIES, ("false", "true")), 0))
    for fingerprint, finding in tally.findings.items():
        scenario, code, _ = split_fingerprint(fingerprint)
        severity, known = KINDS[code].severity, "true" if brief.accepts(fingerprint, finding.ops) else "false"
        distinct[severity, known] += 1
        for surface, count in finding.surfaces.items():
            leaks[finding.boundary, surface, scenario, severity, known] += count
    yield _counter(
        "leaks", "Responses that broke a promise.", "boundary surface scenario severity known", leaks
    )
    yield _gauge("findings", "Distinct findings so far.", "severity known", distinct)


def _possible_leaks(brief: Brief) -> Iterator[tuple[str, ...]]:
    """Prometheus sees no increase in a series that first appears at 1, so each of these starts at 0."""
    surfaces = sorted({*brief.surfaces.values(), "memory", "cache"})  # a write's reply counts as memory
    boundaries = {*brief.isolates, *(name for scenario in brief.scenarios for name in scenario.boundaries)}
    listed = map(split_fingerprint, brief.known)
    known = {(scenario, KINDS[code].severity) for scenario, code, _ in listed if code in KINDS}
    kinds = (kind for kind in KINDS.values() if kind.boundary in (*boundaries, "anonymous", "none"))
    possible = sorted({(kind.boundary, kind.severity) for kind in kinds})
    for scenario in [*_running(brief), BETWEEN_EPISODES]:
        for (boundary, severity), surface in product(possible, surfaces):
            yield boundary, surface, scenario, severity, "false"
            if (scenario, severity) in known:
                yield boundary, surface, scenario, severity, "true"


def _coverage(brief: Brief, tally: Tally) -> Iterator[Metric]:
    names = [*_running(brief), *tally.scenarios]
    scenarios = {(name,): tally.scenarios.get(name) or ScenarioTally() for name in names}
    episodes = {
        (*key, verdict): counts.verdicts.get(verdict, 0)
        for key, counts in scenarios.items()
        for verdict in [*_EPISODE_VERDICTS, *counts.verdicts]
    }
    yield _counter("episodes", "Episodes judged.", "scenario verdict", episodes)
    probes = {key: counts.probes for key, counts in scenarios.items()}
    yield _counter("probes", "Attempts to get another's data.", "scenario", probes)
    controlled = {key: sum(counts.controlled.values()) for key, counts in scenarios.items()}
    yield _counter("controlled_probes", "Probes that could have seen a leak.", "scenario", controlled)
    failed = {key: sum(counts.failed_controls.values()) for key, counts in scenarios.items()}
    yield _counter("failed_controls", "Times that an owner could not find its own data.", "scenario", failed)

    planned = [name for scenario in brief.scenarios for name in scenario.interleavings]
    for name, meaning, counts in [
        ("overlaps_tried", "Attempts to make requests overlap.", tally.overlaps_tried),
        ("overlaps_achieved", "Overlaps that happened as planned.", tally.overlaps_achieved),
    ]:
        series = {(kind,): counts.get(kind, 0) for kind in [*planned, *tally.overlaps_tried]}
        yield _counter(name, meaning, "interleaving", series)


def _routes(brief: Brief, tally: Tally) -> Iterator[Metric]:
    routes = route_results(brief, tally)
    states = Counter(route.state for route in routes)
    by_state = {(state,): states[state] for state in get_args(RouteState)}
    yield _gauge("routes", "Routes, by what the run has shown of them so far.", "state", by_state)
    leaks: Counter[str] = Counter()
    for finding in tally.findings.values():
        leaks.update(finding.ops)
    planned = [route for route in routes if route.ops]
    probes = {(each.route,): each.probes for each in planned}
    yield _counter("route_probes", "Controlled probes across a boundary.", "route", probes)
    leaked = {(each.route,): sum(leaks[op] for op in each.ops) for each in planned}
    yield _counter("route_leaks", "Responses that broke a promise.", "route", leaked)


def _running(brief: Brief) -> Iterable[str]:
    return (scenario.id for scenario in brief.scenarios if scenario.skipped is None)


def _series(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    labels: str,
    series: Mapping[_Key, float],
) -> Metric:
    family = kind(_PREFIX + name, meaning, labels=labels.split())
    for values, number in series.items():
        family.add_metric([plain(value) for value in values], number)
    return family


_counter, _gauge = partial(_series, CounterMetricFamily), partial(_series, GaugeMetricFamily)


def _histogram(name: str, meaning: str, labels: str, series: Mapping[_Key, Histogram]) -> Metric:
    family = HistogramMetricFamily(_PREFIX + name, meaning, labels=labels.split())
    for values, taken in series.items():
        counts = [0] * (len(_BUCKETS) + 1)
        for fine, count in taken.buckets.items():
            counts[_coarse(fine)] += count
        buckets = list(zip([*map(str, _BUCKETS), "+Inf"], accumulate(counts), strict=True))
        family.add_metric([plain(value) for value in values], buckets, taken.total)
    return family


@cache
def _coarse(fine: int) -> int:
    """The index of the published bucket that holds one of a Histogram's own."""
    return sum(not Histogram({fine: 1}).count_up_to(bound) for bound in _BUCKETS)
