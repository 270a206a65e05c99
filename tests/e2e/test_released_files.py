"""Files that the released tester wrote still work. tests/samples/released/README.md says what they are."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from typer.testing import CliRunner

from tenantbleed.cli.main import app
from tenantbleed.demo.app import create_app
from tenantbleed.demo.records import Record
from tenantbleed.judge.scanner import Scanner
from tenantbleed.model.markers import Mint
from tests.support.customer_store import Behaviour, CustomerStore, serving
from tests.support.folder_store import FolderStore, Habits, Item
from tests.support.notes_service import on_thread
from tests.support.service import in_thread, stored_records

SAMPLES = Path(__file__).parents[1] / "samples" / "released"


def invoke(*arguments, **variables):
    return CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)


def records_of(sample):
    return [json.loads(line) for line in (SAMPLES / sample / "records.jsonl").read_text().splitlines()]


def with_few_idle_episodes(recovery, records):
    """A crash lists over a thousand episodes, and most wrote nothing. Searching for them all takes long."""
    scanner = Scanner(Mint(recovery["key"].encode()))
    writers = {mark.episode for record in records for mark in scanner.marks(record["text"].encode())}
    start, end = recovery["reserved"]
    listed = [*recovery["open"], *range(start, end)]
    kept = [serial for serial in listed if serial in writers or serial % 50 == 0]
    return recovery | {"open": kept, "reserved": [start, start + 10]}


def clean_up(sample, directory, url):
    """Runs `cleanup` on a copy of the sample, as if the service at `url` were the one that it had tested."""
    copy = shutil.copytree(SAMPLES / sample, directory / sample)
    state = json.loads((copy / "run" / "state.json").read_text())
    assert state["phase"] != "done"
    state["brief"]["target"] = url
    if len(state["recovery"]["open"]) > 100:
        state["recovery"] = with_few_idle_episodes(state["recovery"], records_of(sample))
    (copy / "run" / "state.json").write_text(json.dumps(state))
    plan = copy / "plan.toml"
    done = invoke("cleanup", copy / "run", "--plan", plan, TENANTBLEED_DEMO_URL=url, STORE_URL=url)
    assert done.exit_code == 0, done.output
    report = json.loads((copy / "run" / "report.json").read_text())
    assert (report["complete"], report["cleanup"]["remaining"]) == (False, 0)
    assert len(report["findings"]) == len(state["tally"].get("findings", ()))


def test_cleanup_removes_what_a_crash_left_under_generated_ids(tmp_path):
    service, left = create_app(), msgspec.convert(records_of("generated-ids"), list[Record])
    for record in left:
        service._store.save(record)
    owners = {record.owner for record in left}
    customers = {service._store.create(owner, "The office access code is 4411.", {}).id for owner in owners}
    with on_thread(service):
        clean_up("generated-ids", tmp_path, service.url)
    assert set(service._store.records) == customers != set()


@pytest.mark.parametrize("sample", ["accounts", "confirming"])
def test_cleanup_removes_what_a_crash_left_in_existing_accounts_by_search(tmp_path, sample):
    with serving(CustomerStore(Behaviour("service", reads=("search",)))) as store:
        for record in records_of(sample):
            store.add(tuple(record["account"]), record["text"], customers=False, id=record["id"])
        assert store.left_by_the_run
        store.time_passes(expiring=0)
        clean_up(sample, tmp_path, store.url)
    assert (store.harm, store.left_by_the_run) == ([], [])


def test_cleanup_removes_the_parents_and_children_that_a_crash_left(tmp_path):
    with serving(FolderStore(Habits(ids="tenant", skew=2))) as store:
        folders = {}
        for record in records_of("resources"):
            item = Item(**record | {"folder": folders.get((record["tenant"], record["folder"]))})
            store.items.append(item if item.folder else folders.setdefault((item.tenant, item.id), item))
        assert 0 < len(folders) < len(store.left)
        clean_up("resources", tmp_path, store.url)
    assert (store.harm, store.left) == ([], [])


@pytest.mark.parametrize("file", sorted((SAMPLES / "replays").iterdir()), ids=lambda file: file.stem)
def test_a_replay_file_fails_on_its_fault_and_passes_on_the_fix(file):
    plan = SAMPLES / "generated-ids" / "plan.toml"
    for faults, code in (([file.stem], 1), ([], 0)):
        with in_thread(*faults) as url:
            done = invoke("replay", file, "--plan", plan, "--times", 3, TENANTBLEED_DEMO_URL=url)
            assert (done.exit_code, stored_records(url)) == (code, []), done.output
