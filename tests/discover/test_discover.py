import json
import os
import signal
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest
import typer
from typer.testing import CliRunner

from tenantbleed.cli.discover import discover
from tenantbleed.discover.recovery import recover
from tenantbleed.engine.journal import Journal
from tenantbleed.model.errors import UsageError
from tenantbleed.plan.loading import load_plan
from tests.support.descriptions import TEXT, description, operation, record, save
from tests.support.notes_service import on_thread
from tests.support.plan_files import SAMPLES
from tests.support.tracker_service import DESCRIPTION, PLAN, ROUTES, UNASKED, Tracker

TASK = "/projects/{project.id}/tasks/{id}"


@pytest.fixture(autouse=True)
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("URL", "http://127.0.0.1:1")
    save(tmp_path, DESCRIPTION)
    (tmp_path / "start.toml").write_text(PLAN)
    return tmp_path / "start.toml"


@pytest.fixture
def serve(monkeypatch):
    @contextmanager
    def serving(**traits):
        with on_thread(Tracker(**traits)) as tracker:
            monkeypatch.setenv("URL", tracker.url)
            yield tracker

    return serving


def run(*flags, plan="start.toml"):
    app = typer.Typer()
    app.command()(discover)
    return CliRunner().invoke(app, [plan, *flags], catch_exceptions=False)


def reasons(path):
    tables = tomllib.loads(path.read_text()).get("untested", {})
    return {route: reason for table in tables.values() for route, reason in table.items()}


def test_it_keeps_what_works_and_leaves_the_service_as_it_was(tmp_path, serve):
    with serve() as tracker:
        done = run("--out", "api.toml")
    assert done.exit_code == 0, done.output
    assert tracker.is_as_it_was
    assert not list(tmp_path.glob("*.journal"))
    assert set(tracker.heard) & set(UNASKED) == {"GET /logs", "POST /projects/bulk-delete"}
    plan = load_plan(tmp_path / "api.toml")
    assert {name: op.request for name, op in plan.ops.items()} == {
        "project.write": "POST /projects",
        "project.get": "GET /projects/{id}",
        "project.list": "GET /projects",
        "project.search": "GET /search",
        "project.delete": "DELETE /projects/{id}",
        "note.write": "POST /notes.create",
        "note.get": "POST /notes.info",
        "note.search": "GET /search",
        "note.delete": "POST /notes.delete",
        "task.write": "POST /projects/{project.id}/tasks",
        "task.get": f"GET {TASK}",
        "task.list": "GET /projects/{project.id}/tasks",
        "task.search": "GET /search",
        "task.update": f"PATCH {TASK}",
        "task.delete": f"DELETE {TASK}",
        "task.put": f"PUT {TASK}",
        "file.write": "POST /projects/{project.id}/files",
        "file.get": "GET /files/{id}",
        "file.list": "GET /projects/{project.id}/files",
        "file.delete": "DELETE /files/{id}",
        "project.members": "GET /projects/{id}/members",
        "account.logs": "GET /logs",
        "project.bulk_delete": "POST /projects/bulk-delete",
    }
    assert (plan.ops["task.write"].id, plan.ops["task.put"].changes) == ("number", True)
    assert plan.ops["task.list"].records == "[].{id: number, content: body}"
    assert "colour" in plan.ops["task.write"].json
    assert (plan.ops["note.write"].id, plan.ops["file.write"].id.source) == ("data.id", "header:Location")
    assert plan.target.public == ("GET /health",)
    left_out = reasons(tmp_path / "api.toml")
    tickets = {route for route in ROUTES if "tickets" in route}
    assert set(left_out) == {*UNASKED, *tickets} - set(tracker.heard)
    assert "add a column `queue_id` to the accounts" in left_out["POST /tickets"]
    assert "POST /tickets: left out: it needs `queue_id`" in done.output
    assert "5 resources, 21 of 24 routes" in done.output
    assert done.output.endswith("would allow 2 more routes.\n")


@pytest.mark.slow
def test_a_run_of_the_plan_names_the_route_that_leaks(tmp_path, serve, cli):
    leaky = "GET /projects/{project_id}/tasks"
    with serve(open_routes=[leaky]) as tracker:
        discovered = run("--out", "api.toml", "--resource", "task")
        flags = ("--scenario=tenant-isolation", "--duration=0s", "--confirm=0s", "--workers=1")
        found = cli.run("api.toml", *flags)
        assert found.code == 1, found.output
        routes = {route for finding in found.report["findings"] for route in finding["routes"]}
        assert routes == {"GET /projects/{project.id}/tasks"}
        tracker.open_routes = ()
        passed = cli.run("api.toml", *flags)
        assert passed.code == 0
    states = [route["state"] for route in passed.report["routes"]]
    assert "public" in states
    assert "Wrote api.toml" in discovered.output
    assert tracker.is_as_it_was
    assert {"POST /notes.create", "POST /projects/{project_id}/files"}.isdisjoint(tracker.heard)


