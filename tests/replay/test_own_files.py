"""Whatever a run writes as a replay file, `replay` must accept with the same plan."""

import pytest

from tenantbleed.demo import PLAN_PATH, workspace
from tenantbleed.model.replay_file import ReplayFile
from tenantbleed.plan.loading import load_plan
from tenantbleed.replay.checking import flaws, misfits
from tenantbleed.scenarios.schedule import Schedule


@pytest.mark.parametrize("path", [PLAN_PATH, workspace.PLAN_PATH, workspace.REVOCATION_PLAN_PATH])
def test_every_episode_of_a_sweep_fits_its_own_plan(path):
    schedule = Schedule(load_plan(path, {"TENANTBLEED_DEMO_URL": "http://127.0.0.1:1"}), 1)
    for episode in map(schedule.episode, range(schedule.sweep_size)):
        parts = {name: getattr(episode, name) for name in ("scenario", "cast", "fixtures", "steps")}
        file = ReplayFile(format=1, code="tenant-leak", **parts)
        assert [*flaws(file), *misfits(file, schedule.abilities)] == [], (episode.scenario, episode.variant)
