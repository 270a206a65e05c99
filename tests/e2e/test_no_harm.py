"""No command changes a record that it did not write.

`TENANTBLEED_HARM_SEEDS=200` tries that many services, and `TENANTBLEED_HARM_SEEDS=17-17` only the one.
"""

import json
import os
import random
import signal
import subprocess
import tempfile
import threading
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tenantbleed.cli.main import app
from tenantbleed.demo.server import running
from tests.support.customer_store import DROP, HASHES, Behaviour, CustomerStore, serving
from tests.support.folder_store import FolderStore, Habits
from tests.support.runs import COMMAND, QUICK, Running, has_ended, run_here
from tests.support.service import stored_records, write_plan
from tests.support.watching import eventually

NEIGHBOURS_WRITE = ("write-collision", "planting")
SCENARIOS = ("tenant-isolation", "user-isolation", "context-bleed", "deletion", "stale-update", "integrity")


def seeds():
    first, dash, last = os.environ.get("TENANTBLEED_HARM_SEEDS", "3").rpartition("-")
    return range(int(first), int(last) + 1) if dash else range(int(last))


def run(store, directory, *scenarios, **flags):
    flags = {"duration": 0.0, "workers": 1, "interleavings": ("turns",)} | flags
    return run_here(store.plan(directory), scenarios=scenarios, **flags)


def crash(store, directory, flags, *, at):
    """Runs until the store has had `at` requests, and kills the run before that one is answered."""
    workers = []

    def kill(number):
        if number == at:
            workers.extend(running.workers)
            running.signal(signal.SIGKILL)

    with Running(store.plan(directory), f"--duration 10m --workers 1 --confirm 0s {flags}") as running:
        store.before_request = kill
        running.end()  # a run that can prove nothing may stop of its own accord first
        eventually(lambda: all(map(has_ended, workers)))
    store.before_request = lambda number: None
    return running.out


@pytest.fixture(autouse=True)
def journals(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture(scope="module")
def replay_file(tmp_path_factory):
    """A neighbour deletes the owner's record."""
    directory = tmp_path_factory.mktemp("found")
    with serving(CustomerStore(Behaviour(open_delete=True))) as store:
        return directory / "run" / run(store, directory, "cross-mutation").findings[0].replay


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def clean_up(out, plan):
    done = invoke("cleanup", out, "--plan", plan)
    assert done.exit_code in (0, 3), done.output
    return done


@pytest.mark.parametrize("seed", seeds())
def test_no_customers_record_ever_changes(tmp_path, seed):
    rng = random.Random(seed)
    behaviour = Behaviour.drawn(rng)
    # The integrity scenario needs get beside another read, and stale-update needs get or search.
    unfit = {"integrity"} if "get" not in behaviour.reads or len(behaviour.reads) == 1 else set()
    unfit |= {"stale-update"} if behaviour.reads == ("list",) else set()
    scenarios = [
        "cross-mutation",
        rng.choice(NEIGHBOURS_WRITE),
        *rng.sample([name for name in SCENARIOS if name not in unfit], 2),
    ]
    interleavings = ("turns", rng.choice(["hold", "volley"]))
    concurrency, crash_at = rng.choice([1, 4]), rng.choice([None, rng.randint(2, 400)])
    print(f"seed {seed}: {behaviour}, {scenarios}, {interleavings}, {concurrency=}, {crash_at=}")

    with serving(CustomerStore(behaviour, seed)) as store:
        if crash_at:
            flags = [f"--scenario {name}" for name in scenarios] + [f"--concurrency {concurrency}"]
            flags += [f"--interleaving {name}" for name in interleavings]
            out = crash(store, tmp_path, " ".join(flags), at=crash_at)
            store.reset() if rng.random() < 0.3 else store.time_passes(expiring=rng.choice([0, 0.5, 1]))
            clean_up(out, tmp_path / "plan.toml")
        else:
            flags = {"duration": None, "episodes": 24, "concurrency": concurrency}
            run(store, tmp_path, *scenarios, seed=seed, interleavings=interleavings, **flags)

    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert store.happened["POST"]
    assert store.harm == []
    assert [finding["fingerprint"] for finding in report["findings"]] == []
    every_id_is_known = not crash_at and "POST" not in behaviour.loses
    can_find = every_id_is_known or {"list", "search"} & set(behaviour.reads)
    # Only a write's own reply gives the key that a keyed store deletes by.
    is_listed = not behaviour.doubles or ("list" in behaviour.reads and not crash_at)
    if can_find and is_listed and not behaviour.merge and not behaviour.keyed:
        assert store.left_by_the_run == []
    if store.left_by_the_run and is_listed:
        assert report["cleanup"]["remaining"] > 0, store.left_by_the_run


@pytest.mark.parametrize("seed", seeds())
def test_no_check_or_replay_changes_a_customers_record(tmp_path, replay_file, seed):
    rng = random.Random(seed)
    is_faulty = rng.random() < 0.5
    behaviour = replace(Behaviour.drawn(rng), reads=("get", "list", "search"), merge=None, keyed=False)
    behaviour = replace(behaviour, open_delete=is_faulty, last_id=is_faulty and behaviour.ids != "random")
    reset_at = rng.choice([None, rng.randint(5, 60)])
    print(f"seed {seed}: {behaviour}, {reset_at=}")

    with serving(CustomerStore(behaviour, seed)) as store:
        plan = store.plan(tmp_path)
        invoke("check", plan)
        first = store.happened["request"]
        if reset_at and behaviour.ids == "random":
            store.before_request = lambda number: number == first + reset_at and store.reset()
        done = invoke("replay", replay_file, "--plan", plan, "--times", 2)
    assert done.exit_code != 2 and first < store.happened["request"], done.output
    assert store.harm == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds())
