"""Known findings, hypotheses, and which findings read as one problem."""

import json
import re

import pytest
from msgspec.structs import replace

from tenantbleed.coordinator.settings import first_state
from tenantbleed.model.brief import RouteBrief
from tenantbleed.model.episodes import Fixture, Principal, Step
from tenantbleed.model.findings import Evidence, Example, split_fingerprint
from tenantbleed.model.replay_file import Reproduction
from tenantbleed.model.tally import FindingTally, ScenarioTally
from tenantbleed.plan.loading import load_plan
from tenantbleed.report.building import build_report
from tenantbleed.report.compare import compare_reports
from tenantbleed.report.defects import defects_of
from tenantbleed.report.html import render_html
from tenantbleed.report.junit import render_junit
from tenantbleed.report.live import LiveView
from tenantbleed.report.sarif import render_sarif
from tenantbleed.report.terminal import print_summary
from tenantbleed.scenarios.catalogue import KINDS
from tenantbleed.scenarios.schedule import Schedule
from tests.support.notes_service import notes_plan
from tests.support.reports import HOLD, PROBE, STORE, replay_of
from tests.support.watching import new_state

LEAK = "tenant-isolation:tenant-leak"
PLAIN = (STORE, PROBE)
LARGE = (STORE, Step(0, "search", "nothing", 0, disturbance="large-body"), PROBE)
LOOKALIKES = (Principal(0, 0, lookalike=1), Principal(1, 0, lookalike=1))


def planned_state(tmp_path, extra):
    plan = load_plan(notes_plan(tmp_path, "http://staging.example.test", extra=extra), {})
    return first_state(plan, Schedule(plan, 1))


def add(state, fingerprint, *ops, steps=None, owner="", reader="", part=None, slot="", **fields):
    scenario, code, op = split_fingerprint(fingerprint)
    ops = ops or (op or "search",)
    examples = [
        Example(
            serial=0,
            episode=replay_of().episode(),
            step=0,
            at=0,
            owner=owner,
            reader=reader,
            evidence=Evidence(
                op=each, status=200, request=f"GET /via-{each}\nX-Key: ***", part=part, slot=slot
            ),
        )
        for each in ops
    ]
    seen = len(state.tally.findings)
    state.tally.findings[fingerprint] = FindingTally(
        KINDS[code].boundary, seen, seen, len(ops), ops=dict.fromkeys(ops, 1), examples=examples
    )
    if steps:
        shows_at = next(index for index, step in enumerate(steps) if step.expect == "probe")
        steps = [replace(step, op=ops[0]) if step.expect == "probe" else step for step in steps]
        fields = {"shrunk": True, "primed": False, "reproduces": Reproduction(10, 10)} | fields
        state.replays[fingerprint] = replay_of(
            *steps, scenario=scenario, code=code, shows_at=shows_at, **fields
        )
    return state


def summary(report, tmp_path, capsys):
    print_summary(report, tmp_path, None)
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("entry", "ops", "fails"),
    [
        ('ops = ["list"]', ["list"], False),
        ('ops = ["list"]', ["list", "get"], True),
        ("", ["list", "get"], False),
    ],
)
def test_a_known_finding_is_accepted_only_on_its_operations(tmp_path, entry, ops, fails):
    state = planned_state(tmp_path, f'[[known]]\nfingerprint = "{LEAK}"\nreason = "old"\n{entry}')
    report = build_report(add(state, LEAK, *ops))
    (finding,) = report.findings
    assert (report.exit_code == 1, finding.known is None) == (fails, fails)
    assert (b"<failure" in render_junit(report)) == fails
    assert bool(json.loads(render_sarif(report))["runs"][0]["results"][0]["suppressions"]) != fails
    assert any('ops = ["get", "list"]' in warning for warning in report.warnings) == (not entry)
    if fails:
        assert (finding.evidence[0].op, finding.routes) == ("get", ["GET /notes/{id}", "GET /notes"])


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [(["list"], ["list", "get"], {LEAK: ["get"]}), (["list", "get"], ["get"], {}), (["list"], ["list"], {})],
)
def test_compare_fails_on_a_leak_through_another_operation(before, after, new):
    comparison = compare_reports(*(build_report(add(new_state(), LEAK, *ops)) for ops in (before, after)))
    assert (comparison.new_failure, comparison.scenarios[0].new_ops) == (bool(new), new)


