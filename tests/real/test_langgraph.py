"""LangGraph's SQLite store through an adapter, and its server through the preset."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx
import pytest

from tests.real import servers
from tests.real.environments import ROOT
from tests.real.presets import LIGHT, assert_clean, assert_works, bare_environment, installed, preset

SQLITE_PLAN = ROOT / "examples" / "langgraph_sqlite.toml"
NO_TELEMETRY = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}
ACCOUNTS = "tenant,user,token\n" + "".join(
    f"{tenant},{user},token-{tenant}-{user}\n" for tenant in ("acme", "zenith") for user in ("ann", "bob")
)


def with_sqlite_store(cli, version):
    # The store imports orjson without asking for it.
    wanted = (f"langgraph-checkpoint-sqlite=={version}", "langgraph-checkpoint==4.4.2", "orjson")
    cli.command = installed(f"langgraph-sqlite-{version}", *wanted, project=True) / "tenantbleed"


def test_sqlite_store_3_1_0_confuses_lookalike_ids_and_3_1_2_does_not(cli):
    with_sqlite_store(cli, "3.1.0")
    assert_works(cli, SQLITE_PLAN, **NO_TELEMETRY)
    run = cli.run(SQLITE_PLAN, *LIGHT, "--confirm", "3s", **NO_TELEMETRY)
    assert_clean(run, 1)
    assert [name for name, verdict in run.verdicts.items() if verdict == "FAIL"] == ["lookalike-ids"]
    replay = run.replay_file("lookalike-ids:user-leak")
    run.finding("lookalike-ids:tenant-leak")
    assert cli.replay(replay, SQLITE_PLAN, **NO_TELEMETRY) == (1, 10)

    with_sqlite_store(cli, "3.1.2")
    run = cli.run(SQLITE_PLAN, *LIGHT, **NO_TELEMETRY)
    assert_clean(run, 0)
    assert run.verdicts["lookalike-ids"] == "PASS"
    assert cli.replay(replay, SQLITE_PLAN, **NO_TELEMETRY) == (0, 0)


@contextmanager
def server(directory, **settings):
    programs = installed("langgraph-server", "langgraph-cli[inmem]==0.4.40", "langgraph-api==0.16.7")
    home, port = shutil.copytree(servers.APPS / "langgraph_server", directory / "server"), servers.free_port()
    config = {"dependencies": ["."], "graphs": {"agent": "./agent.py:graph"}, **settings}
    (home / "langgraph.json").write_text(json.dumps(config))
    command = [programs / "langgraph", "dev", "--no-browser", "--no-reload"]
    command += ["--host", servers.HOST, "--port", port]
    with servers.serving(command, port, cwd=home, env=bare_environment(home, **NO_TELEMETRY)):
        yield f"http://{servers.HOST}:{port}"


@pytest.fixture(scope="module")
def open_url(tmp_path_factory):
    with server(tmp_path_factory.mktemp("open")) as url:
        yield url


@pytest.fixture(scope="module")
def guarded_url(tmp_path_factory):
    with server(tmp_path_factory.mktemp("guarded"), auth={"path": "./owners.py:auth"}) as url:
        yield url


def plan_for_auth_handlers(cli, directory):
    """The preset, changed as its opening comment says."""
    (directory / "accounts.csv").write_text(ACCOUNTS)
    plan = preset(
        cli,
        directory,
        "langgraph",
        ("\n[identities]\n", '\n[identities]\nfile = "accounts.csv"\n'),
        ('filtered = ["tenant", "user"]', 'headers = { Authorization = "Bearer {token}" }'),
    )
    write, search, rest = plan.read_text().partition("[ops.search]")
    plan.write_text(write + search + re.sub(r"\{(tenant|user)\}", r"{owner.\1}", rest))
    return plan


def test_the_servers_namespaces_stay_apart(cli, tmp_path, open_url):
    plan = preset(cli, tmp_path, "langgraph")
    assert_works(cli, plan, LANGGRAPH_URL=open_url)
    run = cli.run(plan, *LIGHT, LANGGRAPH_URL=open_url)
    assert_clean(run, 0)
    assert run.verdicts["lookalike-ids"] == "PASS" and run.report["filtered"] == ["tenant", "user"]
    everything = httpx.post(f"{open_url}/store/items/search", json={"namespace_prefix": []}, trust_env=False)
    assert everything.json() == {"items": []}


def test_with_no_auth_handler_whoever_names_a_namespace_gets_it(cli, tmp_path, open_url):
    flags = ("--scenario", "tenant-isolation", "--episodes", "4", "--confirm", "0s")
    run = cli.run(plan_for_auth_handlers(cli, tmp_path), *flags, LANGGRAPH_URL=open_url)
    assert_clean(run, 1)
    run.finding("tenant-isolation:tenant-leak")


def test_with_owner_checking_handlers_nothing_crosses(cli, tmp_path, guarded_url):
    run = cli.run(plan_for_auth_handlers(cli, tmp_path), *LIGHT, LANGGRAPH_URL=guarded_url)
    assert_clean(run, 0)
    assert {run.verdicts[name] for name in ("tenant-isolation", "user-isolation", "cross-mutation")} == {
        "PASS"
    }


def test_the_presets_lines_for_a_graph_work(cli, tmp_path, guarded_url):
    plan = plan_for_auth_handlers(cli, tmp_path)
    store, start, graph = plan.read_text().partition("# [[setup.session]]")
    store = store.replace('absent = ["output", ', "absent = [").replace(
        '"user"]\nhead', '"user", "session"]\nhead'
    )
    plan.write_text(store + re.sub(r"(?m)^# ?", "", start + graph))
    assert_works(cli, plan, LANGGRAPH_URL=guarded_url)
