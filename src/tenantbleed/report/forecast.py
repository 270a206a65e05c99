"""What a run is going to send, from its schedule, and how long that takes at a given latency and width."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import ceil, inf, log2
from typing import NamedTuple

from tenantbleed.engine.limiter import trial_requests
from tenantbleed.engine.session import ACCESS
from tenantbleed.engine.width import FIRST_WIDTH
from tenantbleed.model.episodes import FIRST_STANDING, Episode, beats
from tenantbleed.model.run_state import RunPhase
from tenantbleed.plan.schema import Load
from tenantbleed.report.words import counted, duration, some
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.spending import (
    PLANNED_SHARE,
    budgets_of,
    burst_width,
    calls_of,
    can_afford_lasting_records,
    is_pointless,
    plan_spending,
    removal_ops,
)
from tenantbleed.schedule.interleavings import WIDEST_BURST
from tenantbleed.schedule.quiet import REPEATED_BURST, Quiet, affordable_quiet, resource_under_test

ASSUMED_LATENCY = 0.02

_LOAD_SAMPLE = 40  # episodes
_GENEROUS = 2  # times the forecast
_LONGEST_WATCH_PAUSE = 30.0


class Forecast(NamedTuple):
    calls: dict[RunPhase, Counter[str]]  # by operation
    seconds: dict[RunPhase, float]


class Workload:
    """A run's work, in calls. Retries, polls, second looks and confirmation cannot be known ahead.

    `load` is settled. An operation takes ASSUMED_LATENCY unless `latencies` has it.
    """

    def __init__(self, schedule: Schedule, load: Load, latencies: Mapping[str, float]) -> None:
        self._schedule, self._load, self._abilities = schedule, load, schedule.abilities
        self._latencies = latencies
        self.sweep_so_far = [0]  # its work after each number of episodes, in calls that follow one another
        self._sweep, self._repeated = Counter[str](), Counter[str]()  # the latter goes if races share
        self._in_turn = self._alone = self._longest = 0.0  # seconds of episodes
        self._quiet = defaultdict[str, float](float)  # by resource
        self.quiet_calls = Counter[str]()  # those that the races make one after another
        self._add_sweep()
        first = schedule.sweep_size
        has_load = schedule.has_load and load.duration != 0 and (load.episodes or inf) > first
        sample = [schedule.episode(first + n) for n in range(_LOAD_SAMPLE if has_load else 0)]
        self._mix = sum((calls_of(episode, self._abilities) for episode in sample), Counter[str]())
        self._mix_seconds = sum(map(self._seconds_of, sample))
        self._planting, self._round, self._standing, self._removal = (Counter[str]() for _ in range(4))
        self._add_lasting_records(has_load=has_load)

    def forecast(self, width: int, slower: float = 1.0) -> Forecast:
        """With `width` episodes sending together, and every call `slower` times its latency."""
        load, window = self._load, self._abilities.window
        quiet = affordable_quiet([seconds * slower for seconds in self._quiet.values()], width)
        sweep = self._sweep if quiet is Quiet.ALL or width == 1 else self._sweep - self._repeated
        racing = {Quiet.ALL: sum(self._quiet.values()), Quiet.RESOURCE: max(self._quiet.values(), default=0)}
        shared = max(self.busy(sweep + self._planting) / width, self._longest)
        in_sweep = min(self._in_turn, self._alone + racing.get(quiet, 0.0) + shared) * slower + window
        in_load, load_seconds = self._in_load(sweep, slower)
        lasting = in_sweep + load_seconds
        rounds = int(min(log2(1 + lasting), 5) + lasting / _LONGEST_WATCH_PAUSE) + 1 if self._round else 0
        calls: dict[RunPhase, Counter[str]] = {
            "sweep": sweep + self._planting + _times(self._round, rounds),
            "standing": self._standing,
            "load": in_load,
            "cleanup": self._removal,
        }
        seconds = {phase: self.busy(each) * slower / max(width, FIRST_WIDTH) for phase, each in calls.items()}
        seconds |= {"sweep": in_sweep, "load": load_seconds}
        for phase in calls if load.max_rate else ():
            seconds[phase] = max(seconds[phase], calls[phase].total() / (load.max_rate or inf))
        return Forecast(calls, seconds)

    def most_load_episodes(self, slower: float = 1.0) -> int:
        """A generous estimate, unless `load.episodes` is the limit."""
        calls, _ = self._in_load(self._sweep, slower)
        estimate = ceil(_GENEROUS * _LOAD_SAMPLE * calls.total() / (self._mix.total() or 1))
        limit = self._load.episodes
        return estimate if limit is None else min(estimate, limit - self._schedule.sweep_size)

    def _add_sweep(self) -> None:
        schedule, load, abilities = self._schedule, self._load, self._abilities
        widest = min(WIDEST_BURST, max(2, int(load.max_rate / 2))) if load.max_rate else WIDEST_BURST
        withheld_from, has_burst = plan_spending(schedule).withheld, set[str]()
        for number in range(min(schedule.sweep_size, load.episodes or schedule.sweep_size)):
            episode, withheld = schedule.episode(number), withheld_from.get(number, frozenset())
            calls = Counter[str]()
            if not (withheld and is_pointless(episode, abilities, withheld)):
                calls = Counter(
                    {op: n for op, n in calls_of(episode, abilities, widest).items() if op not in withheld}
                )
                self._add_seconds(episode, withheld)
            for beat in beats(episode.steps) if episode.interleaving == "burst" and calls else ():
                op = episode.steps[beat.start].op
                width = min(len(beat), widest, burst_width(abilities.plan, {op}))
                if width > REPEATED_BURST and op not in withheld:
                    if not (has_burst or load.max_rate or load.max_requests):
                        calls[op] += trial_requests(self.sweep_so_far[-1], width) + width
                    self._repeated[op] += (width - REPEATED_BURST) * (op in has_burst)
                    has_burst.add(op)
            self._sweep.update(calls)
            self.sweep_so_far.append(self.sweep_so_far[-1] + min(calls.total(), 2 * REPEATED_BURST))

    def _add_seconds(self, episode: Episode, withheld: frozenset[str]) -> None:
        seconds = self._seconds_of(episode, withheld)
        self._in_turn, self._longest = self._in_turn + seconds, max(self._longest, seconds)
        if episode.quiet:
            self.quiet_calls.update(episode.steps[beat.start].op for beat in beats(episode.steps))
        counts = any(step.infers and step.question == "topic" for step in episode.steps)
        if episode.quiet and not (counts or self._schedule.is_sound_under_load(episode)):
            self._alone += seconds
        elif episode.quiet:
            self._quiet[resource_under_test(episode)] += seconds

    def _add_lasting_records(self, *, has_load: bool) -> None:
        """Those that are watched, each user's standing ones, and the logins that the latter take."""
        schedule, load, plan = self._schedule, self._load, self._abilities.plan
        if not (has_load and can_afford_lasting_records(self._abilities)):
            return
        for number in schedule.watched() if load.episodes is None and load.max_requests is None else ():
            episode = schedule.episode(number)
            self._planting.update(step.op for step in episode.steps if not step.age)
            self._round.update(step.op for step in episode.steps if step.age and step.expect == "probe")
            self._removal.update(self._calls_to_remove(episode))
        if schedule.keeps_standing_records:
            episode, users = schedule.episode(FIRST_STANDING), schedule.population.users
            users = min(users, 2 * self.most_load_episodes())  # each casts about two
            self._standing = _times(calls_of(episode, self._abilities), users)
            self._removal += _times(self._calls_to_remove(episode), users)
            auth = plan.auth if plan.auth and plan.auth.per == "user" else None
            logins = len(auth.before) + bool(auth.request or auth.oauth) if auth else 0
            self._standing += Counter({ACCESS: users * (logins + len(plan.setup.get("user", ())))})
            self._removal += Counter({ACCESS: users * len(plan.teardown.get("user", ()))})

    def _calls_to_remove(self, episode: Episode) -> Counter[str]:
        """Clean-up reads each record, deletes it, and searches for copies."""
        stored = [
            episode.fixtures[step.fixture or 0].resource for step in episode.steps if step.expect == "store"
        ]
        finders = (op.name for name in stored for op in self._abilities.of(name).finders)
        return Counter(op for name in stored for op in removal_ops(self._abilities, name)) + Counter(finders)

    def _in_load(self, sweep: Counter[str], slower: float) -> tuple[Counter[str], float]:
        """Scales a sample of the load's episodes up to whichever of its bounds comes first."""
        load, mix = self._load, self._mix
        if not mix:
            return Counter(), 0.0
        latency = max(self._mix_seconds * slower / mix.total(), 1e-4)
        stages = [(stage.duration, stage.rate, stage.concurrency) for stage in load.stages]
        stages = stages or [(inf if load.duration is None else load.duration, load.rate, load.concurrency)]
        left = inf if load.max_requests is None else load.max_requests - sweep.total()
        if load.episodes is not None:
            left = min(left, (load.episodes - self._schedule.sweep_size) * mix.total() / _LOAD_SAMPLE)
        requests = seconds = 0.0
        for length, rate, concurrency in stages:
            pace = min((concurrency or 0) / latency if rate is None else rate, load.max_rate or inf)
            lasts = min(length, max(0.0, left - requests) / pace) if pace else length
            requests, seconds = requests + pace * lasts, seconds + lasts
        calls = Counter({op: round(requests * count / mix.total()) for op, count in mix.items()})
        for op, budget in budgets_of(self._abilities.plan).items():
            calls[op] = max(0, min(calls[op], int(PLANNED_SHARE * budget) - sweep[op]))
        return calls, seconds

    def _seconds_of(self, episode: Episode, withheld: frozenset[str] = frozenset()) -> float:
        ops = (episode.steps[beat.start].op for beat in beats(episode.steps))
        return self.busy(Counter(op for op in ops if op not in withheld))

    def busy(self, calls: Counter[str]) -> float:
        """The seconds that these take, one after another."""
        return sum(count * self._latencies.get(op, ASSUMED_LATENCY) for op, count in calls.items())


def in_words(workload: Workload, budgets: Mapping[str, int], *, is_measured: bool) -> list[str]:
    wide = workload.forecast(WIDEST_BURST)
    calls = sum(wide.calls.values(), Counter[str]())
    each = [
        f"{op} {calls[op]:,}" + (f" (budget {budgets[op]:,})" if op in budgets else "")
        for op in sorted(calls.keys() | budgets.keys(), key=lambda op: (op not in budgets, -calls[op], op))
    ]
    pace = "At the latencies seen here" if is_measured else f"At {ASSUMED_LATENCY * 1000:g} ms a call"
    least = sum(wide.seconds.values())
    most = sum(max(wide.seconds[p], workload.busy(each) * (p != "load")) for p, each in wide.calls.items())
    return [
        f"about {counted(calls.total(), 'request')}, {wide.calls['sweep'].total():,} of them in the sweep. "
        f"{pace} that is {duration(least)}, or {duration(most)} if the service takes one at a time",
        f"calls: {some(each, 16)}",
    ]


def _times(calls: Counter[str], factor: int) -> Counter[str]:
    return Counter({op: count * factor for op, count in calls.items()})
