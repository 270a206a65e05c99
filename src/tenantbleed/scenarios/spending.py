"""Which episodes of the sweep get to call an operation that has a budget. A pure function of the schedule."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tenantbleed.model.episodes import Episode, beats
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.schema import Plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.interleavings import WIDEST_BURST, narrowed

PLANNED_SHARE = 0.8  # of a budget; the rest is for retries, second looks, confirmation and clean-up
NARROW_BURST = 4

_ENOUGH_FOR_WIDE_BURSTS = 2000


class Spending(NamedTuple):
    withheld: dict[int, frozenset[str]]  # by episode: the operations that it must do without
    planned: Counter[str]  # the calls of each budgeted operation that the sweep will make


def budgets_of(plan: Plan) -> dict[str, int]:
    return {name: op.budget for name, op in plan.ops.items() if op.budget is not None}


def burst_width(plan: Plan, ops: Collection[str]) -> int:
    """For a burst of these operations, which at its full width could use up a budget alone."""
    budgets = (plan.ops[op].budget or _ENOUGH_FOR_WIDE_BURSTS for op in ops)
    return NARROW_BURST if min(budgets, default=0) < _ENOUGH_FOR_WIDE_BURSTS else WIDEST_BURST


def removal_ops(abilities: Abilities, resource: str) -> list[str]:
    """What it takes to remove a record: the delete, and the read that first shows whose it is."""
    ops = abilities.of(resource)
    return [op.name for op in (ops.kinds["delete"], *ops.witnesses[:1])] if "delete" in ops.kinds else []


def can_afford_lasting_records(abilities: Abilities) -> bool:
    """Records that last the whole run are left to clean-up, whose searches no one can count ahead."""
    kinds = ("write", "delete", "get", "list", "search")
    return not any(abilities.ops[op].kind in kinds for op in budgets_of(abilities.plan))


def calls_of(episode: Episode, abilities: Abilities, widest: int = WIDEST_BURST) -> Counter[str]:
    """If nothing has to be sent twice. Each change counts an ownership check too."""
    calls: Counter[str] = Counter()
    for beat in beats(episode.steps):
        steps = episode.steps[beat.start : beat.stop]
        width = min(widest, burst_width(abilities.plan, {step.op for step in steps}))
        for step in map(steps.__getitem__, narrowed(steps, width)):
            calls[step.op] += step.rounds
            if step.kind in ("update", "delete"):
                calls.update(op.name for op in abilities.of(abilities.ops[step.op].resource).witnesses[:1])
    return calls


def is_pointless(episode: Episode, abilities: Abilities, withheld: Collection[str]) -> bool:
    """Whether it cannot run without these. It can if they are some of its reads, and no removal's."""
    ops = [abilities.ops[name] for name in {step.op for step in episode.steps}]
    needed = {op.name for op in ops if not op.surface}
    needed.update(name for op in ops if op.kind == "write" for name in removal_ops(abilities, op.resource))
    return not needed.isdisjoint(withheld) or all(op.name in withheld for op in ops if op.surface)


def plan_spending(schedule: Schedule) -> Spending:
    abilities, budgets = schedule.abilities, budgets_of(schedule.abilities.plan)
    episodes = [schedule.episode(number) for number in range(schedule.sweep_size if budgets else 0)]
    calls = [calls_of(episode, abilities) for episode in episodes]
    withheld: defaultdict[int, frozenset[str]] = defaultdict(frozenset)

    def users_of(op: str) -> list[Episode]:
        using = (episode for episode in episodes if calls[episode.number][op])
        return [
            e for e in using if not (withheld[e.number] and is_pointless(e, abilities, withheld[e.number]))
        ]

    # The tightest first, so that the others spend nothing on episodes that it rules out.
    for op in sorted(budgets, key=lambda op: budgets[op] / max(1, sum(each[op] for each in calls))):
        costs = {episode.number: calls[episode.number][op] for episode in users_of(op)}
        chosen = _choose(users_of(op), costs, int(PLANNED_SHARE * budgets[op]))
        for number in costs.keys() - chosen:
            withheld[number] |= {op}
    planned = Counter(
        {op: sum(calls[e.number][op] for e in users_of(op) if op not in withheld[e.number]) for op in budgets}
    )
    return Spending({number: ops for number, ops in withheld.items() if ops}, planned)


def _features(episode: Episode) -> tuple[object, ...]:
    """What an episode tries, with what matters most first."""
    first, last, scenario = episode.cast[0], episode.cast[-1], episode.scenario
    boundary = "tenant" if first.tenant != last.tenant else "user" if first.user != last.user else "session"
    return (
        ("scenario", scenario),
        ("boundary", boundary),
        ("interleaving", episode.interleaving),
        (scenario, episode.interleaving == "volley"),  # the race that finds most for the fewest calls
        (scenario, boundary),
        ("disturbance", episode.disturbance),
        (scenario, "variant", episode.variant),
        (scenario, episode.interleaving),
    )


def _choose(episodes: Sequence[Episode], costs: dict[int, int], calls: int) -> set[int]:
    """Each value of a feature is tried once before any value of the next, by the episode that adds most."""
    features = {episode.number: _features(episode) for episode in episodes}
    chosen: set[int] = set()
    tried: set[object] = set()

    def worth(number: int) -> tuple[object, ...]:
        return [each not in tried for each in features[number][:5]], -number

    for rank in range(max(map(len, features.values()), default=0)):
        groups: defaultdict[object, list[int]] = defaultdict(list)
        for number, own in features.items():
            groups[own[rank]].append(number)
        for value, numbers in groups.items():
            if value not in tried and (fitting := [number for number in numbers if costs[number] <= calls]):
                chosen.add(best := max(fitting, key=worth))
                tried.update(features[best])
                calls -= costs[best]
    for number in features:
        if number not in chosen and costs[number] <= calls:
            chosen.add(number)
            calls -= costs[number]
    return chosen