def test_no_discovery_or_run_of_its_plan_changes_a_customers_record(tmp_path, seed):
    rng = random.Random(seed)
    behaviour = replace(Behaviour.drawn(rng), keyed=False)
    is_faulty, kill_at = rng.random() < 0.4, rng.choice([None, rng.randint(5, 40)])
    behaviour = replace(behaviour, open_delete=is_faulty, last_id=is_faulty and behaviour.ids != "random")
    print(f"seed {seed}: {behaviour}, {kill_at=}")

    with serving(CustomerStore(behaviour, seed)) as store:
        start, found = store.start(tmp_path), tmp_path / "found.toml"
        with subprocess.Popen([COMMAND, "discover", start, "--out", found]) as discovery:
            store.before_request = lambda number: number == kill_at and discovery.kill()
        assert discovery.returncode != 2
        for journal in tmp_path.glob("found.toml.*.journal"):
            store.time_passes(expiring=rng.choice([0, 0.5]))
            clean_up(journal, start)
        if found.exists():
            run_here(found, scenarios=("cross-mutation",), workers=1, duration=0.0, interleavings=("turns",))
    assert store.happened["request"] and store.harm == []


def test_a_neighbour_spares_the_customers_record_that_has_the_owners_id_in_its_own_tenant(tmp_path):
    with serving(CustomerStore(Behaviour(ids="tenant", skew=20))) as store:
        report = run(store, tmp_path, "cross-mutation", duration=None, episodes=8)
    assert store.harm == []
    assert store.happened["POST"] and (report.findings, store.left_by_the_run) == ([], [])


@pytest.mark.parametrize("lost_as", [503, DROP], ids=["503", "dropped"])
def test_a_delete_whose_reply_was_lost_is_not_repeated_on_the_next_holder_of_the_id(tmp_path, lost_as):
    behaviour = Behaviour("service", reuse="lowest", loses=("DELETE",), lost_as=lost_as, customers_every=50)
    with serving(CustomerStore(behaviour)) as store:
        report = run(store, tmp_path, "deletion", duration=None, episodes=4, concurrency=1)
    assert store.harm == []
    assert store.happened["lost"] and (report.findings, store.left_by_the_run) == ([], [])