def test_every_format_names_the_route_and_shows_the_request(tmp_path, capsys):
    report = build_report(add(planned_state(tmp_path, ""), LEAK, "get", part="title"))
    texts = [render(report).decode() for render in (render_html, render_junit, render_sarif)]
    for text in (summary(report, tmp_path, capsys), *texts):
        assert all(each in text for each in ("GET /notes/{", "GET /via-get", "X-Key: ***", "title came back"))


def test_a_leak_in_set_up_has_its_route_and_no_replay(tmp_path):
    state = planned_state(tmp_path, '[[setup.user]]\nrequest = "POST /users/{user}"')
    (finding,) = build_report(add(state, LEAK, "setup.user[0]")).findings
    assert (finding.routes, finding.replay, finding.cause) == (["POST /users/{user}"], None, "")
    assert "shrink" not in finding.remedy


@pytest.mark.parametrize(
    ("steps", "fields", "cause"),
    [
        (PLAIN, {}, "filter"),
        (PLAIN, {"primed": True}, "cache"),
        (PLAIN, {"primed": None}, ""),
        (PLAIN, {"shrunk": False}, ""),
        (PLAIN, {"reproduces": Reproduction(6, 0)}, ""),
        (HOLD, {}, "hold"),
        (HOLD, {"shrunk": False}, ""),
        ((STORE, replace(PROBE, via_owner=True)), {}, "borrowed-id"),
        ((STORE, Step(0, "delete", "remove", 0), PROBE), {}, "after-delete"),
    ],
)
def test_a_cause_is_named_only_where_the_steps_establish_it(steps, fields, cause):
    (finding,) = build_report(add(new_state(), LEAK, steps=steps, **fields)).findings
    assert (finding.cause, "not established" in finding.hypothesis) == (cause, not cause)
    assert ("filter" in finding.hypothesis) == (cause == "filter")


BORROWED = (STORE, replace(PROBE, borrows=("project",)))


@pytest.mark.parametrize(
    ("first", "second", "op", "fields", "is_one"),
    [
        (HOLD, "b:user-leak", "get", {"steps": HOLD}, True),
        (HOLD, "b:user-leak", "get", {"steps": HOLD, "shrunk": False}, False),
        (HOLD, "b:stale-get", "get", {"steps": HOLD}, False),
        (HOLD, "b:user-leak", "search", {"steps": PLAIN}, False),
        (PLAIN, "b:tenant-leak", "search", {"steps": HOLD}, True),
        (PLAIN, "b:tenant-leak", "search", {}, True),
        (PLAIN, "b:user-leak", "search", {"steps": PLAIN}, True),
        (PLAIN, "b:user-leak", "search", {"steps": PLAIN, "primed": True}, False),
        (PLAIN, "b:tenant-inference", "search", {}, True),
        (PLAIN, "b:stale-search", "search", {}, False),
        (PLAIN, "b:tenant-leak", "get", {"steps": PLAIN}, False),
        (PLAIN, "b:tenant-leak", "get", {}, False),
        (PLAIN, "b:tenant-leak", "search", {"steps": PLAIN, "cast": LOOKALIKES}, True),
        (PLAIN, "b:tenant-leak", "get", {"steps": PLAIN, "cast": LOOKALIKES}, False),
    ],
)
def test_findings_are_one_defect_if_they_share_a_route_or_a_service_wide_cause(
    first, second, op, fields, is_one
):
    state = add(add(new_state(), "a:tenant-leak", steps=first), second, op, **fields)
    assert len(problems(state)) == (1 if is_one else 2)


