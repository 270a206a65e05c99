"""redis-py 4.5.1's asyncio client gives a cancelled command's reply to the connection's next user."""

import sys
from contextlib import contextmanager

import pytest

from tests.real import servers
from tests.real.environments import environment

PLAN = servers.APPS / "clipboard.toml"
AIOHTTP = "aiohttp>=3.9,<4"
# The defect needs a reply that is still on its way, and on loopback Redis leaves almost no time for that.
DISTANCE_MS = 10
LEAK = "context-bleed:tenant-leak"


@contextmanager
def clipboard(name, redis_py):
    python = environment(name, AIOHTTP, redis_py) / "bin" / "python"
    with (
        servers.redis() as redis,
        servers.app(sys.executable, "distance", SERVER_PORT=redis, DELAY_MS=DISTANCE_MS) as far_redis,
        servers.app(python, "clipboard", REDIS_PORT=far_redis) as port,
    ):
        yield servers.url(port), lambda: servers.redis_keys(redis)


@pytest.fixture(scope="module")
def current():
    with clipboard("redis-current", "redis>=6") as service:
        yield service


def test_an_abort_finds_the_leak_and_its_replay_is_clean_on_a_current_client(cli, current):
    with clipboard("redis-4.5.1", "redis==4.5.1") as (url, keys):
        run = cli.run(
            PLAN, "--seed=1", "--duration=1s", "--confirm=4s", "--scenario=context-bleed", APP_URL=url
        )
        assert (run.code, run.finding(LEAK)["severity"]) == (1, "critical")
        assert keys() == []
        assert any(step.get("disturbance") == "abort" for step in run.replay_steps(LEAK))
        assert cli.replay(run.replay_file(LEAK), PLAN, "--times=5", APP_URL=url)[0] == 1
    assert cli.replay(run.replay_file(LEAK), PLAN, "--times=5", APP_URL=current[0]) == (0, 0)


def test_a_current_client_passes(cli, current):
    url, keys = current
    run = cli.run(PLAN, "--seed=1", "--duration=1s", APP_URL=url)
    assert (run.code, run.verdicts["context-bleed"]) == (0, "PASS"), run.output
    assert keys() == []
