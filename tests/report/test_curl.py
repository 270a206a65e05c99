import os
import re
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from tenantbleed.model.episodes import Fixture, Principal, Step
from tenantbleed.model.findings import Evidence, Example
from tenantbleed.model.replay_file import Background, Reproduction
from tenantbleed.plan.loading import load_plan
from tenantbleed.report.curl import Unscriptable, curl_commands, curl_script
from tests.support.notes_service import OPS, Notes, notes_plan, on_thread
from tests.support.reports import HOLD, PROBE, STORE, replay_of
from tests.support.service import in_thread, stored_records, write_plan

FIND = Step(0, "get", "find", 0)


def script_for(replay, plan, source=None, **evidence):
    """As a run would ask for it: with a control, once the last probe has shown a marker."""
    steps = list(replay.steps)
    at = max((n for n, step in enumerate(steps) if step.expect == "probe"), default=len(steps) - 1)
    if not any(step.expect == "find" for step in steps):
        steps.insert(at, Step(0, steps[at].op, "find", steps[at].fixture))
        at += 1
    replay = replace(replay, steps=tuple(steps), shows_at=at, reproduces=Reproduction(2, 2))
    shown = Evidence(op="", status=200, **{"marker": "zq"} | evidence)
    example = Example(
        serial=0, episode=replay.episode(), step=at, at=0, owner="", reader="", evidence=shown, source=source
    )
    return curl_script(replay, plan, [example])


CASES = {
    "no-tenant-filter": replay_of(STORE, PROBE),
    "unscoped-get": replay_of(STORE, Step(1, "get", "probe", 0)),
    "answer-cache": replay_of(
        STORE, Step(0, "ask", "find", 0, unmarked=True), Step(1, "ask", "probe", 0, unmarked=True)
    ),
    "no-session-filter": replay_of(
        STORE, PROBE, cast=(Principal(0, 0), Principal(0, 0, 2)), fixtures=(Fixture(0, "session"),)
    ),
    "anonymous-default": replay_of(STORE, replace(PROBE, disturbance="anonymous", unmarked=True)),
    "joined-key": replay_of(
        STORE,
        PROBE,
        cast=(Principal(0, 0, 1, 1, "{ns}x:y", "z{ns}"), Principal(1, 1, 1, 1, "{ns}x", "y:z{ns}")),
    ),
}
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
NO_DELETE = ('[ops.delete]\nrequest = "DELETE /v1/memories/{id}"\n', "")
QUICK = '\n[consistency]\nattempts = 2\ninterval = "1ms"\n'


@pytest.fixture(scope="module")
def service():
    with ExitStack() as stack:
        yield cache(lambda *faults: stack.enter_context(in_thread(*faults)))


def plan_with(tmp_path, *edits, extra=""):
    path = write_plan(tmp_path, "https://staging.example.test", QUICK + extra)
    text = path.read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    path.write_text(text)
    return load_plan(path, {"KEY": "s3cr3t-value"})


