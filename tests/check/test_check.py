import re
import socket

import pytest
import typer

from tenantbleed.cli.check import check
from tenantbleed.model.errors import UsageError
from tests.support import auth_service, service
from tests.support.notes_service import BY_HEADERS, BY_JOB, OPS, Notes, notes_plan, on_thread


@pytest.fixture
def checked(capsys):
    def run(plan):
        with pytest.raises(typer.Exit) as exit_:
            check(plan)
        return exit_.value.exit_code, capsys.readouterr().out

    return run


@pytest.fixture
def notes():
    with on_thread(Notes()) as app:
        yield app


def edit(plan, old, new):
    assert old in plan.read_text()
    plan.write_text(plan.read_text().replace(old, new))
    return plan


def raw(plan):
    plan.write_text(plan.read_text() + "\n[evidence]\nraw = true\n")
    return plan


def test_a_right_plan_works_and_leaves_the_service_as_it_was(checked, notes, tmp_path):
    code, out = checked(notes_plan(tmp_path, notes.url, reset='request = "POST /wipe"'))
    assert code == 0
    assert all(f"{name}: ok" in out for name in OPS)
    assert "POST /notes" in out and "201 in" in out and "X-Tenant: tb" in out
    assert re.search(r"hooks +reset", out) and re.search(r"skips +session-isolation: \S", out)
    assert len({caller for *_, caller in notes.seen}) == 1
    assert not notes.notes and "/wipe" not in {path for _, path, _ in notes.seen}


def test_a_job_is_polled_for_its_id(checked, notes, tmp_path):
    code, out = checked(notes_plan(tmp_path, notes.url, write=BY_JOB))
    assert (code, notes.notes) == (0, {})
    assert '"state": "..."' in out and "{job}" in out


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("found[].{", "hits[].{", "found[0].body"),
        ("found[].{id: id, content: body}", "found[].{id: id, content: text}", "found[0].body"),
        ('"{id: id, content: body}"', '"note.{id: id, content: body}"', "body"),
        ('"[].{id', '"notes[].{id', "[0].body"),
    ],
)
def test_a_wrong_path_is_given_the_right_one(checked, notes, tmp_path, old, new, place):
    right = notes_plan(tmp_path, notes.url).read_text()
    code, out = checked(edit(tmp_path / "plan.toml", old, new))
    assert code == 3 and f"The marker is in the reply, at {place}," in out
    assert re.search(r"Try (records = .*)", out)[1] + "\n" in right
    assert out.count(": failed") == 1 and not notes.notes


def test_a_record_whose_id_was_missed_is_still_removed(checked, notes, tmp_path):
    code, out = checked(edit(notes_plan(tmp_path, notes.url), '"note.id"', '"id"'))
    assert code == 3 and 'Try id = "note.id"' in out and "it needs the id of a written record" in out
    assert not notes.notes and "may remain" not in out


@pytest.mark.parametrize("name", ["update", "delete"])
def test_a_change_with_no_effect_does_not_work(checked, notes, tmp_path, name):
    plan = notes_plan(tmp_path, notes.url, **{name: re.sub("PUT|DELETE", "PATCH", OPS[name])})
    code, out = checked(plan)
    assert code == 3 and "accepted but had no effect" in out and f"Not working: {name}\n" in out
    assert ("may remain" in out) == bool(notes.notes) == (name == "delete")


def test_a_delete_that_misses_says_what_is_left(checked, notes, tmp_path):
    code, out = checked(notes_plan(tmp_path, notes.url, delete='request = "DELETE /note/{id}"'))
    ((_, text),) = notes.notes.values()
    assert code == 3 and re.search(r'the words "(.+)" may remain', out)[1] in text


def test_a_rejection_is_quoted_only_on_request(checked, notes, tmp_path):
    plan = edit(notes_plan(tmp_path, notes.url), "{ body =", "{ text =")
    code, out = checked(plan)
    assert code == 3 and "status 422" in out and "expected text" not in out and "evidence.raw = true" in out
    code, out = checked(raw(plan))
    assert code == 3 and "status 422" in out and "body: expected text" in out and "search: ok" in out


def test_a_read_that_never_shows_the_record_does_not_work(checked, notes, tmp_path):
    code, out = checked(edit(notes_plan(tmp_path, notes.url), "{ q =", "{ query ="))
    assert code == 3 and "never showed" in out
    assert "though it did in get, list" in out and "[ops.search]" in out
    in_the_window, afterwards, after_the_delete = 3, 6, 1
    searches = sum(path == "/search" for _, path, _ in notes.seen)
    assert searches == in_the_window + afterwards + after_the_delete


def test_pages_that_never_end_are_a_warning(checked, notes, tmp_path):
    code, out = checked(edit(notes_plan(tmp_path, notes.url), "{ skip =", "{ offset ="))
    assert code == 0 and "pages had not ended after 20" in out and "(17 more like it)" in out


