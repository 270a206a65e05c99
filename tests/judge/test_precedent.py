"""A verdict by precedent is always the one that the judge would give."""

import random

from msgspec.structs import replace

from tenantbleed.judge.precedent import Precedent
from tenantbleed.judge.verdict import judge
from tenantbleed.model.episodes import beats
from tenantbleed.model.history import Event, Excerpt, History
from tenantbleed.model.markers import FIXTURE, Mark
from tenantbleed.model.problems import Problem
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.outline import Outline
from tests.support.plan_shapes import drawn_plan

FIRST_USERS = Mark(FIXTURE, False, 0, 0, 1, 0, 999_999, 0)
MISHAPS = [
    {},
    {"found": False},
    {"found": True},
    {"whole": False},
    {"outcome": "refused", "problem": Problem.ABSENT, "found": False},
    {"outcome": "unknown", "problem": Problem.TIMEOUT, "found": False},
    {"marks": [FIRST_USERS], "texts": [Excerpt(b"")]},
]


def history_of(episode, rng):
    """As on a correct service. Within an overlap, the times and the order of the replies are random."""
    events = []
    for time, beat in enumerate(beats(episode.steps)):
        for index in rng.sample(beat, len(beat)):
            started, ended = sorted(time + rng.random() for _ in range(2))
            found = episode.steps[index].expect in ("find", "keep")
            events.append(Event(index, "ok", Problem.NONE, started, ended, [], found=found))
    return History(episode, episode.number, events, [], set(), crowded=True)


def test_a_precedent_never_changes_a_verdict():
    rng, repeated, verdicts = random.Random(1), 0, set()
    for seed in range(25):
        schedule = Schedule(drawn_plan(seed), seed)
        for number in range(schedule.sweep_size, schedule.sweep_size + 20 * schedule.has_load):
            episode, abilities = schedule.episode(number), schedule.abilities
            precedent = Precedent(Outline(episode, abilities, [(p.tenant, p.user) for p in episode.cast]))
            last = None
            for mishap in [{}, {}, *rng.choices(MISHAPS, k=4)]:
                history = history_of(episode, rng)
                place = rng.randrange(len(history.events))
                history.events[place] = replace(history.events[place], **mishap)
                judgement = precedent.judge(abilities, history)
                assert judgement == judge(abilities, history), (seed, number, mishap)
                repeated, last = repeated + (judgement is last), judgement
                verdicts.add(judgement.verdict)
    assert repeated > 100
    assert verdicts >= {"PASS", "FAIL", "INCONCLUSIVE", "ERROR"}
