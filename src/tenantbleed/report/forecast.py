"""What a run is going to send, and how long it will take, from its schedule alone."""

from collections import Counter
from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from tenantbleed.engine.limiter import trial_requests
from tenantbleed.model.episodes import Episode, beats
from tenantbleed.plan.schema import Load
from tenantbleed.report.words import counted, duration, some
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import (
    PLANNED_SHARE,
    budgets_of,
    burst_width,
    calls_of,
    is_pointless,
    plan_spending,
)
from tenantbleed.schedule.interleavings import WIDEST_BURST

ASSUMED_LATENCY = 0.02
_LOAD_SAMPLE = 40  # episodes


class Forecast(NamedTuple):
    sweep: Counter[str]  # calls, by operation
    load: Counter[str]
    seconds: float


def forecast(schedule: Schedule, load: Load, latencies: Mapping[str, float]) -> Forecast:
    """`load` is settled. Retries, logins, confirmation and waits for consistency are left out."""
    abilities, spending = schedule.abilities, plan_spending(schedule)
    widest = min(WIDEST_BURST, max(2, int(load.max_rate / 2))) if load.max_rate else WIDEST_BURST
    sweep, alone, in_company = Counter[str](), 0.0, 0.0
    longest, has_trials = 0.0, load.max_rate is None and load.max_requests is None
    for number in range(min(schedule.sweep_size, load.episodes or schedule.sweep_size)):
        episode, withheld = schedule.episode(number), spending.withheld.get(number, frozenset())
        if withheld and is_pointless(episode, abilities, withheld):
            continue
        calls = calls_of(episode, abilities, widest)
        if has_trials and (burst := max(beats(episode.steps), key=len, default=range(0))):
            op = episode.steps[burst.start].op
            trials = trial_requests(sweep.total(), min(len(burst), burst_width(abilities.plan, {op})))
            calls[op], has_trials = calls[op] + trials, not trials
        sweep.update({op: n for op, n in calls.items() if op not in withheld})
        seconds = _seconds_of(episode, latencies, withheld)
        is_alone = episode.quiet and not schedule.bears_company(episode)
        alone, in_company = alone + seconds * is_alone, in_company + seconds * (not is_alone)
        longest = max(longest, seconds)
    seconds = alone + in_company
    seconds = max(seconds, sweep.total() / (load.max_rate or inf))
    calls, load_seconds = _load(schedule, load, latencies, sweep)
    return Forecast(sweep, calls, seconds + load_seconds)


def in_words(ahead: Forecast, budgets: Mapping[str, int], *, is_measured: bool) -> list[str]:
    calls = ahead.sweep + ahead.load
    each = [
        f"{op} {calls[op]:,}" + (f" (budget {budgets[op]:,})" if op in budgets else "")
        for op in sorted(calls.keys() | budgets.keys(), key=lambda op: (op not in budgets, -calls[op], op))
    ]
    pace = "at the latencies seen here" if is_measured else f"if a call takes {ASSUMED_LATENCY * 1000:g} ms"
    return [
        f"about {counted(calls.total(), 'request')}, {ahead.sweep.total():,} of them in the sweep, "
        f"and {duration(ahead.seconds)} {pace}",
        f"calls: {some(each, 16)}",
    ]


def _seconds_of(episode: Episode, latencies: Mapping[str, float], withheld: frozenset[str]) -> float:
    groups = ({episode.steps[index].op for index in beat} - withheld for beat in beats(episode.steps))
    return sum(max((latencies.get(op, ASSUMED_LATENCY) for op in ops), default=0.0) for ops in groups)


def _load(
    schedule: Schedule, load: Load, latencies: Mapping[str, float], sweep: Counter[str]
) -> tuple[Counter[str], float]:
    """Scales a sample of the load's episodes up to whichever of its bounds comes first."""
    if not schedule.has_load:
        return Counter(), 0.0
    sample = [schedule.episode(schedule.sweep_size + number) for number in range(_LOAD_SAMPLE)]
    mix = sum((calls_of(episode, schedule.abilities) for episode in sample), Counter[str]())
    latency = max(sum(_seconds_of(episode, latencies, frozenset()) for episode in sample) / mix.total(), 1e-4)
    stages = [(stage.duration, stage.rate, stage.concurrency) for stage in load.stages]
    stages = stages or [(inf if load.duration is None else load.duration, load.rate, load.concurrency)]
    left = inf if load.max_requests is None else load.max_requests - sweep.total()
    if load.episodes is not None:
        left = min(left, (load.episodes - schedule.sweep_size) * mix.total() / _LOAD_SAMPLE)
    requests = seconds = 0.0
    for length, rate, concurrency in stages:
        pace = min((concurrency or 0) / latency if rate is None else rate, load.max_rate or inf)
        lasts = min(length, max(0.0, left - requests) / pace) if pace else length
        requests, seconds = requests + pace * lasts, seconds + lasts
    calls = Counter({op: round(requests * count / mix.total()) for op, count in mix.items()})
    for op, budget in budgets_of(schedule.abilities.plan).items():
        calls[op] = max(0, min(calls[op], int(PLANNED_SHARE * budget) - sweep[op]))
    return calls, seconds
