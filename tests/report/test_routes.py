import json

import pytest
from msgspec.structs import replace

from tenantbleed.coordinator.settings import first_state
from tenantbleed.model.tally import FindingTally, ScenarioTally, Tally
from tenantbleed.plan.loading import load_plan
from tenantbleed.report import words
from tenantbleed.report.building import build_report
from tenantbleed.report.compare import compare_reports
from tenantbleed.report.html import render_html
from tenantbleed.report.metrics.families import Snapshot
from tenantbleed.report.route_listing import list_routes
from tenantbleed.scenarios.schedule import Schedule
from tests.support.notes_service import BY_HEADERS, BY_JOB, notes_plan
from tests.support.watching import new_state, total

HOST = "https://staging.example.test"
DESCRIBED = {
    "/notes": ["get", "post"],
    "/notes/{note_id}": ["get", "put", "delete"],
    "/search": ["get"],
    "/export": ["get"],
    "/health": ["get"],
}


@pytest.mark.parametrize(
    ("url", "planned", "described", "matches"),
    [
        (HOST, "GET /pages/{page.id}?full={x}", "GET /pages/{page_id}", True),
        (HOST, "get /pages/", "GET /pages", True),
        (f"{HOST}/api/v1", "GET /pages", "GET /pages", True),
        (f"{HOST}/api/v1/", "GET /pages", "GET /api/v1/pages", True),
        (HOST, "GET /api/v1/pages", "GET /pages", True),
        (f"{HOST}/api", "GET /v1/pages", "GET /pages", True),
        (f"{HOST}/api", f"GET {HOST}/pages", "GET /pages", True),
        (HOST, "GET /tables/notes/rows", "GET /tables/{table}/rows", True),
        (HOST, "GET /pages/{id}", "DELETE /pages/{id}", False),
        (HOST, "GET /pages/{id}", "GET /pages/recent", False),
        (HOST, "GET /pages/{id}", "GET /pages", False),
        (HOST, "GET /pages/{id}", "GET /{owner}/{repo}", False),
    ],
)
def test_a_route_is_matched_however_it_is_spelt(url, planned, described, matches):
    listed = list_routes({"get": [planned]}, [described], [], url)
    assert [(route.ops, route.described) for route in listed] == (
        [(["get"], True)] if matches else [(["get"], False), ([], True)]
    )


def test_a_nested_route_is_not_taken_for_a_shorter_one():
    planned = {"a": ["GET /orgs/{org}/pages"], "b": ["GET /orgs/{org}"]}
    listed = list_routes(planned, ["GET /pages", "GET /orgs/{id}/pages", "GET /orgs/{id}"], [], HOST)
    assert [route.route for route in listed if not route.ops] == ["GET /pages"]


def test_one_public_page_does_not_make_its_whole_route_public():
    listed = list_routes({}, ["GET /pages/{id}"], ["GET /pages/about"], HOST)
    assert {route.route: route.public for route in listed} == {
        "GET /pages/{id}": False,
        "GET /pages/about": True,
    }


def state_of(tmp_path, *held, described=DESCRIBED, extra="", **ops):
    paths = {path: {method: {} for method in methods} for path, methods in described.items()}
    (tmp_path / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    target = f'{BY_HEADERS}\nopenapi = "api.json"\npublic = ["GET /health"]'
    plan = load_plan(notes_plan(tmp_path, f"{HOST}/v1", target=target, extra=extra, **ops), {})
    state = first_state(plan, Schedule(plan, 1))
    state.phase, state.brief.sweep_episodes = "done", 0
    state.brief.scenarios = [replace(state.brief.scenarios[0], ops=[], boundaries=[], interleavings=[])]
    controlled = {f"tenant {op}": 3 for op in held} | {"none update": 5}
    state.tally.scenarios[state.brief.scenarios[0].id] = ScenarioTally({"PASS": 1}, controlled=controlled)
    return state


def test_a_role_that_is_part_of_a_path_does_not_hide_its_route(tmp_path):
    accounts = '[{ tenant = "a", user = "a", role = "note" }, { tenant = "b", user = "b", role = "note" }]'
    report = build_report(state_of(tmp_path, "list", extra=f"[identities]\naccounts = {accounts}"))
    assert all(route.described for route in report.routes)


def test_every_route_of_the_file_has_a_state(tmp_path):
    state = state_of(tmp_path, "get", "list", "write", write=BY_JOB)
    state.tally.findings["tenant-isolation:tenant-leak"] = FindingTally("tenant", 0, 0, 2, ops={"list": 2})
    report = build_report(state)
    assert {route.route: (route.state, route.probes) for route in report.routes} == {
        "POST /jobs": ("held", 3),
        "GET /jobs/{job}": ("held", 3),
        "GET /notes/{id}": ("held", 3),
        "GET /notes": ("leaked", 3),
        "GET /search": ("not tested", 0),
        "PUT /notes/{id}": ("not tested", 0),
        "DELETE /notes/{id}": ("not tested", 0),
        "POST /notes": ("not tested", 0),
        "GET /export": ("not tested", 0),
        "GET /health": ("public", 0),
    }
    assert all(("target.public" in each.reason) == (each.state == "not tested") for each in report.routes)
    assert all(route.route in render_html(report).decode() for route in report.routes)
    metrics = Snapshot(state).text().decode()
    assert total(metrics, "routes", state="not tested") == 5
    assert total(metrics, "route_leaks_total", route="GET /notes") == total(metrics, "route_leaks_total") == 2
    assert total(metrics, "route_probes_total", route="GET /notes/{id}") == 3


@pytest.mark.parametrize(("least", "exit_code"), [(0.4, 0), (0.5, 4)])
def test_the_verdict_and_the_threshold_count_routes_that_are_not_public(tmp_path, least, exit_code):
    report = build_report(
        state_of(tmp_path, "get", "list", "search", extra=f"[thresholds]\nroutes = {least}")
    )
    assert report.exit_code == exit_code
    assert report.verdict == ("INCONCLUSIVE" if exit_code else "PASS")
    assert "3 of 7 routes" in words.headline(report)


@pytest.mark.parametrize(
    ("held", "changes", "regressions"),
    [
        (["get", "search"], {}, []),
        (["get", "search"], {"search": 'request = "GET /search?q={query}"'}, []),
        (["get"], {}, ["GET /search"]),
        (["get"], {"search": None}, ["GET /search"]),
        (["get"], {"search": None, "described": {"/notes/{id}": ["get"]}}, []),
    ],
    ids=["same", "respelt", "unprobed", "unplanned", "retired"],
)
def test_a_held_route_that_is_no_longer_tested_is_a_regression(tmp_path, held, changes, regressions):
    base, head = state_of(tmp_path, "get", "search"), state_of(tmp_path, *held, **changes)
    comparison = compare_reports(build_report(base), build_report(head))
    assert [change.route for change in comparison.routes if change.regression] == regressions
    assert comparison.new_failure == bool(regressions)


def test_a_thousand_routes_each_keep_their_counts():
    planned = {f"r{n}.get": [f"GET /api/r{n}/{{id}}"] for n in range(1000)}
    described = [f"GET /r{n}/{{key}}" for n in range(1000)]
    state = new_state(listed_routes=list_routes(planned, described, [], HOST))
    boundaries = ("tenant", "user", "session", "anonymous", "none")
    controlled = {f"{boundary} {op}": 1 for op in planned for boundary in boundaries}
    state.tally.add(Tally(scenarios={"tenant-isolation": ScenarioTally(controlled=controlled)}))
    assert [(route.state, route.probes) for route in build_report(state).routes] == [("held", 4)] * 1000
