"""From a run's counts to its verdicts, and from triggers to hypotheses."""

import pytest

from tenantbleed.model.episodes import Fixture, Principal, Step
from tenantbleed.model.replay_file import ReplayFile, Reproduction
from tenantbleed.model.run_state import Brief, Recovery, RunState, ScenarioBrief
from tenantbleed.model.tally import FindingTally, ScenarioTally
from tenantbleed.replay.attempts import Replayed
from tenantbleed.report.building import build_report

ID = "tenant-isolation"
COVERED = {"controlled": {"tenant search": 5}, "interleavings": {"hold": 5}}


def state_of(verdicts, *, asked_for=False, skipped=None, **counts):
    needs = {"boundaries": ["tenant"], "ops": ["search"], "interleavings": ["hold"]}
    scenarios = [ScenarioBrief(id=ID, version=1, **needs)]
    scenarios += [ScenarioBrief(id="deletion", version=1, skipped=skipped, asked_for=asked_for)] * bool(
        skipped
    )
    brief = Brief(tool_version="0", target="", scenarios=scenarios)
    state = RunState(format=1, seed=1, started_at="", brief=brief, recovery=Recovery(namespace="n", key="k"))
    state.phase, state.tally.scenarios[ID] = "done", ScenarioTally(verdicts, **COVERED | counts)
    return state


@pytest.mark.parametrize(
    ("verdicts", "counts", "verdict"),
    [
        ({"PASS": 8, "INCONCLUSIVE": 2}, {}, "PASS"),
        ({"PASS": 7, "INCONCLUSIVE": 3}, {}, "INCONCLUSIVE"),
        ({"PASS": 7, "ERROR": 3}, {}, "ERROR"),
        ({"PASS": 1, "SKIPPED": 9}, {}, "PASS"),
        ({"SKIPPED": 9}, {}, "INCONCLUSIVE"),
        ({}, {}, "INCONCLUSIVE"),
        ({"PASS": 9}, {"interleavings": {"turns": 5}}, "INCONCLUSIVE"),
        ({"PASS": 9}, {"controlled": {"tenant get": 5}}, "INCONCLUSIVE"),
        ({"PASS": 9}, {"controlled": {"user search": 5}}, "INCONCLUSIVE"),
    ],
)
def test_a_pass_takes_most_episodes_and_full_coverage(verdicts, counts, verdict):
    report = build_report(state_of(verdicts, **counts))
    assert (report.verdict, report.exit_code) == (verdict, 0 if verdict == "PASS" else 3)


@pytest.mark.parametrize(("asked_for", "exit_code"), [(False, 0), (True, 3)])
def test_a_skip_spoils_the_run_only_if_asked_for_by_name(asked_for, exit_code):
    assert (
        build_report(state_of({"PASS": 1}, skipped="no delete", asked_for=asked_for)).exit_code == exit_code
    )


def folded(*triggers):
    """Each finding's scenario, with that of the one it is folded under."""
    state = state_of({"PASS": 1})
    for seen, (fingerprint, lookalike, details) in enumerate(triggers):
        scenario, code = fingerprint.split(":")
        state.tally.findings[fingerprint] = FindingTally(code.split("-")[0], seen, seen, 1, ops={"search": 1})
        state.replays[fingerprint] = ReplayFile(
            format=1,
            scenario=scenario,
            code=code,
            reproduces=Reproduction(10, 10),
            cast=(Principal(0, 0, lookalike=lookalike),),
            fixtures=(Fixture(0),),
            steps=(Step(0, "search", "probe", 0, **details),),
        )
    return {f.scenario: f.same_as and f.same_as.split(":")[0] for f in build_report(state).findings}


def test_a_race_is_one_bug_across_boundaries_and_two_filters_are_two():
    held = {"overlap": 1, "timing": "held"}
    assert folded(("a:tenant-leak", 0, held), ("b:user-leak", 0, held)) == {"a": None, "b": "a"}
    assert folded(("a:tenant-leak", 0, {}), ("b:user-leak", 0, {})) == {"a": None, "b": None}


def test_lookalike_ids_are_blamed_only_where_plain_ids_are_kept_apart():
    assert folded(("a:user-leak", 1, {}), ("b:user-leak", 0, {})) == {"a": "b", "b": None}
    assert folded(("a:user-leak", 1, {}), ("b:tenant-leak", 0, {})) == {"a": None, "b": None}


@pytest.mark.parametrize(("stated", "exit_code"), [(None, 3), (Reproduction(10, 10), 0)])
def test_a_clean_replay_clears_a_leak_seen_amid_load_only_once_it_was_measured(stated, exit_code):
    assert Replayed(stated, amid_load=True, attempts=10, controlled=10).exit_code == exit_code
