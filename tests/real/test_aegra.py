"""Aegra 0.9.6 lets one user reach another's threads in two ways. Both are found with no help."""

import shutil
import time
from contextlib import contextmanager

import pytest

from tenantbleed.plan.slots import parse_slot
from tenantbleed.targets.http.placing import put
from tests.real import servers
from tests.real.environments import environment
from tests.real.presets import bare_environment
from tests.real.unaided import Account, discover_and_run, offline

pytestmark = pytest.mark.timeout(1200)

APP = servers.APPS / "aegra"
SCENARIOS = ("tenant-isolation", "cross-mutation", "planting")
FLAGS = ("--duration=0s", "--confirm=0s", "--interleaving=turns", *(f"--scenario={s}" for s in SCENARIOS))
RUNS = {f"POST /threads/{{}}/runs{end}" for end in ("", "/wait", "/stream")}


def saying(text):
    return {"assistant_id": "helper", "input": {"messages": [{"role": "user", "content": text}]}}


def conversation(account, text):
    thread = account.ask("POST /threads", {"metadata": {"subject": text}})["thread_id"]
    account.ask(f"POST /threads/{thread}/runs/wait", saying(text))
    return thread


def rows(database):
    tables = servers.sql(database, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'").split()
    selects = (f"SELECT '{table}', to_jsonb(t) FROM \"{table}\" t;" for table in tables)
    return set(servers.sql(database, "".join(selects)).splitlines())


@contextmanager
def aegra(version, directory):
    """Yields the two accounts, each with some data of its own, and the database's port."""
    requirements = (APP / f"requirements-{version}.txt").read_text().split()
    python = environment(f"aegra-{version}", *requirements, python="3.12") / "bin/python"
    home = shutil.copytree(APP, directory / "server")
    with offline(), servers.postgres() as database:
        port = servers.free_port()
        settings = bare_environment(
            home,
            POSTGRES_HOST=servers.HOST,
            POSTGRES_PORT=str(database),
            POSTGRES_DB="postgres",
            AUTH_TYPE="custom",
            ENV_MODE="PRODUCTION",
            LOG_LEVEL="ERROR",
            LANGSMITH_TRACING="false",
        )
        command = [python, "-m", "uvicorn", "aegra_api.main:app", "--host", servers.HOST, "--port", port]
        with servers.serving(command, port, cwd=home, env=settings):
            accounts = {name: Account(servers.url(port), f"token-of-{name}") for name in ("ann", "bob")}
            for name, account in accounts.items():
                account.ask("POST /assistants", {"graph_id": "helper", "name": name, "context": {"of": name}})
                account.ask(
                    "PUT /store/items", {"namespace": ["notes"], "key": "home", "value": {"of": name}}
                )
                for subject in ("travel", "taxes"):
                    conversation(account, f"{subject} of {name}")
            yield accounts, database


def unaided(directory, accounts, database):
    before = rows(database)
    assert any("taxes of ann" in row for row in before)
    outcome = discover_and_run(directory, accounts, "tenant", *FLAGS)
    assert before - rows(database) == set()
    return outcome


def is_real(accounts, route, slot):
    """Whether a plain request by Bob, with Ann's thread in that slot, reads her thread or writes to it."""
    ann, bob = accounts.values()
    hers, his = conversation(ann, "only for ann"), conversation(bob, "hello")
    (place, path), body = parse_slot(slot), saying("from bob")
    if place == "body":
        reply = bob.send(route.replace("{}", his), put(body, path, hers))
    else:
        reply = bob.send(route.replace("{}", hers), body)
    deadline = time.monotonic() + 5  # a run may go on after its reply
    while "only for ann" not in reply.text and "from bob" not in ann.send(f"GET /threads/{hers}/state").text:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def test_both_defects_of_0_9_6_are_found_by_route_and_slot(tmp_path):
    with aegra("0.9.6", tmp_path) as (accounts, database):
        outcome = unaided(tmp_path, accounts, database)
        assert is_real(accounts, "POST /threads/{}/runs/wait", "path.id")
    assert outcome.run.code == 1
    assert {route for route, slot in outcome.defects if slot.startswith("path.")} >= RUNS, outcome.run.output
    assert ("POST /threads/{}/history", "body.checkpoint.thread_id") in outcome.defects, outcome.run.output


def test_neither_is_found_in_0_11_0_and_there_is_no_false_alarm(tmp_path):
    with aegra("0.11.0", tmp_path) as (accounts, database):
        outcome = unaided(tmp_path, accounts, database)
        assert not is_real(accounts, "POST /threads/{}/runs/wait", "path.id")
        for route, slot in outcome.defects:
            assert slot and not slot.startswith(("path.", "body.checkpoint.")), outcome.run.output
            assert is_real(accounts, route, slot), outcome.run.output
    assert outcome.routes_tested >= 30, outcome.run.output