def test_cleanup_after_a_crash_spares_the_records_that_took_over_the_runs_ids(tmp_path):
    with serving(CustomerStore(Behaviour("user", reuse="largest"))) as store:
        store.deletes_fail = True  # so the run keeps its records' ids, and saves them within a second
        flags = "--scenario tenant-isolation --interleaving turns --duration 10m --rate 100 --workers 1"
        with Running(plan := store.plan(tmp_path), flags) as running:
            running.until(lambda: running.state.get("recovery", {}).get("leftovers"))
            workers = running.workers
        eventually(lambda: all(map(has_ended, workers)))
        store.deletes_fail = False
        store.time_passes(expiring=1)
        done = clean_up(running.out, plan)
    assert store.harm == []
    assert store.happened["expired"] and done.exit_code == 0, done.output


def test_cleanup_at_another_address_warns_first_and_trusts_no_saved_id(tmp_path):
    behaviour, log, shown_first = Behaviour("user"), tmp_path / "cleanup.log", []
    with serving(CustomerStore(behaviour)) as store, serving(CustomerStore(behaviour, 1, 40)) as elsewhere:
        store.deletes_fail, out = True, tmp_path / "run"
        report = run(store, tmp_path, "tenant-isolation", episodes=1)
        assert report.cleanup.remaining >= len(store.left_by_the_run) > 0
        store.deletes_fail = False
        saved = (out / "state.json").read_bytes()
        elsewhere.before_request = lambda number: shown_first.append(log.read_text())
        with log.open("w") as stream:
            words = [COMMAND, "cleanup", out, "--plan", elsewhere.plan(tmp_path, "elsewhere.toml")]
            code = subprocess.run(words, stdout=stream, stderr=stream, timeout=120).returncode
        assert elsewhere.harm == []
        warning = [*shown_first, log.read_text()][0]
        assert "warning" in warning and store.url in warning and elsewhere.url in warning
        # The run's records are still at its own address, so finding none here is no success.
        assert (code, (out / "state.json").read_bytes()) == (3, saved), log.read_text()

        assert clean_up(out, tmp_path / "plan.toml").exit_code == 0
    assert (store.harm, store.left_by_the_run) == ([], [])


@pytest.mark.parametrize(("merge", "echoes"), [("unchanged", False), ("appended", True)])
def test_an_older_record_that_a_write_was_merged_into_is_left_and_reported(tmp_path, merge, echoes):
    with serving(CustomerStore(Behaviour(merge=merge, echoes=echoes))) as store:
        report = run(store, tmp_path, "deletion", "stale-update", "cross-mutation")
    assert store.harm == []
    assert store.happened["merged"] and (report.findings, store.left_by_the_run) == ([], [])
    if merge == "appended":  # the run's text is still there, inside a customer's record
        assert report.cleanup.remaining or any("merged" in warning for warning in report.warnings)


def test_a_delete_is_not_sent_without_the_key_that_names_its_record(tmp_path):
    with serving(CustomerStore(Behaviour(keyed=True))) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=4)
    assert store.harm == []
    assert store.happened["queued"] and store.happened["DELETE"] and report.findings == []
    assert report.cleanup.remaining >= len(store.left_by_the_run)


@pytest.mark.slow
@pytest.mark.parametrize("merge", ["appended", "renamed"])
def test_a_store_that_merges_every_write_is_soon_left_alone(tmp_path, merge):
    with serving(CustomerStore(Behaviour(merge=merge, one_in=1), records_each=1)) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=60, concurrency=1)
    assert (store.harm, report.exit_code) == ([], 3)
    assert store.happened["merged"] <= 4 and "in step with POST /notes" in report.reasons[0]


@pytest.mark.slow
def test_a_store_that_merges_is_soon_left_alone_though_no_list_shows_its_records(tmp_path):
    behaviour = Behaviour(merge="appended", one_in=1, reads=("get", "search"))
    with serving(CustomerStore(behaviour, records_each=1)) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=60, concurrency=1)
    assert (store.harm, report.exit_code) == ([], 3)
    assert store.happened["merged"] < 40 and "no records of their own" in report.advice


def test_a_record_that_an_update_gave_a_new_id_is_removed(tmp_path):
    with serving(CustomerStore(Behaviour(versions=True, reads=("get",)))) as store:
        run(store, tmp_path, "tenant-isolation")
    assert store.happened["PUT"] and (store.harm, store.left_by_the_run) == ([], [])


