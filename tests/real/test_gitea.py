"""`discover` on Gitea's own Swagger file, then `run`, with no edit in between."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.real import servers
from tests.real.gitea import gitea
from tests.support.command_line import COMMAND

TABLES = ("repository", "issue", "comment", "label", "milestone", "attachment", "release", "action_variable")
SWEEP = ("--seed=1", "--duration=0s", "--confirm=0s", "--interleaving=turns")

pytestmark = pytest.mark.timeout(600)  # each episode has Gitea make two git repositories


@pytest.fixture(scope="module")
def server():
    with gitea() as running:
        repository = {"name": "accounts", "description": "A customer's own", "private": True}
        for token in running.tokens.values():
            headers = {"Authorization": f"token {token}"}
            url = f"{servers.url(running.port)}/api/v1/user/repos"
            httpx.post(url, json=repository, headers=headers, timeout=30).raise_for_status()
        yield running


@pytest.fixture(scope="module")
def variables(server):
    tokens = {f"{user.upper()}_TOKEN": token for user, token in server.tokens.items()}
    return {"GITEA_URL": servers.url(server.port), **tokens}


@pytest.fixture(scope="module")
def plan(server, variables, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gitea")
    swagger = httpx.get(f"{variables['GITEA_URL']}/swagger.v1.json", timeout=30)
    (directory / "swagger.json").write_bytes(swagger.content)
    before = stored(server)
    command = [COMMAND, "discover", servers.APPS / "gitea.toml", "--openapi=swagger.json", "--out=api.toml"]
    done = subprocess.run(
        command, env=os.environ | variables, cwd=directory, capture_output=True, text=True, timeout=500
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "May remain" not in done.stdout and "-leak" not in done.stdout
    assert int(re.search(r"(\d+) of \d+ routes", done.stdout)[1]) >= 150
    assert stored(server) == before
    # Each test runs one scenario on resources that need no commit, which would take Gitea seconds to make.
    plan = directory / "api.toml"
    plan.write_text(
        plan.read_text().replace("auto_init = true", "auto_init = false") + "\n[thresholds]\nroutes = 0\n"
    )
    return plan


def stored(server):
    with closing(sqlite3.connect(server.database)) as database:
        return {table: database.execute(f'SELECT id FROM "{table}"').fetchall() for table in TABLES}


def test_giteas_issues_pass_and_it_is_left_as_it_was(cli, server, variables, plan):
    before = stored(server)
    run = cli.run(
        plan, *SWEEP, "--scenario=tenant-isolation", "--resource=issue", "--resource=comment", **variables
    )
    assert (run.code, run.report["findings"]) == (0, []), run.output
    assert sum(route["state"] == "held" for route in run.report["routes"]) >= 10
    assert stored(server) == before


def test_no_neighbour_changes_a_milestone(cli, server, variables, plan):
    before = stored(server)
    run = cli.run(plan, *SWEEP, "--scenario=cross-mutation", "--resource=milestone", **variables)
    assert run.code == 0, run.output
    assert stored(server) == before


def test_one_route_that_lends_the_owners_token_is_named(cli, server, variables, plan):
    route = r"GET /api/v1/repos/([^/]+)/[^/]+/milestones"
    settings = {"SERVER_URL": variables["GITEA_URL"], "TOKENS": json.dumps(server.tokens), "ROUTE": route}
    before = stored(server)
    with servers.app(sys.executable, "lending_proxy", **settings) as port:
        run = cli.run(
            plan,
            *SWEEP,
            "--scenario=tenant-isolation",
            "--resource=milestone",
            **variables | {"GITEA_URL": servers.url(port)},
        )
    assert run.code == 1, run.output
    leaked = [each["route"] for each in run.report["routes"] if each["state"] == "leaked"]
    assert leaked == ["GET /repos/{user}/{repo.id}/milestones"]
    assert stored(server) == before


def test_what_gitea_shares_by_design_takes_one_line_to_declare(cli, variables, plan):
    public = plan.with_name("public.toml")
    flags = (*SWEEP, "--scenario=tenant-isolation", "--resource=repo")
    public.write_text(plan.read_text().replace("private = true", "private = false"))
    assert cli.run(public, *flags, **variables).code == 1
    public.write_text(public.read_text() + "\n[resources.repo]\nisolates = []\n")
    assert cli.run(public, *flags, **variables).report["findings"] == []


def test_giteas_count_of_anothers_private_repositories_is_found(cli, server, variables, plan):
    headers = {"Authorization": f"token {server.tokens['bob']}"}
    listed = httpx.get(f"{variables['GITEA_URL']}/api/v1/users/ann/repos", headers=headers, timeout=30)
    assert (listed.json(), listed.headers["x-total-count"]) == ([], "1")
    run = cli.run(plan, *SWEEP, "--scenario=inference", "--resource=repo", **variables)
    [finding] = run.report["findings"]
    assert (run.code, finding["routes"]) == (0, ["GET /users/{user}/repos"]) and finding["known"]
