"""Known findings, hypotheses, and which findings read as one problem."""

import json

import pytest
from msgspec.structs import replace

from tenantbleed.coordinator.settings import first_state
from tenantbleed.model.episodes import Fixture, Principal, Step
from tenantbleed.model.findings import Evidence, Example, split_fingerprint
from tenantbleed.model.replay_file import Reproduction
from tenantbleed.model.tally import FindingTally
from tenantbleed.plan.loading import load_plan
from tenantbleed.report.building import build_report
from tenantbleed.report.compare import compare_reports
from tenantbleed.report.grouping import grouped
from tenantbleed.report.html import render_html
from tenantbleed.report.junit import render_junit
from tenantbleed.report.live import LiveView
from tenantbleed.report.sarif import render_sarif
from tenantbleed.report.terminal import print_summary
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


def add(state, fingerprint, *ops, steps=None, owner="", reader="", part=None, **fields):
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
            evidence=Evidence(op=each, status=200, request=f"GET /via-{each}\nX-Key: ***", part=part),
        )
        for each in ops
    ]
    seen = len(state.tally.findings)
    state.tally.findings[fingerprint] = FindingTally(
        "tenant", seen, seen, len(ops), ops=dict.fromkeys(ops, 1), examples=examples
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


@pytest.mark.parametrize(
    ("first", "second", "op", "fields", "folds"),
    [
        (HOLD, "b:user-leak", "get", {"steps": HOLD}, True),
        (HOLD, "b:user-leak", "get", {"steps": HOLD, "shrunk": False}, False),
        (HOLD, "b:stale-get", "get", {"steps": HOLD}, False),
        (HOLD, "b:tenant-leak", "search", {"steps": PLAIN}, False),
        (PLAIN, "b:tenant-leak", "search", {"steps": PLAIN}, True),
        (PLAIN, "b:tenant-leak", "get", {"steps": PLAIN}, False),
        (PLAIN, "b:user-leak", "search", {"steps": PLAIN}, False),
        (PLAIN, "b:tenant-leak", "search", {"steps": PLAIN, "cast": LOOKALIKES}, True),
        (PLAIN, "b:tenant-leak", "get", {"steps": PLAIN, "cast": LOOKALIKES}, False),
        (PLAIN, "b:user-leak", "search", {"steps": PLAIN, "cast": LOOKALIKES}, False),
    ],
)
def test_a_finding_folds_only_if_its_own_steps_show_the_same_cause(first, second, op, fields, folds):
    state = add(add(new_state(), "a:tenant-leak", steps=first), second, op, **fields)
    assert [each.same_as for each in build_report(state).findings] == [
        None,
        "a:tenant-leak" if folds else None,
    ]


def test_a_context_leak_and_its_aftermath_read_as_one_problem(tmp_path, capsys):
    state = new_state()
    for name in ("a:anonymous-leak", "b:tenant-leak", "c:tenant-leak", "b:user-leak", "d:user-leak"):
        add(state, name, steps=LARGE)
    for name in ("b:record-lost", "e:tenant-mutation"):
        add(state, name, "get", steps=PLAIN, shrunk=False, reproduces=Reproduction(6, 0))
    report = build_report(state)
    text = summary(report, tmp_path, capsys)
    assert text.startswith("FAIL: 1 cause behind 5 of 7 findings")
    assert text.count("Hypothesis") == render_html(report).count(b"<article") == 1
    assert all(name in text for name in state.tally.findings)
    may_be_evictions = {f.fingerprint for f in report.findings if "target.forgets = true" in f.remedy}
    assert may_be_evictions == {"b:record-lost", "e:tenant-mutation"}


def test_one_kind_of_cause_on_many_routes_is_told_once(tmp_path, capsys):
    state = new_state(routes={f"r{n}.get": [f"GET /r{n}"] for n in range(100)})
    for n in range(100):
        for scenario in "ab":
            add(state, f"{scenario}:tenant-leak:r{n}.get", steps=PLAIN)
    report = build_report(state)
    text = summary(report, tmp_path, capsys)
    assert sum(each.same_as is None for each in report.findings) == 100
    assert text.count("Hypothesis") == 1 and "GET /r20" in text and len(text.splitlines()) < 90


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
    add(state, fingerprint, op).replays[fingerprint] = replay_of(
        *steps,
        scenario=scenario,
        code=code,
        fixtures=fixtures,
        shows_at=at,
        shrunk=bool(reproduced),
        primed=False,
        reproduces=Reproduction(10, reproduced),
    )


def problems(state):
    groups, unexplained = grouped(build_report(state).findings)
    told = {group.lead.fingerprint: [each.fingerprint for each in group.same] for group in groups}
    return told, [each.fingerprint for each in unexplained]


@pytest.mark.parametrize(
    ("write", "reproduced", "expected"),
    [
        (PLANT, 10, ({INJECTION: [BLEED]}, [])),
        (PLANT, 0, ({INJECTION: []}, [BLEED])),
        (OTHERS_WRITE, 10, ({INJECTION: [], BLEED: []}, [])),
        (replace(PLANT, op="update", expect="revise"), 10, ({INJECTION: [], BLEED: []}, [])),
    ],
)
def test_a_leak_folds_into_a_planting_only_if_its_own_steps_plant(write, reproduced, expected):
    state, read = new_state(), Step(0, "list", "nothing", 1)
    shown_by(state, BLEED, "list", write, read, at=1, reproduced=reproduced)
    shown_by(state, INJECTION, "write", STORE, PLANT, read, at=2)
    assert problems(state) == expected


@pytest.mark.parametrize(
    ("later", "expected"), [((OTHERS_WRITE, OTHERS_DELETE), {LEAK: [BLEED]}), ((), {LEAK: [], BLEED: []})]
)
def test_a_reused_id_is_one_problem_whichever_caller_comes_first(later, expected):
    state, read, own = new_state(), Step(0, "history", "find", 0), (Fixture(0), Fixture(1))
    shown_by(state, BLEED, "history", STORE, read, *later, at=1, fixtures=own)
    shown_by(state, LEAK, "history", OTHERS_WRITE, OTHERS_DELETE, STORE, read, at=3, fixtures=own)
    assert problems(state) == (expected, [])


@pytest.mark.parametrize(("op", "is_one"), [("get", True), ("list", False)])
def test_getting_the_twins_record_by_ones_own_id_is_the_collision_itself(op, is_one):
    state, twins = new_state(), (Fixture(0, shares="name"), Fixture(1, shares="name"))
    leak, overwrite = "write-collision:tenant-leak", "write-collision:tenant-overwrite"
    shown_by(state, leak, op, STORE, OTHERS_WRITE, Step(0, op, "find", 0), at=2, fixtures=twins)
    shown_by(state, overwrite, "write", STORE, OTHERS_WRITE, Step(0, "get", "keep", 0), at=2, fixtures=twins)
    assert problems(state)[0] == ({overwrite: [leak]} if is_one else {overwrite: [], leak: []})