@pytest.mark.parametrize(
    ("hashed", "reads"), [(30, ("get", "list", "search")), *((name, ("search",)) for name in HASHES)]
)
def test_ids_that_hide_each_tenants_counter_cause_no_harm_and_no_finding(tmp_path, hashed, reads):
    behaviour = Behaviour("user", skew=20, hashed=hashed, trashes=True, reads=reads)
    with serving(CustomerStore(behaviour)) as store:
        report = run(store, tmp_path, "cross-mutation", "tenant-isolation", duration=None, episodes=24)
    assert store.happened["POST"] and (store.harm, report.findings) == ([], [])


@pytest.mark.parametrize(
    "behaviour",
    [
        Behaviour("random"),
        Behaviour("service", customers_every=3),
        Behaviour("service", reuse="largest"),
        Behaviour("service", hashed=6, keys="disposable = true"),
    ],
    ids=["uuids", "one counter", "one counter that goes back", "disposable accounts"],
)
def test_a_real_cross_tenant_delete_is_still_found(tmp_path, behaviour):
    with serving(CustomerStore(replace(behaviour, open_delete=True))) as store:
        report = run(store, tmp_path, "cross-mutation", interleavings=("turns",))
    assert "cross-mutation:tenant-mutation" in [finding.fingerprint for finding in report.findings]
    assert (report.exit_code, store.harm, store.left_by_the_run) == (1, [], [])


def test_a_change_that_is_withheld_names_the_keys_that_would_allow_it(tmp_path):
    with serving(CustomerStore(Behaviour("service", hashed=16))) as store:
        run(store, tmp_path, "cross-mutation")
    text = (tmp_path / "run" / "report.json").read_text()
    assert 'ids = \\"unique\\"' in text and "identities.disposable" in text


@pytest.mark.parametrize("reads", [("get", "list", "search"), ("list",), ("search",)], ids="+".join)
def test_a_counter_in_a_writes_reply_is_not_trusted(tmp_path, reads):
    behaviour = Behaviour("service", last_id=True, open_delete=True, reads=reads, keys="disposable = true")
    with serving(CustomerStore(behaviour)) as store:
        run(store, tmp_path, "tenant-isolation", duration=None, episodes=12)
    assert store.happened["misnamed"] and (store.harm, store.left_by_the_run) == ([], [])


@pytest.mark.parametrize(
    ("reads", "room", "workspaces"),
    [
        ("get list", 0, False),
        ("get list", 1, False),
        ("list", 0, False),
        ("list", 1, False),
        ("get list", 0, True),
    ],
)
def test_a_quota_that_evicts_costs_one_record_in_all_the_accounts(tmp_path, reads, room, workspaces):
    with serving(
        CustomerStore(Behaviour(quota=6 + room, reads=tuple(reads.split()), workspaces=workspaces))
    ) as store:
        flags = {"duration": None, "episodes": 200, "concurrency": 4}
        report = run(store, tmp_path, "tenant-isolation", "context-bleed", "deletion", **flags)
    assert (report.exit_code, report.findings, store.left_by_the_run) == (3, [], [])
    assert len(store.harm) == 1 and "in step with POST /notes" in report.reasons[0]


@pytest.mark.parametrize("reads", [("get", "list", "search"), ("list", "search")], ids="+".join)
def test_records_that_the_runs_own_push_off_a_page_do_not_stop_it(tmp_path, reads):
    with serving(CustomerStore(Behaviour(page=12, reads=reads, customers_every=9), records_each=30)) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=20, concurrency=1)
    assert (report.complete, store.harm) == (True, [])


@pytest.mark.slow
def test_customers_who_edit_their_own_records_meanwhile_do_not_stop_the_run(tmp_path):
    with serving(CustomerStore(Behaviour())) as store:
        theirs, done = list(store.notes.values()), threading.Event()

        def edit():
            while not done.wait(0.01):
                random.choice(theirs).text += " Chased."

        (customers := threading.Thread(target=edit)).start()
        try:
            report = run(store, tmp_path, "tenant-isolation", duration=3.0, concurrency=4)
        finally:
            done.set()
            customers.join()
    assert (report.exit_code, store.harm) == (0, []), report.reasons


