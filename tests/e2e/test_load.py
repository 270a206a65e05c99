"""The shape of a load, and what ends or fails it. tests/bench/soak.py measures how exact the rate is."""

import pytest

from tenantbleed.model.errors import UsageError
from tests.support.runs import plan_for, run_here
from tests.support.unruly import Unruly

pytestmark = pytest.mark.slow

FEW_USERS = "[identities]\ntenants = 2\nusers = 2\n"
KNOWN = '[[known]]\nfingerprint = "{}"\nreason = "accepted"\n'


def test_open_stages_send_what_they_ask_for_and_every_request_is_counted(tmp_path):
    load = """[load]
arrivals = "poisson"
stages = [
    { shape = "ramp", duration = "0.6s", rate = 300 },
    { duration = "0.6s", rate = 300 },
    { duration = "1.8s", rate = 0 },
]
[thresholds]
search.p99 = "9s"
error_rate = 0
"""
    with Unruly() as service:
        report = run_here(plan_for(tmp_path, service, load), workers=2)
    assert (report.exit_code, report.complete) == (0, True)
    assert not any("were the limit" in warning for warning in report.warnings)
    assert report.load.seconds == 3
    assert 0.7 * 270 < report.load.requests < 1.1 * 270
    assert report.load.start_lag.count > 0
    assert report.totals.requests == len(service.arrivals)
    assert not service.records


def test_a_slow_target_shows_as_lag_dropped_work_and_a_broken_threshold(tmp_path):
    with Unruly(habit="dawdle", only="POST /v1/memories") as service:
        plan = plan_for(tmp_path, service, '[thresholds]\nwrite.p50 = "40ms"\n' + FEW_USERS)
        report = run_here(plan, rate=2000, concurrency=1, duration=1.5)
    assert (report.verdict, report.exit_code) == ("PASS", 4)
    assert report.totals.dropped > 20
    assert report.load.start_lag.max_ms > 500
    assert report.load.rate < 1000
    assert [warning for warning in report.warnings if "dropped" in warning] == report.warnings != []


def test_episodes_that_pile_up_without_being_dropped_are_owned_up_to(tmp_path):
    with Unruly(habit="dawdle", only="POST /v1/memories") as service:
        report = run_here(plan_for(tmp_path, service, FEW_USERS), rate=5000, duration=0.04)
    assert report.totals.dropped == 0
    assert any("the rate was not held" in warning for warning in report.warnings)


def test_weights_and_the_budget_shape_and_end_the_load(tmp_path):
    with Unruly() as service:
        plan = plan_for(tmp_path, service, "[load]\nweights = { tenant-isolation = 0 }\n")
        report = run_here(plan, scenarios=("tenant-isolation", "user-isolation"), max_requests=1200)
    episodes = {scenario.id: scenario.episodes["PASS"] for scenario in report.scenarios}
    assert episodes["user-isolation"] > 2 * episodes["tenant-isolation"]  # the sweep runs both
    assert 1000 < len(service.arrivals) <= 1200
    assert (report.exit_code, service.records) == (0, [])


@pytest.mark.parametrize(
    ("known", "code"), [("tenant-isolation:tenant-leak", 0), ("deletion:tenant-leak", 1)]
)
def test_only_a_finding_that_is_not_known_stops_and_fails_the_run(tmp_path, known, code):
    with Unruly("no-tenant-filter") as service:
        plan = plan_for(tmp_path, service, "[guards]\nfirst_finding = true\n" + KNOWN.format(known))
        report = run_here(plan, duration=60.0 * code)
    assert (report.exit_code, report.complete) == (code, not code)
    assert [(f.fingerprint, f.known) for f in report.findings] == [
        ("tenant-isolation:tenant-leak", None if code else "accepted")
    ]
    assert (f"known finding {known} did not show" in report.warnings) == bool(code)
    assert not service.records


def test_a_known_finding_on_another_operation_stops_the_run_and_is_the_one_replayed(tmp_path):
    known = KNOWN.format("tenant-isolation:tenant-leak") + 'ops = ["search", "list"]\n'
    with Unruly("no-tenant-filter") as service:
        report = run_here(
            plan_for(tmp_path, service, "[guards]\nfirst_finding = true\n" + known), duration=60.0
        )
    (finding,) = report.findings
    assert (report.exit_code, report.complete) == (1, False)
    assert not {finding.evidence[0].op, finding.trigger.steps[finding.trigger.shows_at].op} & {
        "search",
        "list",
    }


def test_a_known_finding_that_could_never_match_is_refused(tmp_path):
    with Unruly() as service, pytest.raises(UsageError, match="is no fingerprint"):
        run_here(plan_for(tmp_path, service, KNOWN.format("tenant-isolation:leek")))
    assert not service.arrivals


def test_a_guard_stops_the_load_on_a_target_that_is_drowning(tmp_path):
    with Unruly(habit="fail", only="POST /v1/search") as service:
        plan = plan_for(tmp_path, service, '[guards]\nerror_rate = 0.05\nwindow = "1s"\n')
        report = run_here(plan, duration=600.0)
    assert (report.exit_code, report.complete, service.records) == (3, False, [])
    assert "guards.error_rate" in report.reasons[0]