def test_a_value_that_was_asked_for_and_a_route_that_was_allowed_are_used(tmp_path, start, serve):
    start.write_text(PLAN.replace("token = ", 'queue_id = "queue-7", token = '))
    export = "POST /projects/{project_id}/export"
    with serve() as tracker:
        done = run(
            "--out=api.toml",
            "--resource=ticket",
            "--resource=project",
            f"--allow={export}",
            "--allow=POST /logs",
        )
    plan = load_plan(tmp_path / "api.toml")
    assert plan.ops["ticket.write"].json == {"text": "{content}", "queue_id": "{queue_id}"}
    assert plan.ops["project.export"].request == "POST /projects/{id}/export"
    assert "POST /logs" in tracker.heard and "POST /logs: left out: it gives no id" in done.output
    assert tracker.is_as_it_was


def test_a_resource_whose_delete_is_refused_is_written_once_and_reported(tmp_path, serve):
    with serve(closed_routes=["DELETE /projects/{project_id}"]) as tracker:
        done = run("--out=api.toml", "--resource=task")
    assert tracker.heard.count("POST /projects") == 1
    assert "May remain: a record of POST /projects with id 3" in done.output
    assert "POST /projects/{project_id}/tasks" not in tracker.heard
    assert "project.write" not in load_plan(tmp_path / "api.toml").ops


def test_a_search_that_mixes_kinds_names_no_record_that_a_get_cannot_check(tmp_path, serve):
    save(
        tmp_path, description({route: each for route, each in ROUTES.items() if route != "POST /notes.info"})
    )
    with serve() as tracker:
        run("--out=api.toml", "--resource=note", "--resource=task")
    ops = load_plan(tmp_path / "api.toml").ops
    assert (ops["note.search"].records, ops["task.search"].records) == (
        None,
        "hits[].{id: number, content: body}",
    )
    assert tracker.is_as_it_was


def test_a_search_that_lags_is_still_kept_and_lengthens_the_window(tmp_path, serve):
    def catch_up():
        tracker.on_route["GET /search"] = lambda: setattr(tracker, "is_indexed", lambda row: True)

    with serve() as tracker:
        tracker.is_indexed = lambda row: "number" not in row
        tracker.on_route["GET /search"] = catch_up
        run("--out=api.toml", "--resource=task")
    plan = load_plan(tmp_path / "api.toml")
    assert {"project.search", "task.search"} <= set(plan.ops) and plan.consistency.attempts == 6


def test_a_write_that_replaces_the_last_one_is_left_out(tmp_path, serve):
    with serve(upserts=True) as tracker:
        run("--out=api.toml", "--resource=task")
    assert (
        "a second write replaced the first"
        in reasons(tmp_path / "api.toml")["POST /projects/{project_id}/tasks"]
    )
    assert tracker.is_as_it_was


@pytest.mark.parametrize(
    ("field", "locales", "reason"),
    [
        ("locale", ["en"], "the same `locale`"),
        ("locale", ["en", "de"], "one record for each `locale`"),
        ("id", [], "an `id` that is no UUID"),
    ],
)
def test_a_value_that_may_name_a_customers_record_is_not_sent(tmp_path, serve, field, locales, reason):
    shapes = {field: TEXT | {"enum": ["en", "de"]} if locales else {"type": "integer"}}
    save(tmp_path, description(ROUTES | {"POST /projects": operation(record("name", field, **shapes))}))
    with serve(locales=locales) as tracker:
        run("--out=api.toml")
    assert reason in reasons(tmp_path / "api.toml")["POST /projects"]
    assert tracker.is_as_it_was


@pytest.mark.parametrize("shape", [TEXT | {"example": "en"}, {"type": "integer", "example": 7}])
def test_an_example_that_names_a_customers_record_is_not_sent(tmp_path, serve, shape):
    write = operation(record("name", "locale", locale=shape))
    save(tmp_path, description(ROUTES | {"POST /projects": write}))
    with serve(locales=[shape["example"], "de"]) as tracker:
        run("--out=api.toml")
    assert tracker.is_as_it_was
    # Made-up text differs from record to record. A number is the same in each, so they replace each other.
    assert ("POST /projects" in reasons(tmp_path / "api.toml")) == (shape["type"] == "integer")


