"""PocketBase, with each rule of five nested collections loosened in turn."""

import shutil

import pytest

from tests.real import servers
from tests.real.pocketbase import COLLECTIONS, pocketbase

RULES = {
    "list": ("tenant-isolation", "tenant-leak", "GET {}"),
    "view": ("tenant-isolation", "tenant-leak", "GET {}/{{id}}"),
    "update": ("cross-mutation", "tenant-mutation", "PATCH {}/{{id}}"),
    "delete": ("cross-mutation", "tenant-mutation", "DELETE {}/{{id}}"),
}
DOWNLOAD = "GET /api/files/files/{id}/{name}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each account already has a record of its own in every collection."""
    with pocketbase(tmp_path_factory.mktemp("pocketbase")) as server:
        server.give_each_account_records()
        yield server


@pytest.fixture
def run(cli, tmp_path, server):
    """Every run must leave the collections as they were."""
    server.write_accounts(tmp_path)
    plan, before = shutil.copy(servers.APPS / "pocketbase.toml", tmp_path), server.records()
    yield lambda *flags: cli.run(plan, "--seed=1", "--confirm=0s", *flags, POCKETBASE_URL=server.url)
    assert server.records() == before


def routes_that(state, run):
    return {route["route"] for route in run.report["routes"] if route["state"] == state}


def test_owner_only_rules_hold_on_every_route(run):
    done = run("--duration=1s", "--concurrency=4")
    assert done.code == 0 and done.report["cleanup"]["remaining"] == 0, done.output
    assert len(routes_that("held", done)) == 26, done.output


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("collection", COLLECTIONS)
def test_a_loosened_rule_is_found_on_its_route(run, server, collection, rule):
    scenario, code, route = RULES[rule]
    with server.loosened(collection, rule):
        done = run(f"--resource={collection[:-1]}", f"--scenario={scenario}", "--duration=0s")
    expected = {route.format(f"/api/collections/{collection}/records")}
    expected |= {DOWNLOAD} if (collection, rule) == ("files", "view") else set()
    findings = done.report["findings"]
    assert done.code == 1, done.output
    assert any(finding["fingerprint"].startswith(f"{scenario}:{code}:") for finding in findings)
    assert {route for finding in findings for route in finding["routes"]} == expected
    assert routes_that("leaked", done) == expected
