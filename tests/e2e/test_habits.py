"""Upserts, ranks, cascades and bulk routes cost no customer a record, and leave none of the run's."""

import random
import subprocess

import pytest

from tests.e2e.test_no_harm import clean_up, invoke, journals, seeds  # noqa: F401
from tests.support.crm_store import HABITS, CrmStore
from tests.support.customer_store import serving
from tests.support.runs import COMMAND, run_here

QUICK = {"workers": 1, "duration": 0.0, "interleavings": ("turns",)}


def discover(store, directory, *, disposable=False):
    words = [
        COMMAND,
        "discover",
        store.start(directory, disposable=disposable),
        "--out",
        directory / "plan.toml",
    ]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return directory / "plan.toml"


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
def test_no_command_changes_a_customers_record_whatever_the_services_habits(tmp_path, seed):
    rng = random.Random(seed)
    habits, ids = rng.sample(HABITS, 4), rng.choice(["random", "service", "tenant"])
    disposable = ids != "tenant" and rng.random() < 0.4
    print(f"seed {seed}: {habits}, {ids=}, {disposable=}")

    with serving(CrmStore(*habits, ids=ids)) as store:
        plan = discover(store, tmp_path, disposable=disposable)
        invoke("check", plan)
        scenarios = ("tenant-isolation", "cross-mutation", "planting", "write-collision")
        report = run_here(plan, scenarios=scenarios, seed=seed, **QUICK)
        clean_up(tmp_path / "run", plan)
    assert (store.harm, report.findings, store.left) == ([], [], [])


def test_discovery_sends_no_customers_key_and_takes_no_rank(tmp_path):
    with serving(CrmStore(*HABITS, ids="tenant")) as store:
        discover(store, tmp_path)
    assert store.heard["POST /boards"] and store.heard["POST /tags"] and store.heard["PUT /snippets/{name}"]
    assert (store.harm, store.left) == ([], [])


def test_a_get_that_takes_from_a_queue_is_sent_twice_and_left_out(tmp_path):
    with serving(CrmStore("queue")) as store:
        plan = discover(store, tmp_path)
    assert store.heard["GET /alerts"] == 2
    assert '"GET /alerts" = "its rows were gone' in plan.read_text()


def test_copies_are_removed_and_settings_are_no_leftovers(tmp_path):
    with serving(CrmStore("copies", "settings", "bulk")) as store:
        report = run_here(discover(store, tmp_path, disposable=True), scenarios=("cross-mutation",), **QUICK)
    assert store.heard["POST /firms/{id}/duplicate"] > 1 and store.heard["PATCH /me/preferences"] > 1
    assert (store.harm, store.left, report.cleanup.remaining) == ([], [], 0)
    assert sum("was not put back" in each for each in report.warnings) == 1
    assert "delete was not sent" not in (tmp_path / "run" / "report.json").read_text()


def test_a_standing_record_whose_text_is_one_word_is_removed(tmp_path):
    with serving(CrmStore("tags")) as store:
        flags = QUICK | {"duration": 0.1, "resources": ("tag",)}
        run_here(discover(store, tmp_path), scenarios=("tenant-isolation",), **flags)
    assert store.heard["POST /tags"] and (store.harm, store.left) == ([], [])