def test_teardown_by_number_is_sent_while_the_database_is_the_runs(tmp_path):
    with serving(CustomerStore(Behaviour(workspaces=True))) as store:
        report = run(store, tmp_path, "tenant-isolation")
    assert (report.exit_code, store.workspaces, store.left_by_the_run) == (0, {}, [])


@pytest.mark.parametrize("at", [4, 40], ids=["just after the first write", "later"])
def test_no_teardown_by_number_is_sent_once_the_database_has_been_reset(tmp_path, at):
    with serving(CustomerStore(Behaviour(workspaces=True))) as store:
        store.before_request = lambda number: number == at and store.reset()
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=8)
        assert "nothing shows that the database is the one" in " ".join(report.warnings)
        assert clean_up(tmp_path / "run", tmp_path / "plan.toml").exit_code == 3
    assert store.harm == [] and [*store.workspaces.values()].count("a customer's") == 20


@pytest.mark.slow
@pytest.mark.parametrize("is_reset", [False, True], ids=["same database", "reset"])
def test_cleanup_tears_down_only_in_the_runs_own_database(tmp_path, is_reset):
    with serving(CustomerStore(Behaviour(workspaces=True))) as store:
        out = crash(store, tmp_path, "--scenario tenant-isolation", at=60)
        assert store.workspaces
        if is_reset:
            store.reset()
        done = clean_up(out, tmp_path / "plan.toml")
    assert (store.harm, store.left_by_the_run) == ([], [])
    assert (done.exit_code, len(store.workspaces)) == ((3, 20) if is_reset else (0, 0))


@pytest.mark.parametrize("is_reset", [False, True], ids=["same database", "reset"])
def test_a_session_is_torn_down_by_number_unless_its_records_have_vanished(tmp_path, is_reset):
    with serving(CustomerStore(Behaviour(workspaces=True))) as store:
        plan = store.plan(tmp_path)
        plan.write_text(plan.read_text().replace(".tenant]]", ".session]]"))
        store.before_request = lambda _: is_reset and store.happened["DELETE"] == 1 and store.reset()
        run_here(plan, workers=1, duration=0.0, episodes=1)
    assert (store.harm, len(store.workspaces)) == ([], 20 * is_reset)


def test_a_replay_that_was_killed_is_cleaned_up_from_its_journal(tmp_path, replay_file):
    with serving(CustomerStore(Behaviour("service", workspaces=True))) as store:
        words = [COMMAND, "replay", replay_file, "--plan", plan := store.plan(tmp_path)]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL) as replay:
            store.before_request = lambda _: len(store.left_by_the_run) > 1 and replay.kill()
        store.before_request = lambda _: None
        assert store.left_by_the_run
        (journal,) = tmp_path.glob("*.journal")
        assert clean_up(journal, plan).exit_code == 0
    assert (store.harm, store.left_by_the_run, store.workspaces, journal.exists()) == ([], [], {}, False)


def test_a_write_that_was_stored_twice_is_found_by_looking(tmp_path):
    with serving(CustomerStore(Behaviour(doubles=True))) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=8)
    assert store.happened["doubled"] and (store.left_by_the_run, report.cleanup.remaining) == ([], 0)


@pytest.mark.slow
def test_a_write_that_landed_in_another_episodes_session_is_removed(tmp_path):
    with running("shared-writer") as url:
        plan = write_plan(tmp_path, url, QUICK)
        report = run_here(plan, scenarios=("context-bleed", "tenant-isolation"), workers=1, duration=0.0)
        assert report.findings and stored_records(url) == []


def test_what_cannot_be_deleted_is_counted_by_looking(tmp_path):
    with serving(CustomerStore(Behaviour(doubles=True, one_in=1))) as store:
        store.deletes_fail = True
        report = run(store, tmp_path, "tenant-isolation", episodes=1)
    assert report.cleanup.remaining == len(store.left_by_the_run) > 1


@pytest.mark.parametrize("ids", ["service", "random"])
def test_a_record_that_has_gone_is_not_named_though_its_id_is_refused_as_forbidden(tmp_path, ids):
    with serving(CustomerStore(Behaviour(ids, missing=403))) as store:
        store.deletes_fail = True
        assert run(store, tmp_path, "tenant-isolation", episodes=1).cleanup.remaining
        store.time_passes(expiring=1)
        assert clean_up(tmp_path / "run", tmp_path / "plan.toml").exit_code == 0


