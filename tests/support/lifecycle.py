"""Runs scenarios' sweeps in this process, against the bundled service with a short consistency window."""

import asyncio
import json
import tomllib
from dataclasses import dataclass

import uvloop
from msgspec.structs import replace

from tenantbleed.demo import PLAN_PATH
from tenantbleed.engine.cleanup import clean_up
from tenantbleed.engine.episode import EpisodeRun, Mode
from tenantbleed.engine.session import RunKeys, open_session
from tenantbleed.plan.loading import load_plan
from tenantbleed.scenarios.deletion import RACES_AN_UPDATE
from tenantbleed.scenarios.schedule import Schedule
from tenantbleed.scenarios.verdict import judge
from tenantbleed.targets.plugins import catalogue_for
from tests.support.service import stored_records

LIFECYCLE = ("deletion", "afterlife", "stale-update", "integrity", "poisoning")
NAMESPACE = "tbtested"


def bundled_plan(directory, url, attempts=3, **changes):
    """A keyword names a top-level key or an operation. It adds keys to a table, or with None removes it."""
    document = tomllib.loads(PLAN_PATH.read_text())
    document["consistency"] = {"attempts": attempts, "interval": "20ms"}
    document["target"]["url"] = url
    for name, change in changes.items():
        table = document["ops"] if name in document["ops"] else document
        if change is None:
            del table[name]
        elif isinstance(change, dict):
            table[name] = {k: v for k, v in (table.get(name, {}) | change).items() if v is not None}
        else:
            table[name] = change
    path = directory / "plan.json"
    path.write_text(json.dumps(document))
    return load_plan(path, {})


@dataclass
class Swept:
    schedule: Schedule
    judged: list  # of histories with their judgements
    left: list  # records that the service still holds

    @property
    def fingerprints(self):
        return {violation.fingerprint for _, each in self.judged for violation in each.violations}

    @property
    def codes(self):
        return {fingerprint.partition(":")[2] for fingerprint in self.fingerprints}

    def of(self, scenario):
        return [judgement for history, judgement in self.judged if history.episode.scenario == scenario]

    def verdicts(self, scenario=None):
        """Of the episodes that a scenario's verdict rests on. The others may be skipped."""
        needed = [
            (history.episode, each)
            for history, each in self.judged
            if history.episode.variant != RACES_AN_UPDATE
        ]
        return {each.verdict for episode, each in needed if scenario in (None, episode.scenario)}


def sweep(plan, *scenarios, load=0, crowded=False):
    """Every episode at once, then clean-up. If `crowded`, the sweep runs three times over as load."""
    schedule = Schedule(plan, 1, scenarios=scenarios or LIFECYCLE, catalogue=catalogue_for(plan))
    episodes = [schedule.episode(number) for number in range(schedule.sweep_size + load)]
    if crowded:
        episodes = [replace(episode, phase="load") for episode in episodes] * 3
    judged = uvloop.run(_perform(plan, episodes))
    return Swept(schedule, judged, stored_records(plan.target.url))


async def _perform(plan, episodes):
    async with open_session(plan, RunKeys(NAMESPACE, "key")) as session:
        modes = {"sweep": Mode.SWEEP, "load": Mode.LOAD}
        runs = [EpisodeRun(session, each, serial, modes[each.phase]) for serial, each in enumerate(episodes)]
        histories = await asyncio.gather(*(run.run() for run in runs))
        await clean_up(session, [leftover for run in runs if (leftover := run.leftover())], alone=True)
        return [(history, judge(session.abilities, history)) for history in histories]