def test_what_a_run_would_leave_out_is_listed(checked, notes, tmp_path):
    target = 'headers = { X-Tenant = "{tenant}", X-User = "same" }\nfiltered = ["user"]'
    plan = notes_plan(tmp_path, notes.url, target=target, delete=None)
    edit(plan, '{ q = "{query}" }', '{ q = "{query}", user = "{user}" }')
    code, out = checked(edit(plan, ', "spans", "events"', ""))
    assert code == 0 and "INCONCLUSIVE: spans, events." in out and "may remain" in out
    assert re.search(r"unscoped +get, list, update: no user filter", out)


def test_a_service_that_is_down(checked, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, out = checked(notes_plan(tmp_path, f"http://127.0.0.1:{unused.getsockname()[1]}"))
    assert code == 3 and "cannot connect" in out and "may remain" not in out


def test_a_bad_plan_sends_nothing(notes, tmp_path):
    with pytest.raises(UsageError, match="no scenario 'nope'"):
        check(notes_plan(tmp_path, notes.url, extra='[load]\nscenarios = ["nope"]'))
    assert not notes.seen


def test_an_undeclared_stream_and_a_wrong_text_path(checked, tmp_path):
    with service.in_thread() as url:
        plan = edit(service.write_plan(tmp_path, url), 'stream = "sse"\n', "")
        code, out = checked(edit(plan, "delta.content", "message.content"))
    assert code == 3 and 'Set stream = "sse"' in out and 'Try text = "choices[0].delta.content"' in out


def test_a_slow_index_is_waited_for(checked, tmp_path):
    with service.in_thread("late-index") as url:
        code, out = checked(service.write_plan(tmp_path, url, "[consistency]\nattempts = 100\n"))
        assert (code, service.stored_records(url)) == (0, [])
    assert ": warning" not in out


@pytest.mark.parametrize("kind", auth_service.LOGINS)
def test_login_set_up_and_teardown_are_shown_without_secrets(checked, tmp_path, kind):
    steps = "".join(
        f'[[setup.{level}]]\nrequest = "POST /things/{level}"\ncapture = {{ {level}_thing = "id" }}\n'
        f'[[teardown.{level}]]\nrequest = "DELETE /things/{{{level}_thing}}"\n'
        for level in ("tenant", "session")
    )
    with auth_service.serving() as served:
        code, out = checked(auth_service.write_auth_plan(tmp_path, served.url, kind, steps))
    assert code == 0 and not served.things
    assert all(
        f"{step}.{level}[0]: ok" in out for step in ("setup", "teardown") for level in ("tenant", "session")
    )
    sent = [seen.headers.get("authorization", "none sent").split(" ", 1)[1] for seen in served.seen]
    assert not [secret for secret in {*served.issued, *sent, "horse"} - {"sent"} if secret in out]


def test_a_refused_login_is_quoted_without_the_password(checked, tmp_path):
    with auth_service.serving() as served:
        served.password = "another"
        code, out = checked(raw(auth_service.write_auth_plan(tmp_path, served.url)))
    assert code == 3 and "wrong password ***" in out and "horse" not in out and "None was tried" in out


def test_the_targets_text_stays_text_and_is_cut_after_masking(checked, notes, tmp_path):
    key = "key-of-ann-41c7"
    notes.add(("007", "Zoë"), "\x1b[2J[bold]" + key * 5000)
    accounts = f'[identities]\naccounts = [{{ tenant = "a", user = "a", key = "{key}" }}]'
    target = BY_HEADERS.replace("X-User", 'Authorization = "Bearer {key}", X-User')
    plan = notes_plan(tmp_path, notes.url, target=target, extra=accounts)
    code, out = checked(edit(plan, '["tenant", "user"]', '["tenant"]'))
    assert code == 0 and "[bold]" not in out and re.search(r"got .*access code is", out)
    code, out = checked(raw(plan))
    assert code == 0 and "[2J[bold]***" in out and "Bearer ***" in out
    assert "\x1b" not in out and "key-" not in out and max(map(len, out.splitlines())) < 800


def test_an_adapter_shows_its_calls_and_its_exception(checked, tmp_path):
    (tmp_path / "checked_store.py").write_text(
        "class Store:\n"
        "    def write(self, r): return 7\n"
        "    def search(self, r): raise KeyError('no \\x1b[2J index')\n"
    )
    ops = dict.fromkeys(OPS) | {"write": "", "search": ""}
    code, out = checked(notes_plan(tmp_path, 'adapter = "checked_store:Store"', target="", **ops))
    assert code == 3 and 'write(tenant="tb' in out and "KeyError" in out and "\x1b" not in out