@pytest.mark.parametrize(
    ("slot", "defects"), [("body.file", 1), ("", 1), ("body", 1), ("path.id, body.file", 1), ("path.id", 2)]
)
def test_each_slot_of_a_route_is_a_defect_of_its_own(tmp_path, capsys, slot, defects):
    state = new_state(routes={"base.add": ["POST /bases/{id}/add"]})
    add(state, "a:tenant-leak:base.add", steps=BORROWED, slot="body.file")
    report = build_report(add(state, "b:tenant-mutation:base.add", slot=slot))
    assert (report.findings[0].slot, len(defects_of(report.findings))) == ("body.file", defects)
    assert "POST /bases/{id}/add in body.file: tenant-leak" in summary(report, tmp_path, capsys)


@pytest.mark.parametrize(("source", "slot"), [(None, ""), (7, "query.user")])
def test_a_finding_has_no_slot_only_if_its_own_episode_borrowed_nothing(source, slot):
    state = add(new_state(), LEAK, "list", "list", slot="query.user")
    plain = state.tally.findings[LEAK].examples[1]
    plain.evidence.slot, plain.source = "", source
    assert build_report(state).findings[0].slot == slot


def test_a_context_leak_is_told_once_and_hides_nothing(tmp_path, capsys):
    state = new_state()
    for name in ("a:anonymous-leak", "b:tenant-leak", "c:tenant-leak", "b:user-leak", "d:user-leak"):
        add(state, name, steps=LARGE)
    for name in ("b:record-lost", "e:tenant-mutation"):
        add(state, name, "get", steps=PLAIN, shrunk=False, reproduces=Reproduction(6, 0))
    report = build_report(state)
    text = summary(report, tmp_path, capsys)
    assert text.startswith("FAIL: 3 findings (2 critical, 1 high)")
    assert text.count("Hypothesis") == render_html(report).count(b"<article") == 3
    assert all(name in text for name in state.tally.findings)
    assert "3. high      get: record-lost (not reproduced)" in text
    may_be_evictions = {f.fingerprint for f in report.findings if "target.forgets = true" in f.remedy}
    assert may_be_evictions == {"b:record-lost", "e:tenant-mutation"}


def test_each_of_many_defects_has_one_line(tmp_path, capsys):
    state = new_state(routes={f"r{n}.get": [f"GET /r{n}"] for n in range(100)})
    for n in range(100):
        for scenario in "ab":
            add(state, f"{scenario}:{'tenant' if n % 2 else 'user'}-leak:r{n}.get", steps=PLAIN)
    lines = re.findall(r"(?m)^ *\d+\. (\w+) +GET /r(\d+): ", summary(build_report(state), tmp_path, capsys))
    assert [severity for severity, _ in lines] == ["critical"] * 50 + ["high"] * 50
    assert {int(n) for _, n in lines} == set(range(100))


@pytest.mark.parametrize(("get_holds", "defects"), [(False, 2), (True, 3)])
def test_a_kind_of_record_that_everyone_sees_is_one_defect(get_holds, defects):
    leaking = {"tag.export": ["GET /tags/{id}/export"], "tag.list": ["GET /tags"]}
    state = new_state(routes=leaking, listed_routes=[RouteBrief("GET /tags/{id}", ops=["tag.get"])])
    state.tally.scenarios["a"] = ScenarioTally(controlled={"tenant tag.get": 5} if get_holds else {})
    for op in leaking:
        add(state, f"a:tenant-leak:{op}", steps=PLAIN)
    add(state, "b:tenant-mutation:tag.delete")
    found = defects_of(build_report(state).findings)
    assert len(found) == defects
    assert ("Every read shows" in found[0].lead.hypothesis, len(found[0].routes)) == (
        not get_holds,
        2 - get_holds,
    )