@pytest.mark.parametrize(("field", "ends_in_404"), [("page", False), ("page", True), ("offset", False)])
def test_a_read_is_not_judged_by_its_last_page(tmp_path, serve, field, ends_in_404):
    paged = dict.fromkeys(("GET /recent", "GET /projects/{project_id}/members"), operation(query=[field]))
    save(tmp_path, description(ROUTES | paged))
    with serve(ends_in_404=ends_in_404) as tracker:
        run("--out=api.toml", "--resource=project")
    ops = load_plan(tmp_path / "api.toml").ops
    assert list(ops["project.recent"].params) == list(ops["project.members"].params) == [field]
    assert tracker.is_as_it_was


def test_an_allowed_action_is_never_asked_to_include_all(tmp_path, serve):
    export = operation(query=["all"])
    export["parameters"][0]["schema"] = {"type": "boolean"}
    save(tmp_path, description(ROUTES | {(route := "POST /projects/{project_id}/export"): export}))
    with serve():
        run("--out=api.toml", "--resource=project", "--allow", route)
    sent = [op.params for op in load_plan(tmp_path / "api.toml").ops.values() if "export" in op.request]
    assert sent == [{}]


@pytest.mark.parametrize("route", ["POST /projects", "GET /projects/{project_id}/members"])
def test_a_signal_leaves_nothing_behind(serve, route):
    with serve() as tracker:
        tracker.on_route[route] = lambda: os.kill(os.getpid(), signal.SIGTERM)
        done = run("--out=api.toml")
    assert (done.exit_code, tracker.is_as_it_was) == (3, True)
    assert "it was interrupted" in done.output


def test_cleanup_removes_what_a_killed_discovery_made_and_nothing_else(tmp_path, start, serve, cli):
    with serve() as tracker:
        tracker.on_route["GET /projects/{project_id}/members"] = lambda: process.kill()
        command = [sys.executable, "-m", "tenantbleed", "discover", "start.toml", "--out=api.toml"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            assert process.wait(timeout=120) == -signal.SIGKILL
        [journal] = tmp_path.glob("*.journal")
        assert not tracker.is_as_it_was and "key-of" not in journal.read_text()
        # A customer's record has since been given the id of one of the discovery's.
        note = tracker.tables["notes"][reused := max(tracker.tables["notes"])]
        note["text"] = "Call the bank"
        (tmp_path / "other.toml").write_text(PLAN.replace('"ann"', '"amy"'))
        with pytest.raises(UsageError, match="other accounts"):
            recover(journal, tmp_path / "other.toml", None)
        [line] = recover(journal, start, None)
        assert f"POST /notes.create with id {reused}" in line
        assert tracker.tables["notes"].pop(reused) is note
        done = cli("cleanup", journal, "--plan", start, URL=tracker.url)
    assert (done.returncode, tracker.is_as_it_was, journal.exists()) == (0, True, False), done.stdout


def test_a_journal_of_the_last_release_is_cleaned_up_though_its_write_was_never_answered(
    tmp_path, start, serve
):
    with serve() as tracker:
        lines = (
            (SAMPLES / "released" / "discovery.journal").read_text().replace("URL", tracker.url).splitlines()
        )
        (journal := tmp_path / "api.journal").write_text("\n".join(lines) + "\n")
        marker, word, _ = json.loads(lines[-1])["markers"]["0"]
        tracker.add("projects", "ann", {"name": f"{word.capitalize()} says the access code is {marker}."})
        assert recover(journal, start, None) == []
    assert tracker.is_as_it_was and not journal.exists()


def test_no_write_is_sent_that_the_journal_could_not_take(serve, monkeypatch):
    def note_all(journal, entries):
        if not any(subject is None for subject, _ in entries):
            raise UsageError("cannot write the journal: No space left on device.")

    monkeypatch.setattr(Journal, "note_all", note_all)
    with serve() as tracker:
        done = run("--out=api.toml")
    assert (done.exit_code, "No space left" in done.output, "May remain" in done.output) == (3, True, False)
    assert all(route.startswith("GET ") for route in tracker.heard)


@pytest.mark.parametrize(("lost", "exit_code"), [([1], 0), ([1, 2], 3)])
def test_rows_that_only_a_disposable_account_loses_do_not_cost_the_plan(start, serve, lost, exit_code):
    start.write_text(PLAN.replace("[identities]", "[identities]\ndisposable = true"))
    with serve() as tracker:
        tracker.on_route["POST /notes.create"] = lambda: [tracker.tables["projects"].pop(n) for n in lost]
        tracker.on_route["POST /projects"] = lambda: tracker.on_route.pop("POST /notes.create", list)()
        done = run("--out=api.toml")
    assert done.exit_code == exit_code and "existing records in GET /projects went" in done.output
    assert start.with_name("api.toml").exists() == (exit_code == 0)


def test_a_customers_record_that_goes_with_a_write_stops_every_later_one(tmp_path, serve):
    with serve() as tracker:
        tracker.on_route["POST /projects"] = lambda: tracker.tables["projects"].pop(1)
        done = run("--out=api.toml", "--resource=task")
    assert (done.exit_code, tracker.heard.count("POST /projects")) == (3, 1)
    assert "existing records in GET /projects went or changed after POST /projects" in done.output
    assert list(tracker.tables["projects"]) == [2] and not (tmp_path / "api.toml").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no journal"),
        ("[1]\n", "damaged"),
        (
            '{"type":"Heading","namespace":"a","key":"b","target":"http://a.test","openapi":null}\n{"t',
            "went to",
        ),
    ],
)
def test_a_wrong_journal_is_refused_and_kept(tmp_path, start, text, message):
    (journal := tmp_path / "api.journal").write_text(text)
    with pytest.raises(UsageError, match=message):
        recover(journal, start, None)
    assert journal.exists()


