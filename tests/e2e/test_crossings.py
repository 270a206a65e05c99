"""Whole runs that cross actions, second ids and existing records, on a service with customers' files."""

import copy

import pytest
from starlette.responses import JSONResponse

from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.attempts import replay_file
from tests.support.runs import run_here
from tests.support.service import serving
from tests.support.shelves import PLAN, Shelves

SCENARIOS = ("tenant-isolation", "cross-mutation", "planting")


def run(directory, url, service, more="", **flags):
    def customers():
        rows = (row for row in service.rows.values() if row.get("is_customers"))
        return [{key: value for key, value in row.items() if key != "is_indexed"} for row in rows]

    before = copy.deepcopy(customers())
    (plan := directory / "plan.toml").write_text(PLAN.replace("URL", url) + more)
    report = run_here(plan, scenarios=SCENARIOS, interleavings=("turns",), duration=0.0, workers=1, **flags)
    assert customers() == before
    return report


@pytest.mark.parametrize(
    ("fault", "code", "route", "slot"),
    [
        ("open-star", "tenant-mutation", "POST /files/{id}/star", "path.id"),
        ("open-copy", "tenant-leak", "POST /files/{id}/copy", "path.id"),
        ("open-origin", "tenant-leak", "GET /files/{id}/origin", "path.id"),
        ("open-sums", "tenant-leak", "GET /files/{id}/sums", "path.id"),
        ("trusts-owner", "tenant-injection", "POST /files", "body.owner"),
        ("open-put", "tenant-injection", "POST /shelves/{id}/put", "path.id"),
        ("drop-any-file", "tenant-mutation", "POST /shelves/{id}/drop", "body.file"),
        ("rename-any-file", "tenant-mutation", "POST /shelves/{id}/rename", "body.also[0].id"),
        ("digest-any-file", "tenant-leak", "POST /shelves/{id}/digest", "body.also[0].id"),
    ],
)
def test_a_finding_names_the_route_and_slot_that_the_neighbour_sent(tmp_path, fault, code, route, slot):
    service = Shelves(fault)
    with serving(service.app) as url:
        report = run(tmp_path, url, service)
    assert [(each.fingerprint.split(":")[1], each.routes, each.slot) for each in report.findings] == [
        (code, [route], slot)
    ]
    assert len(service.rows) == 2


@pytest.mark.parametrize("quirk", ["", "counts-views", "indexes-late", "marks-seen", "crashes", "is-typed"])
def test_a_correct_service_passes_with_every_route_held(tmp_path, quirk):
    service = Shelves(quirk)
    with serving(service.app) as url:
        report = run(tmp_path, url, service)
    assert (report.verdict, report.findings) == ("PASS", [])
    assert {route.route: route.reason for route in report.routes if route.state != "held"} == {}
    assert len(service.rows) == 2


@pytest.mark.parametrize(
    ("fault", "accepted"),
    [("open-mail", "POST /files/{id}/mail"), ("sends-as-owner", "POST /shelves/{id}/send")],
)
def test_an_accepted_action_whose_effect_shows_nowhere_is_not_held(tmp_path, fault, accepted):
    service = Shelves(fault)
    with serving(service.app) as url:
        report = run(tmp_path, url, service)
    [route] = [route for route in report.routes if route.state != "held"]
    assert (route.route, route.state) == (accepted, "not tested")
    assert "no read in the plan shows" in route.reason


@pytest.mark.parametrize("turn", range(3))
def test_a_count_that_is_the_owners_by_chance_is_no_leak(tmp_path, turn):
    service = Shelves("drifts")
    service.busy_turn = turn
    with serving(service.app) as url:
        report = run(tmp_path, url, service)
    assert (report.verdict, report.findings) == ("PASS", [])


def test_a_value_that_reaches_both_callers_lists_in_turn_is_no_leak(tmp_path):
    service = Shelves()
    with serving(service.app) as url:
        report = run(tmp_path, url, service, '[resources.news.ops.latest]\nrequest = "GET /news"')
    assert (report.verdict, report.findings) == ("PASS", [])


def test_a_list_that_gives_the_owners_unmarked_values_every_time_is_a_leak(tmp_path):
    service = Shelves("open-news")
    news = 'news = { request = "GET /news", slots = { "query.file" = "{file.id}" } }'
    with serving(service.app) as url:
        assert [each.slot for each in run(tmp_path, url, service, news).findings] == ["query.file"]


def test_existing_rows_that_two_tenants_list_keep_a_run_from_passing(tmp_path):
    service = Shelves("legacy")
    with serving(service.app) as url:
        report = run(tmp_path, url, service)
    assert (report.exit_code, report.findings) == (3, [])
    assert "two tenants list the same existing records" in " ".join(report.reasons)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", ["open-star", "drop-any-file", "digest-any-file", "trusts-owner", "open-origin"]
)
def test_a_crossing_shrinks_and_replays_until_it_is_fixed(tmp_path, fault):
    service = Shelves(fault)
    with serving(service.app) as url:
        [finding] = run(tmp_path, url, service, confirm=20.0).findings
        plan = load_plan(tmp_path / "plan.toml")
        assert len(finding.trigger.steps) <= 12
        assert replay_file(plan, finding.trigger, times=2).reproduced == 2
        service.quirks.clear()
        assert replay_file(plan, finding.trigger, times=2).exit_code == 0


def test_a_list_of_everyones_files_is_no_sign_that_an_update_changed_anothers(tmp_path):
    class ListsAll(Shelves):
        async def _serve(self, request):
            if (request.method, request.url.path) != ("GET", "/files"):
                return await super()._serve(request)
            return JSONResponse(
                {"items": [self._shown(r) for r in self.rows.values() if r["kind"] == "files"]}
            )

        def _act(self, method, user, record_id, action, body):
            if action == "star" and (row := self._find(record_id, user, "")):
                row |= {"text": body.get("text", row["text"]), "starred": body.get("like")}
                return 200, {}
            return super()._act(method, user, record_id, action, body)

    service = ListsAll()
    more = '\n[resources.file.ops.update]\nrequest = "POST /files/{id}/star"\njson = { text = "{content}" }\n'
    with serving(service.app) as url:
        report = run(tmp_path, url, service, more + 'slots = { "body.like" = "{id}" }')
    assert {each.fingerprint.split(":")[1] for each in report.findings} == {"tenant-leak"}


def test_a_second_list_that_leaks_is_not_blamed_on_the_changes_before_it(tmp_path):
    class ShowsRecent(Shelves):
        async def _serve(self, request):
            if request.path_params["kind"] != "recent":
                return await super()._serve(request)
            return JSONResponse([row["text"] for row in self.rows.values() if row["kind"] == "files"])

    service, more = ShowsRecent("open-star"), '\n[resources.file.ops.recent]\nrequest = "GET /recent"\n'
    with serving(service.app) as url:
        report = run(tmp_path, url, service, more)
    routes = {route for each in report.findings for route in each.routes}
    assert routes == {"GET /recent", "POST /files/{id}/star"}
