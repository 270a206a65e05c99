"""Routes' states come from the ledger, and too few held routes keep a run from passing."""

import pytest

from tenantbleed.model.obligations import Entry
from tenantbleed.model.tally import ScenarioTally
from tenantbleed.records.permits import NOT_UNIQUE
from tenantbleed.report.building import build_report
from tenantbleed.report.routes import tested_of as counts_of
from tests.report.test_routes import state_of

UNSEEN = Entry("unproven", "SKIPPED", "its effect shows nowhere")
UNSAFE = Entry("waived", "SKIPPED", NOT_UNIQUE)
FAILED = Entry("unproven", "ERROR", "update: status 500")
MOST = ("get", "list", "search", "write", "update")


def with_gaps(state, **gaps):
    next(iter(state.tally.scenarios.values())).gaps.update(gaps)
    return state


def route_of(report, name):
    return next(route for route in report.routes if route.route == name)


@pytest.mark.parametrize(
    ("gap", "state", "exit_code"), [(UNSEEN, "not tested", 0), (UNSAFE, "held", 0), (FAILED, "not tested", 3)]
)
def test_a_route_is_held_only_if_its_other_slots_are_held_or_waived(tmp_path, gap, state, exit_code):
    report = build_report(with_gaps(state_of(tmp_path, *MOST), **{"tenant update body.folder": gap}))
    route = route_of(report, "PUT /notes/{id}")
    assert (route.state, report.exit_code) == (state, exit_code)
    assert ("body.folder" in route.reason and gap.reason in route.reason) == (state != "held")


def test_what_one_scenario_could_not_show_another_may(tmp_path):
    state = state_of(tmp_path, *MOST)
    state.tally.scenarios["inference"] = ScenarioTally(gaps={"tenant search": UNSEEN})
    assert route_of(build_report(state), "GET /search").state == "held"


def test_a_slot_that_a_short_run_never_crossed_leaves_its_route_untested(tmp_path):
    state = state_of(tmp_path, *MOST)
    state.brief.sweep_episodes, state.brief.scenarios[0].crossings = 9, ["tenant update body.folder"]
    assert "the run ended first" in route_of(build_report(state), "PUT /notes/{id}").reason


def test_under_half_of_the_routes_in_scope_is_no_pass_by_default(tmp_path):
    report = build_report(state_of(tmp_path, "get", "list"))
    assert (report.verdict, report.exit_code) == ("INCONCLUSIVE", 4)
    assert "thresholds.routes = 0.28" in report.reasons[0]
    accepted = state_of(tmp_path, "get", "list", extra="[thresholds]\nroutes = 0.28")
    assert build_report(accepted).exit_code == 0


@pytest.mark.parametrize(("table", "in_scope"), [("withheld", 6), ("forbidden", 6), ("failed", 7)])
def test_the_plans_untested_routes_keep_their_reasons(tmp_path, table, in_scope):
    report = build_report(state_of(tmp_path, *MOST, extra=f'[untested.{table}]\n"GET /export" = "its own"'))
    assert route_of(report, "GET /export").reason == "its own"
    assert counts_of(report.routes) == (5, in_scope)


def test_an_untested_route_that_the_file_lacks_counts_too(tmp_path):
    report = build_report(state_of(tmp_path, *MOST, extra='[untested.failed]\n"MUTATION pin" = "status 500"'))
    assert counts_of(report.routes) == (5, 8)


def test_a_route_that_was_only_ever_withheld_is_out_of_scope(tmp_path):
    report = build_report(with_gaps(state_of(tmp_path, *MOST), **{"tenant delete": UNSAFE}))
    assert route_of(report, "DELETE /notes/{id}").reason == UNSAFE.reason
    assert counts_of(report.routes) == (5, 6)


def test_an_endpoint_that_only_carries_graphql_fields_is_no_route(tmp_path):
    field = 'request = "POST /graphql"\ngraphql = "query notes { notes { id text } }"\nrecords = "data.notes"'
    report = build_report(state_of(tmp_path, described={"/graphql": ["post"]}, list=field))
    routes = {route.route for route in report.routes}
    assert "QUERY notes" in routes and "POST /graphql" not in routes