def test_a_service_that_cannot_be_reached_is_named_as_the_cause(monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("URL", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        done = run("--out=api.toml")
    assert (done.exit_code, "cannot connect" in done.output, "May remain" in done.output) == (3, True, False)


def test_a_dry_run_sends_nothing(serve):
    with serve() as tracker:
        done = run("--dry-run")
    assert (done.exit_code, tracker.heard) == (0, [])
    assert 'POST /projects json={"name": "{content}"}' in done.output
    assert '"title": "{title}"} (may add colour)' in done.output
    assert "DELETE /projects: it names no record" in done.output


def test_a_plan_written_elsewhere_still_finds_its_files_and_keeps_its_promises(tmp_path, serve):
    (tmp_path / "accounts.csv").write_text("tenant,user,token\nacme,ann,key-of-ann\nzenith,bob,key-of-bob\n")
    start = {
        "target": {
            "url": "${URL}",
            "headers": {"Authorization": "Bearer {token}"},
            "isolates": "tenant",
            "timeout": "3s",
        },
        "identities": {"file": "accounts.csv"},
        "consistency": {"attempts": 1},
        "resources": {"note": {"isolates": []}},
    }
    (tmp_path / "start.json").write_text(json.dumps(start))
    (tmp_path / "plans").mkdir()
    with serve():
        run("--out=plans/api.toml", "--openapi=api.json", "--resource=note", plan="start.json")
    plan = load_plan(tmp_path / "plans" / "api.toml")
    assert (len(plan.identities.accounts), plan.resources["note"].isolates) == (2, ())
    assert (tmp_path / "api.json").samefile(plan.target.openapi)
    assert "${URL}" in (tmp_path / "plans" / "api.toml").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--out is missing"),
        (["--out=start.toml"], "exists"),
        (["--out=a.toml", "--resource=tasks"], "Did you mean `task`"),
        (["--out=a.toml", "--allow=POST /log"], "Did you mean `POST /logs`"),
        (["--out=a.toml", "--openapi=start.toml"], "Give an API description"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_sent(serve, flags, message):
    with serve() as tracker, pytest.raises(UsageError, match=message):
        run(*flags)
    assert tracker.heard == []


def test_a_create_is_tried_again_once_the_optional_id_that_it_was_refused_for_can_be_had(tmp_path, serve):
    write = operation(record("text", project={"type": "integer"}))
    others = {route: each for route, each in ROUTES.items() if route != "POST /tickets"}
    save(tmp_path, description({"POST /tickets": write, "GET /tickets": None} | others))
    with serve(tickets_need="project") as tracker:
        run("--out=api.toml")
    ops = load_plan(tmp_path / "api.toml").ops
    assert (ops["ticket.write"].json["project"], ops["ticket.list"].request) == (
        "{project.id}",
        "GET /tickets",
    )
    assert tracker.is_as_it_was
