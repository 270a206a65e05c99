"""A service that deadlocks under too many requests at once, as one with a pool of connections does."""

import asyncio
from time import monotonic

import pytest

from tenantbleed.demo.app import create_app
from tests.support.runs import QUICK, run_here
from tests.support.service import serving, stored_records, write_plan


class Deadlocking:
    """Once `width` requests are inside, none is served for `seconds`."""

    def __init__(self, app, width, seconds):
        self.app, self.width, self.seconds = app, width, seconds
        self.inside = self.stalls = self.stalled_until = 0
        self.sent_while_stalled = []

    async def __call__(self, scope, receive, send):
        self.inside += 1
        try:
            if monotonic() < self.stalled_until:
                is_noticed = monotonic() > self.stalled_until - self.seconds / 2
                self.sent_while_stalled += [scope["method"]] * is_noticed
            elif self.inside >= self.width and monotonic() > self.stalled_until + 0.1:
                self.stalls, self.stalled_until = self.stalls + 1, monotonic() + self.seconds
            await asyncio.sleep(0.03)
            await asyncio.sleep(self.stalled_until - monotonic())
            await self.app(scope, receive, send)
        finally:
            self.inside -= 1


@pytest.mark.slow
@pytest.mark.parametrize(("faults", "verdict"), [((), "PASS"), (("no-tenant-filter",), "FAIL")])
def test_a_run_stalls_it_once_then_reaches_a_verdict_and_leaves_nothing(tmp_path, faults, verdict):
    service = Deadlocking(create_app(faults), width=24, seconds=3)
    with serving(service) as url:
        plan = write_plan(tmp_path, url, QUICK)
        plan.write_text(plan.read_text().replace("[target]\n", '[target]\ntimeout = "1s"\n'))
        report = run_here(plan, duration=1.0, confirm=1.0)
        assert (report.verdict, service.stalls, stored_records(url)) == (verdict, 1, [])
    assert len(service.sent_while_stalled) <= 2 and "DELETE" not in service.sent_while_stalled
    assert any("stopped answering" in warning for warning in report.warnings)
