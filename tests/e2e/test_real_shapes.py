"""Whole runs against services that are shaped unlike the bundled one."""

import re

import pytest
import trustme

from tests.support.command_line import CommandLine
from tests.support.notes_service import BY_HEADERS, BY_JOB, KEYS, OPS, PAGE, Notes, notes_plan, on_thread

pytestmark = pytest.mark.slow

LEAK = "tenant-isolation:tenant-leak"
ADAPTER = """
import sqlite3
from tenantbleed.adapter import Record

class Notes:
    single_threaded = True

    def __init__(self, owner):
        self.db, self.owner = sqlite3.connect(":memory:"), owner
        self.db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant, user, text)")

    def write(self, r):
        row = (r.tenant, r.user, r.content)
        return self.db.execute("INSERT INTO notes VALUES (NULL, ?, ?, ?)", row).lastrowid

    def search(self, r):
        rows = self.db.execute(f"SELECT id, text FROM notes WHERE {self.owner}", r.values)
        return [Record(*row) for row in rows]

    def delete(self, r):
        self.db.execute("DELETE FROM notes WHERE id = :id AND tenant = :tenant AND user = :user", r.values)
"""


@pytest.fixture
def run(tmp_path, pytestconfig):
    cli = CommandLine(tmp_path)

    def short_run(plan, scenario="tenant-isolation", episodes=12):
        flags = ("--scenario", scenario, "--episodes", episodes, "--seed", 1, "--confirm", "0s")
        result = cli.run(plan, *flags, PYTHONPATH=str(pytestconfig.rootpath))
        assert result.report["cleanup"]["remaining"] == 0, result.output
        return result

    return short_run


def assert_passes(result):
    assert (result.code, result.report["totals"]["errors"]) == (0, 0), result.output


def with_accounts(notes, directory, **ops):
    """Two accounts that hold more than a page of their own notes, listed as a spreadsheet saves them."""
    for owner in [*KEYS.values()] * (PAGE + 2):
        notes.add(owner, "the account's own note")
    rows = "".join(f"{tenant};{user};{key}\r\n" for key, (tenant, user) in KEYS.items())
    (directory / "accounts.csv").write_text(f"Staging\r\n\r\nTenant; User ;API Key\r\n{rows}", "utf-16")
    target = 'headers = { Authorization = "Bearer {api_key}" }'
    return notes_plan(directory, notes.url, target=target, extra='[identities]\nfile = "accounts.csv"', **ops)


def test_two_accounts_with_jobs_offsets_and_null_for_absence(run, tmp_path):
    with on_thread(Notes()) as notes:
        plan = with_accounts(notes, tmp_path, write=BY_JOB)
        before = dict(notes.notes)
        assert_passes(run(plan))
    assert notes.notes == before
    assert {caller for *_, caller in notes.seen} == set(KEYS.values())


def test_a_leak_on_a_later_page_is_found(run, tmp_path):
    with on_thread(Notes("open-later-pages")) as notes:
        result = run(with_accounts(notes, tmp_path), episodes=2)
    finding = result.finding(LEAK)
    assert finding["ops"] == ["list"] and "tenant 007, user Zoë" in finding["owner"] + finding["reader"]
    assert len(notes.notes) == 2 * (PAGE + 2)


def test_httpx_with_a_private_ca_and_a_store_that_rewords(run, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    target = f'{BY_HEADERS}\ntransport = "httpx"\ntls.ca = "ca.pem"\nrewords = true'
    with on_thread(Notes("rewords"), ssl_certfile=tmp_path / "server.pem") as notes:
        result = run(notes_plan(tmp_path, notes.url, target=target))
        assert_passes(result)
        assert "hold" in result.output and "hold" not in result.report["overlaps"] and not notes.notes

        notes.traits.add("open-get")
        trusting = notes_plan(tmp_path, notes.url, target=target.replace("httpx", "wire"))
        assert run(trusting, episodes=2).finding(LEAK)["ops"] == ["get"]


@pytest.mark.parametrize(("app", "code"), [("SOUND", 0), ("LEAKY", 1)])
def test_an_asgi_app_in_process(run, tmp_path, app, code):
    assert run(notes_plan(tmp_path, f'asgi = "tests.support.notes_service:{app}"')).code == code


@pytest.mark.parametrize(("owner", "code"), [("tenant = :tenant AND user = :user", 0), ("user = :user", 1)])
def test_a_sync_adapter(run, tmp_path, owner, code):
    (tmp_path / "store.py").write_text(ADAPTER)
    ops = dict.fromkeys(OPS) | {"write": "", "search": "", "delete": ""}
    plan = notes_plan(tmp_path, 'adapter = "store:Notes"', target=f'options.owner = "{owner}"', **ops)
    plan.write_text(plan.read_text().replace('["output"', '["output", "memory"'))
    assert run(plan).code == code


@pytest.mark.parametrize("wildcards", [False, True])
def test_wildcard_ids_are_opt_in_and_only_read(run, tmp_path, wildcards):
    identities = f"[identities]\nwildcards = {str(wildcards).lower()}\n[load]\nduration = 0"
    with on_thread(Notes("globs")) as notes:
        result = run(notes_plan(tmp_path, notes.url, extra=identities), "lookalike-ids", episodes=60)
    methods = {method for method, _, caller in notes.seen if "*" in caller}
    assert (result.code, methods) == ((1, {"GET"}) if wildcards else (0, set())), result.output


def test_retry_after_is_honoured_within_bounds(run, tmp_path):
    with on_thread(Notes("throttles")) as notes:
        result = run(notes_plan(tmp_path, notes.url, target=f'{BY_HEADERS}\nmax_retry_after = "150ms"'))
    assert result.code == 0, result.output
    assert notes.waits and min(notes.waits) > 0.14


def test_a_response_past_the_limit_is_no_control(run, tmp_path):
    with on_thread(Notes("buries-leaks")) as notes:
        result = run(notes_plan(tmp_path, notes.url, target=f"{BY_HEADERS}\nmax_response_bytes = 10000"))
    assert (result.code, result.report["findings"]) == (3, []), result.output
    assert "response too large" in result.report["errors"]["search"]


def test_the_staging_walk_through(tmp_path, pytestconfig):
    # The last block of each kind counts: the plan that is written by hand, and what `check` says of it.
    page = (pytestconfig.rootpath / "docs/staging.md").read_text()
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page))
    (tmp_path / "accounts.csv").write_text("tenant,user,token\nnorth,ann,{}\nsouth,bob,{}\n".format(*KEYS))
    (tmp_path / "plan.toml").write_text(blocks["toml"])
    (tmp_path / "typo.toml").write_text(blocks["toml"].replace("found[]", "hits[]"))
    cli = CommandLine(tmp_path)
    with on_thread(Notes()) as notes:
        typo = cli("check", "typo.toml", STAGING_URL=notes.url)
        assert typo.returncode == 3 and blocks["text"].splitlines()[-1] in typo.stdout
        assert_passes(cli.run("plan.toml", "--duration", "0.1s", STAGING_URL=notes.url))
    assert not notes.notes
