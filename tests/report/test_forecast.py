"""The forecast before a run, and the time left during one."""

from collections import Counter

import pytest
from msgspec.structs import replace

from tenantbleed.coordinator.progress import Progress
from tenantbleed.coordinator.settings import first_state, settle
from tenantbleed.model.histogram import Histogram
from tenantbleed.model.tally import OpTally
from tenantbleed.plan.loading import load_plan
from tenantbleed.report.forecast import Workload
from tenantbleed.targets.plugins import schedule_for
from tests.support.gateway import CHAT_PLAN
from tests.support.runs import QUICK, run_here
from tests.support.service import in_thread, write_plan


def chat(directory, extra="", latencies=None, **flags):
    (path := directory / "plan.toml").write_text(CHAT_PLAN.format(url="http://127.0.0.1:1") + extra)
    plan = load_plan(path)
    return Workload(schedule_for(plan, 1), settle(plan.load, flags), latencies or {}), plan


def test_it_follows_the_budget_the_ceiling_and_the_rate(tmp_path):
    def ahead(extra="", **flags):
        return chat(tmp_path, extra, {"ask": 0.001}, **flags)[0].forecast(8)

    assert ahead(rate=50, duration=4.0).calls["load"] == Counter(ask=200)
    assert sum(ahead("budget = 60\n").calls.values(), Counter()) == Counter(ask=48)
    slow = ahead(max_rate=2)
    assert slow.seconds["sweep"] == pytest.approx(slow.calls["sweep"].total() / 2)
    assert 64 < ahead().calls["sweep"]["ask"] - ahead(max_rate=1000).calls["sweep"]["ask"] <= 224


@pytest.mark.slow
@pytest.mark.parametrize(("tenants", "standing"), [(2, range(8, 9)), (500, range(9, 100))])
def test_it_counts_the_standing_records_of_those_whom_the_load_casts(tmp_path, tenants, standing):
    with in_thread() as url:
        path = write_plan(tmp_path, url, f"{QUICK}[identities]\ntenants = {tenants}\n")
        report = run_here(path, rate=100, duration=1.0)
    plan = load_plan(path)
    schedule = schedule_for(replace(plan, load=replace(plan.load, scenarios=("tenant-isolation",))), 1)
    calls = Workload(schedule, settle(plan.load, {"rate": 100, "duration": 1.0}), {}).forecast(8).calls
    assert calls["standing"]["write"] in standing
    assert sum(each.total() for each in calls.values()) == pytest.approx(report.totals.requests, rel=0.25)


def test_the_time_left_follows_the_latency_at_first_and_then_the_pace(tmp_path):
    workload, plan = chat(tmp_path, duration=0.0)

    def left(latency, share, elapsed):
        progress, state = Progress(workload), first_state(plan, schedule_for(plan, 1))
        state.phase = "sweep"
        assert progress.seconds_left(state, 1) is None
        state.tally.ops["ask"] = OpTally(10, {}, Histogram.of([latency] * 10))
        so_far = workload.sweep_so_far
        state.tally.episodes = next(n for n, work in enumerate(so_far) if work >= share * so_far[-1])
        state.elapsed = elapsed
        return progress.seconds_left(state, 1)

    assert left(2.0, 0, 0.0) == pytest.approx(10 * left(0.2, 0, 0.0), rel=0.1)
    assert left(0.2, 0.5, 100.0) == pytest.approx(10 * left(2.0, 0.5, 10.0))