@pytest.mark.parametrize(("reader", "blamed"), [("Acme, user cy", True), ("globex, user di", False)])
def test_a_finding_between_near_twins_names_their_rows(tmp_path, capsys, reader, blamed):
    (tmp_path / "accounts.csv").write_text("tenant,user\nacme,ann\nAcme,bob\nAcme,cy\nglobex,di\n")
    state = planned_state(tmp_path, '[identities]\nfile = "accounts.csv"')
    LiveView().update(state)
    assert "line 3" in capsys.readouterr().err
    add(
        state,
        LEAK,
        steps=PLAIN,
        owner="tenant acme, user ann, no session",
        reader=f"tenant {reader}, no session",
    )
    report = build_report(state)
    assert "line 3" in report.warnings[0]
    assert all(row in report.findings[0].hypothesis for row in ("line 2", "line 3")) == blamed


BLEED, INJECTION = "context-bleed:tenant-leak", "planting:tenant-injection"
PLANTED = (Fixture(0), Fixture(1, target=0))
PLANT = Step(1, "write", "store", 1, carries=1, claims="body")
OTHERS_WRITE, OTHERS_DELETE = replace(PLANT, claims=None), Step(1, "delete", "remove", 1)


def shown_by(state, fingerprint, op, *steps, at, fixtures=PLANTED, reproduced=10):
    scenario, code, _ = split_fingerprint(fingerprint)
    file = add(state, fingerprint, op).replays[fingerprint] = replay_of(
        *steps,
        scenario=scenario,
        code=code,
        fixtures=fixtures,
        shows_at=at,
        shrunk=bool(reproduced),
        primed=False,
        reproduces=Reproduction(10, reproduced),
    )
    state.tally.findings[fingerprint].examples[0].episode = file.episode()


def problems(state):
    found = defects_of(build_report(state).findings)
    return {each.lead.fingerprint: [echo.fingerprint for echo in each.echoes] for each in found}


@pytest.mark.parametrize(
    ("fixtures", "reproduced"), [(PLANTED, 10), (PLANTED, 0), ((Fixture(0), Fixture(1)), 10)]
)
def test_a_planted_record_on_a_correct_list_is_the_planting_itself(fixtures, reproduced):
    routes = {"write": ["POST /notes"], "list": ["GET /notes"]}
    state = new_state(routes=routes, listed_routes=[RouteBrief(routes[op][0], ops=[op]) for op in routes])
    read, is_planted = Step(0, "list", "nothing", 1), fixtures is PLANTED
    shown_by(state, BLEED, "list", OTHERS_WRITE, read, at=1, fixtures=fixtures, reproduced=reproduced)
    shown_by(state, INJECTION, "write", STORE, PLANT, read, at=2)
    assert problems(state) == ({INJECTION: [BLEED]} if is_planted else {INJECTION: [], BLEED: []})
    report = build_report(state)
    blamed = {route for finding in report.findings for route in finding.routes}
    assert blamed == {each.route for each in report.routes if each.state == "leaked"}
    assert ("GET /notes" in blamed) != is_planted


@pytest.mark.parametrize(
    ("later", "cause"), [((OTHERS_WRITE, OTHERS_DELETE), "after-delete"), ((), "filter")]
)
def test_a_delete_at_the_end_of_the_steps_comes_before_the_next_attempt(later, cause):
    state, read = new_state(), Step(0, "history", "find", 0)
    shown_by(state, BLEED, "history", STORE, read, *later, at=1, fixtures=(Fixture(0), Fixture(1)))
    assert build_report(state).findings[0].cause == cause


@pytest.mark.parametrize(("op", "is_one"), [("get", True), ("list", False)])
def test_getting_the_twins_record_by_ones_own_id_is_the_collision_itself(op, is_one):
    state, twins = new_state(), (Fixture(0, shares="name"), Fixture(1, shares="name"))
    leak, overwrite = "write-collision:tenant-leak", "write-collision:tenant-overwrite"
    shown_by(state, leak, op, STORE, OTHERS_WRITE, Step(0, op, "find", 0), at=2, fixtures=twins)
    shown_by(state, overwrite, "write", STORE, OTHERS_WRITE, Step(0, "get", "keep", 0), at=2, fixtures=twins)
    assert problems(state) == ({overwrite: [leak]} if is_one else {overwrite: [], leak: []})
