"""Under transaction pooling, a tenant set for the session stays on a server connection that others share."""

from contextlib import contextmanager

import pytest

from tests.real import servers
from tests.real.environments import environment

PLAN = servers.APPS / "helpdesk.toml"
LEAK = "context-bleed:tenant-leak"


@pytest.fixture(scope="module")
def database():
    with servers.postgres() as port:
        servers.sql(port, (servers.APPS / "helpdesk.sql").read_text())
        yield port


@contextmanager
def helpdesk(database, scope):
    home = environment("helpdesk", "fastapi", "uvicorn[standard]", "psycopg[binary,pool]>=3.2")
    with servers.pgbouncer(database, user="helpdesk", pool_size=4) as pooler:
        address = f"postgresql://helpdesk@{servers.HOST}:{pooler}/postgres"
        with servers.app(home / "bin/python", "helpdesk", COMPANY_SCOPE=scope, DATABASE_URL=address) as port:
            yield servers.url(port)


@pytest.fixture
def tickets(database):
    servers.sql(database, "TRUNCATE tickets")
    return lambda: servers.sql(database, "SELECT company, body FROM tickets").splitlines()


@pytest.fixture(scope="module")
def fixed(database):
    with helpdesk(database, "transaction") as url:
        yield url


def test_a_tenant_set_for_the_session_leaks_and_the_replay_is_clean_once_fixed(cli, database, tickets, fixed):
    with helpdesk(database, "session") as url:
        flags = ("--seed=1", "--duration=1s", "--scenario=context-bleed", "--confirm=0s")
        run = cli.run(PLAN, *flags, APP_URL=url)
        assert (run.code, run.finding(LEAK)["severity"]) == (1, "critical")
        assert tickets() == []
        file = run.directory / "shrunk.json"
        shrunk = cli(
            "shrink", run.replay_file(LEAK), f"--plan={PLAN}", f"--out={file}", "--duration=4s", APP_URL=url
        )
        assert shrunk.returncode == 0, shrunk.stdout + shrunk.stderr
        assert cli.replay(file, PLAN, APP_URL=url)[0] == 1
    assert cli.replay(file, PLAN, APP_URL=fixed) == (0, 0)


def test_a_tenant_set_for_the_transaction_passes(cli, tickets, fixed):
    run = cli.run(PLAN, "--seed=1", "--duration=1s", APP_URL=fixed)
    assert (run.code, run.verdicts["tenant-isolation"]) == (0, "PASS"), run.output
    assert tickets() == []
