"""From a run's counts to its verdicts, and to advice where there is no verdict."""

import pytest
from msgspec.structs import replace

from tenantbleed.model.brief import Brief, ScenarioBrief
from tenantbleed.model.recovery import Recovery
from tenantbleed.model.replay_file import Reproduction
from tenantbleed.model.run_state import RunState
from tenantbleed.model.tally import FindingTally, OpTally, ScenarioTally
from tenantbleed.replay.attempts import Replayed
from tenantbleed.report.building import build_report
from tenantbleed.report.terminal import print_summary
from tenantbleed.report.writing import write_reports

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


@pytest.mark.parametrize(
    ("gap", "name"),
    [
        ({"controlled": {"tenant get": 5}}, "search"),
        ({"controlled": {"user search": 5}}, "tenant"),
        ({"interleavings": {"turns": 5}}, "hold"),
    ],
)
def test_a_gap_is_excused_only_by_its_own_name(gap, name):
    assert build_report(state_of({"PASS": 9}, excused={name: 1}, **gap)).verdict == "PASS"
    report = build_report(state_of({"PASS": 9}, excused={"list": 1}, **gap))
    assert report.verdict == "INCONCLUSIVE"
    assert {"search": "[ops.search]", "tenant": "target.isolates", "hold": "load.interleavings"}[
        name
    ] in report.advice


def test_a_scenario_whose_episodes_were_all_excused_is_skipped_with_the_reason():
    state = state_of({"SKIPPED": 3}, controlled={}, excused={"delete": 3}, untested={"no read can tell": 3})
    (scenario,) = build_report(state).scenarios
    assert (scenario.verdict, scenario.reason, scenario.storage) == ("SKIPPED", "no read can tell", None)


@pytest.mark.parametrize("known", [False, True])
def test_one_unread_reply_spoils_a_pass_even_beside_a_known_finding(known):
    state = state_of({"PASS": 999}, unread={"raise target.max_response_bytes": 1}, advice={"other": 9})
    if known:
        state.tally.findings[f"{ID}:user-leak"] = FindingTally("user", 0, 0, 1, ops={"list": 1})
        state.brief.known = {f"{ID}:user-leak": "until March"}
    report = build_report(state)
    assert (report.exit_code, report.advice) == (3, "raise target.max_response_bytes")


@pytest.mark.parametrize(("controlled", "exit_code"), [({"tenant search": 5}, 0), ({"tenant list": 5}, 3)])
def test_a_known_finding_does_not_vouch_for_a_read_that_only_fails(controlled, exit_code):
    state = state_of({"FAIL": 9}, controlled=controlled)
    state.tally.ops["search"] = OpTally(9, {"status 500": 4})
    state.tally.findings[f"{ID}:user-leak"] = FindingTally("user", 0, 0, 1, ops={"list": 1})
    state.brief.known = {f"{ID}:user-leak": "until March"}
    report = build_report(state)
    assert (report.exit_code, "[ops.search]" in report.advice) == (exit_code, bool(exit_code))


@pytest.mark.parametrize(("asked_for", "exit_code"), [(False, 0), (True, 3)])
def test_an_optional_scenario_with_no_control_is_listed_as_not_tested(asked_for, exit_code):
    state = state_of({"PASS": 1})
    state.brief.scenarios.append(ScenarioBrief(id="inference", version=1, optional=True, asked_for=asked_for))
    state.tally.scenarios["inference"] = ScenarioTally({"INCONCLUSIVE": 2}, reasons={"no number moved": 2})
    report = build_report(state)
    assert (report.exit_code, report.scenarios[1].verdict) == (exit_code, "SKIPPED")
    assert any(line.startswith("inference") and "no number moved" in line for line in report.not_tested)


@pytest.mark.parametrize(
    ("fields", "brief", "advice"),
    [
        ({}, {}, ""),
        ({"phase": "load"}, {}, "tenantbleed cleanup"),
        ({"stopped": "interrupted by SIGINT"}, {}, "let the run finish"),
        ({"stopped": "guards.p99: slow"}, {}, "lower --rate"),
        ({"stopped": "existing records went: raise the quota"}, {}, "what stopped the run"),
        ({"stopped": "get kept timing out"}, {}, "target.timeout"),
        ({}, {"absent": ["spans"], "unmapped": ["events"]}, 'target.absent = ["spans", "events"]'),
        ({}, {"scenarios": [ScenarioBrief(id="a", version=1, skipped="needs [ops.write]")]}, "[ops.write]"),
    ],
)
def test_a_run_that_proved_nothing_says_what_to_change(fields, brief, advice):
    state = state_of({"PASS": 1})
    report = build_report(replace(state, brief=replace(state.brief, **brief), **fields))
    assert advice in report.advice and bool(report.advice) == (report.verdict != "PASS") == bool(advice)


def test_the_commonest_advice_ends_every_format(tmp_path, capsys):
    report = build_report(state_of({"ERROR": 9}, advice={"set a = 1": 2, "set b = 2": 7}))
    write_reports(report, tmp_path)
    print_summary(report, tmp_path, None)
    assert capsys.readouterr().out.splitlines()[-1] == "Try this: set b = 2"
    assert [path.name for path in tmp_path.iterdir() if "set b = 2" not in path.read_text()] == []


@pytest.mark.parametrize(
    ("stated", "exit_code"), [(None, 3), (Reproduction(6, 0), 3), (Reproduction(10, 10), 0)]
)
def test_a_replay_file_that_was_never_seen_to_fail_cannot_pass(stated, exit_code):
    assert Replayed(stated, attempts=10, controlled=10).exit_code == exit_code
