"""A default run must leave a FastAPI service with a pool of database connections standing."""

import httpx

from tests.real import servers
from tests.real.presets import installed

PACKAGES = ("fastapi==0.170.9", "sqlalchemy==2.1.10", "uvicorn==0.58.0")


def default_run(cli, timeout="10s", **settings):
    with servers.app(installed("pooled", *PACKAGES) / "python", "pooled_notes", **settings) as port:
        run = cli.run(servers.APPS / "pooled_notes.toml", APP_URL=servers.url(port), APP_TIMEOUT=timeout)
        health = httpx.get(f"{servers.url(port)}/health", trust_env=False).json()
    assert (run.code, health["notes"]) == (0, 0), run.output
    return run, health["stalls"]


def test_the_usual_pools_never_deadlock(cli):
    run, stalls = default_run(cli)
    assert stalls == 0
    assert run.report["totals"]["errors"] == 0


def test_small_pools_deadlock_only_once(cli):
    run, stalls = default_run(cli, "2s", THREADS=12, CONNECTIONS=5, POOL_TIMEOUT=4)
    assert stalls == 1
    assert any("stopped answering with" in warning for warning in run.report["warnings"])
