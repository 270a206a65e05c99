"""The bundled workspace: each access fault is found on its route, shrunk, explained and replayed."""

import httpx
import pytest

from tenantbleed.coordinator.launch import run_plan
from tenantbleed.demo.workspace import ACCOUNTS_PATH, PLAN_PATH
from tenantbleed.demo.workspace.faults import WORKSPACE_FAULTS
from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.attempts import replay_file, shrink_file
from tenantbleed.replay.files import read_replay
from tenantbleed.report.causes import cause_name
from tenantbleed.report.lanes import step_texts
from tests.support.service import in_thread

pytestmark = pytest.mark.slow

# Each fault's cause, the most steps that it should take, and words of the step that shows it.
EXPECTED = {
    "open-child-list": ("borrowed-id", 6, "naming the owner's project"),
    "trusted-org-header": ("borrowed-id", 4, "naming the owner's tenant"),
    "admin-crosses-tenants": ("filter", 6, "tries for A's document"),
    "open-members-list": ("borrowed-id", 4, "with A's id in path.tenant"),
    "cursor-carries-scope": ("borrowed-id", 7, "naming the owner's cursor"),
    "shared-connection": ("hold", 8, "document.search"),
    "reused-id-history": ("after-delete", 7, "note.history"),
}


@pytest.fixture
def plan_at(monkeypatch):
    def load(url):
        monkeypatch.setenv("TENANTBLEED_DEMO_URL", url)
        return load_plan(PLAN_PATH)

    return load


def run(plan, directory, **flags):
    flags = {"out": str(directory), "seed": 1, "confirm": 0.0, "duration": 0.0, "workers": 1} | flags
    return run_plan(plan, flags, show=False)[0]


def test_the_correct_workspace_holds_and_is_left_empty(tmp_path, plan_at):
    scenarios = ("tenant-isolation", "user-isolation", "cross-mutation")
    with in_thread() as url, httpx.Client(base_url=f"{url}/v2", verify=False, trust_env=False) as client:
        report = run(plan_at(url), tmp_path, scenarios=scenarios, interleavings=("turns",))
        for account in ACCOUNTS_PATH.read_text().splitlines()[1:]:
            client.headers["Authorization"] = f"Bearer {account.split(',')[2]}"
            for name in ("projects", "documents", "notes", "prompts"):
                assert client.get(name).json()[name] == []
    assert (report.verdict, report.totals.errors, report.unscoped) == ("PASS", 0, [])
    unheld = {op for route in report.routes if route.state != "held" for op in route.ops}
    assert unheld == {"document.suggest", "document.feed"}  # which other scenarios probe


@pytest.mark.parametrize("name", EXPECTED)
def test_a_fault_shrinks_to_steps_that_explain_it_and_pass_once_it_is_fixed(tmp_path, plan_at, name):
    fault, (cause, most_steps, words) = WORKSPACE_FAULTS[name], EXPECTED[name]
    narrowed = {
        "scenarios": (fault.scenario,),
        "resources": (fault.op.partition(".")[0],),
        "interleavings": ("hold" if cause == "hold" else "turns",),
    }
    with in_thread(name) as url:
        findings = {each.fingerprint: each for each in run(plan_at(url), tmp_path, **narrowed).findings}
        finding = findings[f"{fault.scenario}:{fault.code}:{fault.op}"]
        assert finding.routes == [plan_at(url).ops[fault.op].request]
        file = shrink_file(plan_at(url), read_replay(tmp_path / finding.replay), 60).file
    steps = step_texts(file)
    assert cause_name(file) == cause and len(steps) <= most_steps and words in steps[file.shows_at], steps
    with in_thread(name) as url:
        assert replay_file(plan_at(url), file, 1).exit_code == 1
    with in_thread() as url:
        assert replay_file(plan_at(url), file, 1).exit_code == 0
