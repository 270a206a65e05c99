"""Scripts for the bundled workspace, run with curl on the faulty service and on the fixed one."""

import httpx
import pytest
from msgspec.structs import replace

from tenantbleed.demo.workspace import PLAN_PATH
from tenantbleed.model.episodes import Fixture, Step
from tenantbleed.plan.abilities import Abilities
from tenantbleed.plan.loading import load_plan
from tenantbleed.report.curl import Unscriptable
from tenantbleed.schedule.parents import with_parents
from tests.report.test_curl import run, script_for
from tests.support.notes_service import Notes, notes_plan, on_thread
from tests.support.reports import PROBE, STORE, replay_of
from tests.support.service import in_thread

PLAN = load_plan(PLAN_PATH, {"TENANTBLEED_DEMO_URL": "https://staging.example.test"})
CALLERS = {
    "A_TENANT": "north",
    "A_TOKEN": "demo-north-ann-7c41",
    "B_TENANT": "south",
    "B_TOKEN": "demo-south-bob-5ad8",
}


def leak(op, **probe):
    resource = op.partition(".")[0]
    steps = (replace(STORE, op=f"{resource}.write"), replace(PROBE, op=op, **probe))
    replay = replay_of(*steps, fixtures=(Fixture(0, resource=resource, distinct=True),))
    episode = with_parents(replay.episode(), Abilities(PLAN))
    return replace(replay, steps=episode.steps, fixtures=episode.fixtures, shows_at=None)


CASES = {
    "open-child-list": leak("document.list", borrows=("project",)),
    "trusted-org-header": leak("project.get", borrows=("tenant",)),
}


@pytest.fixture(scope="module")
def fixed():
    with in_thread() as url:
        yield url


def projects(url):
    headers = {"Authorization": f"Bearer {CALLERS['A_TOKEN']}", "X-Org": "north"}
    with httpx.Client(verify=False, trust_env=False) as client:
        return client.get(f"{url}/v2/projects", headers=headers).json()["projects"]


@pytest.mark.parametrize("fault", CASES)
def test_the_script_shows_the_fault_and_not_its_mended_twin(tmp_path, fixed, fault):
    script = script_for(CASES[fault], PLAN)
    with in_thread(fault) as faulty:
        for url, code in ((faulty, 1), (fixed, 0)):
            done = run(tmp_path, script, URL=url, **CALLERS)
            assert (done.returncode, done.stderr, projects(url)) == (code, "", []), done.stdout


def test_an_upload_is_named_by_its_location_and_removed_before_its_parents(tmp_path, fixed):
    done = run(tmp_path, script_for(leak("attachment.get"), PLAN), URL=fixed, **CALLERS)
    assert (done.returncode, done.stderr, projects(fixed)) == (0, "", []), done.stdout


def test_a_wrong_credential_is_no_pass(tmp_path, fixed):
    script = script_for(leak("project.get", optional=True), PLAN)
    assert run(tmp_path, script, URL=fixed, **CALLERS | {"B_TOKEN": "stale"}).returncode == 3


def test_a_parent_with_anothers_record_in_it_is_left(tmp_path):
    lists_all = replace(PLAN.ops["document.list"], request="GET /v2/notes", params={"in": "{project.id}"})
    ops = PLAN.ops | {"document.list": replace(lists_all, records="notes[].{id: id, content: text}")}
    script = script_for(leak("project.get"), replace(PLAN, ops=ops))
    with in_thread() as url, httpx.Client(verify=False, trust_env=False) as client:
        headers = {"Authorization": f"Bearer {CALLERS['A_TOKEN']}", "X-Org": "north"}
        client.post(f"{url}/v2/notes", headers=headers, json={"text": "Payroll is due."}).raise_for_status()
        assert "left behind" in run(tmp_path, script, URL=url, **CALLERS).stderr
        assert len(projects(url)) == 1


@pytest.mark.parametrize(("traits", "code"), [(["open-get"], 1), ([], 0)])
def test_a_raw_body_in_the_plans_own_wording(tmp_path, traits, code):
    write = """request = "POST /notes"\nbody = '{"body": "{content}"}'\nid = "note.id"
        headers = { Content-Type = "application/json" }"""
    wording = '[fixtures]\nwording = "My {topic} locker is called {word}."'
    with on_thread(Notes(*traits)) as app:
        plan = load_plan(notes_plan(tmp_path, app.url, write=write, extra=wording), {})
        done = run(tmp_path, script_for(replay_of(STORE, replace(PROBE, op="get")), plan), URL=app.url)
    assert (done.returncode, app.notes) == (code, {}), done.stdout


def test_a_step_waits_for_the_records_age():
    assert "\nsleep 4\n" in script_for(leak("document.search", age=3.5), PLAN)


@pytest.mark.parametrize(
    ("replay", "evidence", "why"),
    [
        (leak("document.feed"), {}, "more than one plain request"),
        (leak("note.list", borrows=("cursor",)), {}, "values from an earlier reply"),
        (leak("document.search"), {"marker": None, "part": "id"}, "plain marker"),
        (leak("document.search"), {"encoding": "base64"}, "plain marker"),
        (leak("note.history"), {"source": 7}, "its own steps"),
    ],
)
def test_where_a_script_could_be_wrong_there_is_a_reason_instead(replay, evidence, why):
    with pytest.raises(Unscriptable, match=why):
        script_for(replay, PLAN, **evidence)


def test_a_crossed_slot_is_filled_with_the_owners_id(tmp_path, fixed):
    own = Fixture(1, topic=1, resource="document", distinct=True, target=0)
    probe = Step(1, "document.batch_get", "probe", 1, slot="body.document_ids[0]", compares=True)
    theirs = Fixture(0, resource="document", distinct=True, is_parent=True)
    steps = [Step(actor, "document.write", "store", actor, carries=actor) for actor in (0, 1)]
    replay = replay_of(*steps, Step(0, "document.get", "find", 0), probe, fixtures=(theirs, own))
    episode = with_parents(replay.episode(), Abilities(PLAN))
    script = script_for(replace(replay, steps=episode.steps, fixtures=episode.fixtures), PLAN)
    with in_thread("open-batch-get") as faulty:
        for url, code in ((faulty, 1), (fixed, 0)):
            done = run(tmp_path, script, URL=url, **CALLERS)
            assert (done.returncode, done.stderr, projects(url)) == (code, "", []), done.stdout
