"""The Mem0 library with `infer=False`, through the example adapter, which also turns its telemetry off."""

import re
import shutil

import pytest

from tests.real.environments import ROOT, environment
from tests.real.presets import LIGHT, assert_clean, assert_works

PLAN = ROOT / "examples" / "mem0.toml"


@pytest.fixture(autouse=True)
def with_mem0(cli):
    cli.command = environment("mem0", "mem0ai==2.2.1", project=True) / "bin" / "tenantbleed"


def test_filtered_search_passes_and_get_by_id_is_unscoped(cli):
    assert_works(cli, PLAN)
    run = cli.run(PLAN, *LIGHT, "--workers", "1")
    assert_clean(run, 0)
    assert {run.verdicts[f"{boundary}-isolation"] for boundary in ("tenant", "user", "session")} == {"PASS"}
    searched = {
        row["boundary"]
        for row in run.report["coverage"]
        if row["surface"] == "search" and row["controlled_probes"]
    }
    assert searched >= {"tenant", "user", "session"}
    unscoped = {(row["op"], row["boundary"]) for row in run.report["unscoped"]}
    assert {("get", "tenant"), ("get", "user")} <= unscoped
    assert not {op for op, _ in unscoped} & {"search", "list"}


def test_without_filtered_get_by_id_is_a_finding(cli, tmp_path):
    shutil.copy(PLAN.with_name("mem0_adapter.py"), tmp_path)
    plan = tmp_path / "plan.toml"
    plan.write_text(re.sub(r"(?m)^filtered = .*", "", PLAN.read_text()))
    run = cli.run(plan, "--scenario", "tenant-isolation", "--episodes", "4", "--confirm", "0s")
    assert_clean(run, 1)
    assert run.finding("tenant-isolation:tenant-leak")["ops"] == ["get"] and not run.report["unscoped"]
