"""Reads that are made up once and sent many times. Each round is a request, a scan and a probe of its own."""

from collections import Counter
from itertools import count

import pytest
import uvloop

from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.model.episodes import size_of
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.schedule.shapes import UNSHARED_EPISODES
from tenantbleed.worker.scorer import Scorer
from tests.support.findings import confirmed, session_for
from tests.support.memos import Memos, serving

ROUNDS = 25


class Cached(Memos):
    """From a neighbour's `warm_at`th equal search on, it is served another tenant's hits."""

    def __init__(self, warm_at=None, fails_at=None):
        super().__init__()
        self.warm_at, self.fails_at, self.asked, self.request_ids = warm_at, fails_at, Counter(), []

    async def answer(self, request, caller, body):
        self.request_ids.append(request.headers.get("x-request-id"))
        if request.url.path == "/search" and body:
            key = caller, request.headers.get("x-session"), body["q"]
            self.asked[key] += 1
            if self.asked[key] == self.fails_at:
                return {"error": "oops"}, 500
            if self.warm_at and self.asked[key] >= self.warm_at:
                return {"hits": self.matching(body["q"])}, 200
        return await super().answer(request, caller, body)


def perform(path):
    """The first of the load's episodes that searches in rounds as a neighbour."""
    plan = load_plan(path, {})
    schedule = Schedule(plan, 1, scenarios=["tenant-isolation"], interleavings=["turns"])
    episodes = map(schedule.episode, count(schedule.sweep_size + UNSHARED_EPISODES))
    wanted = ("search", "probe", ROUNDS)
    episode = next(e for e in episodes if wanted in [(s.op, s.expect, s.rounds) for s in e.steps])

    async def main():
        async with session_for(plan) as session:
            scorer, run = Scorer(session, schedule), EpisodeRun(session, episode, episode.number, Mode.LOAD)
            scorer.running[episode.number] = run
            return scorer.score(run, await run.run()), scorer.drain()

    return schedule, episode, *uvloop.run(main())


def test_every_round_is_sent_under_a_fresh_id_and_counts_as_a_probe(tmp_path):
    with serving(service := Cached(), tmp_path) as plan:
        _, episode, judgement, tally = perform(plan)
    probes = sum(step.rounds for step in episode.steps if step.expect == "probe")
    assert (judgement.verdict, service.memos) == ("PASS", {})
    assert len(set(service.request_ids)) == len(service.request_ids) >= size_of(episode) > 2 * ROUNDS
    assert judgement.probes == sum(tally.scenarios["tenant-isolation"].controlled.values()) == probes


def test_a_round_that_failed_is_no_controlled_probe(tmp_path):
    with serving(Cached(fails_at=10), tmp_path) as plan:
        _, _, judgement, _ = perform(plan)
    assert judgement.verdict == "PASS" and 0 < judgement.probes - len(judgement.controlled) <= 2


@pytest.mark.parametrize("warm_at", [1, 9])
def test_a_replay_keeps_only_the_rounds_that_its_leak_needs(tmp_path, warm_at):
    with serving(Cached(warm_at), tmp_path) as plan:
        schedule, _, judgement, tally = perform(plan)
        files, _ = confirmed(schedule.abilities.plan, schedule, tally.findings)
    [file] = files.values()
    assert judgement.verdict == "FAIL" and file.has_failed
    assert (max(step.rounds for step in file.steps) > 1) == (warm_at > 1)
    assert max(step.rounds for step in file.steps) <= warm_at
