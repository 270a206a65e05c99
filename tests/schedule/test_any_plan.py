"""What holds of every episode, on plans of many shapes."""

from collections import Counter
from functools import cache

import msgspec
import pytest

from tenantbleed.model.episodes import INTERLEAVINGS, Episode, beats
from tenantbleed.model.history import Event, History
from tenantbleed.model.problems import Problem
from tenantbleed.scenarios.catalogue import BUILT_IN
from tenantbleed.scenarios.later_life import AFTER_DELETE
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tenantbleed.schedule.interleavings import interleave
from tenantbleed.schedule.script import Script
from tenantbleed.schedule.seeding import seeded
from tests.support.plan_shapes import drawn_plan, plan_of

SEEDS = range(60)
# These are judged by markers alone, so one made-up service can stand for every correct one.
ISOLATION = [
    "tenant-isolation",
    "user-isolation",
    "session-isolation",
    "cache-isolation",
    "context-bleed",
    "conversation-bleed",
    "lookalike-ids",
    "anonymous-access",
    "cross-mutation",
]


@cache
def drawn(seed):
    schedule = Schedule(drawn_plan(seed), seed)
    count = schedule.sweep_size + (30 if schedule.has_load else 0)
    return schedule, [schedule.episode(number) for number in range(count)]


def every_episode():
    for seed in SEEDS:
        schedule, episodes = drawn(seed)
        for episode in episodes:
            yield schedule, episode, f"plan {seed}, episode {episode.number}, {episode.scenario}"


def on_a_correct_service(schedule, episode):
    """Its history, where owners find what they stored and nobody gets anything else."""
    events = []
    for time, beat in enumerate(beats(episode.steps)):
        for index in beat:
            step = episode.steps[index]
            event = Event(
                index, "ok", Problem.NONE, time, time + 0.5, [], found=step.expect in ("find", "keep")
            )
            if step.unmarked and schedule.abilities.plan.ops[step.op].reply_id:
                event.reply_id = str(index)
            events.append(event)
    return History(episode, episode.number, events, [], set())


def test_the_plans_reach_every_scenario_and_interleaving():
    episodes = [episode for _, episode, _ in every_episode()]
    assert {episode.scenario for episode in episodes} >= set(ISOLATION)
    assert {episode.interleaving for episode in episodes} == set(INTERLEAVINGS)


def test_steps_name_only_what_the_plan_and_episode_have():
    for schedule, episode, where in every_episode():
        # Where ids are generated, the lifecycle scenarios may add users of their own.
        if episode.scenario in ISOLATION or schedule.population.accounts:
            assert all(p.lookalike or schedule.population.holds(p) for p in episode.cast), where
        for index, step in enumerate(episode.steps):
            assert step.op in schedule.abilities.ops and step.actor < len(episode.cast), where
            assert all(0 <= earlier < index for earlier in step.after), where


def test_a_marker_leaves_only_in_its_owners_write_or_prompt():
    for schedule, episode, where in every_episode():
        for step in episode.steps:
            if step.carries is not None:
                carried = episode.fixtures[step.carries]
                assert carried.owner == step.actor and step.disturbance != "anonymous", where
                assert carried.style == "prompt" or not schedule.abilities.ops[step.op].surface, where
                assert step.expect != "probe" or step.carries != step.fixture, where


def test_whatever_is_stored_is_removed_once_by_its_owner_after_every_probe():
    for schedule, episode, where in every_episode():
        if "delete" not in schedule.abilities.ops or episode.scenario not in ISOLATION:
            continue
        stored = Counter(step.fixture for step in episode.steps if step.expect == "store")
        removed = Counter()
        for step in episode.steps:
            assert step.fixture not in removed or episode.variant == AFTER_DELETE, where
            if step.expect == "remove":
                assert episode.fixtures[step.fixture].owner == step.actor and not step.overlap, where
                removed[step.fixture] += 1
        assert removed == stored, where


def test_wildcard_identities_only_read_and_only_in_the_sweep():
    seen = 0
    for schedule, episode, where in every_episode():
        for step in episode.steps:
            if episode.cast[step.actor].is_wildcard:
                seen += 1
                assert schedule.abilities.ops[step.op].surface and episode.phase == "sweep", where
    assert seen


def _has_probes(episode):
    return episode.scenario in ISOLATION and not any(step.compares for step in episode.steps)


