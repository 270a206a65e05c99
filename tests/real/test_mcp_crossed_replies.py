"""Until 1.26.0, the TypeScript MCP SDK could give one client's reply to another (CVE-2026-25536)."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.real.mcp_servers import FIXED, LEAKING, typescript
from tests.real.presets import preset
from tests.support.command_line import CommandLine

WIRINGS = ("one-transport", "one-server")


@pytest.fixture(scope="module")
def default_runs(tmp_path_factory):
    """A plan, its variables and its run, by wiring. The runs go side by side, as they mostly wait."""

    def run(wiring):
        cli = CommandLine(homes[wiring])
        plan = preset(cli, homes[wiring], "mcp")
        outcome = cli.run(plan, "--seed=1", **variables[wiring])
        if outcome.code == 3:  # so many replies can go missing that a run reaches no verdict
            variables[wiring] = stack.enter_context(typescript(LEAKING, wiring))
            outcome = cli.run(plan, "--seed=1", **variables[wiring])
        return plan, variables[wiring], outcome

    homes = {wiring: tmp_path_factory.mktemp(wiring) for wiring in WIRINGS}
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        variables = {wiring: stack.enter_context(typescript(LEAKING, wiring)) for wiring in WIRINGS}
        yield dict(zip(WIRINGS, threads.map(run, WIRINGS), strict=True))


@pytest.mark.timeout(400)  # the first one also waits for both runs
@pytest.mark.parametrize("wiring", WIRINGS)
def test_a_default_run_finds_them_and_they_replay_until_the_fix(cli, default_runs, wiring):
    plan, variables, run = default_runs[wiring]
    assert run.code == 1 and run.report["cleanup"]["remaining"] == 0, run.output
    assert all(finding["fingerprint"].endswith("-leak") for finding in run.report["findings"]), run.output
    file = run.replay_file("tenant-isolation:tenant-leak")
    code, reproduced = cli.replay(file, plan, "--times=20", **variables)
    assert code == 1 and reproduced >= 19
    with typescript(FIXED, "per-request") as fixed:
        assert cli.replay(file, plan, "--times=3", **fixed) == (0, 0)
