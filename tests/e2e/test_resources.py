"""Whole runs on plans with resources: a leak is found on its route, and a correct service passes."""

import pytest

from tests.support.customer_store import serving
from tests.support.folder_store import FolderStore, Habits
from tests.support.runs import run_here

QUICK = {"duration": 0.0, "workers": 1, "interleavings": ("turns",)}
SCENARIOS = ("tenant-isolation", "user-isolation", "cross-mutation")
PAGES = "/folders/{folder.id}/pages"


def routes_that(state, report):
    return {route.route.partition("?")[0] for route in report.routes if route.state == state}


@pytest.mark.parametrize(
    "habits",
    [
        Habits(refusal=403, ignores=True),
        Habits(ids="parent", skew=20, refusal=200, tenant_keys=True),
        Habits(ids="service", refusal=422, cascades=False),
    ],
    ids=["ignores-borrowed-ids", "tenant-keys", "refuses-with-422"],
)
def test_an_awkward_but_correct_service_passes(tmp_path, habits):
    with serving(FolderStore(habits)) as store:
        # Where ids are numbered apart no neighbour's change is sent, as it might reach a customer's record.
        scenarios = SCENARIOS[:2] if habits.ids == "parent" else SCENARIOS
        report = run_here(store.plan(tmp_path), scenarios=scenarios, **QUICK)
    assert (report.verdict, report.totals.errors, report.unscoped) == ("PASS", 0, [])
    assert routes_that("held", report) >= {"GET /orgs/{tenant}/members", f"GET {PAGES}"}
    assert (f"DELETE {PAGES}/{{id}}" in routes_that("held", report)) == (habits.ids != "parent")
    assert "GET /orgs/{tenant}/catalogue" in routes_that("not tested", report)
    assert not store.harm and not store.left


@pytest.mark.parametrize(
    ("fault", "resource", "fingerprint", "route"),
    [
        ("open-list", "page", "tenant-isolation:tenant-leak:page.list", f"GET {PAGES}"),
        ("open-list", "draft", "user-isolation:user-leak:draft.list", f"GET {PAGES}"),
        ("open-delete", "page", "cross-mutation:tenant-mutation:page.delete", f"DELETE {PAGES}/{{id}}"),
        (
            "open-members",
            "members",
            "tenant-isolation:tenant-leak:members.list",
            "GET /orgs/{tenant}/members",
        ),
    ],
)
def test_a_trusted_id_is_found_on_its_route(tmp_path, fault, resource, fingerprint, route):
    scenarios = (fingerprint.partition(":")[0],)
    with serving(FolderStore(Habits(ids="service", fault=fault))) as store:
        report = run_here(store.plan(tmp_path), scenarios=scenarios, resources=(resource,), **QUICK)
    assert fingerprint in [finding.fingerprint for finding in report.findings]
    assert routes_that("leaked", report) == {route}
    assert not store.harm and not store.left
