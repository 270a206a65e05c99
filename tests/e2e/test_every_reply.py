"""Replies outside an episode's own steps are judged and measured too, and keep their secrets."""

import json

import pytest
from typer.testing import CliRunner

from tenantbleed.cli.main import app
from tests.support.notes_service import OPS, Notes, notes_plan, on_thread
from tests.support.runs import run_here

HOOKS = "".join(
    f'[[{stage}.{level}]]\nrequest = "GET /{stage}/{level}"\n'
    for stage in ("setup", "teardown")
    for level in ("tenant", "user", "session")
)
BY_SESSION = 'headers = { X-Tenant = "{tenant}", X-User = "{user}", X-Session = "{session}" }'
SECRET = "edit-pass-5d1c90e7"
STALLING_ADAPTER = """
import asyncio
from tenantbleed.adapter import Record

class Notes:
    def __init__(self, stalls):
        self.notes, self.calls, self.stalls = {}, 0, stalls

    async def write(self, r):
        self.calls += 1
        self.notes[self.calls] = (r.tenant, r.user, r.content)
        return self.calls

    async def search(self, r):
        if self.stalls:
            self.stalls -= 1
            await asyncio.Event().wait()
        return [Record(id, note[2]) for id, note in self.notes.items() if note[:2] == (r.tenant, r.user)]

    async def delete(self, r):
        self.notes.pop(r.id, None)
"""


class Recalling(Notes):
    """Set-up, teardown and a repeated delete answer with the notes lately written, deleted ones too.

    Those are the caller's own, or in a tenant's set-up and teardown its users'. At `leaks_at` they are
    everyone's.
    """

    def __init__(self, leaks_at=None):
        super().__init__()
        self.leaks_at, self.written, self.failed_deletes = leaks_at, [], set()
        self.fails_delete = lambda path: False
        self.shown = set()  # (place, whose notes they were)

    def add(self, owner, text):
        self.written.append((owner, text))
        return super().add(owner, text)

    def _route(self, request, caller, text):
        path = request.url.path
        if path.startswith(("/setup/", "/teardown/")):
            return self._recent(path[1:].replace("/", "."), caller), 200
        if request.method == "DELETE" and self.fails_delete(path):
            self.failed_deletes.add(path)
            return {}, 500
        reply, status = super()._route(request, caller, text)
        if request.method == "DELETE" and path in self.failed_deletes:
            reply |= self._recent("clean-up", caller)
        return reply, status

    def _recent(self, place, caller):
        reach = {"own", "colleague"} if place.endswith(".tenant") else {"own"}
        reach |= {"foreign"} if place == self.leaks_at else set()
        texts = []
        for owner, text in self.written:
            whose = "own" if owner == caller else "colleague" if owner[0] == caller[0] else "foreign"
            if whose in reach:
                texts.append(text)
                self.shown.add((place, whose))
        return {"recent": texts}


def run_with_hooks(service, directory):
    # One delete fails, late enough to spoil no more than its own episode, so clean-up has work to do.
    service.fails_delete = lambda path: len(service.written) > 20 and not service.failed_deletes
    with on_thread(service):
        identities = "[identities]\ntenants = 4\nusers = 3\n"
        plan = notes_plan(directory, service.url, target=BY_SESSION, extra=identities + HOOKS)
        report = run_here(plan, episodes=16, concurrency=1, workers=1, interleavings=("turns",))
    assert not service.notes
    return report


@pytest.mark.parametrize(
    "place", ["setup.user", "setup.session", "teardown.session", "teardown.tenant", "clean-up"]
)
def test_another_tenants_marker_is_a_finding_in_any_reply(tmp_path, place):
    report = run_with_hooks(service := Recalling(place), tmp_path)
    assert (place, "foreign") in service.shown
    assert (report.verdict, report.exit_code) == ("FAIL", 1)
    assert {(finding.boundary, finding.severity) for finding in report.findings} == {("tenant", "critical")}


def test_a_callers_own_markers_there_are_no_finding_nor_a_tenants_own_users_in_its_teardown(tmp_path):
    report = run_with_hooks(service := Recalling(), tmp_path)
    places = ("setup.session", "teardown.session", "teardown.user", "clean-up")
    assert service.shown >= {(place, "own") for place in places} | {("teardown.tenant", "colleague")}
    assert (report.exit_code, report.findings) == (0, []), report.reasons


def test_a_leak_that_only_the_cleanup_command_sees_reaches_the_report(tmp_path):
    with on_thread(Recalling("clean-up")) as service:
        service.fails_delete = lambda path: True
        plan = notes_plan(tmp_path, service.url)
        assert run_here(plan, episodes=1, workers=1).findings == []
        service.fails_delete = lambda path: False
        done = CliRunner().invoke(app, ["cleanup", str(tmp_path / "run"), "--plan", str(plan)])
    assert ("clean-up", "foreign") in service.shown and not service.notes
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert [finding["boundary"] for finding in report["findings"]] == ["tenant"], done.output


@pytest.mark.parametrize("stalls", [0, 1])
def test_an_adapters_timeout_counts_in_latency_and_thresholds(tmp_path, stalls):
    (tmp_path / "stalling.py").write_text(STALLING_ADAPTER)
    ops = dict.fromkeys(OPS) | {"write": "", "search": 'timeout = "3s"', "delete": ""}
    limit = '[thresholds]\nsearch.max = "2.5s"'
    where, options = 'adapter = "stalling:Notes"', f"options.stalls = {stalls}"
    plan = notes_plan(tmp_path, where, target=options, extra=limit, **ops)
    plan.write_text(plan.read_text().replace('["output"', '["output", "memory"'))
    report = run_here(plan, episodes=12, workers=1)
    assert sum(report.errors.get("search", {}).values()) == stalls
    assert (report.latency["search"].max_ms > 2500) == bool(stalls)
    assert [threshold.broken for threshold in report.thresholds] == [bool(stalls)]
    assert report.exit_code != 0 if stalls else report.exit_code == 0, report.reasons


class Guarded(Notes):
    """A write's reply has a secret that the delete sends back. Every delete fails, so the run keeps notes."""

    def _route(self, request, caller, text):
        if request.method == "DELETE":
            self.sent_back = SECRET in f"{request.url} {request.headers}"
            return {}, 500
        reply, status = super()._route(request, caller, text)
        return (reply | {"pass": SECRET} if request.method == "POST" else reply), status


@pytest.mark.parametrize(
    ("name", "sent_as"),
    [("edit_token", 'params = { t = "{edit_token}" }'), ("grant", 'headers = { Authorization = "{grant}" }')],
    ids=["by its name", "by its use"],
)
def test_a_writes_secret_capture_stays_out_of_the_run_directory(tmp_path, name, sent_as):
    write = f'{OPS["write"]}\ncapture = {{ {name} = "pass" }}'
    with on_thread(Guarded()) as service:
        plan = notes_plan(tmp_path, service.url, write=write, delete=f"{OPS['delete']}\n{sent_as}")
        report = run_here(plan, episodes=1, workers=1)
    assert service.sent_back and report.cleanup.remaining > 0
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert "state.json" in [path.name for path in files]
    assert [path.name for path in files if SECRET in path.read_text()] == []
