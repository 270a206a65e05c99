"""nginx as the cause of a leak, by its cache key, and as cover for one, by buffering requests."""

import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import pytest

from tenantbleed.demo import PLAN_PATH
from tenantbleed.demo.server import running
from tests.real import servers
from tests.support.service import stored_records

WIKI = servers.APPS / "wiki.toml"
DEFAULT_KEY = "proxy_cache pages;"
RIGHT_KEY = 'proxy_cache pages; proxy_cache_key "$request_uri $http_x_space";'
QUICKLY = ("--seed=1", "--duration=1s", "--confirm=4s")
CACHED = "cache-isolation:tenant-leak"
SWAPPED = "context-bleed:tenant-leak"


@pytest.fixture(scope="module")
def wiki():
    with servers.app(sys.executable, "wiki") as port:
        yield port


def pages(wiki):
    return httpx.get(f"{servers.url(wiki)}/health", trust_env=False).json()["pages"]


def test_a_cache_key_without_identity_leaks_and_the_replay_is_clean_with_it(cli, wiki):
    with servers.nginx(wiki, DEFAULT_KEY) as wrong, servers.nginx(wiki, RIGHT_KEY) as right:
        run = cli.run(WIKI, *QUICKLY, "--scenario=cache-isolation", APP_URL=servers.url(wrong))
        assert run.code == 1 and "cache" in run.finding(CACHED)["surfaces"]
        assert pages(wiki) == 0
        assert cli.replay(run.replay_file(CACHED), WIKI, APP_URL=servers.url(wrong))[0] == 1
        assert cli.replay(run.replay_file(CACHED), WIKI, APP_URL=servers.url(right)) == (0, 0)


def test_a_cache_key_with_identity_passes(cli, wiki):
    with servers.nginx(wiki, RIGHT_KEY + " add_header X-Cache $upstream_cache_status;") as port:
        url = servers.url(port)
        run = cli.run(WIKI, *QUICKLY, APP_URL=url)
        with httpx.Client(headers={"X-Space": "one"}, trust_env=False) as client:
            assert "HIT" in [client.get(f"{url}/find").headers["X-Cache"] for _ in range(5)]
    assert (run.code, run.verdicts["cache-isolation"]) == (0, "PASS"), run.output
    assert pages(wiki) == 0


@contextmanager
def buffered(*faults):
    with running(*faults) as origin, servers.nginx(urlsplit(origin).port) as port:
        yield {"TENANTBLEED_DEMO_URL": servers.url(port)}


@pytest.fixture(scope="module")
def fixed():
    with buffered() as where:
        yield where


@pytest.mark.parametrize("fault", ["shared-object-io", "shared-object"])
def test_a_shared_object_is_found_behind_request_buffering(cli, fixed, fault):
    with buffered(fault) as where:
        run = cli.run(PLAN_PATH, *QUICKLY, "--scenario=context-bleed", "--interleaving=volley", **where)
        assert (run.code, run.finding(SWAPPED)["severity"]) == (1, "critical")
        # A write that lands in a stranger's session is out of reach, and the run must say so.
        for record in stored_records(where["TENANTBLEED_DEMO_URL"]):
            assert record["session"] and "mixed callers up" in run.output
        assert cli.replay(run.replay_file(SWAPPED), PLAN_PATH, "--times=5", **where)[0] == 1
    assert cli.replay(run.replay_file(SWAPPED), PLAN_PATH, "--times=5", **fixed) == (0, 0)


def test_the_fixed_service_passes_behind_request_buffering(cli, fixed):
    run = cli.run(PLAN_PATH, *QUICKLY, **fixed)
    assert (run.code, run.verdicts["context-bleed"]) == (0, "PASS"), run.output
    assert stored_records(fixed["TENANTBLEED_DEMO_URL"]) == []