def test_every_episode_passes_on_a_correct_service():
    for schedule, episode, where in every_episode():
        if _has_probes(episode):
            judgement = judge(schedule.abilities, on_a_correct_service(schedule, episode))
            assert (judgement.verdict, judgement.reason) == ("PASS", ""), where


def test_no_episode_passes_on_a_store_that_returns_nothing():
    for schedule, episode, where in every_episode():
        if _has_probes(episode) and episode.phase == "sweep":
            history = on_a_correct_service(schedule, episode)
            for event in history.events:
                step = episode.steps[event.step]
                event.found, event.reply_id = False, None
                if schedule.abilities.ops[step.op].by_id:
                    event.outcome, event.problem = "refused", Problem.ABSENT
            assert judge(schedule.abilities, history).verdict == "INCONCLUSIVE", where


def test_the_sweep_covers_what_each_brief_demands():
    for seed in SEEDS:
        schedule, episodes = drawn(seed)
        covered = {}
        for episode in episodes[: schedule.sweep_size]:
            for boundary, op in judge(schedule.abilities, on_a_correct_service(schedule, episode)).controlled:
                covered.setdefault(episode.scenario, set()).update([boundary, op, episode.interleaving])
        for brief in schedule.briefs():
            # With no write, a crossing compares replies, and this service's replies hold nothing.
            if brief.id in ISOLATION and ("write" in schedule.abilities.ops or brief.ops):
                demanded = {*brief.boundaries, *brief.ops, *brief.interleavings}
                assert demanded <= covered.get(brief.id, set()), (seed, brief.id)
                assert (brief.skipped is None) == (brief.id in covered), (seed, brief.id)


@pytest.mark.parametrize("interleaving", INTERLEAVINGS)
def test_an_interleaving_keeps_each_actors_order_and_every_dependency(interleaving):
    schedule = Schedule(plan_of(ask={"knows": ["memory", "history", "prompt"], "stream": "sse"}), 1)
    checked, setting = 0, schedule.settings[""]
    for scenario in BUILT_IN:
        recipes = [] if scenario.missing(setting) else scenario.recipes(setting)
        for recipe in [recipe for recipe in recipes if recipe.interleaving == interleaving]:
            for seed in range(8 if interleaving == "shuffle" else 1):
                script = Script(setting, recipe, seeded(seed), under_load=False)
                scenario.write(script, recipe)
                script.finish()
                for index, step in enumerate(script.steps):
                    step.offset_ms = index  # a label that survives the reordering
                written = [(step.actor, step.after) for step in script.steps]
                steps = interleave(interleaving, script.steps, script.meetings, seeded(seed))
                turn = {steps[i].offset_ms: n for n, beat in enumerate(beats(steps)) for i in beat}
                assert len(turn) == len(written)
                for index, (actor, after) in enumerate(written):
                    own = [earlier for earlier in range(index) if written[earlier][0] == actor]
                    for earlier in [*after, *own]:
                        meet = any(earlier in meeting and index in meeting for meeting in script.meetings)
                        assert turn[earlier] < turn[index] or meet, (scenario.id, recipe)
                        checked += 1
    assert checked


def test_an_episode_depends_only_on_plan_seed_and_number():
    plan = plan_of()
    numbers = [0, 7, 500, 10**9]
    first = [Schedule(plan, 5).episode(number) for number in numbers]
    used = Schedule(plan, 5)
    used.briefs()
    assert [used.episode(number) for number in reversed(numbers)] == first[::-1]
    assert [Schedule(plan, 6).episode(number) for number in numbers] != first
    assert msgspec.json.decode(msgspec.json.encode(first), type=list[Episode]) == first


def test_the_sweeps_races_run_alone_and_its_first_burst_is_the_widest():
    schedule = Schedule(plan_of(), 1)
    sweep = [schedule.episode(number) for number in range(schedule.sweep_size)]
    assert all(episode.quiet for episode in sweep if any(step.overlap for step in episode.steps))
    burst = next(episode for episode in sweep if episode.interleaving == "burst")
    assert max(map(len, beats(burst.steps))) == 64


def test_nobody_stores_two_records_under_one_title():
    # A store keyed by title would rightly overwrite the first, which would then look lost.
    for _, episode, where in every_episode():
        if episode.scenario in ISOLATION:
            stored = [episode.fixtures[step.fixture] for step in episode.steps if step.expect == "store"]
            assert len({(fixture.owner, fixture.topic) for fixture in stored}) == len(stored), where