def run(tmp_path, script, **variables):
    (tmp_path / "leak.sh").write_text(script)
    env = {"PATH": PATH} | {f"TENANTBLEED_{name}": value for name, value in variables.items()}
    return subprocess.run(
        ["sh", "leak.sh"], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize("fault", CASES)
def test_the_script_shows_the_fault_and_not_its_mended_twin(tmp_path, service, fault):
    script = script_for(CASES[fault], plan_with(tmp_path))
    assert "example.test" not in script
    for url, code, word in ((service(fault.split()[0]), 1, "FAIL"), (service(), 0, "PASS")):
        done = run(tmp_path, script, URL=url)
        assert (done.returncode, done.stderr) == (code, ""), done.stdout
        assert done.stdout.splitlines()[-1].startswith(word)
        assert stored_records(url) == []


def test_a_store_that_returns_nothing_proves_nothing(tmp_path, service):
    done = run(
        tmp_path, script_for(replay_of(STORE, PROBE), plan_with(tmp_path)), URL=service("returns-nothing")
    )
    assert done.returncode == 3
    assert "never got its own marker" in done.stdout


def test_secrets_and_accounts_come_from_the_environment(tmp_path, service):
    accounts = """
        [identities]
        accounts = [{ tenant = "acme", user = "ann", pin = "pin-of-ann" },
                    { tenant = "globex", user = "bob", pin = "pin-of-bob" }]
    """
    headers = ("headers = {", 'headers = { Authorization = "Bearer ${KEY}", X-Pin = "{pin}",')
    body = ("limit = 20", 'limit = 20, api_key = "${KEY}"')
    script = script_for(replay_of(STORE, PROBE), plan_with(tmp_path, headers, body, extra=accounts))
    assert not re.search("s3cr3t|pin-of|acme|globex", script)

    unset = run(tmp_path, script)
    assert (unset.returncode, unset.stdout) == (2, "")
    names = re.findall(r"Set TENANTBLEED_(\w+):", unset.stderr)
    assert set(names) == {
        "URL",
        "SECRET_1",
        *(f"{who}_{what}" for who in "AB" for what in ("TENANT", "USER", "PIN")),
    }

    url = service("no-tenant-filter")
    given = dict.fromkeys(names, "a\"b\\c'$(touch made)") | {"URL": url + "/", "B_TENANT": "other"}
    assert run(tmp_path, script, **given).returncode == 1
    assert not (tmp_path / "made").exists()
    assert stored_records(url) == []


def test_a_plans_text_is_sent_and_never_run(tmp_path, service):
    text = "it's $(touch made) `touch made` ; touch made"
    plan = plan_with(
        tmp_path,
        ('text = "{content}"', f'text = "{text} {{content}}"'),
        NO_DELETE,
    )
    replay = replay_of(STORE, PROBE, scenario="\ntouch made\n")
    with in_thread() as url:
        done = run(tmp_path, script_for(replay, plan), URL=url)
        assert done.returncode == 0
        assert "left behind" in done.stderr
        assert text in str(stored_records(url))
    assert not (tmp_path / "made").exists()


def test_made_up_ids_match_the_pattern_and_markers_are_fresh(tmp_path):
    pattern = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    plan = plan_with(tmp_path, NO_DELETE, extra=f'[identities]\npattern = "{pattern}"\n')
    script = script_for(replay_of(STORE, PROBE), plan)
    with in_thread() as url:
        assert [run(tmp_path, script, URL=url).returncode for _ in range(2)] == [0, 0]
        first, second = stored_records(url)
    assert first["text"] != second["text"] and re.fullmatch(pattern, first["tenant"])


@pytest.mark.parametrize(
    "replay",
    [
        replay_of(*HOLD),
        replay_of(STORE, replace(PROBE, disturbance="abort")),
        replay_of(STORE, PROBE, background=Background(4, ())),
        replay_of(STORE, replace(PROBE, op="unplanned")),
        replay_of(STORE, FIND, Step(1, "delete", "tamper", 0), PROBE),
        replay_of(STORE, FIND),
        replay_of(replace(STORE, connection=0), FIND, replace(PROBE, connection=0)),
    ],
    ids=[
        "overlap",
        "abort",
        "background",
        "unknown-operation",
        "a-neighbours-change",
        "nothing-to-show",
        "connection-kept-for-later",
    ],
)
def test_there_is_no_script_where_order_is_not_enough(tmp_path, replay):
    with pytest.raises(Unscriptable, match=r"\w+ \w+"):
        script_for(replay, plan_with(tmp_path))


def test_there_is_no_script_for_an_adapter(tmp_path):
    plan = plan_with(tmp_path)
    with pytest.raises(Unscriptable, match="not plain HTTP"):
        script_for(replay_of(STORE, PROBE), replace(plan, target=replace(plan.target, adapter="a:b")))


class Merging(Notes):
    """Appends each write to a customer's note, and answers with that note's id."""

    def add(self, owner, text):
        self.notes[1] = (owner, f"Payroll is due. {text}")
        return 1


class GivesAnothersId(Notes):
    def add(self, owner, text):
        super().add(owner, text)
        self.notes[99] = (owner, "Payroll is due.")
        return 99


def run_on(tmp_path, app, *steps, **ops):
    with on_thread(app):
        plan = load_plan(notes_plan(tmp_path, app.url, **ops), {})
        done = run(tmp_path, script_for(replay_of(*steps), plan), URL=app.url)
    return done, [method for method, *_ in app.seen]


@pytest.mark.parametrize("service", [Merging, GivesAnothersId])
def test_an_id_that_names_a_customers_record_is_not_deleted(tmp_path, service):
    done, methods = run_on(tmp_path, service(), STORE, PROBE)
    assert "DELETE" not in methods and "left behind" in done.stderr


def test_no_delete_is_sent_without_its_id(tmp_path):
    write = OPS["write"] + '\ncapture = { key = "note.key" }'
    delete = 'request = "DELETE /notes"\nparams = { id = "{key}" }'
    done, methods = run_on(tmp_path, Notes(), STORE, PROBE, write=write, delete=delete)
    assert done.returncode == 3 and "DELETE" not in methods


@pytest.mark.parametrize(("traits", "exit_code"), [(["open-get"], 1), ([], 0)])
def test_a_named_resource_has_a_script_too(tmp_path, traits, exit_code):
    with on_thread(Notes(*traits)) as app:
        path = notes_plan(tmp_path, app.url)
        path.write_text(path.read_text().replace("[ops.", "[resources.note.ops."))
        replay = replay_of(
            replace(STORE, op="note.write"),
            replace(PROBE, op="note.get"),
            fixtures=(Fixture(0, resource="note"),),
        )
        done = run(tmp_path, script_for(replay, load_plan(path, {})), URL=app.url)
    assert (done.returncode, app.notes) == (exit_code, {})


def test_other_steps_are_shown_as_commands_that_refuse_an_unset_id(tmp_path):
    steps = (STORE, FIND, Step(1, "delete", "tamper", 0), Step(0, "get", "keep", 0))
    with on_thread(Notes()) as app:
        lines = curl_commands(replay_of(*steps), load_plan(notes_plan(tmp_path, app.url), {}))
        done = run(tmp_path, "\n".join(lines), URL=app.url)
    assert sum(line.startswith("curl ") for line in lines) == 4
    assert "# 3. B delete: aims at A's record" in lines
    assert [method for method, *_ in app.seen] == ["POST"] and "id1" in done.stderr
