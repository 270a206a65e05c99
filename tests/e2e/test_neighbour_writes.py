"""Whole runs of write-collision, planting and revocation, on the bundled workspace."""

import shutil

import httpx
import pytest

from tenantbleed.demo.workspace import ACCOUNTS_PATH, REVOCATION_PLAN_PATH
from tenantbleed.demo.workspace.faults import WORKSPACE_FAULTS
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.attempts import replay_file, shrink_file
from tests.support.runs import QUICK, run_here
from tests.support.service import in_thread

pytestmark = pytest.mark.slow

SCENARIOS = ("write-collision", "planting", "revocation")
FAULTS = {name: fault for name, fault in WORKSPACE_FAULTS.items() if fault.scenario in SCENARIOS}
PRIVATE_NOTES = """
[resources.note]
isolates = ["tenant", "user"]
ops.write = { request = "POST /v2/notes", json = { text = "{content}" }, id = "id" }
ops.get = { request = "GET /v2/notes/{id}", records = "{id: id, content: text}" }
ops.delete = { request = "DELETE /v2/notes/{id}" }
"""


def items(url):
    return httpx.get(f"{url}/admin/items", verify=False, trust_env=False).json()["items"]


def run(directory, url, text, scenarios, **flags):
    shutil.copytree(ACCOUNTS_PATH.parent, directory, dirs_exist_ok=True)
    (plan := directory / "plan.toml").write_text(text.replace("${TENANTBLEED_DEMO_URL}", url) + QUICK)
    return run_here(plan, scenarios=scenarios, duration=0.0, workers=1, **flags)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_on_its_operation_and_nothing_is_left(tmp_path, name):
    fault = FAULTS[name]
    flags = {"resources": (fault.op.partition(".")[0],), "interleavings": ("turns",)}
    with in_thread(name) as url:
        before = items(url)
        report = run(tmp_path, url, fault.plan.read_text(), (fault.scenario,), **flags)
        left = len(items(url)) - len(before)
    assert (left, report.cleanup.remaining) == (0, 0)
    assert f"{fault.scenario}:{fault.code}:{fault.op}" in [each.fingerprint for each in report.findings]


def test_the_correct_workspace_keeps_each_owners_records_apart(tmp_path):
    with in_thread() as url:
        before = items(url)
        report = run(tmp_path, url, ACCOUNTS_PATH.with_name("plan.toml").read_text(), SCENARIOS[:2])
        assert items(url) == before
    assert [scenario.verdict for scenario in report.scenarios] == ["PASS", "PASS"]
    assert (report.totals.errors, report.cleanup.remaining) == (0, 0)


@pytest.mark.parametrize(("faults", "verdict"), [((), "PASS"), (("token-outlives-member",), "FAIL")])
def test_a_revoked_user_is_set_up_again_to_delete_its_private_records(tmp_path, faults, verdict):
    with in_thread(*faults) as url:
        before = items(url)
        text = REVOCATION_PLAN_PATH.read_text() + PRIVATE_NOTES
        report = run(tmp_path, url, text, ("revocation",), resources=("note",))
        assert (report.verdict, report.warnings, items(url)) == (verdict, [], before)


@pytest.mark.parametrize(("role", "verdict"), [("", "SKIPPED"), ("[roles.admin]\nrevocable = true", "PASS")])
def test_an_existing_account_is_revoked_only_if_the_plan_offers_it(tmp_path, role, verdict):
    start, _, rest = REVOCATION_PLAN_PATH.read_text().partition("[[setup.user]]")
    text = f'{start}[identities]\nfile = "accounts.csv"\n{role}\n{rest[rest.index("[ops.revoke]") :]}'
    with in_thread() as url:
        report = run(tmp_path, url, text, ("revocation",))
    revokes = report.latency["revoke"].count if "revoke" in report.latency else 0
    assert (report.scenarios[0].verdict, revokes) == (verdict, int(bool(role)))


def test_a_finding_that_used_up_an_account_is_replayed_once_and_never_shrunk(tmp_path):
    start, _, rest = REVOCATION_PLAN_PATH.read_text().partition("[[setup.user]]")
    text = f'{start}[identities]\nfile = "accounts.csv"\n[roles.admin]\nrevocable = true\n'
    with in_thread("token-outlives-member") as url:
        report = run(tmp_path, url, text + rest[rest.index("[ops.revoke]") :], ("revocation",), confirm=5.0)
        file, plan = report.findings[0].trigger, load_plan(tmp_path / "plan.toml")
        assert (file.reproduces.attempts, replay_file(plan, file, times=3).attempts) == (1, 1)
    with pytest.raises(UsageError, match="revokes an existing account"):
        shrink_file(plan, file, seconds=5)
