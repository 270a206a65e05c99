from itertools import islice

import pytest

from tenantbleed.model.episodes import FIRST_STANDING, Episode, Fixture, Principal, Step
from tenantbleed.replay.attempts import replay_file
from tenantbleed.replay.candidates import shortcuts, simpler, steadier
from tenantbleed.replay.checking import flaws, misfits
from tenantbleed.replay.composing import compose
from tenantbleed.replay.editing import Candidate
from tenantbleed.scenarios.schedule import Schedule
from tests.support.findings import confirmed, example_of, sweep_episodes, tally_of

LEAK = "context-bleed:tenant-leak"
UNUSED = "http://127.0.0.1:1"


def reader(*steps, tenant=100):
    return Episode(
        number=10**6,
        scenario="context-bleed",
        phase="load",
        interleaving="turns",
        cast=(Principal(tenant, 0),),
        fixtures=(Fixture(0),),
        steps=(Step(0, "write", "store", 0, carries=0), *steps, Step(0, "delete", "remove", 0)),
    )


def one_a_second(episode):
    return [(index, index, index + 0.5) for index in range(len(episode.steps))]


def test_steps_that_met_in_time_overlap_and_reproduce(serve):
    plan = serve("upstream-cookie")
    schedule = Schedule(plan, 1)
    source = sweep_episodes(schedule, scenario="tenant-isolation", interleaving="turns", variant="")[0]
    found = next(index for index, step in enumerate(source.steps) if step.op == "search")
    timings = [(0, -1, -0.5), (1, found + 0.05, found + 0.6), (2, 999, 1000)]
    example = example_of(
        reader(Step(0, "search", "find", 0)),
        1,
        timings=timings,
        source=source.number,
        source_timings=one_a_second(source),
    )
    file = compose(LEAK, example, schedule)
    first, second = (step for step in file.steps if step.overlap)
    assert (first.offset_ms, second.offset_ms) == (0, 50)
    assert file.steps[file.shows_at] == second
    assert file.cast[second.actor].tenant == 100
    assert file.fixtures[first.fixture].topic != file.fixtures[second.fixture].topic
    assert file.cast[first.actor].session != file.cast[second.actor].session
    assert replay_file(plan, file, 1).reproduced == 1


def test_a_hold_takes_in_the_steps_that_it_spanned(serve):
    schedule = Schedule(serve(url=UNUSED), 1)
    source = sweep_episodes(schedule, scenario="tenant-isolation", interleaving="turns", variant="")[0]
    held = reader(
        Step(0, "search", "find", 0, overlap=1, timing="held"), Step(0, "list", "find", 0, overlap=1)
    )
    timings = [(0, -1, -0.5), (1, 0.9, 2.7), (2, 1, 1.1), (3, 999, 1000)]
    example = example_of(held, 1, timings=timings, source=source.number, source_timings=one_a_second(source))
    file = compose(LEAK, example, schedule)
    assert [step.timing for step in file.steps if step.overlap] == ["held", "whole", "whole", "whole"]


def test_without_timings_the_reader_runs_before_the_source_is_removed(serve):
    schedule = Schedule(serve(url=UNUSED), 1)
    source = sweep_episodes(schedule, scenario="tenant-isolation", variant="")[0]
    file = compose(LEAK, example_of(reader(Step(0, "list", "find", 0)), 1, source=source.number), schedule)
    assert [step.expect for step in file.steps[file.shows_at - 1 :]] == ["store", "find", *["remove"] * 4]


def test_a_swap_with_a_standing_record_becomes_a_hold(serve):
    plan = serve("shared-object")
    schedule = Schedule(plan, 1)
    example = example_of(reader(Step(0, "search", "nothing", standing=True)), 1, source=FIRST_STANDING)
    files, _ = confirmed(plan, schedule, {LEAK: tally_of(example)})
    assert [step.timing for step in files[LEAK].steps] == ["whole", "whole", "held", "whole", "whole"]
    assert files[LEAK].reproduces.rate >= 0.95


@pytest.mark.parametrize("merged", [False, True])
def test_every_file_made_from_a_sweep_is_valid_and_cleans_up(serve, merged):
    schedule = Schedule(serve(url=UNUSED), 2)
    episodes = [e for e in sweep_episodes(schedule) if len(e.steps) < 30][merged::9]
    for episode, source in zip(episodes, episodes[::-1], strict=True):
        at = max(i for i, step in enumerate(episode.steps) if step.expect != "remove")
        details = {
            "source": source.number,
            "timings": one_a_second(episode),
            "source_timings": one_a_second(source),
        }
        file = compose(LEAK, example_of(episode, at, **(details if merged else {})), schedule)
        assert next(flaws(file), None) is next(misfits(file, schedule.abilities), None) is None
        case = Candidate.guessed(file, schedule.abilities).mended()
        for candidate in (*shortcuts(case), *islice(simpler(case), 12), *steadier(case)):
            steps = candidate.file.steps
            assert next(flaws(candidate.file), None) is None
            stored, removed = ({s.fixture for s in steps if s.expect == kind} for kind in ("store", "remove"))
            assert len(stored) == len(removed)