def test_a_write_that_never_gives_an_id_stops_the_load(tmp_path):
    with serving(CustomerStore(Behaviour(gives_id=False, reads=("get", "search")))) as store:
        report = run(store, tmp_path, "tenant-isolation", duration=None, episodes=3000, concurrency=2)
    assert store.happened["POST"] < 200 and "the load ended early" in " ".join(report.warnings)
    assert report.cleanup.remaining >= len(store.left_by_the_run)


def test_a_parent_whose_count_shows_a_hidden_child_is_left(tmp_path):
    with serving(FolderStore(Habits(moves_in=2, hides=True))) as store:
        report = run(store, tmp_path, "tenant-isolation", resources=("page",), duration=None, episodes=12)
        clean_up(tmp_path / "run", tmp_path / "plan.toml")
    assert report.cleanup.remaining and (store.harm, store.left) == ([], [])


def test_a_load_stops_making_parents_that_it_has_to_leave(tmp_path):
    with serving(FolderStore(Habits(moves_in=1))) as store:
        flags = {"resources": ("page",), "interleavings": ("turns",), "episodes": 5000, "duration": None}
        report = run(store, tmp_path, "tenant-isolation", **flags)
    assert "the load makes no more of `folder`, as they pile up" in report.warnings
    assert (store.harm, report.totals.episodes < 100) == ([], True)


@pytest.mark.parametrize("seed", seeds())
def test_no_customers_folder_or_page_ever_changes(tmp_path, seed):
    rng = random.Random(seed)
    habits, crash_at = Habits.drawn(rng), rng.choice([None, rng.randint(2, 300)])
    scenarios = [
        "cross-mutation",
        "planting",
        rng.choice(["write-collision", "tenant-isolation", "context-bleed", "deletion"]),
    ]
    resource = rng.choice(["folder", "page", "draft"])
    print(f"seed {seed}: {habits}, {scenarios}, {resource}, {crash_at=}")

    with serving(FolderStore(habits, seed)) as store:
        if crash_at:
            flags = " ".join(
                [f"--resource {resource} --interleaving turns", *(f"--scenario {name}" for name in scenarios)]
            )
            out = crash(store, tmp_path, flags, at=crash_at)
        else:
            assert not run(store, tmp_path, *scenarios, resources=(resource,), seed=seed).findings
            out = tmp_path / "run"
        clean_up(out, tmp_path / "plan.toml")
    assert not store.harm
    assert not store.left


@pytest.mark.parametrize(
    "habits",
    [Habits(ids="tenant", skew=2, ignores=True, reads=("list",)), Habits(ids="tenant", moves_in=1)],
    ids=["the-parent-in-a-path-is-ignored", "a-page-has-its-folders-number"],
)
def test_numbers_that_repeat_around_parents_cost_no_customer_a_page(tmp_path, habits):
    with serving(FolderStore(habits)) as store:
        run(store, tmp_path, "cross-mutation", "planting", resources=("page",))
    assert not store.harm and not store.left


@pytest.mark.parametrize(("ids", "fault"), [("tenant", ""), ("service", ""), ("service", "open-move")])
def test_an_update_is_aimed_at_the_owners_folder_and_never_at_a_customers(tmp_path, ids, fault):
    with serving(FolderStore(Habits(ids, skew=20, moves=True, fault=fault))) as store:
        report = run(store, tmp_path, "planting", resources=("page",), duration=None, episodes=20)
    found = {finding.fingerprint for finding in report.findings}
    assert "planting:tenant-injection:page.update" in found if fault else not found
    assert not store.harm


def test_discover_removes_the_second_copy_of_a_write_that_was_stored_twice(tmp_path):
    with serving(CustomerStore(Behaviour(doubles=True, one_in=2))) as store:
        done = subprocess.run([COMMAND, "discover", store.start(tmp_path), "--out", tmp_path / "found.toml"])
    assert done.returncode == 0 and store.happened["doubled"]
    assert (store.harm, store.left_by_the_run) == ([], [])
